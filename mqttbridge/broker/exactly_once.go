package broker

import "github.com/mochi-mqtt/server/v2/packets"

// recordReceivedID records the packetID of a QoS 2 message until releaseReceivedID. idCount includes it.
func (s *session) recordReceivedID(packetID uint16) (isDuplicate bool, idCount int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.receivedIDs == nil {
		s.receivedIDs = map[uint16]struct{}{}
	}
	_, isDuplicate = s.receivedIDs[packetID]
	s.receivedIDs[packetID] = struct{}{}
	return isDuplicate, len(s.receivedIDs)
}

func (s *session) releaseReceivedID(packetID uint16) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.receivedIDs, packetID)
}

// handlePubrec releases the message of the QoS 2 delivery with packetID, which then awaits its PUBCOMP.
func (q *sendQueue) handlePubrec(c *conn, packetID uint16, reasonCode byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	index := q.findUnackedLocked(packetID)
	if index < 0 || q.conn != c || q.unacked[index].qos != 2 {
		return
	}
	if reasonCode >= packets.ErrUnspecifiedError.Code {
		q.removeUnackedLocked(index)
		return
	}
	d := q.unacked[index]
	d.isReceived = true
	q.releaseDeliveryLocked(d)
	pubrel := appendAck(nil, packets.Pubrel, packetID, c.version, nil)
	if err := q.reserveBytesLocked(len(pubrel)); err == nil {
		c.controlPackets = append(c.controlPackets, pubrel...)
		q.startWriterLocked(c)
	}
}

// handlePubcomp completes the QoS 2 delivery with packetID.
func (q *sendQueue) handlePubcomp(c *conn, packetID uint16) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if index := q.findUnackedLocked(packetID); index >= 0 && q.conn == c && q.unacked[index].isReceived {
		q.removeUnackedLocked(index)
	}
}
