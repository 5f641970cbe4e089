package endpoint

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A testServer is an endpoint on loopback that counts its connections and requests.
type testServer struct {
	endpoint                      *Endpoint
	connectionCount, requestCount atomic.Int64
}

func startTestServer(t testing.TB, handle http.HandlerFunc) *testServer {
	s := &testServer{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requestCount.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		handle(w, r)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connectionCount.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	target, err := newTarget(credentials{Secret: newSecret(), URL: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	s.endpoint = &Endpoint{target: target}
	return s
}

func newTestSender(t testing.TB) *Sender {
	sender := NewSender("test")
	sender.transport.IdleConnTimeout = 0 // a slow machine must not change the connection count
	t.Cleanup(sender.Close)
	return sender
}

var testRequest = Request{ID: "message-1", Body: []byte(`{}`), MaxResponseBytes: 4}

// The check is replaced with one that rejects loopback, so that no link-local address is ever a destination.
func TestSenderChecksTheAddressBeforeItConnects(t *testing.T) {
	server := startTestServer(t, func(http.ResponseWriter, *http.Request) {})
	sender := newSender("test", func(address netip.Addr) error { return errors.New(address.String() + " is rejected") })
	_, err := sender.Post(t.Context(), server.endpoint, testRequest)
	if err == nil || !strings.Contains(err.Error(), "127.0.0.1 is rejected") || server.connectionCount.Load() != 0 {
		t.Errorf("Post returned %v after %d connections", err, server.connectionCount.Load())
	}
}

func TestSenderFollowsNoRedirect(t *testing.T) {
	server := startTestServer(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/other", http.StatusTemporaryRedirect)
	})
	response, err := newTestSender(t).Post(t.Context(), server.endpoint, testRequest)
	if err == nil || response.Status != http.StatusTemporaryRedirect || server.requestCount.Load() != 1 {
		t.Errorf("Post returned %d and %v after %d requests", response.Status, err, server.requestCount.Load())
	}
}

func TestSenderBoundsTheResponseBody(t *testing.T) {
	sender := newTestSender(t)
	atLimit := startTestServer(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "1234") })
	response, err := sender.Post(t.Context(), atLimit.endpoint, testRequest)
	if err != nil || string(response.Body) != "1234" {
		t.Errorf("Post returned %q and %v, expected 1234", response.Body, err)
	}
	endless := startTestServer(t, func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	})
	if _, err := sender.Post(t.Context(), endless.endpoint, testRequest); !errors.Is(err, ErrResponseTooLarge) {
		t.Errorf("Post returned %v, expected ErrResponseTooLarge", err)
	}
	if _, err := sender.Post(t.Context(), endless.endpoint, Request{ID: "message-2"}); err != nil {
		t.Errorf("Post returned %v for a discarded body", err)
	}
}

func TestSenderTimeoutCoversTheResponseBody(t *testing.T) {
	server := startTestServer(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := newTestSender(t).Post(ctx, server.endpoint, testRequest); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Post returned %v, expected a timeout", err)
	}
}

// net/http repeats some requests whose reused connection closes without a response.
func TestSenderNeverRepeatsAWrittenRequest(t *testing.T) {
	var isAborting atomic.Bool
	server := startTestServer(t, func(http.ResponseWriter, *http.Request) {
		if isAborting.Load() {
			panic(http.ErrAbortHandler)
		}
	})
	sender := newTestSender(t)
	if _, err := sender.Post(t.Context(), server.endpoint, testRequest); err != nil {
		t.Fatal(err)
	}
	isAborting.Store(true)
	_, err := sender.Post(t.Context(), server.endpoint, testRequest)
	if err == nil || server.requestCount.Load() != 2 {
		t.Errorf("Post returned %v after %d requests, expected an error after 2", err, server.requestCount.Load())
	}
}

func TestSenderKeepsTheConnectionsOfConcurrentRequests(t *testing.T) {
	const concurrency, roundCount = 32, 8
	var arrivals atomic.Pointer[sync.WaitGroup] // of the current round
	server := startTestServer(t, func(w http.ResponseWriter, _ *http.Request) {
		round := arrivals.Load()
		round.Done()
		round.Wait()
		_, _ = io.WriteString(w, "a body that is discarded")
	})
	sender := newTestSender(t)
	for range roundCount {
		round := &sync.WaitGroup{}
		round.Add(concurrency)
		arrivals.Store(round)
		var posts sync.WaitGroup
		for range concurrency {
			posts.Go(func() {
				if _, err := sender.Post(t.Context(), server.endpoint, Request{ID: "message-1"}); err != nil {
					t.Error(err)
				}
			})
		}
		posts.Wait()
	}
	// net/http may drop a connection whose writer goroutine is delayed, so the count is not exact.
	if count := server.connectionCount.Load(); count > concurrency*roundCount/2 {
		t.Errorf("the sender opened %d connections, expected about %d", count, concurrency)
	}
}

func BenchmarkPost(b *testing.B) {
	server := startTestServer(b, func(http.ResponseWriter, *http.Request) {})
	sender := newTestSender(b)
	request := Request{ID: "message-1", Body: []byte(`"` + strings.Repeat("a", 500) + `"`)}
	b.SetParallelism(16)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := sender.Post(b.Context(), server.endpoint, request); err != nil {
				b.Error(err)
			}
		}
	})
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "requests/s")
	b.ReportMetric(float64(server.connectionCount.Load()), "connections")
}
