package broker

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/rpc"
)

// A delivery is one message for one session.
type delivery struct {
	message         *Message // nil once it will not be written again
	qos             byte
	retain          bool
	isDuplicate     bool
	isReceived      bool // its PUBREC has arrived, so a PUBREL is written instead of the message
	packetID        uint16
	subscriptionIDs []int
	reporter        rpc.DeliveryReporter // nil unless the message is a command
	link            *link                // nil unless the message is a command
	correlationID   string
	sizeBytes       int // its share of sendQueue.unsentBytes
	writtenAt       time.Time
	sequence        int64 // zero unless a queueJournal has numbered it
}

func newDelivery(m *Message) *delivery { return &delivery{message: m, sizeBytes: m.sizeBytes()} }

// applySubscription merges the options of a matching subscription into d.
func (d *delivery) applySubscription(sub *subscription) {
	d.qos = max(d.qos, min(d.message.qos, sub.qos))
	d.retain = d.retain || (d.message.retain && sub.retainAsPublished)
	if sub.identifier > 0 {
		d.subscriptionIDs = append(d.subscriptionIDs, sub.identifier)
	}
}

// A sendQueue holds a session's unwritten and unacknowledged deliveries. Adding to it never blocks.
type sendQueue struct {
	broker *Broker
	usage  *principalUsage

	mu            sync.Mutex
	conn          *conn                     // nil while the session has no connection
	onOverflow    func(reason *ReasonError) // nil after an overflow
	queued        []*delivery
	unacked       []*delivery // oldest first
	unsentBytes   int
	lastPacketID  uint16
	isDurable     bool          // the deliveries outlive conn
	journal       *queueJournal // nil unless the session is an application's, and has been durable
	progressTimer *time.Timer   // set while a write or a PUBACK is outstanding
}

// writeState is the part of a sendQueue's state that belongs to one connection.
type writeState struct {
	controlPackets  []byte // encoded acknowledgements and the like, which are written before any message
	isCorked        bool
	hasWriter       bool
	hasWriteFailed  bool // no further delivery is written, so a queued command is known not to have been sent
	isClosing       bool
	mustDrain       bool      // the reader has stopped at an invalid packet, and the client may still be sending
	writeStartedAt  time.Time // zero between writes
	outboundAliases *outboundAliases
	keepaliveTimer  *time.Timer // nil without a keepalive
	// reservedPacketIDs, oldest first, belong to commands that a reply has acknowledged. They are not reused
	// while their PUBACK may still arrive, because it would acknowledge another command.
	reservedPacketIDs []uint16
	delayedAckState
}

const (
	// minQueueBytes is what a sendQueue may hold even when all together exceed MaxUnsentTotal.
	minQueueBytes = 64 << 10
	// minControlBytes is what a sendQueue may hold, for acknowledgements, when its device or key has used its share.
	minControlBytes = 1 << 10
	// closeTimeout bounds the last write to a connection that is closing.
	closeTimeout = time.Second
)

var errConnectionClosed = rpc.NewLinkClosedError(
	"the device disconnected before the command could be written; retry when it is back")

// attachConn makes c the queue's connection. connack is its first packet.
func (q *sendQueue) attachConn(c *conn, connack []byte, isDurable bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.conn != nil { // the previous connection is closing, and has not yet detached
		q.requeueLocked()
	}
	q.conn = c
	q.isDurable = isDurable
	c.controlPackets = append(connack, c.controlPackets...)
	q.addUnsentBytesLocked(len(connack))
	q.startWriterLocked(c)
}

// abandonConn undoes attachConn for a corked connection that is rejected before its CONNACK is written.
func (q *sendQueue) abandonConn(c *conn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.conn = nil
	q.requeueLocked()
	q.addUnsentBytesLocked(-len(c.controlPackets))
}

