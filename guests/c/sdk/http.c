// One request and its response, through wasi:http.

#include <string.h>

#include "abi.h"
#include "wasmill.h"

typedef uint32_t handle;

// A result<T, E> whose T is a handle and whose E is aligned to at most 4 bytes.
typedef struct {
  bool failed;
  handle handle;
} result;

// A result<T, error-code> whose T is a handle.
typedef struct {
  bool failed;
  union {
    handle handle;
    uint8_t code;
    uint64_t details[4];
  };
} http_result;

// A result<list<u8>, stream-error>.
typedef struct {
  bool failed;
  union {
    wasmill_bytes bytes;
    struct {
      bool closed;
      handle error;
    };
  };
} stream_result;

#define HTTP(name) IMPORT("wasi:http/types@0.2.12", name)
#define IO(interface, name) IMPORT("wasi:io/" interface "@0.2.12", name)

HTTP("[static]fields.from-list") void wasi_new_fields(wasmill_header *, size_t, result *);
HTTP("[method]fields.entries") void wasi_field_entries(handle, wasmill_header_list *);
HTTP("[resource-drop]fields") void wasi_drop_fields(handle);
HTTP("[constructor]outgoing-request") handle wasi_new_request(handle fields);
HTTP("[method]outgoing-request.set-method") bool wasi_set_method(handle, int method, void *other, size_t);
HTTP("[method]outgoing-request.set-scheme") bool wasi_set_scheme(handle, bool some, bool https, void *, size_t);
HTTP("[method]outgoing-request.set-authority") bool wasi_set_authority(handle, bool some, const void *, size_t);
HTTP("[method]outgoing-request.set-path-with-query") bool wasi_set_path(handle, bool some, void *, size_t);
HTTP("[method]outgoing-request.body") void wasi_request_body(handle, result *);
HTTP("[resource-drop]outgoing-request") void wasi_drop_request(handle);
HTTP("[method]outgoing-body.write") void wasi_write_body(handle, result *);
HTTP("[static]outgoing-body.finish") void wasi_finish_body(handle, bool some, handle trailers, http_result *);
HTTP("[resource-drop]outgoing-body") void wasi_drop_outgoing_body(handle);
HTTP("[method]future-incoming-response.subscribe") handle wasi_subscribe(handle);
HTTP("[method]future-incoming-response.get") void wasi_get_response(handle, void *);
HTTP("[resource-drop]future-incoming-response") void wasi_drop_future(handle);
HTTP("[method]incoming-response.status") uint16_t wasi_status(handle);
HTTP("[method]incoming-response.headers") handle wasi_response_fields(handle);
HTTP("[method]incoming-response.consume") void wasi_response_body(handle, result *);
HTTP("[resource-drop]incoming-response") void wasi_drop_response(handle);
HTTP("[method]incoming-body.stream") void wasi_read_body(handle, result *);
HTTP("[resource-drop]incoming-body") void wasi_drop_incoming_body(handle);
IMPORT("wasi:http/outgoing-handler@0.2.12", "handle") void wasi_send(handle, bool some, handle options, http_result *);
IO("poll", "[method]pollable.block") void wasi_block(handle);
IO("poll", "[resource-drop]pollable") void wasi_drop_pollable(handle);
IO("streams", "[method]input-stream.blocking-read") void wasi_read(handle, uint64_t most, stream_result *);
IO("streams", "[resource-drop]input-stream") void wasi_drop_input(handle);
IO("streams", "[method]output-stream.blocking-write-and-flush") void wasi_write(handle, void *, size_t, stream_result *);
IO("streams", "[resource-drop]output-stream") void wasi_drop_output(handle);
IO("error", "[resource-drop]error") void wasi_drop_error(handle);

enum { OTHER_METHOD = 9, MOST_PER_WRITE = 4096, MOST_PER_READ = 1 << 16 };

static const char *const ERROR_CODES[] = {
    "DNS-timeout", "DNS-error", "destination-not-found", "destination-unavailable", "destination-IP-prohibited",
    "destination-IP-unroutable", "connection-refused", "connection-terminated", "connection-timeout",
    "connection-read-timeout", "connection-write-timeout", "connection-limit-reached", "TLS-protocol-error",
    "TLS-certificate-error", "TLS-alert-received", "HTTP-request-denied", "HTTP-request-length-required",
    "HTTP-request-body-size", "HTTP-request-method-invalid", "HTTP-request-URI-invalid",
    "HTTP-request-URI-too-long", "HTTP-request-header-section-size", "HTTP-request-header-size",
    "HTTP-request-trailer-section-size", "HTTP-request-trailer-size", "HTTP-response-incomplete",
    "HTTP-response-header-section-size", "HTTP-response-header-size", "HTTP-response-body-size",
    "HTTP-response-trailer-section-size", "HTTP-response-trailer-size", "HTTP-response-transfer-coding",
    "HTTP-response-content-coding", "HTTP-response-timeout", "HTTP-upgrade-failed", "HTTP-protocol-error",
    "loop-detected", "configuration-error", "internal-error",
};

