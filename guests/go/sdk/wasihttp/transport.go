// Package wasihttp makes net/http reach the origins that the manifest grants. Import it for that
// effect:
//
//	import _ "wasmill/wasihttp"
//
// It is a package of its own because net/http adds megabytes to a component.
package wasihttp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"wasmill/internal/abi"
)

func init() { http.DefaultTransport = Transport{} }

// Transport sends requests through the host, and holds both bodies in memory. A request blocks
// every goroutine of its instance; the host runs other keys meanwhile.
type Transport struct{}

type field struct{ name, value abi.List }

// streamResult is a result<T, stream-error>. After a failure, the list's words hold the error's
// case and handle.
type streamResult struct {
	failed bool
	list   abi.List
}

// RoundTrip implements http.RoundTripper.
func (Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	defer abi.Release()
	var content []byte
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if content, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	outgoing, err := newRequest(request, len(content))
	if err != nil {
		return nil, err
	}
	body := child(abi.RequestBody, outgoing)
	// With no options, whose handle wasmtime would never free. await keeps the deadline.
	future, err := abi.Call[abi.HTTPResult](func(result unsafe.Pointer) {
		abi.Send(outgoing, false, 0, result)
	}).Unpack()
	if err != nil {
		abi.DropOutgoingBody(body)
		return nil, err
	}
	defer abi.DropFuture(future)
	writeBody(body, content)
	incoming, err := await(request.Context(), future)
	if err != nil {
		return nil, err
	}
	defer abi.DropResponse(incoming)
	return readResponse(incoming, request)
}

func newRequest(request *http.Request, length int) (uint32, error) {
	url := request.URL
	if url.Scheme != "http" && url.Scheme != "https" {
		return 0, errors.New("the URL must start with http:// or https://")
	}
	var entries []field
	add := func(name, value string) {
		entries = append(entries, field{abi.LendString(name), abi.LendString(value)})
	}
	for name, values := range request.Header {
		for _, value := range values {
			// The host owns the connection, and the length is that of the body.
			if name != "Host" && name != "Connection" && name != "Content-Length" {
				add(name, value)
			}
		}
	}
	if request.Body != nil {
		add("Content-Length", strconv.Itoa(length))
	}
	list := abi.Lend(entries)
	fields := abi.Call[abi.Result](func(result unsafe.Pointer) { abi.NewFields(list.Ptr, list.Len, result) })
	if fields.Failed {
		return 0, errors.New("a header is malformed or forbidden")
	}
	const otherMethod = 9
	outgoing := abi.NewRequest(fields.Handle)
	if abi.SetMethod(outgoing, otherMethod, cmp.Or(request.Method, http.MethodGet)) ||
		abi.SetScheme(outgoing, true, url.Scheme == "https", "") ||
		abi.SetAuthority(outgoing, true, abi.Text(url.Host)) ||
		abi.SetPath(outgoing, true, abi.Text(url.RequestURI())) {
		abi.DropRequest(outgoing)
		return 0, errors.New("the method or URL is malformed")
	}
	return outgoing, nil
}

// writeBody reports no error, because the response or its error says best why a body was not sent.
func writeBody(body uint32, content []byte) {
	const mostPerWrite = 4096
	stream := child(abi.WriteBody, body)
	for chunk := range slices.Chunk(content, mostPerWrite) {
		list := abi.Lend(chunk)
		written := abi.Call[streamResult](func(result unsafe.Pointer) { abi.Write(stream, list.Ptr, list.Len, result) })
		if written.failed {
			written.closedCleanly()
			break
		}
	}
	abi.DropOutput(stream)
	abi.Call[abi.HTTPResult](func(result unsafe.Pointer) { abi.FinishBody(body, false, 0, result) })
}

// await waits for the response's head, until the context's deadline.
func await(ctx context.Context, future uint32) (uint32, error) {
	pollables := []uint32{abi.Subscribe(future)}
	defer abi.DropPollable(pollables[0])
	if deadline, limited := ctx.Deadline(); limited {
		pollables = append(pollables, abi.After(int64(max(time.Until(deadline), 0))))
		defer abi.DropPollable(pollables[1])
	}
	list := abi.Lend(pollables)
	woken := abi.Call[abi.List](func(result unsafe.Pointer) { abi.Poll(list.Ptr, list.Len, result) })
	if !slices.Contains(abi.Items[uint32](woken), 0) {
		return 0, context.DeadlineExceeded
	}
	// An option and a result are around it, but it is ready and is taken only once.
	type ready struct {
		_        [2]uint64
		response abi.HTTPResult
	}
	return abi.Call[ready](func(result unsafe.Pointer) { abi.GetResponse(future, result) }).response.Unpack()
}

func readResponse(incoming uint32, request *http.Request) (*http.Response, error) {
	header := http.Header{}
	fields := abi.ResponseFields(incoming)
	entries := abi.Call[abi.List](func(result unsafe.Pointer) { abi.FieldEntries(fields, result) })
	for _, entry := range abi.Items[field](entries) {
		header.Add(entry.name.String(), entry.value.String())
	}
	abi.DropFields(fields)

	content, err := readBody(child(abi.ResponseBody, incoming))
	if err != nil {
		return nil, err
	}
	status := int(abi.Status(incoming))
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", status, http.StatusText(status)),
		StatusCode:    status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        header,
		Body:          io.NopCloser(bytes.NewReader(content)),
		ContentLength: int64(len(content)),
		Request:       request,
	}, nil
}

func readBody(body uint32) ([]byte, error) {
	defer abi.DropIncomingBody(body)
	stream := child(abi.ReadBody, body)
	defer abi.DropInput(stream)
	var content []byte
	for {
		read := abi.Call[streamResult](func(result unsafe.Pointer) { abi.Read(stream, 1<<16, result) })
		switch {
		case !read.failed:
			content = append(content, abi.Items[byte](read.list)...)
			abi.Release()
		case read.closedCleanly():
			return content, nil
		default:
			return nil, io.ErrUnexpectedEOF
		}
	}
}

// closedCleanly consumes a failed result.
func (result streamResult) closedCleanly() bool {
	closed := uint8(result.list.Ptr) == 1
	if !closed {
		abi.DropError(result.list.Len)
	}
	return closed
}

// child takes a body or stream from its parent, which fails only the second time.
func child(take func(uint32, unsafe.Pointer), parent uint32) uint32 {
	return abi.Call[abi.Result](func(result unsafe.Pointer) { take(parent, result) }).Handle
}
