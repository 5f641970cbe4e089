package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// retainedDeliveryBytes is what a retained message adds to a sendQueue, since the index holds its payload anyway.
const retainedDeliveryBytes = 32

var errRetainedQuota = NewReasonError(packets.ErrQuotaExceeded, "the message was delivered but not retained: "+
	"it would exceed mqtt.maxRetained, or one publisher's half of it, or mqtt.maxRetainedEach")

func (r *router) sendRetainedLocked(sub *subscription) {
	now := time.Now()
	matches := r.retained.index.Match(sub.filter)
	slices.SortFunc(matches, func(a, b retainedMessage) int { return cmp.Compare(a.Topic, b.Topic) })
	for _, m := range matches {
		if !m.isExpired(now) && sub.session.client.mayReceive(m.Message) {
			d := &delivery{message: m.Message, retain: true, sizeBytes: retainedDeliveryBytes}
			d.applySubscription(sub)
			sub.session.sendQueue.enqueue(d)
		}
	}
}

// toRetainedEntry returns what m leaves on its topic: itself, or a tombstone if it clears the topic.
func toRetainedEntry(m *Message, publisher string) retainedMessage {
	if len(m.Payload) == 0 || m.isTransient {
		return newTombstone(m.Topic, publisher, m.retainedAt)
	}
	return retainedMessage{Message: m, publisher: publisher}
}

// retainLocked applies m, which was published on this node, and sets its retainedAt unless it exceeds a limit. The
// topic's previous message is deleted even then, because it is outdated.
func (r *router) retainLocked(m *Message, sender *session, publisher string) *ReasonError {
	previous := r.retained.getEntry(m.Topic)
	m.retainedAt = time.UnixMicro(time.Now().UnixMicro())
	if previous.Message != nil && !m.retainedAt.After(previous.retainedAt) { // another node's clock may be ahead
		m.retainedAt = previous.retainedAt.Add(time.Microsecond)
	}
	entry := toRetainedEntry(m, publisher)
	if sender != nil && !sender.sendQueue.broker.isClusterNode() {
		entry.will = sender.sendQueue.findRetainedWill(m.Topic)
	}
	if r.retained.hasCapacity(entry, previous, r.settings) {
		r.retained.saveEntry(entry)
		return nil
	}
	if previous.Message != nil {
		r.retained.saveEntry(newTombstone(m.Topic, previous.publisher, m.retainedAt))
	}
	m.retainedAt = time.Time{}
	if entry.isTombstone() {
		return nil
	}
	return errRetainedQuota
}

// findRetainedWill returns the will of the queue's connection if it is a retained one on topicName, or nil.
func (q *sendQueue) findRetainedWill(topicName string) *will {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c := q.conn; c != nil && c.will != nil && c.will.retain && c.will.Topic == topicName {
		return c.will
	}
	return nil
}

// discardRetainedWill keeps the retained message of topicName through a restart, since its will has been discarded.
func (r *router) discardRetainedWill(topicName string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry := r.retained.getEntry(topicName); entry.will != nil {
		m := *entry.Message
		m.retainedAt = m.retainedAt.Add(time.Microsecond)
		r.retained.saveEntry(retainedMessage{Message: &m, publisher: entry.publisher})
	}
}

// retainFromPeerLocked applies m, which another node has retained. If m exceeds a limit here, retainedSync reads it
// from storage later.
func (r *router) retainFromPeerLocked(m *Message, publisher string) {
	previous := r.retained.getEntry(m.Topic)
	entry := toRetainedEntry(m, publisher)
	isNewer := previous.Message == nil || m.retainedAt.After(previous.retainedAt)
	if isNewer && r.retained.hasCapacity(entry, previous, r.settings) {
		r.retained.setEntry(entry)
	}
}

// deleteRetainedByPrefix deletes the retained messages at and below topicPrefix, except for those that satisfy isKept.
// isKept is called under r.mu.
func (r *router) deleteRetainedByPrefix(topicPrefix string, isKept func(*Message) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.retained.index.Match(topicPrefix + "/#") {
		if !isKept(m.Message) {
			r.retained.deleteMessage(m)
		}
	}
}

func (r *router) deleteRetainedByPublisher(publisher string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.retained.publishers[publisher]; p != nil {
		for _, topicName := range p.topics.Keys() {
			r.retained.deleteMessage(r.retained.getEntry(topicName))
		}
	}
}

// watchPublisher implements retainedTable.watchPublisher for a known key. handleDeviceChange handles devices.
func (b *Broker) watchPublisher(publisher string) (stop func() bool) {
	keyIdentity, isKey := parseKeyPublisher(publisher)
	if key := b.findKeyByIdentity(keyIdentity); isKey && key != nil {
		return context.AfterFunc(key.Lifetime(), func() { b.router.deleteRetainedByPublisher(publisher) })
	}
	return nil
}

// getRetained returns the retained message of topicName, which may have expired. Its Message is nil if there is none.
func (r *router) getRetained(topicName string) retainedMessage {
	r.mu.RLock()
	defer r.mu.RUnlock()
	m, _ := r.retained.index.Get(topicName)
	return m
}
