package broker

import (
	"crypto/tls"
	"errors"
	"net"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/base/trustedproxy"
)

var errUnexpectedProxyHeader = NewReasonError(packets.ErrProtocolViolation,
	"the client sent a PROXY protocol header, but mqtt.proxyProtocol is false or its address is not in trustedProxies")

// remoteAddress returns the client's address, also behind a trusted proxy. One from X-Forwarded-For has no port.
func (c *conn) remoteAddress() string {
	if stream, isWebSocket := c.stream.(*webSocketStream); isWebSocket {
		return stream.remoteAddress
	}
	return c.stream.(net.Conn).RemoteAddr().String()
}

// readProxyHeader does nothing unless c comes from one of Options.TrustedProxies. The header precedes TLS.
func (c *conn) readProxyHeader() error {
	stream := c.stream
	if tlsConn, isTLS := stream.(*tls.Conn); isTLS {
		stream = tlsConn.NetConn()
	}
	proxied, isProxied := stream.(*trustedproxy.Conn)
	if !isProxied {
		return nil
	}
	err := proxied.ReadHeader()
	if errors.Is(err, trustedproxy.ErrMalformedHeader) {
		return NewReasonError(packets.ErrProtocolViolation, "%v", err)
	}
	return err // not a ReasonError, so a health check is not logged
}