// detachConn makes c's writer write the remaining control packets and close the stream. Commands whose write has not
// begun fail as not sent, as do those that the client is known to have ignored. The others can still get a reply.
func (q *sendQueue) detachConn(c *conn, reason *ReasonError) {
	q.mu.Lock()
	var dropped, ignored []*delivery
	if q.conn == c {
		q.conn = nil
		if c.acksBeforeDisconnect && reason == errNormalDisconnect {
			ignored = q.unacked
		}
		dropped = q.requeueLocked()
	}
	if c.sendsDisconnect(reason) {
		disconnectPacket := []byte{packets.Disconnect << 4, 2, reason.code.Code, 0}
		c.controlPackets = append(c.controlPackets, disconnectPacket...)
		q.addUnsentBytesLocked(len(disconnectPacket))
	}
	c.isClosing = true
	c.isCorked = false
	if c.keepaliveTimer != nil {
		c.keepaliveTimer.Stop()
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(closeTimeout))
	q.startWriterLocked(c)
	q.mu.Unlock()
	failCommands(dropped, errConnectionClosed)
	rejectIgnoredCommands(ignored)
}

var errCrossedDisconnect = rpc.NewLinkClosedError("the device disconnected before it received the command, " +
	"for example to renew its token; " + transport.RetryAdvice)

// rejectIgnoredCommands starts with the newest command, since a call is requeued only if no later one may have run.
func rejectIgnoredCommands(deliveries []*delivery) {
	for _, d := range slices.Backward(deliveries) {
		if d.reporter != nil {
			d.reporter.Reject(errCrossedDisconnect)
		}
	}
}

func (c *conn) sendsDisconnect(reason *ReasonError) bool {
	return c.version == mqtt5 && reason.code.Code >= packets.ErrUnspecifiedError.Code
}

// requeueLocked queues a durable session's unacknowledged deliveries again. For any other session it releases all
// deliveries, and returns the unwritten ones.
func (q *sendQueue) requeueLocked() (dropped []*delivery) {
	if q.progressTimer != nil {
		q.progressTimer.Stop()
		q.progressTimer = nil
	}
	unacked := q.unacked
	q.unacked = nil
	if q.isDurable {
		for _, d := range unacked {
			d.isDuplicate = true
		}
		q.queued = append(unacked, q.queued...)
		return nil
	}
	dropped = q.queued
	q.queued = nil
	for _, d := range slices.Concat(unacked, dropped) {
		q.releaseDeliveryLocked(d)
	}
	return dropped
}

// discardDeliveries empties the queue of a session that has ended, now or when its connection detaches.
func (q *sendQueue) discardDeliveries() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.isDurable = false
	if q.conn == nil {
		q.requeueLocked()
	}
}

func failCommands(deliveries []*delivery, err *apierror.Error) {
	for _, d := range deliveries {
		if d.reporter != nil {
			d.reporter.Fail(err)
		}
	}
}

// enqueue queues d, unless the queue is full, or has no connection and would not keep d for the next one.
func (q *sendQueue) enqueue(d *delivery) (isQueued bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.conn == nil && (!q.isDurable || d.qos == 0 || d.message.isTransient) {
		return false
	}
	if err := q.reserveBytesLocked(d.sizeBytes); err != nil {
		return false
	}
	q.queued = append(q.queued, d)
	if q.journal != nil {
		q.journal.recordAddition(d)
	}
	if q.conn != nil {
		q.startWriterLocked(q.conn)
	}
	return true
}

func (q *sendQueue) sendAck(c *conn, packetType byte, packetID uint16, rejection *ReasonError) {
	var buffer [5]byte
	q.sendControl(c, appendAck(buffer[:0], packetType, packetID, c.version, rejection))
}

// sendControl queues a control packet, which may be empty, and uncorks c.
func (q *sendQueue) sendControl(c *conn, packet []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.isClosing {
		return
	}
	if err := q.reserveBytesLocked(len(packet)); err != nil {
		return
	}
	c.controlPackets = append(c.controlPackets, packet...)
	c.isCorked = false
	q.startWriterLocked(c)
}

// cork delays c's messages until the next sendControl, whose packet therefore precedes them.
func (q *sendQueue) cork(c *conn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c.isCorked = !c.isClosing
}

