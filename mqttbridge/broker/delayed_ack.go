package broker

import (
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// maxAckDelay is how long the PUBACK of a reply may wait for the next command, to share its write. That saves one
// write in three for a device that is called often.
const maxAckDelay = 200 * time.Millisecond

// delayedAckState predicts whether another command will follow soon. It is guarded by sendQueue.mu.
type delayedAckState struct {
	lastCommandAt    time.Time
	isHighRate       bool        // the last two commands were less than maxAckDelay apart
	openCommandCount int         // commands written, less the client's messages acknowledged
	ackTimer         *time.Timer // nil until a PUBACK has been delayed
}

func (s *delayedAckState) recordCommandLocked(now time.Time) {
	s.isHighRate = now.Sub(s.lastCommandAt) < maxAckDelay
	s.lastCommandAt = now
	s.openCommandCount++
}

func (q *sendQueue) sendPuback(c *conn, packetID uint16, rejection *ReasonError) {
	isDelayed := false
	if rejection == nil {
		isDelayed = q.tryDelayPuback(c, packetID)
	}
	if !isDelayed {
		q.sendAck(c, packets.Puback, packetID, rejection)
	}
}

// tryDelayPuback delays only the PUBACK for the reply to the last open command, because firmware may wait for a PUBACK
// before it handles its next command. A client with acksBeforeDisconnect may wait for it before a DISCONNECT, and
// ignore commands meanwhile.
func (q *sendQueue) tryDelayPuback(c *conn, packetID uint16) (isDelayed bool) {
	const pubackSize = 4
	q.mu.Lock()
	defer q.mu.Unlock()
	isLastCommand := c.openCommandCount == 1
	c.openCommandCount = max(0, c.openCommandCount-1)
	if !isLastCommand || !c.isHighRate || c.isClosing || c.acksBeforeDisconnect {
		return false
	}
	if err := q.reserveBytesLocked(pubackSize); err != nil {
		return false
	}
	c.controlPackets = appendAck(c.controlPackets, packets.Puback, packetID, c.version, nil)
	if c.ackTimer == nil {
		c.ackTimer = time.AfterFunc(maxAckDelay, func() { q.flushDelayedAck(c) })
	} else {
		c.ackTimer.Reset(maxAckDelay)
	}
	return true
}

func (q *sendQueue) flushDelayedAck(c *conn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(c.controlPackets) > 0 && !c.isClosing {
		q.startWriterLocked(c)
	}
}
