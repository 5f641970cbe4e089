package broker

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// maxSubscribeWriteWait is how long a SUBACK in a cluster waits for its session to be stored.
const maxSubscribeWriteWait = 2 * time.Second

// sessionWriter stores the changes to durable sessions.
type sessionWriter struct {
	*persistence
	writeSlot *semaphore.Weighted // guards pending
	// pending is taken but not yet stored. Nothing more is taken until it is, which bounds it by the send queues' size.
	pending []*sessionDelta
}

// writeChanges stores everything that had changed when it was called.
func (w *sessionWriter) writeChanges(ctx context.Context) error {
	if err := w.writeSlot.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.writeSlot.Release(1)
	if err := w.writePending(ctx); err != nil {
		return err
	}
	w.pending = w.broker.applications.takeDeltas()
	return w.writePending(ctx)
}

// writeChangesWithin is writeChanges for a client that waits. After timeout, the background writer continues.
func (w *sessionWriter) writeChangesWithin(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_ = w.writeChanges(ctx)
}

func (w *sessionWriter) writePending(ctx context.Context) error {
	for len(w.pending) > 0 {
		changes, remaining := splitDeltas(w.pending)
		var lostIDs []string
		err := w.write(ctx, func(ctx context.Context) (err error) {
			lostIDs, err = w.store.ChangeApplicationSessions(ctx, w.broker.NodeID, changes)
			return err
		})
		if err != nil {
			return err
		}
		w.pending = remaining
		if len(lostIDs) > 0 {
			w.broker.applications.releaseSessions(func(id string) bool { return slices.Contains(lostIDs, id) }, errTakenOver)
		}
	}
	w.pending = nil
	return nil
}

// splitDeltas returns the changes for one transaction, and what then remains of deltas, which it does not modify.
func splitDeltas(deltas []*sessionDelta) (changes []*brokerstate.SessionChange, remaining []*sessionDelta) {
	var size transactionSize
	for i, delta := range deltas {
		if size.isFull() {
			return changes, deltas[i:]
		}
		change, rest := splitDelta(delta, &size)
		changes = append(changes, change)
		if rest != nil {
			return changes, append([]*sessionDelta{rest}, deltas[i+1:]...)
		}
	}
	return changes, nil
}

// splitDelta returns the part of delta that fits in size, and the rest or nil.
func splitDelta(delta *sessionDelta, size *transactionSize) (change *brokerstate.SessionChange, rest *sessionDelta) {
	const inFlightBytes = 40
	change = new(delta.SessionChange)
	size.addRows(1, 0)
	if session := change.Session; session != nil {
		size.addRows(0, inFlightBytes*len(session.State.InFlight))
		for _, sub := range session.Subscriptions {
			size.addRows(0, len(sub.Filter))
		}
	}
	removedCount := min(len(delta.RemovedSequences), maxTransactionRows)
	change.RemovedSequences = delta.RemovedSequences[:removedCount]
	size.addRows(removedCount, 0)
	for i := 0; i < len(delta.added) && !size.isFull(); i++ {
		change.Added = append(change.Added, delta.added[i].toQueuedMessage())
		size.addRows(1, delta.added[i].sizeBytes)
	}
	if removedCount == len(delta.RemovedSequences) && len(change.Added) == len(delta.added) {
		return change, nil
	}
	change.IsReleased = false
	return change, &sessionDelta{
		SessionID: delta.SessionID, IsReleased: delta.IsReleased,
		RemovedSequences: delta.RemovedSequences[removedCount:], added: delta.added[len(change.Added):],
	}
}
