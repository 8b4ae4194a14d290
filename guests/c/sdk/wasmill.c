#include "wasmill.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "abi.h"

typedef struct {
  bool some;
  wasmill_bytes bytes;
} option;

typedef struct {
  int32_t partition;
  int64_t offset;
  bool has_timestamp;
  int64_t timestamp;
  uint32_t attempt;
  option key, value;
} input;

typedef struct {
  wasmill_bytes name;
  option value;
} header;

// A variant's contents, flattened. As its words are all 32 bits wide, that is also its layout in
// memory.
typedef struct {
  uintptr_t word[5];
} payload;

enum { FAILURE_RETRY, FAILURE_REJECT, FAILURE_EXCEPTION };
enum { FIELD_INHERITED, FIELD_ABSENT, FIELD_BYTES };
enum { OUTCOME_FAILED = 4 };

#define HOST(interface, name) IMPORT("wasmill:handler/" interface "@0.1.0", name) void

HOST("pull", "next")
host_next(bool answering, int outcome, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, void *result);
HOST("records", "topic") host_topic(wasmill_bytes *result);
HOST("records", "headers") host_headers(uint32_t index, void *result);
HOST("records", "header-value") host_header_value(uint32_t index, void *name, size_t, option *result);
HOST("records", "idempotency-key") host_idempotency_key(uint32_t index, wasmill_bytes *result);
HOST("state", "get") host_state_get(uint32_t index, void *name, size_t, option *result);
HOST("state", "set") host_state_set(uint32_t index, void *name, size_t, void *value, size_t, bool, uint64_t ttl_ms);
HOST("state", "delete") host_state_delete(uint32_t index, void *name, size_t);
HOST("outputs", "emit")
host_emit(uint32_t index, bool, void *topic, size_t, int, void *key, size_t, int, void *value, size_t,
          bool, header *headers, size_t, bool, int64_t timestamp);
HOST("config", "get") host_config(void *name, size_t, option *result);
HOST("secrets", "get") host_secret(void *name, size_t, option *result);
HOST("log", "write") host_log(wasmill_level level, void *message, size_t);
HOST("metrics", "count") host_count(void *name, size_t, uint64_t amount, void *labels, size_t);
HOST("metrics", "observe") host_observe(void *name, size_t, double value, void *labels, size_t);

// Memory

typedef struct block {
  struct block *older;
  max_align_t data[];
} block;

static block *newest;

void *wasmill_alloc(size_t size) {
  block *added = size < SIZE_MAX / 2 ? malloc(sizeof(block) + size) : NULL;
  if (!added) abort();
  added->older = newest;
  newest = added;
  return added->data;
}

static void free_blocks(block *blocks) {
  while (blocks) {
    block *older = blocks->older;
    free(blocks);
    blocks = older;
  }
}

// The host may read an answer while it allocates the next input, so that answer's memory is set
// aside first and freed after.
static block *take_blocks(void) {
  block *taken = newest;
  newest = NULL;
  return taken;
}

// Until the first call, what is allocated is the WASI adapter's, for good. It would otherwise
// allocate on first use, in the midst of a call.
__attribute__((constructor)) static void start(void) {
  setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
  clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
  take_blocks();
}

// The host never resizes what it allocates, since all its strings are UTF-8 already.
__attribute__((export_name("cabi_realloc"))) void *wasmill_realloc(void *old, size_t old_size, size_t align,
                                                                   size_t size) {
  (void)old, (void)old_size, (void)align;
  return wasmill_alloc(size);
}

wasmill_bytes wasmill_text(const char *text) { return (wasmill_bytes){(uint8_t *)text, text ? strlen(text) : 0}; }

char *wasmill_format(const char *format, ...) {
  va_list args;
  va_start(args, format);
  int length = vsnprintf(NULL, 0, format, args);
  va_end(args);
  if (length < 0) abort();
  char *text = wasmill_alloc(length + 1);
  va_start(args, format);
  vsnprintf(text, length + 1, format, args);
  va_end(args);
  return text;
}

