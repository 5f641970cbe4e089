package broker

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/base/trustedproxy"
)

// ServeTLS is Serve with TLS. A client certificate that config verifies authenticates a device.
func (b *Broker) ServeTLS(listener net.Listener, config *tls.Config) {
	runAcceptLoop(listener, func(socket net.Conn) {
		b.startHandshake(socket, tls.Server(b.TrustedProxies.WrapConn(socket), config))
	})
}

// runTLSHandshake does nothing unless c uses TLS.
func (c *conn) runTLSHandshake() error {
	tlsConn, ok := c.stream.(*tls.Conn)
	if !ok {
		return nil
	}
	err := tlsConn.Handshake()
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) {
		return err // not a ReasonError, so a health check or a socket that Preauth evicted is not logged
	}
	recordErr, isRecordErr := errors.AsType[tls.RecordHeaderError](err)
	if isRecordErr && trustedproxy.HasSignature(recordErr.RecordHeader[:]) {
		return errUnexpectedProxyHeader
	}
	return errors.Join(NewReasonError(packets.ErrNotAuthorized, "the TLS handshake failed: %v", err), err)
}

// certificate returns the client's verified certificate, or nil.
func (c *conn) certificate() *x509.Certificate {
	switch stream := c.stream.(type) {
	case *tls.Conn:
		return getVerifiedCertificate(new(stream.ConnectionState()))
	case *webSocketStream:
		return stream.certificate
	}
	return nil
}

// getVerifiedCertificate returns nil if state is nil or has no verified client certificate.
func getVerifiedCertificate(state *tls.ConnectionState) *x509.Certificate {
	if state == nil || len(state.VerifiedChains) == 0 {
		return nil
	}
	return state.VerifiedChains[0][0]
}

// certificateName returns the Common Name of the client's verified certificate, or "".
func (c *conn) certificateName() string {
	if certificate := c.certificate(); certificate != nil {
		return certificate.Subject.CommonName
	}
	return ""
}

// describeProtocol returns the protocol as the diagnosis shows it.
func (c *conn) describeProtocol() string {
	name := protocolNames[c.version]
	switch stream := c.stream.(type) {
	case *tls.Conn:
		return name + " over TLS"
	case *webSocketStream:
		if stream.usesTLS {
			return name + " over WebSocket and TLS"
		}
		return name + " over WebSocket"
	}
	return name
}

// drainTimeout is how long either side of an ending connection gets to read the last packets of the other.
const drainTimeout = 5 * time.Second

// A halfClosableConn is a *net.TCPConn, a *netpoll.Conn, a *trustedproxy.Conn or a *tls.Conn.
type halfClosableConn interface {
	net.Conn
	CloseWrite() error
}

// drainSocket discards input until the client closes its side, for at most drainTimeout. Closing a socket with unread
// input would reset the connection, and the client could lose the DISCONNECT. Meanwhile it counts as unauthenticated.
func (c *conn) drainSocket() {
	tcpConn, isHalfClosable := c.stream.(halfClosableConn)
	if _, isTLS := c.stream.(*tls.Conn); isTLS || !isHalfClosable {
		return
	}
	_ = tcpConn.SetReadDeadline(time.Now().Add(drainTimeout))
	c.broker.Preauth.Add(tcpConn)
	defer c.broker.Preauth.Remove(tcpConn)
	if err := tcpConn.CloseWrite(); err == nil {
		_, _ = io.Copy(io.Discard, tcpConn)
	}
}

// closeStream closes c.stream gracefully. TLS and WebSocket write when they close, so only c's own goroutines call it,
// under no lock. Other goroutines close c.socket, which never blocks.
func (c *conn) closeStream() {
	timer := time.AfterFunc(closeTimeout, func() { _ = c.socket.Close() })
	defer timer.Stop()
	_ = c.stream.Close()
	_ = c.socket.Close()
}
