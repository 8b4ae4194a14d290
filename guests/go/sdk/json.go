package wasmill

import (
	"encoding/json"
	"fmt"
)

// JSON parses the value into target. A value that does not parse, or a tombstone, is rejected.
func (record *Record) JSON(target any) error {
	if err := json.Unmarshal(record.Value, target); err != nil {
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
	value, err := json.Marshal(out)
	if err != nil {
		return Verdict{}, Reject(fmt.Errorf("cannot write JSON: %w", err))
	}
	return Replace(value), nil
}
