package endpoint

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"time"

	"github.com/google/uuid"
)

const (
	webhookTestTimeout = 10 * time.Second
	defaultTestMethod  = "twoway.test"
)

// TestCall is the call that the test of a handler simulates. The test of a webhook ignores it.
type TestCall struct {
	Device           string
	Method           string         // defaultTestMethod if empty
	Params           jsontext.Value // null if empty
	MaxResponseBytes int
}

// TestResult is the result of Sender.PostTest.
type TestResult struct {
	Response
	Duration time.Duration
	Err      error // nil for a 2xx response
}

type testEventBody struct {
	Type      string            `json:"type"`
	Timestamp time.Time         `json:"timestamp"`
	Data      map[string]string `json:"data"`
}

type testCallBody struct {
	Device        string         `json:"device"`
	Method        string         `json:"method"`
	Params        jsontext.Value `json:"params"`
	TransactionID string         `json:"transactionId"`
	IsTest        bool           `json:"test"`
}

// PostTest sends a request that a receiver can tell from a real one: to a webhook an event of the type test, and to a
// handler a call with "test": true.
func (s *Sender) PostTest(ctx context.Context, e *Endpoint, call TestCall) TestResult {
	startedAt := time.Now()
	request, err := buildTestRequest(e, call, startedAt)
	if err != nil {
		return TestResult{Err: err}
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(e.Timeout, webhookTestTimeout))
	defer cancel()
	response, err := s.Post(ctx, e, request)
	return TestResult{Response: response, Duration: time.Since(startedAt), Err: err}
}

func buildTestRequest(e *Endpoint, call TestCall, now time.Time) (request Request, err error) {
	request.ID = uuid.NewString()
	if e.Kind == Webhook {
		request.Body, err = json.Marshal(testEventBody{
			Type: "test", Timestamp: now.UTC(), Data: map[string]string{"webhook": e.Name},
		})
		return request, err
	}
	request.MaxResponseBytes = call.MaxResponseBytes
	request.Body, err = json.Marshal(testCallBody{
		Device: call.Device, Method: cmp.Or(call.Method, defaultTestMethod), Params: call.Params,
		TransactionID: request.ID, IsTest: true,
	}, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))
	return request, err
}
