package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/record"
)

func newTestRequest(api *API, body []byte) *requestContext {
	rc := api.newRequestContext(nil, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)))
	rc.Principal.Key = api.Anonymous
	return rc
}

type jsonObject map[string]json.RawMessage

func (o jsonObject) getString(name string) (text string) {
	_ = json.Unmarshal(o[name], &text)
	return text
}

// assertRequestMatchesObject compares request with object, which the standard library has decoded.
func assertRequestMatchesObject(t *testing.T, rc *requestContext, request *record.CallRequest, object jsonObject) {
	timeouts := rc.api.Calls.Ordinary
	if request.Persistent {
		timeouts = rc.api.Calls.Persistent
	}
	switch {
	case request.Method == "" || request.Method != object.getString("method"):
		t.Fatalf("the method is %q", request.Method)
	case string(request.Params) != cmp.Or(string(object["params"]), "null"):
		t.Fatalf("the params are %q", request.Params)
	case request.Persistent != (string(object["persistent"]) == "true"),
		request.Retries > 0 && !request.Persistent, request.Retries > rc.api.Calls.MaxRetries:
		t.Fatalf("the delivery options are %+v", request.DeliveryOptions)
	case request.Timeout <= 0 || request.Timeout > timeouts.MaxTimeout,
		request.Wait < 0 || request.Wait > request.Timeout || request.Weight < 1:
		t.Fatalf("the request is %+v", request.Request)
	}
}

func assertClientError(t *testing.T, err error) {
	rejection := apierror.AsError(err)
	if rejection.Code != apierror.InvalidRequest && rejection.Code != apierror.TooLarge {
		t.Fatalf("rejected as %s: %v", rejection.Code, err)
	}
}

var byteOrderMark = []byte("\uFEFF")

func FuzzCallBody(f *testing.F) {
	api := newTestAPI(f)
	f.Add([]byte(`{"method":"set","params":{"n":1.50,"é":"\u00e9"},` +
		`"timeout":"30s","wait":0,"weight":2,"waitForDevice":true}`))
	f.Add([]byte(`{"m\u0065thod":"a","persistent":true,"retries":2,` +
		`"expirationTime":1e12,"additionalInfo":[null],"timeout":5000}`))
	f.Add([]byte(`{"method":"a","method":"b"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		rc := newTestRequest(api, body)
		input := &calls.Input{}
		input.Err = rc.readCall(input)
		err := rc.api.Calls.Prepare(rc.Principal, input)
		if reservedBytes := rc.api.Calls.RPC.Status().Bytes; reservedBytes != 0 {
			t.Fatalf("%d bytes are still reserved", reservedBytes)
		}
		if err != nil {
			assertClientError(t, err)
			return
		}
		var object jsonObject
		if err := json.Unmarshal(bytes.TrimPrefix(body, byteOrderMark), &object); err != nil {
			t.Fatal(err)
		}
		assertRequestMatchesObject(t, rc, &input.CallRequest, object)
	})
}

func FuzzBatch(f *testing.F) {
	api := newTestAPI(f)
	f.Add([]byte("{\"device\":\"a\",\"method\":\"m\",\"params\":[1, 2]}\n" +
		"{\"labels\":{\"site\":\"x\"},\"method\":\"n\",\"oneway\":true}"))
	f.Add([]byte(`[{"device":"b","method":"Power","params":"on"}, ` +
		`{"device":"a","method":"m","persistent":true,"retries":1}] []`))
	f.Add([]byte(`{"labels":{},"method":"m"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		rc := newTestRequest(api, nil)
		b := rc.api.Batches.New(rc.Principal, batch.Options{})
		err := rc.decodeBatch(body, b)
		calls := b.Calls
		if err != nil {
			assertClientError(t, err)
			return
		}
		var objects []jsonObject
		decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, byteOrderMark)))
		for decoder.More() {
			var value json.RawMessage
			var elements []jsonObject
			if err := decoder.Decode(&value); err != nil {
				t.Fatal(err)
			}
			if value[0] != '[' {
				value = slices.Concat([]byte("["), value, []byte("]"))
			}
			if err := json.Unmarshal(value, &elements); err != nil {
				t.Fatal(err)
			}
			objects = append(objects, elements...)
		}
		for index, object := range objects {
			targets := []string{object.getString("device")}
			if targets[0] == "" {
				targets = []string{"a", "b"}
			}
			for _, device := range targets {
				if len(calls) == 0 || calls[0].Index != index || calls[0].Device != device ||
					calls[0].Request.OneWay != (string(object["oneway"]) == "true") {
					t.Fatalf("object %d has no call to %q: %+v", index, device, calls)
				}
				assertRequestMatchesObject(t, rc, calls[0].Request, object)
				calls = calls[1:]
			}
		}
		if len(calls) > 0 {
			t.Fatalf("no object specifies the calls %+v", calls)
		}
	})
}
