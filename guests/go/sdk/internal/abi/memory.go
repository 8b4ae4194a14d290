// Package abi calls the host through the component model's canonical ABI.
//
// It is not generated, because generated bindings allocate the host's results on Go's heap. That
// can start the collector, which reads the clock, and a component may make no call from its
// allocator. `wasmill build` checks these signatures against the WIT.
package abi

import (
	"strings"
	"unsafe"
)

// List is a list or string in linear memory.
type List struct{ Ptr, Len uint32 }

// Option is an option<list<u8>> or option<string>.
type Option struct {
	Some bool
	List
}

var (
	// The region that the host's results go to, outside Go's heap.
	scratch                unsafe.Pointer
	scratchSize, scratchAt uintptr
	// What is allocated before the runtime has started is the WASI adapter's, for good.
	started bool
	lent    []unsafe.Pointer
	results [9]uint64
)

func init() { started = true }

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

// The host never resizes what it allocates, since all its strings are UTF-8 already.
//
//go:wasmexport cabi_realloc
func allocate(_ unsafe.Pointer, _, align, size uint32) unsafe.Pointer {
	if !started {
		return sbrk(uintptr(size))
	}
	at := (scratchAt + uintptr(align) - 1) &^ (uintptr(align) - 1)
	if scratch == nil || at+uintptr(size) > scratchSize {
		// The old region is abandoned. Doubling bounds the waste.
		scratchSize = max(2*scratchSize, uintptr(size), 1<<16)
		scratch, at = sbrk(scratchSize), 0
	}
	scratchAt = at + uintptr(size)
	return unsafe.Add(scratch, at)
}

// Release ends a call: it invalidates the host's results and all that was lent.
func Release() {
	clear(lent)
	lent, scratchAt = lent[:0], 0
}

// Lend keeps a slice alive and in place until Release.
func Lend[T any](items []T) List {
	data := unsafe.Pointer(unsafe.SliceData(items))
	lent = append(lent, data)
	return List{uint32(uintptr(data)), uint32(len(items))}
}

// LendString is Lend for a string.
func LendString(text string) List {
	return Lend(unsafe.Slice(unsafe.StringData(text), len(text)))
}

// LendOption lends nil as none.
func LendOption(bytes []byte) Option { return Option{bytes != nil, Lend(bytes)} }

// Items views a list of the host's, until Release.
func Items[T any](list List) []T {
	if list.Len == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, list.Ptr)), list.Len)
}

// Bytes returns a copy, which is never nil.
func (list List) Bytes() []byte { return append([]byte{}, Items[byte](list)...) }

// String returns a copy.
func (list List) String() string { return string(Items[byte](list)) }

// Bytes returns a copy, or nil for none.
func (option Option) Bytes() []byte {
	if !option.Some {
		return nil
	}
	return option.List.Bytes()
}

// Call gives an import room for a result of type T, and returns that result.
func Call[T any](call func(result unsafe.Pointer)) T {
	call(unsafe.Pointer(&results))
	return *(*T)(unsafe.Pointer(&results))
}

// Text makes a Go string fit to be a WIT string, which traps unless it is UTF-8.
func Text(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
