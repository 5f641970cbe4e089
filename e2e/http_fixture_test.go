package e2e

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// An apiResponse is a fully read HTTP response, or the error of a failed request.
type apiResponse struct {
	t      testing.TB
	status int // 0 if err is set
	header http.Header
	body   string
	err    error
}

// openRequest sends a request and returns the response with its body unread. headers alternates names and values.
func (g *gateway) openRequest(
	ctx context.Context, method, path, body string, headers ...string,
) (*http.Response, error) {
	request := must(http.NewRequestWithContext(ctx, method, g.url+path, strings.NewReader(body)))
	if g.key != "" {
		request.Header.Set("Authorization", "Bearer "+g.key)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.GetBody = nil // otherwise net/http retries a request that has an Idempotency-Key
	return g.client.Do(request)
}

// doRequest sends a request and reads the response. It never fails the test, so any goroutine may call it. Canceling
// ctx closes the connection.
func (g *gateway) doRequest(ctx context.Context, method, path, body string, headers ...string) *apiResponse {
	response, err := g.openRequest(ctx, method, path, body, headers...)
	if err != nil {
		return &apiResponse{t: g.t, err: err}
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return &apiResponse{t: g.t, body: string(text), err: err}
	}
	g.responses.add(response, string(text))
	return &apiResponse{t: g.t, status: response.StatusCode, header: response.Header, body: string(text)}
}

func (g *gateway) send(method, path, body string, headers ...string) *apiResponse {
	ctx, cancel := context.WithTimeout(context.Background(), 2*testTimeout)
	defer cancel()
	return g.doRequest(ctx, method, path, body, headers...)
}

func (g *gateway) get(path string, headers ...string) *apiResponse {
	return g.send(http.MethodGet, path, "", headers...)
}

func (g *gateway) post(path, body string, headers ...string) *apiResponse {
	return g.send(http.MethodPost, path, body, headers...)
}

func (g *gateway) patch(path, body string) *apiResponse { return g.send(http.MethodPatch, path, body) }

func (g *gateway) delete(path string) *apiResponse { return g.send(http.MethodDelete, path, "") }

// A pendingResponse is a request that runs in the background while the test acts as the device.
type pendingResponse struct {
	t          testing.TB
	response   chan *apiResponse
	disconnect context.CancelFunc
}

func (g *gateway) postAsync(path, body string, headers ...string) *pendingResponse {
	ctx, cancel := context.WithCancel(context.Background())
	g.t.Cleanup(cancel)
	p := &pendingResponse{g.t, make(chan *apiResponse, 1), cancel}
	go func() { p.response <- g.doRequest(ctx, http.MethodPost, path, body, headers...) }()
	return p
}

func (p *pendingResponse) wait() *apiResponse {
	p.t.Helper()
	return receiveWithTimeout(p.t, "an HTTP response", p.response)
}

// getField returns the value at a gjson path in the body.
func (r *apiResponse) getField(path string) string { return gjson.Get(r.body, path).String() }

// assertStatus checks the status and the body. fields alternates gjson paths and expected values.
func (r *apiResponse) assertStatus(status int, fields ...string) *apiResponse {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("response is %d %.2000s (%v), expected status %d", r.status, r.body, r.err, status)
	}
	for i := 0; i < len(fields); i += 2 {
		if actual := r.getField(fields[i]); actual != fields[i+1] {
			r.t.Fatalf("%s is %q, expected %q, in %.2000s", fields[i], actual, fields[i+1], r.body)
		}
	}
	return r
}

// assertReply checks for status 200 with exactly this body.
func (r *apiResponse) assertReply(body string) *apiResponse {
	r.t.Helper()
	r.assertStatus(http.StatusOK)
	if r.body != body {
		r.t.Fatalf("reply is %.2000q, expected %.2000q", r.body, body)
	}
	return r
}

// assertError checks the status, code, delivery and transactionId of a failed call.
func (r *apiResponse) assertError(status int, code, delivery string) *apiResponse {
	r.t.Helper()
	return r.assertStatus(status, "code", code, "delivery", delivery, "transactionId", r.header.Get("X-Transaction-Id"))
}

// assertDetailContains checks that the error's detail contains each of substrings.
func (r *apiResponse) assertDetailContains(substrings ...string) *apiResponse {
	r.t.Helper()
	for _, word := range substrings {
		if !strings.Contains(r.getField("detail"), word) {
			r.t.Fatalf("detail does not contain %q: %.2000s", word, r.body)
		}
	}
	return r
}
