package abi

import "unsafe"

// Input is wasmill:handler/types.input.
type Input struct {
	Partition    int32
	Offset       int64
	HasTimestamp bool
	Timestamp    int64
	Attempt      uint32
	Key, Value   Option
}

// Header is wasmill:handler/types.header.
type Header struct {
	Name  List
	Value Option
}

// Payload is a variant's case and contents, flattened. As its words are all 32 bits wide, that is
// also its layout in memory.
type Payload [5]uint32

//go:wasmimport wasmill:handler/pull@0.1.0 next
func Next(answering bool, outcome, a, b, c, d, e uint32, result unsafe.Pointer)

//go:wasmimport wasmill:handler/records@0.1.0 topic
func Topic(result unsafe.Pointer)

//go:wasmimport wasmill:handler/records@0.1.0 headers
func Headers(index uint32, result unsafe.Pointer)

//go:wasmimport wasmill:handler/records@0.1.0 header-value
func HeaderValue(index uint32, name string, result unsafe.Pointer)

//go:wasmimport wasmill:handler/records@0.1.0 idempotency-key
func IdempotencyKey(index uint32, result unsafe.Pointer)

//go:wasmimport wasmill:handler/state@0.1.0 get
func GetState(index uint32, name string, result unsafe.Pointer)

//go:wasmimport wasmill:handler/state@0.1.0 set
func SetState(index uint32, name string, value, valueLen uint32, expires bool, ttlMs int64)

//go:wasmimport wasmill:handler/state@0.1.0 delete
func DeleteState(index uint32, name string)

//go:wasmimport wasmill:handler/outputs@0.1.0 forward
func Forward(index uint32)

//go:wasmimport wasmill:handler/outputs@0.1.0 emit
func Emit(index uint32, hasTopic bool, topic string,
	keyCase, key, keyLen, valueCase, value, valueLen uint32,
	hasHeaders bool, headers, headersLen uint32, hasTimestamp bool, timestamp int64)

//go:wasmimport wasmill:handler/log@0.1.0 write
func Log(level uint32, message string)

//go:wasmimport wasmill:handler/config@0.1.0 get
func Config(name string, result unsafe.Pointer)

//go:wasmimport wasmill:handler/secrets@0.1.0 get
func Secret(name string, result unsafe.Pointer)

//go:wasmimport wasmill:handler/metrics@0.1.0 count
func Count(name string, amount uint64, labels, labelsLen uint32)

//go:wasmimport wasmill:handler/metrics@0.1.0 observe
func Observe(name string, value float64, labels, labelsLen uint32)