// Takes a body or stream from its parent, which fails only the second time.
static handle child(void (*take)(handle, result *), handle parent) {
  result taken;
  take(parent, &taken);
  return taken.handle;
}

// Returns an error, or NULL.
static const char *new_request(wasmill_request request, handle *made) {
  bool https = strncmp(request.url, "https://", 8) == 0;
  if (!https && strncmp(request.url, "http://", 7) != 0) return "the URL must start with http:// or https://";
  const char *authority = request.url + (https ? 8 : 7);
  const char *rest = authority + strcspn(authority, "/?#");
  const char *path = wasmill_format("%s%.*s", *rest == '/' ? "" : "/", (int)strcspn(rest, "#"), rest);

  size_t count = request.headers.count;
  wasmill_header *headers = wasmill_alloc((count + 1) * sizeof *headers);
  for (size_t i = 0; i < count; i++) headers[i] = request.headers.items[i];
  if (request.body.data) {
    const char *length = wasmill_format("%zu", request.body.size);
    headers[count++] = (wasmill_header){wasmill_text("content-length"), wasmill_text(length)};
  }
  result fields;
  wasi_new_fields(headers, count, &fields);
  if (fields.failed) return "a header is malformed or forbidden";

  *made = wasi_new_request(fields.handle);
  if (wasi_set_method(*made, OTHER_METHOD, SPREAD(wasmill_text(request.method ? request.method : "GET"))) ||
      wasi_set_scheme(*made, true, https, NULL, 0) || wasi_set_authority(*made, true, authority, rest - authority) ||
      wasi_set_path(*made, true, SPREAD(wasmill_text(path)))) {
    wasi_drop_request(*made);
    return "the method or URL is malformed";
  }
  return NULL;
}

// Reports no error, because the response or its error says best why a body was not sent.
static void write_body(handle body, wasmill_bytes content) {
  handle stream = child(wasi_write_body, body);
  stream_result written = {0};
  for (size_t at = 0; at < content.size && !written.failed; at += MOST_PER_WRITE) {
    size_t left = content.size - at;
    wasi_write(stream, content.data + at, left < MOST_PER_WRITE ? left : MOST_PER_WRITE, &written);
  }
  if (written.failed && !written.closed) wasi_drop_error(written.error);
  wasi_drop_output(stream);
  wasi_finish_body(body, false, 0, &(http_result){0});
}

static http_result await(handle future) {
  handle pollable = wasi_subscribe(future);
  wasi_block(pollable);
  wasi_drop_pollable(pollable);
  // An option and a result are around it, but it is ready and is taken only once.
  struct {
    uint64_t cases[2];
    http_result response;
  } ready;
  wasi_get_response(future, &ready);
  return ready.response;
}

static wasmill_response read_response(handle incoming) {
  wasmill_response response = {.status = wasi_status(incoming), .body = wasmill_text("")};
  handle fields = wasi_response_fields(incoming);
  wasi_field_entries(fields, &response.headers);
  wasi_drop_fields(fields);

  handle body = child(wasi_response_body, incoming), stream = child(wasi_read_body, body);
  stream_result read;
  size_t room = 0;
  while (wasi_read(stream, MOST_PER_READ, &read), !read.failed) {
    size_t size = response.body.size + read.bytes.size;
    if (size > room) {
      room = 2 * size;
      response.body.data = memcpy(wasmill_alloc(room), SPREAD(response.body));
    }
    memcpy(response.body.data + response.body.size, SPREAD(read.bytes));
    response.body.size = size;
  }
  if (!read.closed) {
    wasi_drop_error(read.error);
    response.error = "HTTP-response-incomplete";
  }
  wasi_drop_input(stream);
  wasi_drop_incoming_body(body);
  wasi_drop_response(incoming);
  return response;
}

wasmill_response wasmill_send(wasmill_request request) {
  handle outgoing;
  const char *error = new_request(request, &outgoing);
  if (error) return (wasmill_response){.error = error};
  handle body = child(wasi_request_body, outgoing);
  http_result sent;
  wasi_send(outgoing, false, 0, &sent);
  if (sent.failed) {
    wasi_drop_outgoing_body(body);
    return (wasmill_response){.error = ERROR_CODES[sent.code]};
  }
  write_body(body, request.body);
  http_result got = await(sent.handle);
  wasmill_response response = got.failed ? (wasmill_response){.error = ERROR_CODES[got.code]} : read_response(got.handle);
  wasi_drop_future(sent.handle);
  return response;
}
