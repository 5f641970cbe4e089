package broker

import (
	"bufio"
	"context"
	"crypto/x509"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/twoway/twoway/internal/base/preauth"
)

const (
	// webSocketReadBufferSize fits a typical reply with its frame header.
	webSocketReadBufferSize = 512
	// webSocketWriteBufferSize fits a typical command with its frame header. A larger command takes two writes.
	webSocketWriteBufferSize = 1 << 10
	// maxWebSocketReadSize bounds one read: the library blocks until the buffer is full, and the keepalive timeout of
	// a slow sender restarts only between reads.
	maxWebSocketReadSize = 4 << 10
)

// ServeWebSocket upgrades an HTTP request to an MQTT connection, and returns without waiting for the CONNECT.
func (b *Broker) ServeWebSocket(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(b.ConnectTimeout))
	// A page of any origin may connect, since it must authenticate, unless the browser would authenticate it implicitly.
	hasAmbientAuthority := b.Anonymous != nil || (r.TLS != nil && len(r.TLS.PeerCertificates) > 0)
	writer := &hijacker{ResponseWriter: w}
	frames, err := websocket.Accept(writer, r, &websocket.AcceptOptions{
		Subprotocols: []string{"mqtt", "mqttv3.1"}, InsecureSkipVerify: !hasAmbientAuthority,
	})
	if err != nil {
		return // Accept has written the response
	}
	stream := &webSocketStream{
		Conn: websocket.NetConn(context.Background(), frames, websocket.MessageBinary), frames: frames, usesTLS: r.TLS != nil,
		remoteAddress: r.RemoteAddr,
	}
	if b.WebSocketCertificates {
		stream.certificate = getVerifiedCertificate(r.TLS)
	}
	b.startHandshake(preauth.UnwrapSocket(writer.socket), stream)
}

// A hijacker records the socket that it passes to the WebSocket library.
type hijacker struct {
	http.ResponseWriter
	socket net.Conn
}

func (h *hijacker) Hijack() (_ net.Conn, buffers *bufio.ReadWriter, err error) {
	h.socket, buffers, err = http.NewResponseController(h.ResponseWriter).Hijack()
	if err == nil && buffers.Reader.Buffered() == 0 { // net/http's buffers would cost each idle device 8 KiB
		buffers = bufio.NewReadWriter(
			bufio.NewReaderSize(h.socket, webSocketReadBufferSize), bufio.NewWriterSize(h.socket, webSocketWriteBufferSize))
	}
	return h.socket, buffers, err
}

// A webSocketStream is the bytes of a WebSocket's binary messages, without their boundaries.
type webSocketStream struct {
	net.Conn
	frames        *websocket.Conn
	usesTLS       bool
	remoteAddress string            // of the upgrade request
	certificate   *x509.Certificate // nil unless it identifies a device
}

func (s *webSocketStream) Read(buffer []byte) (int, error) {
	return s.Conn.Read(buffer[:min(len(buffer), maxWebSocketReadSize)])
}

// Close sends a close frame, which s.Conn.Close would omit during a read.
func (s *webSocketStream) Close() error { return s.frames.Close(websocket.StatusNormalClosure, "") }
