package broker

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/rpc"
)

const (
	// maxBatchBytes is the size at which no further message is added to a write.
	maxBatchBytes = 64 << 10
	// maxReusedQueueCapacity bounds the array that an empty sendQueue.queued keeps.
	maxReusedQueueCapacity = 16
)

// A writeBatch is the content of one write.
type writeBatch struct {
	buffer       bytes.Buffer
	controlBytes int
	isDurable    bool // sendQueue.isDurable when the batch was filled, which a later connection may change
	isFinal      bool // the connection is closing, and has nothing more to write
	mustDrain    bool // writeState.mustDrain, if isFinal
	deliveries   []*delivery
	oversized    []*delivery // over the client's Maximum Packet Size, and not in buffer
}

func (batch *writeBatch) isEmpty() bool { return batch.buffer.Len() == 0 && len(batch.oversized) == 0 }

var batchPool = sync.Pool{New: func() any { return new(writeBatch) }}

var errOverMaxPacketSize = apierror.Errorf(apierror.TooLarge,
	"the command exceeds the device's Maximum Packet Size; send smaller params")

// startWriterLocked starts a writer goroutine for c, unless c has one or is corked.
func (q *sendQueue) startWriterLocked(c *conn) {
	if !c.hasWriter && !c.isCorked {
		c.hasWriter = true
		q.broker.writers.Add(func() { q.runWriteLoop(c) })
	}
}

func (q *sendQueue) runWriteLoop(c *conn) {
	batch := batchPool.Get().(*writeBatch)
	defer batchPool.Put(batch)
	for {
		q.fillBatch(c, batch)
		if batch.isEmpty() {
			break
		}
		failCommands(batch.oversized, errOverMaxPacketSize)
		var err error
		if batch.buffer.Len() > 0 {
			_, err = c.stream.Write(batch.buffer.Bytes())
		}
		if err != nil {
			q.handleWriteError(c, toReasonError(err))
		}
		q.completeBatch(c, batch, err == nil)
	}
	if batch.isFinal {
		if batch.mustDrain {
			c.drainSocket()
		}
		c.closeStream()
	}
}

