package broker

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// A queueJournal tracks how a durable session's deliveries differ from the stored ones. Deliveries at QoS 1 and 2 are
// numbered in the order of the queue, so the unsaved ones are always the last. It is guarded by sendQueue.mu.
type queueJournal struct {
	lastSequence     int64
	savedSequence    int64   // the last one that takeJournalChanges has passed
	removedSequences []int64 // up to savedSequence
}

// startJournal makes the queue durable, and treats all its deliveries as unsaved.
func (q *sendQueue) startJournal() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.isDurable = true
	q.restartJournalLocked(0)
}

// restartJournalLocked numbers the deliveries from savedSequence + 1.
func (q *sendQueue) restartJournalLocked(savedSequence int64) {
	q.journal = &queueJournal{lastSequence: savedSequence, savedSequence: savedSequence}
	for _, d := range slices.Concat(q.unacked, q.queued) {
		q.journal.recordAddition(d)
	}
}

func (j *queueJournal) recordAddition(d *delivery) {
	if d.qos > 0 {
		j.lastSequence++
		d.sequence = j.lastSequence
	}
}

func (j *queueJournal) recordRemoval(d *delivery) {
	if d.message != nil && d.sequence != 0 && d.sequence <= j.savedSequence {
		j.removedSequences = append(j.removedSequences, d.sequence)
	}
}

// takeJournalChanges returns what has changed since its last call, and all deliveries that have a packet id.
func (q *sendQueue) takeJournalChanges() (added []delivery, removedSequences []int64, inFlight []brokerstate.InFlight) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j := q.journal
	if j.lastSequence > j.savedSequence {
		added = slices.Concat(copyUnsaved(q.unacked, j.savedSequence), copyUnsaved(q.queued, j.savedSequence))
	}
	for _, deliveries := range [][]*delivery{q.unacked, q.queued} {
		for _, d := range deliveries {
			if d.packetID == 0 { // those that are queued for a retransmission come first
				break
			}
			inFlight = append(inFlight,
				brokerstate.InFlight{Sequence: d.sequence, PacketID: d.packetID, IsReceived: d.isReceived})
		}
	}
	removedSequences = j.removedSequences
	j.removedSequences = nil
	j.savedSequence = j.lastSequence
	return added, removedSequences, inFlight
}

// copyUnsaved copies the last deliveries, whose sequence is above savedSequence, if they must be stored.
func copyUnsaved(deliveries []*delivery, savedSequence int64) (unsaved []delivery) {
	for _, d := range slices.Backward(deliveries) {
		if d.sequence != 0 && d.sequence <= savedSequence {
			break
		}
		if d.sequence != 0 && d.message != nil && !d.message.isTransient {
			unsaved = append(unsaved, *d)
		}
	}
	slices.Reverse(unsaved)
	return unsaved
}

// restoreDeliveries queues stored, which are in order of sequence, before the deliveries that arrived while they were
// loaded. The queue has had no connection. A delivery without a message is removed from storage.
func (q *sendQueue) restoreDeliveries(stored []*delivery, inFlight []brokerstate.InFlight) {
	for _, state := range inFlight {
		index, found := slices.BinarySearchFunc(stored, state.Sequence, func(d *delivery, sequence int64) int {
			return cmp.Compare(d.sequence, sequence)
		})
		if !found && state.IsReceived {
			stored = slices.Insert(stored, index, &delivery{sequence: state.Sequence, qos: 2})
		} else if !found {
			continue
		}
		d := stored[index]
		d.packetID = state.PacketID
		d.isReceived = state.IsReceived
		d.isDuplicate = true
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	// After a crash, the client may hold packet ids that were not stored.
	q.lastPacketID = uint16(rand.Uint32())
	if len(stored) > 0 {
		q.restartJournalLocked(stored[len(stored)-1].sequence)
	}
	var restored []*delivery
	for _, d := range stored {
		if d.message == nil && !d.isReceived {
			q.journal.removedSequences = append(q.journal.removedSequences, d.sequence)
			continue
		}
		q.addUnsentBytesLocked(d.sizeBytes)
		restored = append(restored, d)
	}
	q.queued = slices.Concat(restored, q.queued)
}
