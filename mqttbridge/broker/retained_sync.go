package broker

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

const (
	// retainedPageSize is the number of retained messages that one query reads.
	retainedPageSize = 1000
	// maxRetainedReadGap is how long a node may fail to read before it may have missed a tombstone.
	maxRetainedReadGap = tombstoneTTL / 2
)

// retainedSync writes this node's changes to retained messages, and reads those of all nodes. Storage is therefore
// what all nodes converge on, whatever the bus loses.
type retainedSync struct {
	*persistence

	// Only readChanges uses these.
	lastRevision int64
	lastReadAt   time.Time // when the last complete read began
}

// writeChanges stores the topics that were unsaved when it was called.
func (s *retainedSync) writeChanges(ctx context.Context) error {
	r := s.broker.router
	r.mu.RLock()
	topicNames := slices.Collect(maps.Keys(r.retained.unsavedTopics))
	r.mu.RUnlock()
	for len(topicNames) > 0 {
		batch := s.readBatch(topicNames)
		topicNames = topicNames[len(batch):]
		var rows []*brokerstate.Retained
		for _, m := range batch {
			rows = append(rows, m.toStoredRetained(time.Now()))
		}
		if err := s.write(ctx, func(ctx context.Context) error { return s.store.SaveRetained(ctx, rows) }); err != nil {
			return err
		}
		s.markSaved(batch)
	}
	return nil
}

// readBatch returns the entries of as many of the first topicNames as fit in a transaction.
func (s *retainedSync) readBatch(topicNames []string) (batch []retainedMessage) {
	r := s.broker.router
	r.mu.RLock()
	defer r.mu.RUnlock()
	var size transactionSize
	for _, topicName := range topicNames {
		if size.isFull() {
			break
		}
		m := r.retained.getEntry(topicName) // an unsaved topic always has one
		batch = append(batch, m)
		size.addRows(1, m.sizeBytes())
	}
	return batch
}

func (s *retainedSync) markSaved(batch []retainedMessage) {
	r := s.broker.router
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range batch {
		if r.retained.getEntry(m.Topic) == m {
			delete(r.retained.unsavedTopics, m.Topic)
		}
	}
}

// readChanges applies the rows that were written since its last call. After maxRetainedReadGap it reads all rows, and
// removes the messages that have none.
func (s *retainedSync) readChanges(ctx context.Context) error {
	startedAt := time.Now()
	var storedTopics map[string]bool
	if !s.lastReadAt.IsZero() && startedAt.Sub(s.lastReadAt) > maxRetainedReadGap {
		s.lastRevision = 0
		storedTopics = map[string]bool{}
	}
	for rowCount := retainedPageSize; rowCount == retainedPageSize; {
		rowCount = 0
		err := runWithStorageTimeout(ctx, func(ctx context.Context) error {
			return s.store.EachRetained(ctx, s.lastRevision, retainedPageSize, func(row *brokerstate.Retained) {
				rowCount++
				s.lastRevision = row.Revision
				if storedTopics != nil {
					storedTopics[row.Topic] = true
				}
				s.applyRow(row)
			})
		})
		if err != nil {
			return err
		}
	}
	if storedTopics != nil {
		s.removeUnstored(storedTopics, startedAt.Add(-storageTimeout))
	}
	s.lastReadAt = startedAt
	return nil
}

// applyRow ignores the limits, which the publisher's node has enforced. Subscribers do not receive the message.
func (s *retainedSync) applyRow(row *brokerstate.Retained) {
	b := s.broker
	m := fromStoredRetained(row)
	isInitialLoad := s.lastReadAt.IsZero() // later, the row may be ahead of this node's registry
	if isInitialLoad && !m.isTombstone() && !row.IsOrphan && !s.isStillAuthorized(row) {
		return
	}
	r := b.router
	r.mu.Lock()
	current := r.retained.getEntry(m.Topic)
	// Of two nodes' messages with the same time, the stored one applies.
	isNewer := current.Message == nil || m.retainedAt.After(current.retainedAt) ||
		(m.retainedAt.Equal(current.retainedAt) && !bytes.Equal(m.Payload, current.Payload))
	switch {
	case !isNewer:
	case row.IsOrphan && !m.isTombstone():
		r.retained.deleteMessage(m)
	default:
		r.retained.setEntry(m)
	}
	r.mu.Unlock()
	if isNewer && current.Message != nil && m.isTombstone() {
		b.reportAvailability(current.Message)
	} else if isNewer {
		b.reportAvailability(m.Message)
	}
}

// isStillAuthorized reports whether the topic of row has the owner that it was published for, and is within the scope
// of its key. That may be false if the gateway crashed just after a device or key changed.
func (s *retainedSync) isStillAuthorized(row *brokerstate.Retained) bool {
	ownerID := s.broker.Bridge.Devices.FindTopicOwner(row.Topic)
	if row.DeviceID == "" {
		return ownerID == row.OwnerID && !s.broker.isReservedTopic(ownerID, row.Topic) &&
			!isOutOfScope(s.broker.findKeyByIdentity(row.Key), ownerID)
	}
	return ownerID == row.OwnerID || (ownerID == "" && row.OwnerID == row.DeviceID)
}

// removeUnstored removes the saved messages that are not in storedTopics, if they were retained before retainedBefore.
func (s *retainedSync) removeUnstored(storedTopics map[string]bool, retainedBefore time.Time) {
	r := s.broker.router
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.retained.index.Values() {
		_, isUnsaved := r.retained.unsavedTopics[m.Topic]
		if !storedTopics[m.Topic] && !isUnsaved && m.retainedAt.Before(retainedBefore) {
			r.retained.removeEntry(m)
		}
	}
}

// deleteExpired deletes the expired messages and tombstones from memory and from storage.
func (s *retainedSync) deleteExpired(ctx context.Context) error {
	r := s.broker.router
	r.mu.Lock()
	r.retained.removeExpired(time.Now())
	r.mu.Unlock()
	now := time.Now()
	for rowCount := int64(1); rowCount > 0; {
		err := s.write(ctx, func(ctx context.Context) (err error) {
			rowCount, err = s.store.DeleteExpiredRetained(ctx, now)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
