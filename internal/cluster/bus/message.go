package bus

import "bytes"

const (
	// maxOptionalBytes bounds the queued optional messages of one kind for one node.
	maxOptionalBytes = 16 << 20
	// messageOverhead approximates the memory of a queued message without its body.
	messageOverhead = 256
	// minChargedBytes is the size from which a message counts against the ByteBudget. The number of smaller ones is
	// bounded by the calls and requests that they belong to.
	minChargedBytes = 4 << 10
)

// SendOptions control how a message is queued.
type SendOptions struct {
	// Flow names a sequence of messages that stay in order. The flows to a node share its bandwidth equally.
	Flow string
	// RetainedBytes, if positive, is the approximate size of a body that the caller keeps unchanged and has counted
	// against the ByteBudget. The queue then references the body instead of copying it.
	RetainedBytes int
	// TryBegin is called when the message leaves the queue to be published, and drops it by returning false. It runs
	// under the bus's lock.
	TryBegin func() bool
	// OnUndelivered is called on another goroutine if the message has certainly reached no handler, and never will. It is
	// not called after Withdraw or TryBegin has dropped the message. It must not block.
	OnUndelivered func()
	// OnFinished is called once the message has been published or dropped. It runs under the bus's lock.
	OnFinished func()

	optionalKind string // set for a message that is dropped beyond maxOptionalBytes
}

// Message is a message in the queue for one node.
type Message struct {
	bus          *Bus
	options      SendOptions
	size         int
	chargedBytes int

	// Guarded by bus.mu.
	encoded    []byte
	encode     func(*bytes.Buffer) // replaces encoded if options.RetainedBytes is set
	stream     *stream
	sequence   uint64
	finishTime uint64 // in the virtual time of stream.queue
	heapIndex  int    // negative once the message has left stream.queue
}

// enqueue reports false if m is optional and has been dropped.
func (b *Bus) enqueue(node string, m *Message) (isQueued bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.getStreamLocked(node)
	if kind := m.options.optionalKind; kind != "" {
		if s.optionalBytes[kind] > maxOptionalBytes {
			return false
		}
		s.optionalBytes[kind] += m.size
	} else if len(m.encoded) >= minChargedBytes {
		m.chargedBytes = len(m.encoded)
		b.budget.ForceReserve(budgetOwner, m.chargedBytes)
	}
	b.lastSequence++
	b.unfinishedCount++
	m.sequence = b.lastSequence
	m.stream = s
	s.queue.add(m)
	if s.blockedSince.IsZero() {
		b.publisher.Trigger()
	}
	return true
}

// Withdraw removes the message from its queue. It reports true if no part of the message has been or will be published.
func (m *Message) Withdraw() bool {
	m.bus.mu.Lock()
	defer m.bus.mu.Unlock()
	if m.heapIndex < 0 {
		return false
	}
	m.stream.queue.remove(m)
	m.finishLocked()
	return true
}

// moveToLocked appends the encoded message to buffer, and drops its own reference to the body.
func (m *Message) moveToLocked(buffer *bytes.Buffer) {
	if m.encode != nil {
		m.encode(buffer)
	} else {
		buffer.Write(m.encoded)
	}
	m.encode = nil
	m.encoded = nil
}

// finishLocked is called once for each queued message, when it has been published or dropped.
func (m *Message) finishLocked() {
	b := m.bus
	m.encode = nil
	m.encoded = nil
	if m.chargedBytes > 0 {
		b.budget.Release(budgetOwner, m.chargedBytes)
	}
	if kind := m.options.optionalKind; kind != "" {
		m.stream.optionalBytes[kind] -= m.size
	}
	if m.options.OnFinished != nil {
		m.options.OnFinished()
	}
	b.unfinishedCount--
	for _, f := range b.flushes {
		if m.sequence > f.lastSequence {
			continue
		}
		f.remainingCount--
		if f.remainingCount == 0 {
			close(f.done)
		}
	}
}

func reportUndelivered(messages []*Message) {
	for _, m := range messages {
		if m.options.OnUndelivered != nil {
			m.options.OnUndelivered()
		}
	}
}
