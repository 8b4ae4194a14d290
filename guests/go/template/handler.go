package main

import (
	"bytes"

	"wasmill"
)

func init() { wasmill.Handle(shout) }
func main() {}

func shout(record *wasmill.Record) (wasmill.Verdict, error) {
	if record.Value == nil {
		return wasmill.Forward(), nil
	}
	return wasmill.Replace(bytes.ToUpper(record.Value)), nil
}
