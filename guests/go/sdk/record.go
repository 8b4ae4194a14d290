package wasmill

import (
	"slices"
	"time"
	"unsafe"

	"wasmill/internal/abi"
)

// Record is what a handler is given. Changing its fields changes no output.
type Record struct {
	Partition int32
	Offset    int64
	// Timestamp is the zero Time if the record has none.
	Timestamp time.Time
	// Attempt is 1 on the first try.
	Attempt uint32
	Key     []byte
	// Value is nil for a tombstone.
	Value []byte
	// Its position in the batch.
	index uint32
}

// Header is a record's header. Names may repeat, and need not be UTF-8.
type Header struct {
	Name  string
	Value []byte
}

func newRecord(input *abi.Input, index uint32) *Record {
	record := &Record{
		Partition: input.Partition,
		Offset:    input.Offset,
		Attempt:   input.Attempt,
		Key:       input.Key.Bytes(),
		Value:     input.Value.Bytes(),
		index:     index,
	}
	if input.HasTimestamp {
		record.Timestamp = time.UnixMilli(input.Timestamp)
	}
	return record
}

// Topic is the topic that the record came from.
func (record *Record) Topic() string {
	defer abi.Release()
	return abi.Call[abi.List](abi.Topic).String()
}

// Headers returns all headers, in order.
func (record *Record) Headers() []Header {
	defer abi.Release()
	list := abi.Call[abi.List](func(result unsafe.Pointer) { abi.Headers(record.index, result) })
	headers := make([]Header, list.Len)
	for i, header := range abi.Items[abi.Header](list) {
		headers[i] = Header{header.Name.String(), header.Value.Bytes()}
	}
	return headers
}

// Header returns the value of the last header with this name, or nil.
func (record *Record) Header(name string) []byte {
	defer abi.Release()
	return abi.Call[abi.Option](func(result unsafe.Pointer) { abi.HeaderValue(record.index, name, result) }).Bytes()
}

// IdempotencyKey returns a UUID for an Idempotency-Key header: the same on every attempt of this
// record, and different for any other record or pipeline.
func (record *Record) IdempotencyKey() string {
	defer abi.Release()
	return abi.Call[abi.List](func(result unsafe.Pointer) { abi.IdempotencyKey(record.index, result) }).String()
}

// Forward emits the record as it is. It is for batches: outside them, return Forward().
func (record *Record) Forward() { abi.Forward(record.index) }

// Replace emits the record with another value. It is for batches, as Forward is.
func (record *Record) Replace(value []byte) { record.Emit(Output{value: field{present, value}}) }

// Emit adds an output, which is written only if this record succeeds.
func (record *Record) Emit(output Output) {
	if len(output.added) > 0 && !output.setsHeaders {
		output = output.Headers(record.Headers())
	}
	defer abi.Release()
	var lowered []abi.Header
	for _, header := range slices.Concat(output.headers, output.added) {
		lowered = append(lowered, abi.Header{Name: abi.LendString(header.Name), Value: abi.LendOption(header.Value)})
	}
	key, value, headers := abi.Lend(output.key.bytes), abi.Lend(output.value.bytes), abi.Lend(lowered)
	abi.Emit(record.index, output.topic != "", abi.Text(output.topic),
		output.key.state, key.Ptr, key.Len, output.value.state, value.Ptr, value.Len,
		output.setsHeaders, headers.Ptr, headers.Len, !output.timestamp.IsZero(), output.timestamp.UnixMilli())
}
