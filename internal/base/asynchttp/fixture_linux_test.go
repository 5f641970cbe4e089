package asynchttp

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/netpoll"
)

const testTimeout = 30 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A heldRequest is a request to /call/hold, which the test completes.
type heldRequest struct {
	respond  func(body string)
	canceled chan struct{}
}

func (h *heldRequest) Cancel() bool {
	close(h.canceled)
	return true
}

// A fixture is a Server that selects /call/. Every response has the header X-Async if it did not come from net/http.
type fixture struct {
	t                       testing.TB
	server                  *Server
	address                 string
	clientTLS               *tls.Config
	held                    chan *heldRequest
	writeResults            chan error
	openedCount, endedCount atomic.Int32
}

type fixtureOption func(*fixture, *http.Server)

func withTLS(f *fixture, server *http.Server) {
	source := httptest.NewTLSServer(nil)
	defer source.Close()
	server.TLSConfig = &tls.Config{Certificates: source.TLS.Certificates, NextProtos: []string{"h2", "http/1.1"}}
	f.clientTLS = source.Client().Transport.(*http.Transport).TLSClientConfig
	f.clientTLS.ServerName = "example.com"
}

func startFixture(t testing.TB, hasPoller bool, options ...fixtureOption) *fixture {
	f := &fixture{t: t, held: make(chan *heldRequest, 1000), writeResults: make(chan error, 1)}
	fallback := &http.Server{
		Handler: f, ErrorLog: log.New(io.Discard, "", 0), MaxHeaderBytes: 1024,
		ReadHeaderTimeout: testTimeout, ReadTimeout: testTimeout, IdleTimeout: testTimeout,
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			f.openedCount.Add(1)
			return ctx
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				f.endedCount.Add(1)
			}
		},
	}
	for _, apply := range options {
		apply(f, fallback)
	}
	var poller *netpoll.Poller
	if hasPoller {
		poller = netpoll.NewPoller()
	}
	f.server = New(fallback, poller, "/call/")
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	f.address = listener.Addr().String()
	var serving sync.WaitGroup
	serving.Go(func() { _ = f.server.Serve(listener) })
	t.Cleanup(func() {
		_ = f.server.Shutdown(t.Context()) // which has ended
		serving.Wait()
		waitUntil(t, "every connection is reported closed once", func() bool {
			return f.openedCount.Load() == f.endedCount.Load()
		})
		poller.Close()
	})
	return f
}

func waitUntil(t testing.TB, description string, isTrue func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !isTrue(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body []byte
	var readErr error
	if r.URL.Path != "/call/unread" {
		body, readErr = io.ReadAll(r.Body)
	}
	description := fmt.Sprintf("%s %q %q %q %v %q %t", r.Method, r.RequestURI, r.Host, r.Header, r.TLS != nil, body,
		readErr != nil)
	responder := Defer(w, r)
	write := func(text string) error {
		if _, isAsync := w.(*response); isAsync {
			w.Header().Set("X-Async", "true")
		}
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Content-Length", strconv.Itoa(len(text)))
		_, err := io.WriteString(w, text)
		return err
	}
	held := &heldRequest{canceled: make(chan struct{})}
	held.respond = func(text string) { responder.Respond(func() { _ = write(text) }) }
	switch r.URL.Path {
	case "/call/hold":
		f.held <- held
	case "/call/panic":
		go responder.Respond(func() { panic("expected") })
	case "/call/large":
		responder.RespondBlocking(func() {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(must(time.ParseDuration(string(body)))))
			f.writeResults <- write(largeBody)
		})
	case "/call/inline":
		held.respond(description)
	default:
		go held.respond(description)
	}
	responder.Wait(held)
}

var largeBody = strings.Repeat("0123456789abcdef", 1<<20)

type testClient struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

func (f *fixture) connect() *testClient {
	socket := must(net.Dial("tcp", f.address))
	f.t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(testTimeout))
	if f.clientTLS != nil {
		socket = tls.Client(socket, f.clientTLS)
	}
	return &testClient{Conn: socket, t: f.t, reader: bufio.NewReader(socket)}
}

func formatPost(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: gateway\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

const getRequest = "GET /status HTTP/1.1\r\nHost: gateway\r\n\r\n"

func (c *testClient) send(text string) { must(io.WriteString(c, text)) }

func (c *testClient) closeWrite() { _ = c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

func (c *testClient) assertResponse(isAsync bool, substring string) (isLast bool) {
	c.t.Helper()
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		c.t.Fatalf("expected a response with %.100q: %v", substring, err)
	}
	defer func() { _ = response.Body.Close() }()
	body := string(must(io.ReadAll(response.Body)))
	if actual := response.Header.Get("X-Async") != ""; actual != isAsync || !strings.Contains(body, substring) {
		c.t.Fatalf("the response is %.200q with isAsync %v, expected %.100q with %v", body, actual, substring, isAsync)
	}
	return response.Close
}

func (c *testClient) assertClosed() {
	c.t.Helper()
	remainder, err := io.ReadAll(c.reader)
	if len(remainder) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("read %.100q and %v, expected the end of the stream", remainder, err)
	}
}

func (f *fixture) receiveHeld() *heldRequest {
	f.t.Helper()
	select {
	case held := <-f.held:
		return held
	case <-time.After(testTimeout):
		f.t.Fatal("no request reached the handler")
		return nil
	}
}

func (f *fixture) assertCanceled(held *heldRequest) {
	f.t.Helper()
	select {
	case <-held.canceled:
	case <-time.After(testTimeout):
		f.t.Fatal("the request was not canceled")
	}
}
