// Turns Debezium change events into plain rows, and deletes into tombstones, so that a compacted
// output topic mirrors the table.
package main

import (
	"encoding/json"
	"fmt"

	"wasmill"
)

type change struct {
	Op string `json:"op"`
	// Raw, so that the row's numbers and the order of its columns stay as they are.
	After  json.RawMessage `json:"after"`
	Source struct {
		Table string `json:"table"`
	} `json:"source"`
	// With schemas.enable, the JSON converter puts the event in here.
	Payload *change `json:"payload"`
}

func init() { wasmill.Handle(unwrap) }
func main() {}

func unwrap(record *wasmill.Record) (wasmill.Verdict, error) {
	if record.Value == nil {
		// Debezium follows a delete with a tombstone, and the delete has already become one.
		return wasmill.Skip(), nil
	}
	var event change
	if err := record.JSON(&event); err != nil {
		return wasmill.Verdict{}, err
	}
	if event.Payload != nil {
		event = *event.Payload
	}

	output := wasmill.Output{}.Header("op", []byte(event.Op)).Header("table", []byte(event.Source.Table))
	switch event.Op {
	case "c", "r", "u":
		if len(event.After) == 0 || event.After[0] != '{' {
			return wasmill.Verdict{}, wasmill.Reject(fmt.Errorf("operation %q has no row", event.Op))
		}
		record.Emit(output.Value(event.After))
	case "d":
		record.Emit(output.Tombstone())
	default:
		return wasmill.Verdict{}, wasmill.Reject(fmt.Errorf("operation %q cannot be mirrored", event.Op))
	}
	return wasmill.Skip(), nil
}
