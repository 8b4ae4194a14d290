package wasmill

import (
	"math"
	"time"
	"unsafe"

	"wasmill/internal/abi"
)

// Forever is the time to live of a value that stays until it is deleted.
const Forever time.Duration = math.MaxInt64

// State holds the values of one record's key. Writes are seen at once, and kept only if the record
// succeeds.
type State struct{ index uint32 }

// State needs state = true under [allow]. Using it for a record with no key rejects the record.
func (record *Record) State() State { return State{record.index} }

// Get returns nil if the value was never set, was deleted or has expired.
func (state State) Get(name string) []byte {
	defer abi.Release()
	return abi.Call[abi.Option](func(result unsafe.Pointer) { abi.GetState(state.index, abi.Text(name), result) }).Bytes()
}

// Set stores a value that expires after ttl, which may be Forever. Nil is an empty value.
//
// It panics unless ttl is positive, since 0 means "forever" in some libraries and "now" in others.
func (state State) Set(name string, value []byte, ttl time.Duration) {
	if ttl <= 0 {
		panic(ttl.String() + " is not a time to live; to keep a value pass wasmill.Forever")
	}
	defer abi.Release()
	list := abi.Lend(value)
	abi.SetState(state.index, abi.Text(name), list.Ptr, list.Len, ttl != Forever, (ttl-1).Milliseconds()+1)
}

// Delete does nothing if there is no such value.
func (state State) Delete(name string) { abi.DeleteState(state.index, abi.Text(name)) }
