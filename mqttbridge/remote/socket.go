package remote

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/twoway/twoway/internal/base/workerpool"
)

const socketBufferBytes = 64 << 10

// A socket buffers reads and writes, since the client libraries make several system calls for each packet. Data that is
// written during one flush is sent by the next.
type socket struct {
	net.Conn
	// The MQTT 5 client locks it around the parts of one packet.
	sync.Mutex

	tcp     *net.TCPConn
	reader  *packetReader
	timeout time.Duration

	isClosedByPeer atomic.Bool
	readCount      atomic.Uint64 // successful reads

	flusher *workerpool.Coalescer
	writing []byte // used only by flush

	mu      sync.Mutex
	drained sync.Cond
	unsent  []byte
	onFlush []func(written bool)

	err error
}

func (e *endpoint) dial(ctx context.Context, timeout time.Duration, maxPacket int) (*socket, error) {
	address := net.JoinHostPort(e.url.Hostname(), cmp.Or(e.url.Port(), defaultPorts[e.url.Scheme]))
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn, err := e.upgrade(ctx, tcp)
	if err != nil {
		_ = tcp.Close()
		return nil, err
	}
	reader := &packetReader{source: bufio.NewReaderSize(conn, socketBufferBytes), maxPacket: maxPacket}
	s := &socket{Conn: conn, tcp: tcp.(*net.TCPConn), reader: reader, timeout: timeout}
	s.drained.L = &s.mu
	s.flusher = workerpool.NewCoalescer(s.flush)
	return s, nil
}

func (e *endpoint) upgrade(ctx context.Context, conn net.Conn) (net.Conn, error) {
	if e.tls != nil {
		tlsConn := tls.Client(conn, e.tls)
		if err := tlsConn.HandshakeContext(ctx); err != nil {
			return nil, err
		}
		conn = tlsConn
	}
	if !strings.HasPrefix(e.url.Scheme, "ws") {
		return conn, nil
	}
	getConn := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	client := &http.Client{
		Transport:     &http.Transport{DialContext: getConn, DialTLSContext: getConn},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	options := &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{"mqtt"}}
	frames, _, err := websocket.Dial(ctx, e.url.String(), options) //nolint:bodyclose // the library owns the body
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(context.WithoutCancel(ctx), frames, websocket.MessageBinary), nil
}

func (s *socket) Read(buffer []byte) (int, error) {
	count, err := s.reader.Read(buffer)
	if err == nil {
		s.readCount.Add(1)
		return count, nil
	}
	s.recordError(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	// A failed write closes the socket, and the MQTT 3.1.1 client library does not report net.ErrClosed as a loss.
	return count, cmp.Or(s.err, err)
}

// recordError sets isClosedByPeer, unless err is a timeout or the result of Close.
func (s *socket) recordError(err error) {
	if !errors.Is(err, net.ErrClosed) && !errors.Is(err, os.ErrDeadlineExceeded) {
		s.isClosedByPeer.Store(true)
	}
}

// Write blocks only while the buffer is full.
func (s *socket) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unsent) >= socketBufferBytes && s.err == nil {
		s.drained.Wait()
	}
	if s.err != nil {
		return 0, s.err
	}
	if len(s.unsent) == 0 { // otherwise a flush is pending
		s.flusher.Trigger()
	}
	s.unsent = append(s.unsent, data...)
	return len(data), nil
}

// afterFlush calls report once all data written so far has been sent, or has failed.
func (s *socket) afterFlush(report func(written bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onFlush = append(s.onFlush, report)
	s.flusher.Trigger()
}

// flush writes the buffered data, and runs the callbacks that were registered before the write.
func (s *socket) flush() {
	s.mu.Lock()
	s.writing, s.unsent = s.unsent, s.writing[:0]
	callbacks := s.onFlush
	s.onFlush = nil
	err := s.err
	s.drained.Broadcast()
	s.mu.Unlock()
	if err == nil && len(s.writing) > 0 {
		_ = s.tcp.SetWriteDeadline(time.Now().Add(s.timeout))
		_, err = s.Conn.Write(s.writing)
		if err != nil {
			s.recordError(err)
			s.fail(err)
		}
	}
	for _, callback := range callbacks {
		callback(err == nil)
	}
}

// fail closes the socket and discards the kernel's send buffer, so that no command reaches the broker long after its
// deadline.
func (s *socket) fail(err error) {
	s.mu.Lock()
	s.err = cmp.Or(s.err, err)
	s.drained.Broadcast()
	s.mu.Unlock()
	_ = s.tcp.SetLinger(0)
	_ = s.tcp.Close()
	_ = s.Conn.Close()
}

// Close implements net.Conn.
func (s *socket) Close() error {
	s.fail(net.ErrClosed)
	return nil
}
