// Package asynchttp serves selected HTTP/1.1 requests without a goroutine or a buffer for a connection that is idle or
// waits for its response. It parses with net/http, and passes every other request, and any doubtful one, to an
// http.Server together with the bytes read so far. The connection returns at its next selected request.
package asynchttp

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twoway/twoway/internal/base/netpoll"
)

// Server has the handler, timeouts, hooks and log of its http.Server, whose three read timeouts must be set.
type Server struct {
	fallback     *http.Server
	poller       *netpoll.Poller
	pathPrefixes []string
	tlsConfig    *tls.Config // nil without TLS

	// The settings of fallback that New has replaced.
	handler     http.Handler
	connContext func(context.Context, net.Conn) context.Context
	connState   func(net.Conn, http.ConnState)

	headers        headerCache
	handoffs       *handoffListener
	isShuttingDown atomic.Bool // set under mu

	mu        sync.Mutex
	listener  net.Listener
	conns     map[*conn]struct{} // those that fallback does not serve
	connGroup sync.WaitGroup     // counts conns
}

// New takes over fallback, and serves the POST requests whose path starts with one of pathPrefixes itself. If poller is
// nil, fallback serves them too. The handler must not modify the Header of such a request.
func New(fallback *http.Server, poller *netpoll.Poller, pathPrefixes ...string) *Server {
	s := &Server{
		fallback: fallback, poller: poller, pathPrefixes: pathPrefixes, tlsConfig: fallback.TLSConfig,
		handler: fallback.Handler, connContext: fallback.ConnContext, connState: fallback.ConnState,
		conns: map[*conn]struct{}{},
	}
	fallback.TLSConfig = nil // the connections that it accepts have TLS already
	if poller != nil {
		fallback.Handler = http.HandlerFunc(s.serveOrReclaim)
		fallback.ConnContext = getHandoffContext
		fallback.ConnState = s.forwardState
	}
	return s
}

// Serve accepts TCP connections until listener fails or s is shut down. It always returns an error.
func (s *Server) Serve(listener net.Listener) error {
	if s.poller == nil {
		if s.tlsConfig != nil {
			listener = tls.NewListener(listener, s.tlsConfig)
		}
		return s.fallback.Serve(listener)
	}
	defer func() { _ = listener.Close() }()
	s.mu.Lock()
	s.listener = listener
	s.mu.Unlock()
	s.handoffs = newHandoffListener(listener.Addr())
	go func() { _ = s.fallback.Serve(s.handoffs) }() // it fails only when it is shut down
	for !s.isShuttingDown.Load() {
		socket, err := listener.Accept()
		if err == nil {
			s.startConn(s.poller.Wrap(socket))
		} else if !s.isShuttingDown.Load() {
			return err
		}
	}
	return http.ErrServerClosed
}

// Shutdown closes the listener and the idle connections, and waits for the responses of the others. When ctx ends,
// it closes those too and returns the error of ctx.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.isShuttingDown.Store(true)
	if s.listener != nil {
		_ = s.listener.Close()
	}
	s.mu.Unlock()
	for _, c := range s.listConns() {
		c.closeIfIdle()
	}
	stop := context.AfterFunc(ctx, func() {
		for _, c := range s.listConns() {
			_ = c.socket.Close()
			c.close()
		}
	})
	defer stop()
	err := s.fallback.Shutdown(ctx)
	if err != nil {
		err = errors.Join(err, s.fallback.Close())
	}
	s.connGroup.Wait()
	return errors.Join(err, ctx.Err())
}

// addConn reports false if s is shutting down.
func (s *Server) addConn(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isShuttingDown.Load() {
		return false
	}
	s.conns[c] = struct{}{}
	s.connGroup.Add(1)
	return true
}

// removeConn reports whether s had c.
func (s *Server) removeConn(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, isPresent := s.conns[c]
	if isPresent {
		delete(s.conns, c)
		s.connGroup.Done()
	}
	return isPresent
}

func (s *Server) listConns() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

func (s *Server) reportClosed(c *conn) {
	if s.connState != nil {
		s.connState(c.stream, http.StateClosed)
	}
}
