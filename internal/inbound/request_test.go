package inbound

import (
	"encoding/json"
	"testing"
)

// A payload must not be able to change the device or the transaction id that its handler reads.
func FuzzParseRequest(f *testing.F) {
	for _, seed := range []string{
		`{"method":"check","params":{"pin":"1234"}}`, "{\"method\":\"a\\\"b\"}\x00\x00", `{"method":1}`, `[]`, ``,
		`{"method":"a","device":"other","params":1,"transactionId":"other"}`, `{"method":"a","params":1},"device":"b"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		parsed, err := parseRequest(payload, 64)
		if err != nil {
			return
		}
		var body struct {
			Device, Method, TransactionID string
			Params                        json.RawMessage
		}
		encoded := parsed.encodeBody("locker", "id")
		if err := json.Unmarshal(encoded, &body); err != nil {
			t.Fatalf("the body %q is not JSON: %v", encoded, err)
		}
		if body.Device != "locker" || body.TransactionID != "id" || body.Method != parsed.method ||
			string(body.Params) != string(parsed.params) {
			t.Fatalf("the payload %q has the body %q", payload, encoded)
		}
	})
}
