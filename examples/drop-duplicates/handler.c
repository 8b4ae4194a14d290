// Forwards the first record of each key, which is an event's id, and drops the copies that follow
// within a day.

#include <wasmill.h>

static const uint64_t DAY_MS = 24 * 60 * 60 * 1000;

static wasmill_verdict drop_duplicates(wasmill_record *record) {
  if (wasmill_state_get(record, "seen").data) {
    wasmill_count("duplicates", 1, NULL);
    return wasmill_skip();
  }
  // The time to live bounds the state: it holds one day's ids.
  wasmill_state_set(record, "seen", wasmill_text(""), DAY_MS);
  return wasmill_forward();
}

WASMILL_HANDLER(drop_duplicates)
