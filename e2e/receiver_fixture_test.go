package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"
)

// A receiver is an HTTP server on loopback for webhooks and handlers. It fails the test if the Standard Webhooks
// library rejects a request's signature. Start it before the gateway, so that it stops after the gateway.
type receiver struct {
	t      testing.TB
	server *httptest.Server

	mu        sync.Mutex
	verifiers map[string]*verifier // by URL path
	requests  []*receivedRequest
	nextIndex int
	responder responder
	changed   chan struct{} // closed when responder is replaced
}

// A verifier is ready once the secret is known, which may be after the first request has arrived.
type verifier struct {
	name    string
	ready   chan struct{}
	webhook *standardwebhooks.Webhook // nil if the endpoint was not created
}

// A receivedRequest is a request with a valid signature.
type receivedRequest struct {
	endpoint string // the name of the webhook or handler
	id       string // the header webhook-id
	header   http.Header
	body     string
	ctx      context.Context // ends when the gateway closes the connection
}

// getField returns the value at a gjson path in the body.
func (r *receivedRequest) getField(path string) string { return gjson.Get(r.body, path).String() }

// A responder returns the response to a request. It is called concurrently, and may block until request.ctx ends.
type responder func(request *receivedRequest) (status int, body string)

// startReceiver starts a receiver that responds with 204.
func startReceiver(t testing.TB) *receiver {
	r := &receiver{t: t, verifiers: map[string]*verifier{}, changed: make(chan struct{})}
	r.respondWith(http.StatusNoContent, "")
	r.server = httptest.NewServer(r)
	t.Cleanup(func() {
		r.respondWith(http.StatusServiceUnavailable, "")
		r.server.CloseClientConnections()
		r.server.Close()
	})
	return r
}

// setResponder applies to new requests and to those that hang. nil makes requests hang.
func (r *receiver) setResponder(respond responder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.responder = respond
	close(r.changed)
	r.changed = make(chan struct{})
}

// respondWith sets a constant response.
func (r *receiver) respondWith(status int, body string) {
	r.setResponder(func(*receivedRequest) (int, string) { return status, body })
}

// suspendResponses makes requests hang until the gateway closes their connections or another responder is set.
func (r *receiver) suspendResponses() { r.setResponder(nil) }

// addWebhook creates a webhook that posts to r. fields are further JSON members, such as `"events":["presence"]`.
func (r *receiver) addWebhook(g *gateway, name, fields string) *apiResponse {
	r.t.Helper()
	return r.addEndpoint(g, "/webhooks", name, fields)
}

// addHandler creates a handler that posts to r. fields are further JSON members, such as `"methods":["check*"]`.
func (r *receiver) addHandler(g *gateway, name, fields string) *apiResponse {
	r.t.Helper()
	return r.addEndpoint(g, "/handlers", name, fields)
}

func (r *receiver) addEndpoint(g *gateway, collectionPath, name, fields string) (response *apiResponse) {
	r.t.Helper()
	r.registerEndpoint(name, func(url string) string {
		members := strings.TrimSuffix(fmt.Sprintf(`"name":%q,"url":%q,%s`, name, url, fields), ",")
		response = g.post(collectionPath, "{"+members+"}").assertStatus(http.StatusCreated)
		return response.getField("secret")
	})
	return response
}

// registerEndpoint calls create with a new URL, and verifies the requests to that URL with the secret it returns.
func (r *receiver) registerEndpoint(name string, create func(url string) (secret string)) {
	r.t.Helper()
	v := &verifier{name: name, ready: make(chan struct{})}
	defer close(v.ready)
	r.mu.Lock()
	path := fmt.Sprintf("/%d/%s", len(r.verifiers), name)
	r.verifiers[path] = v
	r.mu.Unlock()
	v.webhook = must(standardwebhooks.NewWebhook(create(r.server.URL + path)))
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	body, err := io.ReadAll(httpRequest.Body)
	if err != nil {
		return // the gateway was killed, or its timeout expired
	}
	name, err := r.verifyRequest(httpRequest, body)
	if err != nil {
		r.t.Errorf("%s %s with the body %.500s: %v", httpRequest.Method, httpRequest.URL, body, err)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	request := &receivedRequest{
		endpoint: name, id: httpRequest.Header.Get(standardwebhooks.HeaderWebhookID), header: httpRequest.Header,
		body: string(body), ctx: httpRequest.Context(),
	}
	status, responseBody := r.recordAndWait(request)(request)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, responseBody) // the gateway may have closed the connection
}

func (r *receiver) verifyRequest(request *http.Request, body []byte) (endpointName string, err error) {
	r.mu.Lock()
	v := r.verifiers[request.URL.Path]
	r.mu.Unlock()
	if v != nil {
		<-v.ready
	}
	if v == nil || v.webhook == nil || request.Method != http.MethodPost {
		return "", fmt.Errorf("expected a POST to an endpoint of the receiver %s", r.server.URL)
	}
	return v.name, v.webhook.Verify(body, request.Header)
}

// recordAndWait records request and selects its responder in one step, so a test that sees the request can set the
// responder for the next one. It waits while responses are suspended.
func (r *receiver) recordAndWait(request *receivedRequest) responder {
	r.mu.Lock()
	r.requests = append(r.requests, request)
	for r.responder == nil {
		changed := r.changed
		r.mu.Unlock()
		select {
		case <-changed:
		case <-request.ctx.Done():
			panic(http.ErrAbortHandler)
		}
		r.mu.Lock()
	}
	defer r.mu.Unlock()
	return r.responder
}

// listRequests returns every request so far in order of arrival, including those that failed or still hang.
func (r *receiver) listRequests() []*receivedRequest {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.requests)
}

// nextRequest waits for the oldest request that it has not returned yet.
func (r *receiver) nextRequest() (request *receivedRequest) {
	r.t.Helper()
	waitUntil(r.t, "the receiver gets a request", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.nextIndex == len(r.requests) {
			return false
		}
		request = r.requests[r.nextIndex]
		r.nextIndex++
		return true
	})
	return request
}
