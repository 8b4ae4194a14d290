package wasmill

import (
	"fmt"
	"time"
)

// Verdict says what becomes of a record. It follows anything that the handler emitted. The zero
// Verdict goes only with an error.
type Verdict struct {
	kind  verdictKind
	value []byte
}

type verdictKind uint32

// From forward on, in the order of the WIT's outcome.
const (
	undecided verdictKind = iota
	forward
	replace
	tombstone
	skip
)

// Forward writes the record as it is.
func Forward() Verdict { return Verdict{kind: forward} }

// Replace writes the record with this value. Nil is an empty value, not a tombstone.
func Replace(value []byte) Verdict { return Verdict{replace, value} }

// Tombstone writes the record with a null value.
func Tombstone() Verdict { return Verdict{kind: tombstone} }

// Skip writes nothing but what was emitted.
func Skip() Verdict { return Verdict{kind: skip} }

type failureKind uint32

// In the order of the WIT's failure.
const (
	retry failureKind = iota
	reject
	exception
)

type failure struct {
	error
	kind  failureKind
	delay time.Duration
}

// Error has a text even for Reject(nil).
func (f *failure) Error() string { return fmt.Sprint(f.error) }

func (f *failure) Unwrap() error { return f.error }

// Reject marks an error as final: the record will never succeed.
func Reject(err error) error { return &failure{error: err, kind: reject} }

// RetryAfter marks an error as a retry that comes no sooner than delay.
func RetryAfter(delay time.Duration, err error) error { return &failure{err, retry, delay} }
