package broker

import (
	"slices"

	"github.com/twoway/twoway/rpc"
)

// maxReservedPacketIDs bounds writeState.reservedPacketIDs, for firmware that never sends a PUBACK.
const maxReservedPacketIDs = 1024

// acknowledgeByReply treats a reply from deviceID as the PUBACK of its command with correlationID, whether or not the
// call is still open or is on this node. The command may have been written to another connection of d's device.
func (d *deviceClient) acknowledgeByReply(deviceID, correlationID string) {
	found := d.session.sendQueue.acknowledgeCommands(deviceID, correlationID)
	if found {
		return
	}
	for _, other := range d.broker.devices.listOtherConnections(d) {
		other.session.sendQueue.acknowledgeCommands(deviceID, correlationID)
	}
}

// acknowledgeCommands reports whether a command with deviceID and correlationID was awaiting its PUBACK. Retries share
// a correlationID, and are all acknowledged. Commands with an empty correlationID are distinct, so only the oldest is.
func (q *sendQueue) acknowledgeCommands(deviceID, correlationID string) (found bool) {
	for {
		d := q.removeOldestCommand(deviceID, correlationID)
		if d == nil {
			return found
		}
		if correlationID == "" {
			d.reporter.Delivered(rpc.Sent) // without a correlation id, the message may be an unsolicited report
			return true
		}
		d.reporter.Delivered(rpc.Acknowledged)
		found = true
	}
}

// removeOldestCommand removes the first matching command from q.unacked and reserves its packet id, or returns nil.
func (q *sendQueue) removeOldestCommand(deviceID, correlationID string) *delivery {
	q.mu.Lock()
	defer q.mu.Unlock()
	index := slices.IndexFunc(q.unacked, func(d *delivery) bool {
		return d.link != nil && d.correlationID == correlationID && d.link.deviceID == deviceID
	})
	if index < 0 {
		return nil
	}
	c := q.conn
	d := q.removeUnackedLocked(index)
	if len(c.reservedPacketIDs) == maxReservedPacketIDs {
		c.reservedPacketIDs = c.reservedPacketIDs[1:]
	}
	c.reservedPacketIDs = append(c.reservedPacketIDs, d.packetID)
	return d
}

// releasePacketIDLocked makes a reserved packetID available again.
func (s *writeState) releasePacketIDLocked(packetID uint16) {
	if index := slices.Index(s.reservedPacketIDs, packetID); index >= 0 {
		s.reservedPacketIDs = slices.Delete(s.reservedPacketIDs, index, index+1)
	}
}