static wasmill_bytes or_null(option found) { return found.some ? found.bytes : (wasmill_bytes){0}; }

static const char *terminated(wasmill_bytes text) {
  return text.data ? wasmill_format("%.*s", (int)text.size, (char *)text.data) : NULL;
}

// Records and outputs

const char *wasmill_topic(void) {
  wasmill_bytes topic;
  host_topic(&topic);
  return terminated(topic);
}

wasmill_header_list wasmill_headers(const wasmill_record *record) {
  struct {
    header *items;
    size_t count;
  } found;
  host_headers(record->index, &found);
  wasmill_header *items = wasmill_alloc(found.count * sizeof *items);
  for (size_t i = 0; i < found.count; i++) {
    items[i] = (wasmill_header){found.items[i].name, or_null(found.items[i].value)};
  }
  return (wasmill_header_list){items, found.count};
}

wasmill_bytes wasmill_header_value(const wasmill_record *record, const char *name) {
  option value;
  host_header_value(record->index, SPREAD(wasmill_text(name)), &value);
  return or_null(value);
}

const char *wasmill_idempotency_key(const wasmill_record *record) {
  wasmill_bytes key;
  host_idempotency_key(record->index, &key);
  return terminated(key);
}

#define FIELD(bytes)                                                       \
  !(bytes) ? FIELD_INHERITED : (bytes)->data ? FIELD_BYTES : FIELD_ABSENT, \
      (bytes) ? (bytes)->data : NULL, (bytes) ? (bytes)->size : 0

void wasmill_emit(const wasmill_record *record, wasmill_output output) {
  size_t count = output.headers ? output.headers->count : 0;
  header *headers = count ? wasmill_alloc(count * sizeof *headers) : NULL;
  for (size_t i = 0; i < count; i++) {
    wasmill_header given = output.headers->items[i];
    headers[i] = (header){given.name, {given.value.data != NULL, given.value}};
  }
  host_emit(record->index, output.topic != NULL, SPREAD(wasmill_text(output.topic)), FIELD(output.key),
            FIELD(output.value), output.headers != NULL, headers, count, output.timestamp != 0, output.timestamp);
}

// State

wasmill_bytes wasmill_state_get(const wasmill_record *record, const char *name) {
  option value;
  host_state_get(record->index, SPREAD(wasmill_text(name)), &value);
  return or_null(value);
}

void wasmill_state_set(const wasmill_record *record, const char *name, wasmill_bytes value, uint64_t ttl_ms) {
  assert(ttl_ms > 0 && "0 is not a time to live; to keep a value pass WASMILL_FOREVER");
  host_state_set(record->index, SPREAD(wasmill_text(name)), SPREAD(value), ttl_ms != WASMILL_FOREVER, ttl_ms);
}

void wasmill_state_delete(const wasmill_record *record, const char *name) {
  host_state_delete(record->index, SPREAD(wasmill_text(name)));
}

// Verdicts

wasmill_verdict wasmill_forward(void) { return (wasmill_verdict){.kind = WASMILL_FORWARD}; }
wasmill_verdict wasmill_tombstone(void) { return (wasmill_verdict){.kind = WASMILL_TOMBSTONE}; }
wasmill_verdict wasmill_skip(void) { return (wasmill_verdict){.kind = WASMILL_SKIP}; }
wasmill_verdict wasmill_replace(wasmill_bytes value) { return (wasmill_verdict){WASMILL_REPLACE, value, 0}; }

wasmill_verdict wasmill_retry(uint32_t after_ms, const char *message) {
  return (wasmill_verdict){WASMILL_RETRY, wasmill_text(wasmill_format("%s", message)), after_ms};
}

wasmill_verdict wasmill_reject(const char *message) {
  return (wasmill_verdict){WASMILL_REJECT, wasmill_text(wasmill_format("%s", message)), 0};
}

