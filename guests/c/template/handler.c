#include <ctype.h>
#include <wasmill.h>

static wasmill_verdict shout(wasmill_record *record) {
  wasmill_bytes value = record->value;
  if (!value.data) return wasmill_forward();
  for (size_t i = 0; i < value.size; i++) value.data[i] = toupper(value.data[i]);
  return wasmill_replace(value);
}
WASMILL_HANDLER(shout)
