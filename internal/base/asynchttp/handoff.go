package asynchttp

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A handoff is a conn as the http.Server sees it, from one request that is not selected until the next that is.
type handoff struct {
	net.Conn
	conn        *conn
	isReclaimed bool
	wasSelected atomic.Bool // its previous request
	// elapsed shortens the deadlines of the first request, whose timeouts started before the handoff.
	elapsed      atomic.Int64 // a time.Duration
	readDeadline atomic.Int64 // the latest one in the future, in nanoseconds since 1970
}

// A tlsHandoff has the methods by which an http.Server recognizes TLS.
type tlsHandoff struct{ *handoff }

type handoffKey struct{}

// maxAlternations is how many times in a row a connection is reclaimed for only one request. From then on it takes two
// consecutive selected requests, since a handoff and its reversal cost more than one request saves.
const maxAlternations = 4

func (c *conn) handOff(elapsed time.Duration) {
	if c.requestCount == 1 {
		c.alternationCount++
	} else {
		c.alternationCount = 0
	}
	c.requestCount = 0
	c.releaseEmptyReader()
	c.stopIdleTimer()
	isOwned := c.server.removeConn(c)
	if !isOwned {
		return
	}
	if c.alternationCount >= maxAlternations {
		c.socket.StopPolling()
	}
	c.socket.SetReadNonBlocking(false)
	c.socket.SetWriteNonBlocking(false)
	h := &handoff{Conn: c.stream, conn: c}
	h.elapsed.Store(int64(elapsed))
	var wrapped net.Conn = h
	if c.tlsState != nil {
		wrapped = tlsHandoff{h}
	}
	select {
	case c.server.handoffs.conns <- wrapped:
	case <-c.server.handoffs.closed:
		_ = c.socket.Close()
		c.server.reportClosed(c)
	}
}

// serveOrReclaim is the handler of the http.Server.
func (s *Server) serveOrReclaim(w http.ResponseWriter, request *http.Request) {
	h := request.Context().Value(handoffKey{}).(*handoff)
	isReclaimable := s.isSelected(request) && !s.isShuttingDown.Load()
	if isReclaimable && h.conn.alternationCount >= maxAlternations {
		isReclaimable = h.wasSelected.Swap(true)
	} else {
		h.wasSelected.Store(false)
	}
	if !isReclaimable {
		s.handler.ServeHTTP(w, request)
		return
	}
	h.isReclaimed = true
	_, buffers, err := http.NewResponseController(w).Hijack()
	c := h.conn
	isOwned := err == nil && s.addConn(c)
	if !isOwned {
		_ = c.socket.Close()
		s.reportClosed(c)
		return
	}
	buffered, _ := buffers.Peek(buffers.Reader.Buffered())
	c.unread = slices.Concat(buffered, c.unread)
	c.socket.SetWriteNonBlocking(true)
	defer c.recoverPanic()
	c.runHandler(new(*request), time.Now(), time.Unix(0, h.readDeadline.Load()))
	c.serveRequests()
}

func unwrapHandoff(wrapped net.Conn) *handoff {
	if secure, ok := wrapped.(tlsHandoff); ok {
		return secure.handoff
	}
	return wrapped.(*handoff)
}

func getHandoffContext(_ context.Context, wrapped net.Conn) context.Context {
	h := unwrapHandoff(wrapped)
	return context.WithValue(h.conn.ctx, handoffKey{}, h)
}

// forwardState reports the end of a connection that the http.Server has served last.
func (s *Server) forwardState(wrapped net.Conn, state http.ConnState) {
	h := unwrapHandoff(wrapped)
	if state == http.StateActive {
		h.elapsed.Store(0)
	}
	if s.connState != nil && (state == http.StateClosed || (state == http.StateHijacked && !h.isReclaimed)) {
		s.connState(h.Conn, state)
	}
}

func (h *handoff) Read(buffer []byte) (int, error) { return h.conn.readStream(buffer) }

func (h *handoff) SetReadDeadline(deadline time.Time) error {
	if deadline.After(h.conn.activeAt) {
		deadline = deadline.Add(-time.Duration(h.elapsed.Load()))
		h.readDeadline.Store(deadline.UnixNano())
	}
	return h.Conn.SetReadDeadline(deadline)
}

func (h *handoff) CloseWrite() error { return h.conn.closeWrite() }

// NetConn returns the wrapped connection, as that of tls.Conn does.
func (h *handoff) NetConn() net.Conn { return h.Conn }

func (h tlsHandoff) ConnectionState() tls.ConnectionState { return *h.conn.tlsState }

func (h tlsHandoff) HandshakeContext(ctx context.Context) error {
	return h.Conn.(*tls.Conn).HandshakeContext(ctx)
}

func (c *conn) closeWrite() error { return c.stream.(interface{ CloseWrite() error }).CloseWrite() }

// handoffListener is the listener of the http.Server.
type handoffListener struct {
	address   net.Addr
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func newHandoffListener(address net.Addr) *handoffListener {
	return &handoffListener{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *handoffListener) Accept() (net.Conn, error) {
	select {
	case accepted := <-l.conns:
		return accepted, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *handoffListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (l *handoffListener) Addr() net.Addr { return l.address }
