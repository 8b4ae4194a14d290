package wasmill

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"wasmill/internal/abi"
)

// Config returns a value from the manifest's [config] table.
func Config(name string) (value string, found bool) { return lookUp(abi.Config, name) }

// Secret returns a value from the manifest's [secrets] table.
func Secret(name string) (value string, found bool) { return lookUp(abi.Secret, name) }

func lookUp(get func(string, unsafe.Pointer), name string) (string, bool) {
	defer abi.Release()
	value := abi.Call[abi.Option](func(result unsafe.Pointer) { get(abi.Text(name), result) })
	return string(value.Bytes()), value.Some
}

// Level is a log line's severity.
type Level uint32

// The levels of the host's log.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Logf writes to the host's log, which adds the pipeline and the record to each line.
func Logf(level Level, format string, args ...any) {
	abi.Log(uint32(level), abi.Text(fmt.Sprintf(format, args...)))
}

// Labels tell one metric's series apart.
type Labels map[string]string

// Count adds to the counter wasmill_handler_<name>_total.
func Count(name string, amount uint64, labels Labels) {
	defer abi.Release()
	list := labels.lend()
	abi.Count(abi.Text(name), amount, list.Ptr, list.Len)
}

// Observe adds a sample to the histogram wasmill_handler_<name>.
func Observe(name string, value float64, labels Labels) {
	defer abi.Release()
	list := labels.lend()
	abi.Observe(abi.Text(name), value, list.Ptr, list.Len)
}

func (labels Labels) lend() abi.List {
	var pairs [][2]abi.List
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, [2]abi.List{abi.LendString(abi.Text(name)), abi.LendString(abi.Text(labels[name]))})
	}
	return abi.Lend(pairs)
}
