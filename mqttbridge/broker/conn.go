package broker

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/netpoll"
	"github.com/twoway/twoway/internal/transport"
)

// A clientHandler implements the role of an MQTT client: *deviceClient or *applicationClient.
type clientHandler interface {
	// receivePublish handles m, whose topic is valid, on the reader goroutine. It returns the work that remains.
	receivePublish(m *Message) (Task, *ReasonError)
	// publishWill publishes a will that was accepted with the CONNECT.
	publishWill(will *Message)
	// authorizeFilter checks a valid filter. isRouted is false if the router never has a message for it.
	authorizeFilter(filter string) (isRouted bool, rejection *ReasonError)
	// mayReceive reports whether the client may receive m. It is called under router.mu or sendQueue.mu.
	mayReceive(m *Message) bool
	// handleSubscriptionChange is called after a SUBSCRIBE or UNSUBSCRIBE, before it is acknowledged. It may block.
	handleSubscriptionChange(previous []*subscription)
	// recordRejection records a rejected topic or filter in the diagnosis or the log.
	recordRejection(packetType byte, topicName string, rejection *ReasonError)
	// tracePacket shows a packet in a device's event streams. m is nil unless the packet is a PUBLISH.
	tracePacket(direction transport.Direction, packetType byte, m *Message)
	// updateSessionExpiry applies the Session Expiry Interval of c's DISCONNECT.
	updateSessionExpiry(c *conn, expiry time.Duration)
	// handleDisconnect is called once for each connection. isWillDelayed is true if it has scheduled c.will.
	handleDisconnect(c *conn, reason *ReasonError) (isWillDelayed bool)
}

// A conn is one MQTT connection. It has up to three goroutines, each only while it has work: one reads, one writes,
// and one runs its tasks.
type conn struct {
	// The handshake sets these.
	broker               *Broker
	socket               net.Conn           // the TCP connection: for deadlines, and for closing without blocking
	stream               io.ReadWriteCloser // for packets: socket, or TLS or a WebSocket on top of it
	connectedAt          time.Time
	keepaliveTimeout     time.Duration // zero disables it
	version              byte
	acksBeforeDisconnect bool   // see Login
	maxUnacked           uint16 // the client's Receive Maximum
	maxPacketSize        int32
	session              *session
	will                 *will

	inboundAliases *inboundAliases // nil until the client defines one
	suspendable    *netpoll.Conn   // socket, if the reader can be suspended
	lastReadAt     atomic.Int64    // a time.Duration after connectedAt
	tasks          taskQueue
	isClosed       atomic.Bool
	closeOnce      sync.Once

	writeState // guarded by sendQueue.mu
}

// close closes the connection and publishes its will, or waits for the goroutine that is doing so. Any goroutine may
// call it, under no lock.
func (c *conn) close(reason *ReasonError) {
	c.closeOnce.Do(func() {
		c.isClosed.Store(true)
		if c.suspendable != nil {
			c.suspendable.Wake()
		}
		s := c.session
		isWillDelayed := s.client.handleDisconnect(c, reason) // first, so that no new command finds a detached sendQueue
		s.sendQueue.detachConn(c, reason)
		c.broker.unregisterConn(c)
		switch {
		case c.will == nil || isWillDelayed:
		case !reason.suppressWill:
			s.client.publishWill(&c.will.Message)
		case c.will.retain && reason != errTakenOver:
			c.broker.router.discardRetainedWill(c.will.Topic)
		}
	})
}

// abort is close that also discards the kernel's send buffer, whose commands could otherwise arrive long after their
// deadlines.
func (c *conn) abort(reason *ReasonError) {
	if tcpConn, ok := c.socket.(interface{ SetLinger(seconds int) error }); ok {
		_ = tcpConn.SetLinger(0)
	}
	c.close(reason)
	_ = c.socket.Close()
}
