package wasmill

import (
	"slices"
	"time"
)

// Output is what Record.Emit writes. The zero Output is the input as it is, for the pipeline's
// first output topic, and each method returns a copy with one part changed.
type Output struct {
	topic          string
	key, value     field
	setsHeaders    bool
	headers, added []Header
	timestamp      time.Time
}

type field struct {
	state uint32
	bytes []byte
}

// In the order of the WIT's field, which starts with inherited.
const (
	absent = iota + 1
	present
)

func fieldOf(bytes []byte) field {
	if bytes == nil {
		return field{state: absent}
	}
	return field{present, bytes}
}

// Topic must be one of the manifest's output topics.
func (o Output) Topic(topic string) Output { o.topic = topic; return o }

// Key sets the key. Nil is no key.
func (o Output) Key(key []byte) Output { o.key = fieldOf(key); return o }

// Value sets the value. Nil is an empty value, not a tombstone.
func (o Output) Value(value []byte) Output { o.value = field{present, value}; return o }

// Tombstone makes the value null.
func (o Output) Tombstone() Output { o.value = field{state: absent}; return o }

// Headers takes the place of the input's headers.
func (o Output) Headers(headers []Header) Output { o.setsHeaders, o.headers = true, headers; return o }

// Header adds a header after the others.
func (o Output) Header(name string, value []byte) Output {
	o.added = append(slices.Clip(o.added), Header{name, value})
	return o
}

// Timestamp must be at least a millisecond after the Unix epoch.
func (o Output) Timestamp(timestamp time.Time) Output { o.timestamp = timestamp; return o }
