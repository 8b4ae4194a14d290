// Package wasmill is for writing a wasmill handler in Go. Register one function in init:
//
//	func init() { wasmill.Handle(shout) }
//
// A nil key or value is null, which differs from an empty one.
package wasmill

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	"wasmill/internal/abi"
)

var (
	// Set only by Handle, so that the linker drops the loop from a batch handler.
	serve       func()
	handleBatch func([]*Record) (int, error)
	// The host reads it after the export has returned.
	acknowledgement struct {
		done    uint32
		failed  bool
		failure abi.Payload
	}
)

// Handle makes handle the component's handler. An error is a retry, unless it is from Reject.
func Handle(handle func(*Record) (Verdict, error)) {
	type next struct {
		some  bool
		input abi.Input
	}
	serve = func() {
		answering, outcome, p := false, uint32(0), abi.Payload{}
		for {
			next := abi.Call[next](func(result unsafe.Pointer) {
				abi.Next(answering, outcome, p[0], p[1], p[2], p[3], p[4], result)
			})
			if !next.some {
				abi.Release()
				return
			}
			record := newRecord(&next.input, 0)
			abi.Release()
			outcome, p = lowerOutcome(guarded(handle, record))
			answering = true
		}
	}
}

// HandleBatch makes handle the component's handler of batches: records of one partition, in offset
// order. It returns how many leading records are done, and the rest come again. An error is that
// of the record after those.
func HandleBatch(handle func([]*Record) (done int, err error)) { handleBatch = handle }

//go:wasmexport run
func run() { serve() }

//go:wasmexport handle-batch
func runBatch(inputs, count uint32) unsafe.Pointer {
	if handleBatch == nil {
		panic("there is no handler; call wasmill.Handle or wasmill.HandleBatch in init, not in main")
	}
	records := make([]*Record, count)
	for index, input := range abi.Items[abi.Input](abi.List{Ptr: inputs, Len: count}) {
		records[index] = newRecord(&input, uint32(index))
	}
	abi.Release()
	done, err := guarded(handleBatch, records)
	acknowledgement.done, acknowledgement.failed = uint32(done), err != nil
	if err != nil {
		acknowledgement.failure = lowerFailure(err)
	}
	return unsafe.Pointer(&acknowledgement)
}

// guarded turns a panic into an error, which spares the instance.
func guarded[In, Out any](handle func(In) (Out, error), in In) (out Out, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &failure{kind: exception, error: fmt.Errorf("panic: %v%s", cause, backtrace())}
		}
	}()
	return handle(in)
}

// backtrace lists the handler's own frames.
func backtrace() string {
	var text strings.Builder
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if pkg, _, _ := strings.Cut(frame.Function, "."); pkg != "runtime" && pkg != "wasmill" {
			fmt.Fprintf(&text, "\n    at %s (%s:%d)", frame.Function, frame.File, frame.Line)
		}
	}
	return text.String()
}

func lowerOutcome(verdict Verdict, err error) (uint32, abi.Payload) {
	const failed = 4
	if err == nil && verdict.kind == undecided {
		err = &failure{kind: exception, error: errors.New(
			"the handler returned no verdict; to drop a record return Skip(), and to delete its key Tombstone()")}
	}
	if err != nil {
		return failed, lowerFailure(err)
	}
	value := abi.Lend(verdict.value)
	return uint32(verdict.kind - forward), abi.Payload{value.Ptr, value.Len}
}

func lowerFailure(err error) abi.Payload {
	message := abi.LendString(abi.Text(err.Error()))
	found := &failure{kind: retry}
	errors.As(err, &found)
	if found.kind != retry {
		return abi.Payload{uint32(found.kind), message.Ptr, message.Len}
	}
	ms := uint32(min(max(found.delay.Milliseconds(), 0), 1<<32-1))
	return abi.Payload{uint32(retry), min(ms, 1), ms, message.Ptr, message.Len}
}
