package asynchttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// runWithAndWithoutTLS runs test on a new fixture for each.
func runWithAndWithoutTLS(t *testing.T, test func(*testing.T, *fixture), options ...fixtureOption) {
	t.Run("plain", func(t *testing.T) { test(t, startFixture(t, true, options...)) })
	t.Run("TLS", func(t *testing.T) { test(t, startFixture(t, true, append(options, withTLS)...)) })
}

func TestMixedRequestsAreAnsweredInOrderAtAnySegmentation(t *testing.T) {
	runWithAndWithoutTLS(t, func(_ *testing.T, f *fixture) {
		var clients sync.WaitGroup
		for seed := range uint64(20) {
			c := f.connect()
			random := rand.New(rand.NewPCG(seed, 0))
			var stream string
			var paths []string
			for i := range 50 {
				path := []string{"/call/a", "/call/inline", "/other"}[random.IntN(3)]
				if i%maxAlternations < 2 {
					path = "/call/a"
				}
				paths = append(paths, path)
				stream += formatPost(path, fmt.Sprint("body-", i, strings.Repeat(" ", random.IntN(2)*random.IntN(9000))))
			}
			clients.Go(func() {
				for stream != "" {
					size := min(len(stream), 1+random.IntN(1<<random.IntN(15)))
					c.send(stream[:size])
					stream = stream[size:]
				}
			})
			for i, path := range paths {
				c.assertResponse(path != "/other", fmt.Sprintf(` %v "body-%d`, f.clientTLS != nil, i))
			}
		}
		clients.Wait()
	})
}

func TestAlternatingConnectionReturnsAtTwoConsecutiveCalls(t *testing.T) {
	c := startFixture(t, true).connect()
	for i := range 2 * maxAlternations {
		c.send(getRequest + formatPost("/call/a", "x"))
		c.assertResponse(false, "/status")
		c.assertResponse(i < maxAlternations, "x")
	}
	c.send(formatPost("/call/a", "y"))
	c.assertResponse(true, "y")
}

func TestWaitingConnectionsHaveNoGoroutine(t *testing.T) {
	runWithAndWithoutTLS(t, func(t *testing.T, f *fixture) {
		const clientCount = 100
		goroutineCount := runtime.NumGoroutine()
		responders := map[*testClient]*heldRequest{}
		for range clientCount {
			c := f.connect()
			c.send(getRequest)
			c.assertResponse(false, "/status")
			c.send(formatPost("/call/hold", "x"))
			responders[c] = f.receiveHeld()
		}
		waitUntil(t, "the goroutines have ended", func() bool {
			return runtime.NumGoroutine() < goroutineCount+clientCount/2
		})
		for c, held := range responders {
			held.respond(c.LocalAddr().String())
			c.assertResponse(true, c.LocalAddr().String())
		}
	})
}

func TestHangUpCancelsTheRequest(t *testing.T) {
	runWithAndWithoutTLS(t, func(_ *testing.T, f *fixture) {
		for _, pipelined := range []string{"", formatPost("/call/a", "next")} {
			c := f.connect()
			c.send(formatPost("/call/hold", "x") + pipelined)
			held := f.receiveHeld()
			_ = c.Close()
			f.assertCanceled(held)
			held.respond("unread")
		}
	})
}

func TestHalfCloseCancelsButStillGetsTheResponse(t *testing.T) {
	runWithAndWithoutTLS(t, func(_ *testing.T, f *fixture) {
		c := f.connect()
		c.send(formatPost("/call/hold", "x"))
		c.closeWrite()
		held := f.receiveHeld()
		f.assertCanceled(held)
		held.respond("the result")
		c.assertResponse(true, "the result")
		c.assertClosed()
	})
}

func TestPipelinedRequestWaitsAndCancelsNothing(t *testing.T) {
	f := startFixture(t, true)
	c := f.connect()
	c.send(formatPost("/call/hold", "1"))
	first := f.receiveHeld()
	c.send(formatPost("/call/hold", "2"))
	select {
	case <-f.held:
		t.Fatal("the second request ran before the first had its response")
	case <-first.canceled:
		t.Fatal("the first request was canceled")
	case <-time.After(10 * hangUpDelay):
	}
	first.respond("first")
	f.receiveHeld().respond("second")
	c.assertResponse(true, "first")
	c.assertResponse(true, "second")
}

func TestStalledReaderNeverBlocksRespond(t *testing.T) {
	runWithAndWithoutTLS(t, func(_ *testing.T, f *fixture) {
		c := f.connect()
		const requestCount = 40
		c.send(strings.Repeat(formatPost("/call/hold", "x"), requestCount))
		body := largeBody[:512<<10]
		respondedCount := 0
		for isStalled := false; !isStalled; {
			select {
			case held := <-f.held:
				held.respond(body)
				respondedCount++
			case <-time.After(100 * time.Millisecond):
				isStalled = true
			}
		}
		for i := range requestCount {
			if i >= respondedCount {
				f.receiveHeld().respond(body)
			}
			c.assertResponse(true, body)
		}
	})
}

