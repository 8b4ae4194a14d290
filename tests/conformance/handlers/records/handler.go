// Does what a record's `do` header says. The cases hold what each order must lead to.
package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"time"

	"github.com/iancoleman/strcase"

	"wasmill"
	_ "wasmill/wasihttp"
)

var (
	always, _ = wasmill.Config("always")
	id        = fmt.Sprint(rand.Text(), " ", mathrand.Uint64())
)

func init() { wasmill.Handle(handle) }
func main() {}

func handle(record *wasmill.Record) (wasmill.Verdict, error) {
	order := always
	if order == "" {
		order = string(record.Header("do"))
	}
	switch order {
	case "", "forward":
		return wasmill.Forward(), nil
	case "json":
		return wasmill.MapJSON(record, func(object map[string]any) (any, error) {
			object["seen"] = true
			return object, nil
		})
	case "replace":
		return wasmill.Replace(append(record.Value, '!')), nil
	case "empty":
		return wasmill.Replace(nil), nil
	case "tombstone":
		return wasmill.Tombstone(), nil
	case "skip":
		return wasmill.Skip(), nil
	case "describe":
		var timestamp any = "none"
		if !record.Timestamp.IsZero() {
			timestamp = record.Timestamp.UnixMilli()
		}
		return text("%s %d %d %v %d", record.Topic(), record.Partition, record.Offset, timestamp, record.Attempt)
	case "copy":
		output := wasmill.Output{}.Key(record.Key).Value(record.Value).Headers(record.Headers())
		if record.Value == nil {
			output = output.Tombstone()
		}
		record.Emit(output)
		return wasmill.Skip(), nil
	case "emit":
		first := wasmill.Output{}.Topic("other").Key([]byte("k2")).Value([]byte("één"))
		record.Emit(first.Headers(nil).Header("a", []byte("1")).Header("b", nil).Timestamp(time.UnixMilli(1798944078623)))
		record.Emit(wasmill.Output{}.Key(nil).Tombstone().Headers(nil))
		return wasmill.Forward(), nil
	case "retry":
		record.Emit(wasmill.Output{})
		return wasmill.Verdict{}, wasmill.RetryAfter(1500*time.Millisecond, errors.New("not yet"))
	case "reject":
		return wasmill.Verdict{}, fmt.Errorf("wrapped: %w", wasmill.Reject(errors.New("never")))
	case "nothing":
		return wasmill.Verdict{}, nil
	case "settings":
		greeting, _ := wasmill.Config("greeting")
		token, _ := wasmill.Secret("token")
		missing, _ := wasmill.Config("missing")
		return text("%s %s %s", greeting, token, cmp.Or(missing, "none"))
	case "report":
		wasmill.Logf(wasmill.Warn, "logged")
		fmt.Println("printed")
		wasmill.Count("seen", 2, wasmill.Labels{"kind": "a"})
		wasmill.Observe("size", 0.25, nil)
		return wasmill.Skip(), nil
	case "id":
		return text("%s", id)
	case "sleep":
		began := time.Now()
		time.Sleep(20 * time.Millisecond)
		return text("%d", time.Since(began).Milliseconds())
	case "http":
		return post(record)
	case "impatient":
		client := http.Client{Timeout: 50 * time.Millisecond}
		_, err := client.Get(string(record.Value))
		return wasmill.Skip(), err
	case "read":
		note, err := os.ReadFile("/data/note.txt")
		return wasmill.Replace(note), err
	case "library":
		return text("%s", strcase.ToKebab(string(record.Value)))
	case "key":
		return text("%s", record.IdempotencyKey())
	case "get":
		return recall(record)
	case "set":
		record.State().Set("één", record.Value, wasmill.Forever)
		return recall(record)
	case "set-briefly":
		record.State().Set("één", record.Value, 1500*time.Millisecond)
		return wasmill.Skip(), nil
	case "set-and-reject":
		record.State().Set("één", []byte("lost"), wasmill.Forever)
		return wasmill.Verdict{}, wasmill.Reject(errors.New("never"))
	case "delete":
		record.State().Delete("één")
		return recall(record)
	case "tally":
		return wasmill.Skip(), tally(record)
	default:
		panic("planted")
	}
}

func recall(record *wasmill.Record) (wasmill.Verdict, error) {
	if value := record.State().Get("één"); value != nil {
		return wasmill.Replace(value), nil
	}
	return wasmill.Tombstone(), nil
}

func tally(record *wasmill.Record) error {
	var items []any
	var item any
	if _, err := record.State().GetJSON("tally", &items); err != nil {
		return err
	}
	if err := record.JSON(&item); err != nil {
		return err
	}
	return record.State().SetJSON("tally", append(items, item), time.Minute)
}

func text(format string, args ...any) (wasmill.Verdict, error) {
	return wasmill.Replace(fmt.Appendf(nil, format, args...)), nil
}

func post(record *wasmill.Record) (wasmill.Verdict, error) {
	request, err := http.NewRequest(http.MethodPost, string(record.Header("url")), bytes.NewReader(record.Value))
	if err != nil {
		return wasmill.Verdict{}, err
	}
	request.Header.Set("x-token", "abc")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return wasmill.Verdict{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return wasmill.Verdict{}, err
	}
	return text("%d %s %s", response.StatusCode, response.Header.Get("x-reply"), body)
}
