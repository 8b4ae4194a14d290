// Does what each value of a batch says.
package main

import (
	"errors"
	"strconv"
	"time"

	"wasmill"
)

func init() { wasmill.HandleBatch(handleBatch) }
func main() {}

func handleBatch(records []*wasmill.Record) (int, error) {
	for index, record := range records {
		switch string(record.Value) {
		case "forward":
			record.Forward()
		case "skip":
		case "size":
			record.Replace([]byte(strconv.Itoa(len(records))))
		case "header":
			record.Replace(record.Header("h"))
		case "get":
			record.Replace(record.State().Get("v"))
		case "set":
			record.State().Set("v", []byte(record.IdempotencyKey()), wasmill.Forever)
		case "delete":
			record.State().Delete("v")
		case "stop":
			return index + 1, nil
		case "retry":
			return index, wasmill.RetryAfter(1500*time.Millisecond, errors.New("not yet"))
		case "reject":
			return index, wasmill.Reject(errors.New("never"))
		default:
			panic("planted")
		}
	}
	return len(records), nil
}