// handleWriteError leaves an open connection to its reader, for at most drainTimeout. A write fails as soon as the
// client has closed its socket, when its last replies and its DISCONNECT may still be unread.
func (q *sendQueue) handleWriteError(c *conn, reason *ReasonError) {
	if c.isClosed.Load() {
		c.abort(reason)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !c.hasWriteFailed {
		c.hasWriteFailed = true
		time.AfterFunc(drainTimeout, func() { c.abort(reason) })
	}
}

// fillBatch moves what can be written now into batch. If that leaves batch empty, the writer must exit.
func (q *sendQueue) fillBatch(c *conn, batch *writeBatch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch.buffer.Write(c.controlPackets)
	batch.controlBytes = len(c.controlPackets)
	batch.isDurable = q.isDurable
	c.controlPackets = c.controlPackets[:0]
	hasDeliveries := q.conn == c && !c.isCorked && !c.hasWriteFailed && len(q.queued) > 0
	if hasDeliveries || !batch.isEmpty() {
		c.writeStartedAt = time.Now()
	}
	if hasDeliveries {
		q.dequeueDeliveriesLocked(c, batch, c.writeStartedAt)
	}
	if batch.isEmpty() {
		c.writeStartedAt = time.Time{}
		c.hasWriter = false
		batch.isFinal = c.isClosing
		batch.mustDrain = c.mustDrain
		return
	}
	if q.progressTimer == nil && q.conn == c {
		q.progressTimer = time.AfterFunc(q.broker.AckTimeout, func() { q.abortIfStalled(c) })
	}
}

func (q *sendQueue) dequeueDeliveriesLocked(c *conn, batch *writeBatch, now time.Time) {
	dequeuedCount := 0
	for _, d := range q.queued {
		if batch.buffer.Len() >= maxBatchBytes || (d.qos > 0 && len(q.unacked) >= int(c.maxUnacked)) {
			break
		}
		dequeuedCount++
		isEncoded := q.encodeDeliveryLocked(c, d, batch, now)
		if !isEncoded {
			q.releaseDeliveryLocked(d)
			continue
		}
		batch.deliveries = append(batch.deliveries, d)
		if d.reporter != nil {
			c.recordCommandLocked(now)
		}
		if d.qos > 0 {
			d.writtenAt = now
			q.unacked = append(q.unacked, d)
		}
	}
	clear(q.queued[:dequeuedCount])
	if dequeuedCount == len(q.queued) && cap(q.queued) <= maxReusedQueueCapacity {
		q.queued = q.queued[:0]
	} else {
		q.queued = q.queued[dequeuedCount:]
	}
}

// encodeDeliveryLocked appends d to batch.buffer, unless d has expired, is no longer authorized, exceeds
// c.maxPacketSize, or belongs to a canceled call.
func (q *sendQueue) encodeDeliveryLocked(c *conn, d *delivery, batch *writeBatch, now time.Time) (isEncoded bool) {
	if d.isReceived {
		batch.buffer.Write(appendAck(nil, packets.Pubrel, d.packetID, c.version, nil))
		return true
	}
	if !d.isDuplicate && d.message.isExpired(now) { // a delivery that has begun is completed
		return false
	}
	if !c.session.isDevice() && !c.session.client.mayReceive(d.message) { // the scope may have been narrowed
		return false
	}
	for d.qos > 0 && d.packetID == 0 {
		q.lastPacketID++
		if q.findUnackedLocked(q.lastPacketID) < 0 && !slices.Contains(c.reservedPacketIDs, q.lastPacketID) {
			d.packetID = q.lastPacketID
		}
	}
	offset := batch.buffer.Len()
	appendPublish(&batch.buffer, d, c.version, c.outboundAliases, now)
	if batch.buffer.Len()-offset > int(c.maxPacketSize) && d.hasCommandTrace() { // the command may fit without it
		d.message.properties = nil // a command's message has no other delivery
		batch.buffer.Truncate(offset)
		appendPublish(&batch.buffer, d, c.version, c.outboundAliases, now)
	}
	switch {
	case batch.buffer.Len()-offset > int(c.maxPacketSize):
		batch.oversized = append(batch.oversized, d)
	case d.reporter != nil:
		isEncoded = d.reporter.TryBeginWrite()
	default:
		isEncoded = true
	}
	if !isEncoded {
		batch.buffer.Truncate(offset)
		return false
	}
	c.outboundAliases.recordMessage(d.message.Topic)
	c.session.client.tracePacket(transport.Out, packets.Publish, d.message)
	return true
}

// completeBatch releases the bytes of batch after its write, and empties it.
func (q *sendQueue) completeBatch(c *conn, batch *writeBatch, isWritten bool) {
	q.mu.Lock()
	c.writeStartedAt = time.Time{}
	q.addUnsentBytesLocked(-batch.controlBytes)
	for _, d := range batch.deliveries {
		if d.qos == 0 || !batch.isDurable {
			q.releaseDeliveryLocked(d)
		}
	}
	q.mu.Unlock()
	for _, d := range batch.deliveries {
		if isWritten && d.reporter != nil && d.qos == 0 {
			d.reporter.Delivered(rpc.Sent)
		}
	}
	clear(batch.deliveries)
	batch.buffer.Reset()
	batch.deliveries = batch.deliveries[:0]
	batch.oversized = nil
}

// abortIfStalled aborts c if it has stopped reading or acknowledging. One timer serves all its writes, so that a
// command needs none.
func (q *sendQueue) abortIfStalled(c *conn) {
	if reason := q.checkWriteTimeout(c); reason != nil {
		c.abort(reason)
	}
}

// checkWriteTimeout returns an error if c's write or oldest unacknowledged command is older than AckTimeout.
// Otherwise it schedules the next check, if one is needed.
func (q *sendQueue) checkWriteTimeout(c *conn) *ReasonError {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.conn != c {
		return nil
	}
	startedAt := c.writeStartedAt
	symptom := "read nothing"
	index := slices.IndexFunc(q.unacked, func(d *delivery) bool { return d.reporter != nil })
	// A client that has not requested QoS 1 may delay its PUBACK for as long as a command runs.
	if index >= 0 && !c.acksBeforeDisconnect && (startedAt.IsZero() || !q.unacked[index].writtenAt.After(startedAt)) {
		startedAt = q.unacked[index].writtenAt
		symptom = "left a command unacknowledged"
	}
	if startedAt.IsZero() {
		q.progressTimer = nil
		return nil
	}
	timeout := q.broker.AckTimeout
	if remaining := timeout - time.Since(startedAt); remaining > 0 {
		q.progressTimer.Reset(remaining)
		return nil
	}
	return NewReasonError(packets.ErrUnspecifiedError,
		"the client %s for %v (mqtt.ackTimeout)", symptom, timeout)
}
