package wasmill

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// JSON parses the value into target. A value that does not parse, or a tombstone, is rejected.
// A number in an interface becomes a json.Number, so that it loses no digit.
func (record *Record) JSON(target any) error {
	if err := fromJSON(record.Value, target); err != nil {
		return Reject(fmt.Errorf("the value is not the JSON expected: %w", err))
	}
	return nil
}

// MapJSON replaces a record's JSON value with what convert makes of it. Tombstones are forwarded
// untouched.
func MapJSON[In, Out any](record *Record, convert func(In) (Out, error)) (Verdict, error) {
	if record.Value == nil {
		return Forward(), nil
	}
	var in In
	if err := record.JSON(&in); err != nil {
		return Verdict{}, err
	}
	out, err := convert(in)
	if err != nil {
		return Verdict{}, err
	}
	value, err := toJSON(out)
	if err != nil {
		return Verdict{}, err
	}
	return Replace(value), nil
}

// GetJSON parses a value into target, which stays as it is if there is none. A value that does not
// parse is a retry: the record is not to blame.
func (state State) GetJSON(name string, target any) (found bool, err error) {
	value := state.Get(name)
	if value == nil {
		return false, nil
	}
	if err := fromJSON(value, target); err != nil {
		return true, fmt.Errorf("the state %s is not the JSON expected: %w", name, err)
	}
	return true, nil
}

// SetJSON is Set for a value's JSON.
func (state State) SetJSON(name string, value any, ttl time.Duration) error {
	text, err := toJSON(value)
	if err == nil {
		state.Set(name, text, ttl)
	}
	return err
}

func fromJSON(text []byte, target any) error {
	// The decoder would put U+FFFD in its place.
	if !utf8.Valid(text) {
		return errors.New("it is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(target); err != nil {
		return err
	}
	if len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		return errors.New("more text follows its end")
	}
	return nil
}

func toJSON(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, Reject(fmt.Errorf("cannot write JSON: %w", err))
	}
	return text, nil
}
