// Write a wasmill handler in C. Name one function with WASMILL_HANDLER or WASMILL_BATCH_HANDLER.
//
// All that this SDK gives to a handler lasts until the call has been answered, and is never freed
// by the handler. What a verdict points to must last as long: take it from `wasmill_alloc`.
// `assert`, `printf`, clocks, `getentropy` and granted directories work through libc.

#ifndef WASMILL_H
#define WASMILL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Null if `data` is NULL, which differs from empty. Not terminated by a zero.
typedef struct {
  uint8_t *data;
  size_t size;
} wasmill_bytes;

// Views a C string as bytes.
wasmill_bytes wasmill_text(const char *text);
// Memory that is freed once the current call has been answered.
void *wasmill_alloc(size_t size);
// Like sprintf, into memory from `wasmill_alloc`.
char *wasmill_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Records

// The handler may overwrite the key and value; that changes no output.
typedef struct {
  int32_t partition;
  int64_t offset;
  bool has_timestamp;
  int64_t timestamp;  // Milliseconds since the Unix epoch.
  uint32_t attempt;   // 1 on the first try.
  wasmill_bytes key;
  wasmill_bytes value;  // Null for a tombstone.
  uint32_t index;       // Its position in the batch.
} wasmill_record;

// Names may repeat, and need not be UTF-8.
typedef struct {
  wasmill_bytes name, value;
} wasmill_header;

typedef struct {
  wasmill_header *items;
  size_t count;
} wasmill_header_list;

// The topic that the current record or batch came from.
const char *wasmill_topic(void);
// All of a record's headers, in order.
wasmill_header_list wasmill_headers(const wasmill_record *record);
// The value of the last header with this name, or null.
wasmill_bytes wasmill_header_value(const wasmill_record *record, const char *name);
// A UUID for an Idempotency-Key header: the same on every attempt of this record, and different
// for any other record or pipeline.
const char *wasmill_idempotency_key(const wasmill_record *record);

// State

// Named values that belong to a record's key. They need `state = true` under [allow]. Writes are
// seen at once, and kept only if the record succeeds. A use for a record with no key rejects it.

// The time to live of a value that stays until it is deleted.
#define WASMILL_FOREVER UINT64_MAX

// Null if it was never set, was deleted or has expired.
wasmill_bytes wasmill_state_get(const wasmill_record *record, const char *name);
// Null bytes are an empty value. `ttl_ms` must not be 0, which means "forever" in some libraries and
// "now" in others.
void wasmill_state_set(const wasmill_record *record, const char *name, wasmill_bytes value, uint64_t ttl_ms);
void wasmill_state_delete(const wasmill_record *record, const char *name);

// Outputs

// All that is left zero is the input's.
typedef struct {
  const char *topic;  // One of the manifest's output topics; by default the first.
  const wasmill_bytes *key;
  const wasmill_bytes *value;          // Pointing to null bytes, it makes a tombstone.
  const wasmill_header_list *headers;  // These take the place of the input's.
  int64_t timestamp;
} wasmill_output;

// Adds an output, which is written only if this record succeeds.
void wasmill_emit(const wasmill_record *record, wasmill_output output);

// Verdicts

// What becomes of a record. It follows anything that the handler emitted.
typedef struct {
  enum {
    WASMILL_UNDECIDED,
    WASMILL_FORWARD,
    WASMILL_REPLACE,
    WASMILL_TOMBSTONE,
    WASMILL_SKIP,
    WASMILL_RETRY,
    WASMILL_REJECT,
  } kind;
  wasmill_bytes bytes;
  uint32_t after_ms;
} wasmill_verdict;

// Write the record as it is.
wasmill_verdict wasmill_forward(void);
// Write it with this value. Null bytes are an empty value, not a tombstone.
wasmill_verdict wasmill_replace(wasmill_bytes value);
// Write it with a null value.
wasmill_verdict wasmill_tombstone(void);
// Write nothing but what was emitted.
wasmill_verdict wasmill_skip(void);
// It may succeed later, no sooner than `after_ms`. Spends an attempt. Messages must be UTF-8.
wasmill_verdict wasmill_retry(uint32_t after_ms, const char *message);
// It will never succeed.
wasmill_verdict wasmill_reject(const char *message);

// The first `done` records of a batch succeeded, and the rest come again. `failure`, if it is a
// retry or a rejection, is that of the record after those.
typedef struct {
  size_t done;
  wasmill_verdict failure;
} wasmill_acknowledgement;

// The pipeline

// A value from the manifest's [config] or [secrets] table, or NULL.
const char *wasmill_config(const char *name);
const char *wasmill_secret(const char *name);

typedef enum { WASMILL_DEBUG, WASMILL_INFO, WASMILL_WARN, WASMILL_ERROR } wasmill_level;

void wasmill_log(wasmill_level level, const char *message);

// Counters and histograms, served as wasmill_handler_<name>. `labels` is NULL, or names and values
// in turn and then NULL.
void wasmill_count(const char *name, uint64_t amount, const char *const *labels);
void wasmill_observe(const char *name, double value, const char *const *labels);

// HTTP

typedef struct {
  const char *method;  // By default GET.
  const char *url;
  wasmill_header_list headers;
  wasmill_bytes body;
} wasmill_request;

typedef struct {
  const char *error;  // Why no whole response arrived, or NULL. Any status is a response.
  uint16_t status;
  wasmill_header_list headers;
  wasmill_bytes body;
} wasmill_response;

// Sends a request to an origin that the manifest grants, and waits. Redirects are not followed.
wasmill_response wasmill_send(wasmill_request request);

// Entry points

#define WASMILL_HANDLER(handle) \
  __attribute__((export_name("run"))) void wasmill_export(void) { wasmill_run(handle); }

// The handler gets records of one partition, in offset order.
#define WASMILL_BATCH_HANDLER(handle)                                                           \
  __attribute__((export_name("handle-batch"))) void *wasmill_export(void *inputs, size_t count) { \
    return wasmill_run_batch(handle, inputs, count);                                            \
  }

void wasmill_run(wasmill_verdict (*handle)(wasmill_record *record));
void *wasmill_run_batch(wasmill_acknowledgement (*handle)(wasmill_record *records, size_t count),
                        void *inputs, size_t count);

#endif