static payload lower(wasmill_verdict verdict) {
  uintptr_t data = (uintptr_t)verdict.bytes.data, size = verdict.bytes.size;
  switch (verdict.kind) {
    case WASMILL_UNDECIDED: {
      static const char message[] =
          "the handler returned no verdict; to drop a record return wasmill_skip(), and to delete its key "
          "wasmill_tombstone()";
      return (payload){{FAILURE_EXCEPTION, (uintptr_t)message, sizeof message - 1}};
    }
    case WASMILL_RETRY:
      return (payload){{FAILURE_RETRY, verdict.after_ms != 0, verdict.after_ms, data, size}};
    case WASMILL_REJECT:
      return (payload){{FAILURE_REJECT, data, size}};
    default:
      return (payload){{data, size}};
  }
}

// The pipeline

static const char *look_up(void (*get)(void *, size_t, option *), const char *name) {
  option value;
  get(SPREAD(wasmill_text(name)), &value);
  return terminated(or_null(value));
}

const char *wasmill_config(const char *name) { return look_up(host_config, name); }
const char *wasmill_secret(const char *name) { return look_up(host_secret, name); }

void wasmill_log(wasmill_level level, const char *message) { host_log(level, SPREAD(wasmill_text(message))); }

// Labels are laid out as headers are.
static wasmill_header_list to_pairs(const char *const *labels) {
  size_t count = 0;
  while (labels && labels[2 * count]) count++;
  wasmill_header *pairs = wasmill_alloc(count * sizeof *pairs);
  for (size_t i = 0; i < count; i++) {
    pairs[i] = (wasmill_header){wasmill_text(labels[2 * i]), wasmill_text(labels[2 * i + 1])};
  }
  return (wasmill_header_list){pairs, count};
}

void wasmill_count(const char *name, uint64_t amount, const char *const *labels) {
  wasmill_header_list pairs = to_pairs(labels);
  host_count(SPREAD(wasmill_text(name)), amount, pairs.items, pairs.count);
}

void wasmill_observe(const char *name, double value, const char *const *labels) {
  wasmill_header_list pairs = to_pairs(labels);
  host_observe(SPREAD(wasmill_text(name)), value, pairs.items, pairs.count);
}

// Entry points

static wasmill_record to_record(const input *from, uint32_t index) {
  return (wasmill_record){
      .partition = from->partition,
      .offset = from->offset,
      .has_timestamp = from->has_timestamp,
      .timestamp = from->has_timestamp ? from->timestamp : 0,
      .attempt = from->attempt,
      .key = or_null(from->key),
      .value = or_null(from->value),
      .index = index,
  };
}

static bool is_failure(wasmill_verdict verdict) { return verdict.kind >= WASMILL_RETRY; }

void wasmill_run(wasmill_verdict (*handle)(wasmill_record *)) {
  wasmill_verdict verdict = wasmill_skip();
  for (bool answering = false;; answering = true) {
    struct {
      bool some;
      input input;
    } next;
    bool failed = is_failure(verdict) || verdict.kind == WASMILL_UNDECIDED;
    int outcome = failed ? OUTCOME_FAILED : (int)verdict.kind - WASMILL_FORWARD;
    payload p = lower(verdict);
    block *answered = take_blocks();
    host_next(answering, outcome, p.word[0], p.word[1], p.word[2], p.word[3], p.word[4], &next);
    free_blocks(answered);
    if (!next.some) return;
    wasmill_record record = to_record(&next.input, 0);
    verdict = handle(&record);
  }
}

void *wasmill_run_batch(wasmill_acknowledgement (*handle)(wasmill_record *, size_t), void *inputs, size_t count) {
  // The host reads these after the export has returned.
  static block *answered;
  static struct {
    uint32_t done;
    bool failed;
    payload failure;
  } answer;

  free_blocks(answered);
  wasmill_record *records = wasmill_alloc(count * sizeof *records);
  for (size_t i = 0; i < count; i++) records[i] = to_record((input *)inputs + i, i);
  wasmill_acknowledgement given = handle(records, count);
  answer.done = given.done;
  answer.failed = is_failure(given.failure);
  answer.failure = lower(given.failure);
  answered = take_blocks();
  return &answer;
}