func TestBlockingResponseEndsAtItsWriteDeadline(t *testing.T) {
	runWithAndWithoutTLS(t, func(t *testing.T, f *fixture) {
		c := f.connect()
		c.send(formatPost("/call/large", testTimeout.String()))
		c.assertResponse(true, largeBody)
		if err := <-f.writeResults; err != nil {
			t.Fatal(err)
		}
		c.send(formatPost("/call/large", "50ms"))
		if err := <-f.writeResults; !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("the write returned %v, expected a timeout", err)
		}
		waitUntil(t, "the connection is closed", func() bool { return f.endedCount.Load() == 1 })
	})
}

func TestTimeoutsCloseConnectionsButNotWaitingOnes(t *testing.T) {
	withShortTimeouts := func(_ *fixture, server *http.Server) {
		const timeout = 300 * time.Millisecond
		server.ReadHeaderTimeout = timeout
		server.ReadTimeout = timeout
		server.IdleTimeout = timeout
	}
	runWithAndWithoutTLS(t, func(_ *testing.T, f *fixture) {
		waiting := f.connect()
		waiting.send(formatPost("/call/hold", "x"))
		held := f.receiveHeld()
		idle := f.connect()
		idle.send(formatPost("/call/a", "x"))
		idle.assertResponse(true, "x")
		silent := f.connect()
		slowHeader := f.connect()
		slowHeader.send("POST /call/a HTTP/1.1\r\nHost: gateway\r\n")
		slowBody := f.connect()
		slowBody.send(strings.TrimSuffix(formatPost("/call/a", "body"), "dy"))
		slowBody.assertResponse(true, `"bo" true`)
		for _, c := range []*testClient{idle, silent, slowHeader, slowBody} {
			c.assertClosed()
		}
		held.respond("late")
		waiting.assertResponse(true, "late")
	}, withShortTimeouts)
}

func TestUnreadBodyIsSkippedOrClosesTheConnection(t *testing.T) {
	f := startFixture(t, true)
	c := f.connect()
	c.send(formatPost("/call/unread", formatPost("/call/hold", "")+largeBody[:100_000]) + getRequest)
	c.assertResponse(true, "/call/unread")
	c.assertResponse(false, "/status")
	c.send("POST /call/unread HTTP/1.1\r\nHost: gateway\r\nContent-Length: 300000\r\n\r\n" + formatPost("/call/hold", ""))
	if isLast := c.assertResponse(true, "/call/unread"); !isLast {
		t.Error("the response does not announce the close")
	}
	c.assertClosed()
	if len(f.held) > 0 {
		t.Error("a body was run as a request")
	}
}

func TestPanicClosesOnlyItsConnection(t *testing.T) {
	f := startFixture(t, true)
	c := f.connect()
	c.send(formatPost("/call/panic", ""))
	c.assertClosed()
	c = f.connect()
	c.send(formatPost("/call/a", "x"))
	c.assertResponse(true, "x")
}

func TestShutdownWaitsForResponsesUntilItsContextEnds(t *testing.T) {
	runWithAndWithoutTLS(t, func(t *testing.T, f *fixture) {
		idle := f.connect()
		idle.send(formatPost("/call/a", "x"))
		idle.assertResponse(true, "x")
		answered := f.connect()
		answered.send(formatPost("/call/hold", "x"))
		held := f.receiveHeld()
		abandoned := f.connect()
		abandoned.send(formatPost("/call/hold", "x"))
		abandonedRequest := f.receiveHeld()
		ctx, cancel := context.WithCancel(t.Context())
		results := make(chan error)
		go func() { results <- f.server.Shutdown(ctx) }()
		idle.assertClosed()
		held.respond("last")
		if isLast := answered.assertResponse(true, "last"); !isLast {
			t.Error("the response does not announce the close")
		}
		cancel()
		if err := <-results; !errors.Is(err, context.Canceled) {
			t.Errorf("Shutdown returned %v", err)
		}
		abandoned.assertClosed()
		f.assertCanceled(abandonedRequest)
		abandonedRequest.respond("too late")
	})
}

func TestHTTP2AndHandshakeErrorsAreLeftToNetHTTP(t *testing.T) {
	for _, hasPoller := range []bool{true, false} {
		f := startFixture(t, hasPoller, withTLS)
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: f.clientTLS, ForceAttemptHTTP2: true}}
		//nolint:bodyclose // the linter does not follow must
		response := must(client.Post("https://"+f.address+"/call/a", "", strings.NewReader("x")))
		body := string(must(io.ReadAll(response.Body)))
		_ = response.Body.Close()
		client.CloseIdleConnections()
		if response.ProtoMajor != 2 || !strings.Contains(body, ` true "x"`) {
			t.Errorf("the response is %s %q", response.Proto, body)
		}
		plain := must(net.Dial("tcp", f.address))
		must(io.WriteString(plain, getRequest))
		if text, _ := io.ReadAll(plain); !strings.Contains(string(text), "HTTP request to an HTTPS server") {
			t.Errorf("a plain request got %q", text)
		}
		_ = plain.Close()
	}
}
