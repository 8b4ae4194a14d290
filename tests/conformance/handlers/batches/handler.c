// Does what each value of a batch says.

#include <assert.h>
#include <string.h>
#include <wasmill.h>

static void replace(wasmill_record *record, wasmill_bytes value) {
  wasmill_emit(record, (wasmill_output){.value = &value});
}

static wasmill_acknowledgement handle_batch(wasmill_record *records, size_t count) {
  for (size_t index = 0; index < count; index++) {
    wasmill_record *record = &records[index];
#define IS(name) (record->value.size == strlen(name) && !memcmp(record->value.data, name, strlen(name)))
    if (IS("forward")) wasmill_emit(record, (wasmill_output){0});
    else if (IS("size")) replace(record, wasmill_text(wasmill_format("%zu", count)));
    else if (IS("header")) replace(record, wasmill_header_value(record, "h"));
    else if (IS("get")) replace(record, wasmill_state_get(record, "v"));
    else if (IS("set")) wasmill_state_set(record, "v", wasmill_text(wasmill_idempotency_key(record)), WASMILL_FOREVER);
    else if (IS("delete")) wasmill_state_delete(record, "v");
    else if (IS("stop")) return (wasmill_acknowledgement){.done = index + 1};
    else if (IS("retry")) return (wasmill_acknowledgement){index, wasmill_retry(1500, "not yet")};
    else if (IS("reject")) return (wasmill_acknowledgement){index, wasmill_reject("never")};
    else assert(IS("skip") && "planted");
  }
  return (wasmill_acknowledgement){.done = count};
}

WASMILL_BATCH_HANDLER(handle_batch)
