// Does what a record's `do` header says. The cases hold what each order must lead to.

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <wasmill.h>

static const char *string(wasmill_bytes bytes) {
  return bytes.data ? wasmill_format("%.*s", (int)bytes.size, bytes.data) : "";
}

#define TEXT(...) wasmill_replace(wasmill_text(wasmill_format(__VA_ARGS__)))

static int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static wasmill_verdict post(wasmill_record *record) {
  wasmill_header token = {wasmill_text("x-token"), wasmill_text("abc")};
  const char *url = string(wasmill_header_value(record, "url")), *reply = "";
  wasmill_response response = wasmill_send((wasmill_request){"POST", url, {&token, 1}, record->value});
  if (response.error) return wasmill_retry(0, response.error);
  for (size_t i = 0; i < response.headers.count; i++) {
    wasmill_header header = response.headers.items[i];
    if (!strcmp(string(header.name), "x-reply")) reply = string(header.value);
  }
  return TEXT("%d %s %s", response.status, reply, string(response.body));
}

static wasmill_verdict recall(wasmill_record *record) {
  wasmill_bytes value = wasmill_state_get(record, "één");
  return value.data ? wasmill_replace(value) : wasmill_tombstone();
}

static wasmill_verdict handle(wasmill_record *record) {
  static char always[16];
  static uint64_t id;
  if (!id) {
    getentropy(&id, sizeof id);
    if (wasmill_config("always")) snprintf(always, sizeof always, "%s", wasmill_config("always"));
  }
  const char *order = *always ? always : string(wasmill_header_value(record, "do"));
#define IS(name) !strcmp(order, name)

  if (IS("") || IS("forward")) return wasmill_forward();
  if (IS("replace")) {
    wasmill_bytes longer = {wasmill_alloc(record->value.size + 1), record->value.size + 1};
    memcpy(longer.data, record->value.data, record->value.size);
    longer.data[record->value.size] = '!';
    return wasmill_replace(longer);
  }
  if (IS("empty")) return wasmill_replace(wasmill_text(""));
  if (IS("tombstone")) return wasmill_tombstone();
  if (IS("skip")) return wasmill_skip();
  if (IS("describe")) {
    const char *timestamp = record->has_timestamp ? wasmill_format("%" PRId64, record->timestamp) : "none";
    return TEXT("%s %d %" PRId64 " %s %u", wasmill_topic(), record->partition, record->offset, timestamp,
                record->attempt);
  }
  if (IS("copy")) {
    wasmill_header_list headers = wasmill_headers(record);
    wasmill_emit(record, (wasmill_output){.key = &record->key, .value = &record->value, .headers = &headers});
    return wasmill_skip();
  }
  if (IS("emit")) {
    wasmill_bytes key = wasmill_text("k2"), value = wasmill_text("één"), null = {0};
    wasmill_header headers[] = {{wasmill_text("a"), wasmill_text("1")}, {wasmill_text("b"), null}};
    wasmill_emit(record, (wasmill_output){"other", &key, &value, &(wasmill_header_list){headers, 2}, 1798944078623});
    wasmill_emit(record, (wasmill_output){.key = &null, .value = &null, .headers = &(wasmill_header_list){0}});
    return wasmill_forward();
  }
  if (IS("retry")) {
    wasmill_emit(record, (wasmill_output){0});
    return wasmill_retry(1500, "not yet");
  }
  if (IS("reject")) return wasmill_reject("never");
  if (IS("nothing")) return (wasmill_verdict){0};
  if (IS("settings")) {
    const char *missing = wasmill_config("missing");
    return TEXT("%s %s %s", wasmill_config("greeting"), wasmill_secret("token"), missing ? missing : "none");
  }
  if (IS("report")) {
    wasmill_log(WASMILL_WARN, "logged");
    puts("printed");
    wasmill_count("seen", 2, (const char *[]){"kind", "a", NULL});
    wasmill_observe("size", 0.25, NULL);
    return wasmill_skip();
  }
  if (IS("id")) return TEXT("%" PRIu64, id);
  if (IS("sleep")) {
    int64_t began = now_ms();
    usleep(20000);
    return TEXT("%" PRId64, now_ms() - began);
  }
  if (IS("read")) {
    FILE *file = fopen("/data/note.txt", "r");
    if (!file) return wasmill_retry(0, "cannot open the note");
    wasmill_bytes note = {wasmill_alloc(64), 0};
    note.size = fread(note.data, 1, 64, file);
    fclose(file);
    return wasmill_replace(note);
  }
  if (IS("key")) return TEXT("%s", wasmill_idempotency_key(record));
  if (IS("get")) return recall(record);
  if (IS("set")) {
    wasmill_state_set(record, "één", record->value, WASMILL_FOREVER);
    return recall(record);
  }
  if (IS("set-briefly")) {
    wasmill_state_set(record, "één", record->value, 1500);
    return wasmill_skip();
  }
  if (IS("set-and-reject")) {
    wasmill_state_set(record, "één", wasmill_text("lost"), WASMILL_FOREVER);
    return wasmill_reject("never");
  }
  if (IS("delete")) {
    wasmill_state_delete(record, "één");
    return recall(record);
  }
  assert(IS("http") && "planted");
  return post(record);
}

WASMILL_HANDLER(handle)
