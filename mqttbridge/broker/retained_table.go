package broker

import (
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/smallmap"
	"github.com/twoway/twoway/mqttbridge/topic"
)

const (
	// topicLevelBytes is an upper bound on the memory of one topic level in the index.
	topicLevelBytes = 512
	// tombstoneBytes is about the memory of a tombstone without its topic.
	tombstoneBytes = 256
	// tombstoneTTL is how long a deletion is recorded, in memory and in storage, so that every node reads it.
	tombstoneTTL = time.Minute
)

// A retainedMessage is the latest state of a topic. Of two for one topic, the one with the later retainedAt applies.
// One with an empty payload is a tombstone, which records a deletion until its expiresAt.
type retainedMessage struct {
	*Message
	publisher string
	// will is the retained will on the same topic of the connection that published the message, or nil. A single node
	// stores its payload, and applies it at the next start if it has crashed.
	will *will
}

func newTombstone(topicName, publisher string, retainedAt time.Time) retainedMessage {
	m := &Message{Topic: strings.Clone(topicName), retainedAt: retainedAt, expiresAt: time.Now().Add(tombstoneTTL)}
	return retainedMessage{Message: m, publisher: publisher}
}

func (m retainedMessage) isTombstone() bool { return len(m.Payload) == 0 }

// retainedBytes returns 0 for the zero retainedMessage.
func (m retainedMessage) retainedBytes() int {
	switch {
	case m.Message == nil:
		return 0
	case m.isTombstone():
		return tombstoneBytes + len(m.Topic)
	}
	return m.sizeBytes() + topicLevelBytes*(strings.Count(m.Topic, "/")+2)
}

// A retainedTable holds the retained messages and tombstones. It is guarded by router.mu.
type retainedTable struct {
	index         topic.NameTree[retainedMessage] // without the tombstones
	expiring      map[string]retainedMessage      // by topic: the tombstones, and the messages that expire
	unsavedTopics map[string]struct{}             // changed by this node, and not yet stored
	totalBytes    int
	publishers    map[string]*retainedPublisher
	// watchPublisher deletes the messages of a publisher once it is deleted, unless stop is called.
	watchPublisher func(publisher string) (stop func() bool)
}

// A retainedPublisher is one device's or key's part of a retainedTable.
type retainedPublisher struct {
	sizeBytes    int
	topics       smallmap.Map[string, struct{}]
	stopWatching func() bool // may be nil
}

func newRetainedTable(watchPublisher func(string) func() bool) *retainedTable {
	return &retainedTable{
		expiring:      map[string]retainedMessage{},
		unsavedTopics: map[string]struct{}{}, publishers: map[string]*retainedPublisher{}, watchPublisher: watchPublisher,
	}
}

// getEntry returns the message or tombstone of topicName. Its Message is nil if there is neither.
func (t *retainedTable) getEntry(topicName string) retainedMessage {
	if m, found := t.index.Get(topicName); found {
		return m
	}
	return t.expiring[topicName]
}

// setEntry makes m the entry of its topic, whatever the limits.
func (t *retainedTable) setEntry(m retainedMessage) {
	topicName := strings.Clone(m.Topic)
	previous := t.getEntry(topicName)
	p := t.publishers[m.publisher]
	if p == nil {
		p = &retainedPublisher{}
		t.publishers[m.publisher] = p
	}
	if p.stopWatching == nil {
		p.stopWatching = t.watchPublisher(m.publisher)
	}
	p.sizeBytes += m.retainedBytes()
	t.totalBytes += m.retainedBytes()
	if previous.Message != nil {
		t.releaseEntry(previous)
	}
	p.topics.Set(topicName, struct{}{})
	if !m.expiresAt.IsZero() {
		t.expiring[topicName] = m
	}
	if m.isTombstone() {
		t.index.Delete(topicName)
	} else {
		t.index.Set(topicName, m)
	}
}

// removeEntry removes m without leaving a tombstone.
func (t *retainedTable) removeEntry(m retainedMessage) {
	t.releaseEntry(m)
	t.index.Delete(m.Topic)
}

func (t *retainedTable) releaseEntry(m retainedMessage) {
	delete(t.expiring, m.Topic)
	t.totalBytes -= m.retainedBytes()
	p := t.publishers[m.publisher]
	p.sizeBytes -= m.retainedBytes()
	p.topics.Delete(m.Topic)
	if p.sizeBytes == 0 {
		delete(t.publishers, m.publisher)
		if p.stopWatching != nil {
			p.stopWatching()
		}
	}
}

// hasCapacity reports whether m may replace previous within the limits of settings.
func (t *retainedTable) hasCapacity(m, previous retainedMessage, settings *Settings) bool {
	publisherBytes := m.retainedBytes()
	if p := t.publishers[m.publisher]; p != nil {
		publisherBytes += p.sizeBytes
	}
	if previous.publisher == m.publisher {
		publisherBytes -= previous.retainedBytes()
	}
	return t.totalBytes-previous.retainedBytes()+m.retainedBytes() <= settings.MaxRetained &&
		publisherBytes <= min(settings.MaxRetainedEach, computePrincipalShare(settings.MaxRetained))
}

// saveEntry is setEntry for a change that this node must store.
func (t *retainedTable) saveEntry(m retainedMessage) {
	t.setEntry(m)
	t.unsavedTopics[strings.Clone(m.Topic)] = struct{}{}
}

// deleteMessage replaces m with a tombstone that supersedes it, but no later message.
func (t *retainedTable) deleteMessage(m retainedMessage) {
	if !m.isTombstone() {
		t.saveEntry(newTombstone(m.Topic, m.publisher, m.retainedAt.Add(time.Microsecond)))
	}
}

// removeExpired replaces the expired messages with tombstones, and removes the expired tombstones that are stored.
func (t *retainedTable) removeExpired(now time.Time) {
	for topicName, m := range t.expiring {
		_, isUnsaved := t.unsavedTopics[topicName]
		switch {
		case !m.isExpired(now):
		case !m.isTombstone():
			t.deleteMessage(m)
		case !isUnsaved:
			t.removeEntry(m)
		}
	}
}
