package asynchttp

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/netpoll"
)

// hangUpDelay is how long after a request its client's hang-up takes effect at the earliest. A client may close its
// write side directly after the request, and still expect it to run.
const hangUpDelay = 5 * time.Millisecond

// A conn has one request at a time. Its reader is a sequence of goroutines, each of which runs until the socket is
// empty. The response is written by whichever goroutine has it.
type conn struct {
	server        *Server
	socket        *netpoll.Conn
	stream        net.Conn // socket, or TLS on top of it
	ctx           context.Context
	remoteAddress string
	tlsState      *tls.ConnectionState // nil without TLS

	requestReader          // owned by the reader
	response      response // owned by the reader, until the handler has called Defer

	mu           sync.Mutex
	isResponding bool      // from the start of a request until its response has been written
	isReaderDue  bool      // the reader has data or an error to handle after the response
	canceler     Canceler  // of the deferred response; may be nil
	activeAt     time.Time // when the request began, or if there is none, when the last response ended
	idleTimer    *time.Timer
}

func (s *Server) startConn(socket *netpoll.Conn) {
	c := &conn{server: s, socket: socket, stream: socket, activeAt: time.Now()}
	if s.tlsConfig != nil {
		c.stream = tls.Server(socket, s.tlsConfig)
	}
	c.response.conn = c
	c.body.conn = c
	c.ctx = context.WithValue(context.Background(), http.ServerContextKey, s.fallback)
	if s.connContext != nil {
		c.ctx = s.connContext(c.ctx, c.stream)
	}
	socket.SetResume(c.serveRequests)
	if !s.addConn(c) {
		_ = socket.Close()
		s.reportClosed(c)
		return
	}
	s.poller.Go(c.serveFirstRequest)
}

// serveFirstRequest blocks until the connection has sent something, so that one that never sends a selected request is
// never registered with the poller.
func (c *conn) serveFirstRequest() {
	c.remoteAddress = c.socket.RemoteAddr().String()
	if secure, ok := c.stream.(*tls.Conn); ok {
		_ = c.socket.SetDeadline(time.Now().Add(c.server.fallback.ReadHeaderTimeout))
		err := secure.Handshake()
		_ = c.socket.SetDeadline(time.Time{})
		c.tlsState = new(secure.ConnectionState())
		if err != nil || c.tlsState.NegotiatedProtocol == "h2" { // the http.Server reports the error
			c.handOff(0)
			return
		}
	}
	startedAt := time.Now()
	c.readDeadline = startedAt.Add(c.server.fallback.ReadHeaderTimeout)
	_, err := c.acquireReader().Peek(1)
	c.endBlockingRead()
	if err != nil {
		c.close()
		return
	}
	c.socket.SetWriteNonBlocking(true)
	defer c.recoverPanic()
	isOwned := c.serveBufferedRequest(time.Since(startedAt))
	if isOwned {
		c.serveRequests()
	}
}

// serveRequests runs until the reader is suspended, or the connection is closed or handed off.
func (c *conn) serveRequests() {
	defer c.recoverPanic()
	for {
		err := c.peekRequest()
		isEmpty := errors.Is(err, netpoll.ErrWouldBlock)
		isResponding := c.watchResponse(err, isEmpty)
		switch {
		case isResponding || isEmpty:
			c.releaseEmptyReader()
			isSuspended := c.socket.TrySuspend()
			if isSuspended {
				return
			}
		case err != nil:
			c.releaseEmptyReader()
			c.close()
			return
		default:
			c.skipLineBreaks()
			isOwned := c.serveBufferedRequest(0)
			if !isOwned {
				return
			}
		}
	}
}

// watchResponse reports whether a response is outstanding. If so, and the client has hung up, it cancels the request.
func (c *conn) watchResponse(readErr error, isEmpty bool) (isResponding bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isResponding || isEmpty {
		return c.isResponding
	}
	c.isReaderDue = true
	if canceler := c.canceler; canceler != nil && (readErr != nil || c.socket.IsHungUp()) {
		c.canceler = nil
		time.AfterFunc(hangUpDelay-time.Since(c.activeAt), func() { canceler.Cancel() })
	}
	return true
}

// serveBufferedRequest runs the handler for the request that starts in the reader's buffer, or hands the connection
// off and reports false. elapsed is the part of the request's timeouts that has passed.
func (c *conn) serveBufferedRequest(elapsed time.Duration) (isOwned bool) {
	request := c.parseRequest()
	if request == nil {
		c.handOff(elapsed)
		return false
	}
	now := time.Now()
	c.runHandler(request, now, now.Add(c.server.fallback.ReadTimeout-elapsed))
	return true
}

func (c *conn) runHandler(request *http.Request, now, bodyDeadline time.Time) {
	c.mu.Lock()
	c.isResponding = true
	c.activeAt = now
	if c.idleTimer == nil {
		c.idleTimer = time.AfterFunc(c.server.fallback.IdleTimeout, c.checkIdleTimeout)
	}
	c.mu.Unlock()
	*request = *request.WithContext(c.ctx)
	request.RemoteAddr = c.remoteAddress
	request.TLS = c.tlsState
	c.beginBody(request, bodyDeadline)
	c.response.reset(request.Close)
	c.isDeferred = false
	c.requestCount++
	c.server.handler.ServeHTTP(&c.response, request)
	if !c.isDeferred {
		c.endBody()
		c.response.finish()
	}
}

// endResponse lets the reader continue with the next request.
func (c *conn) endResponse() {
	c.mu.Lock()
	c.isResponding = false
	c.canceler = nil
	c.activeAt = time.Now()
	isReaderDue := c.isReaderDue
	c.isReaderDue = false
	c.mu.Unlock()
	if c.server.isShuttingDown.Load() {
		c.closeIfIdle()
	}
	if isReaderDue {
		c.socket.Wake()
	}
}

// checkIdleTimeout runs at most once in each IdleTimeout, so that a request resets no timer.
func (c *conn) checkIdleTimeout() {
	c.mu.Lock()
	remaining := c.server.fallback.IdleTimeout
	if !c.isResponding {
		remaining -= time.Since(c.activeAt)
	}
	isExpired := c.idleTimer != nil && remaining <= 0
	if c.idleTimer != nil && !isExpired {
		c.idleTimer.Reset(remaining)
	}
	c.mu.Unlock()
	if isExpired {
		c.closeIfIdle()
	}
}

func (c *conn) stopIdleTimer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.idleTimer != nil {
		c.idleTimer.Stop()
		c.idleTimer = nil
	}
}

func (c *conn) closeIfIdle() {
	c.mu.Lock()
	isIdle := !c.isResponding
	c.mu.Unlock()
	if isIdle {
		c.close()
	}
}

// close does nothing if the connection is closed or handed off. A response that ends with close stays outstanding, so
// the reader runs no further request.
func (c *conn) close() {
	isOwned := c.server.removeConn(c)
	if !isOwned {
		return
	}
	c.stopIdleTimer()
	c.socket.SetWriteNonBlocking(true) // TLS writes an alert
	_ = c.stream.Close()
	c.server.reportClosed(c)
}

// recoverPanic closes the connection after a panic, and logs that as an http.Server does.
func (c *conn) recoverPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	if err, _ := cause.(error); !errors.Is(err, http.ErrAbortHandler) {
		logger := c.server.fallback.ErrorLog
		if logger == nil {
			logger = log.Default()
		}
		logger.Printf("http: panic serving %v: %v\n%s", c.remoteAddress, cause, debug.Stack())
	}
	c.close()
}
