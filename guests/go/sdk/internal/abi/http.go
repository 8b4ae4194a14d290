package abi

import (
	"errors"
	"strings"
	"unsafe"
)

// Result is a result<T, E> whose T is a handle and whose E is aligned to at most 4 bytes.
type Result struct {
	Failed bool
	Handle uint32
}

// HTTPResult is a result<T, error-code> whose T is a handle.
type HTTPResult struct {
	Failed  bool
	payload uint64
}

const errorCodes = `DNS-timeout DNS-error destination-not-found destination-unavailable
	destination-IP-prohibited destination-IP-unroutable connection-refused connection-terminated
	connection-timeout connection-read-timeout connection-write-timeout connection-limit-reached
	TLS-protocol-error TLS-certificate-error TLS-alert-received HTTP-request-denied
	HTTP-request-length-required HTTP-request-body-size HTTP-request-method-invalid
	HTTP-request-URI-invalid HTTP-request-URI-too-long HTTP-request-header-section-size
	HTTP-request-header-size HTTP-request-trailer-section-size HTTP-request-trailer-size
	HTTP-response-incomplete HTTP-response-header-section-size HTTP-response-header-size
	HTTP-response-body-size HTTP-response-trailer-section-size HTTP-response-trailer-size
	HTTP-response-transfer-coding HTTP-response-content-coding HTTP-response-timeout
	HTTP-upgrade-failed HTTP-protocol-error loop-detected configuration-error internal-error`

// Unpack returns the handle, or an error with the code's name.
func (result HTTPResult) Unpack() (uint32, error) {
	if result.Failed {
		return 0, errors.New(strings.Fields(errorCodes)[uint8(result.payload)])
	}
	return uint32(result.payload), nil
}

//go:wasmimport wasi:http/types@0.2.12 [static]fields.from-list
func NewFields(entries, entriesLen uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [method]fields.entries
func FieldEntries(fields uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [resource-drop]fields
func DropFields(fields uint32)

//go:wasmimport wasi:http/types@0.2.12 [constructor]outgoing-request
func NewRequest(fields uint32) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-method
func SetMethod(request, method uint32, other string) (failed bool)

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-scheme
func SetScheme(request uint32, some, https bool, other string) (failed bool)

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-authority
func SetAuthority(request uint32, some bool, authority string) (failed bool)

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-path-with-query
func SetPath(request uint32, some bool, path string) (failed bool)

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.body
func RequestBody(request uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [resource-drop]outgoing-request
func DropRequest(request uint32)

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-body.write
func WriteBody(body uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [static]outgoing-body.finish
func FinishBody(body uint32, hasTrailers bool, trailers uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [resource-drop]outgoing-body
func DropOutgoingBody(body uint32)

//go:wasmimport wasi:http/outgoing-handler@0.2.12 handle
func Send(request uint32, hasOptions bool, options uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [method]future-incoming-response.subscribe
func Subscribe(future uint32) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]future-incoming-response.get
func GetResponse(future uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [resource-drop]future-incoming-response
func DropFuture(future uint32)

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-response.status
func Status(response uint32) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-response.headers
func ResponseFields(response uint32) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-response.consume
func ResponseBody(response uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [resource-drop]incoming-response
func DropResponse(response uint32)

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-body.stream
func ReadBody(body uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [resource-drop]incoming-body
func DropIncomingBody(body uint32)

//go:wasmimport wasi:io/poll@0.2.12 poll
func Poll(pollables, pollablesLen uint32, result unsafe.Pointer)

//go:wasmimport wasi:clocks/monotonic-clock@0.2.12 subscribe-duration
func After(nanoseconds int64) uint32

//go:wasmimport wasi:io/poll@0.2.12 [resource-drop]pollable
func DropPollable(pollable uint32)

//go:wasmimport wasi:io/streams@0.2.12 [method]input-stream.blocking-read
func Read(stream uint32, most uint64, result unsafe.Pointer)

//go:wasmimport wasi:io/streams@0.2.12 [resource-drop]input-stream
func DropInput(stream uint32)

//go:wasmimport wasi:io/streams@0.2.12 [method]output-stream.blocking-write-and-flush
func Write(stream, bytes, bytesLen uint32, result unsafe.Pointer)

//go:wasmimport wasi:io/streams@0.2.12 [resource-drop]output-stream
func DropOutput(stream uint32)

//go:wasmimport wasi:io/error@0.2.12 [resource-drop]error
func DropError(err uint32)