var errQueueOverflow = errors.New("the send queue has overflowed")

// reserveBytesLocked adds size to q.unsentBytes. If that would exceed a limit, it starts q.onOverflow instead, and all
// later calls fail too.
func (q *sendQueue) reserveBytesLocked(size int) error {
	b := q.broker
	share := computePrincipalShare(b.MaxUnsentTotal)
	principalBytes := int(q.usage.unsentBytes.Load())
	switch {
	case q.onOverflow == nil:
		return errQueueOverflow
	case q.unsentBytes > 0 && q.unsentBytes+size > b.MaxUnsent:
		return q.reportOverflowLocked("mqtt.maxUnsent", b.MaxUnsent)
	case q.unsentBytes > minQueueBytes && b.unsentBytes.Used()+size > b.unsentBytes.Size():
		return q.reportOverflowLocked("mqtt.maxUnsentTotal", b.MaxUnsentTotal)
	// Long queues overflow at half of the share, so that slow consumers do not cost the same key its other sessions.
	case q.unsentBytes > minQueueBytes && principalBytes-q.unsentBytes > share/2,
		q.unsentBytes+size > minControlBytes && principalBytes >= share:
		return q.reportOverflowLocked("one device's or key's share of mqtt.maxUnsentTotal", share)
	}
	q.addUnsentBytesLocked(size)
	return nil
}

func (q *sendQueue) reportOverflowLocked(settingName string, maxBytes int) error {
	reason := NewReasonError(packets.ErrQuotaExceeded,
		"slow consumer: its send queue held %d bytes when %s (%d) was reached", q.unsentBytes, settingName, maxBytes)
	go q.onOverflow(reason) // the sender may hold locks
	q.onOverflow = nil
	return errQueueOverflow
}

func (q *sendQueue) addUnsentBytesLocked(size int) {
	q.unsentBytes += size
	q.usage.unsentBytes.Add(int64(size))
	q.broker.unsentBytes.ForceAcquire(size)
}

func (q *sendQueue) releaseDeliveryLocked(d *delivery) {
	if q.journal != nil {
		q.journal.recordRemoval(d)
	}
	q.addUnsentBytesLocked(-d.sizeBytes)
	d.message = nil
	d.sizeBytes = 0
}

// handlePuback completes the delivery with packetID. It ignores an unknown packetID.
func (q *sendQueue) handlePuback(c *conn, packetID uint16, reasonCode byte) {
	q.mu.Lock()
	index := q.findUnackedLocked(packetID)
	if index < 0 || q.conn != c {
		c.releasePacketIDLocked(packetID)
		q.mu.Unlock()
		return
	}
	d := q.removeUnackedLocked(index)
	q.mu.Unlock()
	switch {
	case d.reporter == nil:
	case reasonCode >= packets.ErrUnspecifiedError.Code:
		d.reporter.Fail(apierror.Errorf(apierror.DeviceError,
			"the device rejected the command with the MQTT reason code %#x", reasonCode))
	case d.link.isRelayed(): // the PUBACK is the gateway's or bridge's, not the device's
		d.reporter.Delivered(rpc.Sent)
	default:
		d.reporter.Delivered(rpc.Acknowledged)
	}
}

// removeUnackedLocked removes q.unacked[index], which frees its slot in the connection's Receive Maximum.
func (q *sendQueue) removeUnackedLocked(index int) *delivery {
	d := q.unacked[index]
	q.unacked = slices.Delete(q.unacked, index, index+1)
	q.releaseDeliveryLocked(d)
	if len(q.queued) > 0 {
		q.startWriterLocked(q.conn)
	}
	return d
}

func (q *sendQueue) findUnackedLocked(packetID uint16) (index int) {
	return slices.IndexFunc(q.unacked, func(d *delivery) bool { return d.packetID == packetID })
}

func (q *sendQueue) hasUnwrittenMessages() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.conn != nil && len(q.queued) > 0
}

func (q *sendQueue) isConnected() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.conn != nil
}
