package bus

import (
	"bytes"

	"github.com/twoway/twoway/internal/cluster/wire"
)

// A handler decodes and processes the message body at the start of data.
type handler func(sender string, data []byte) (rest []byte, err error)

// Topic sends one kind of one-way message. None of its methods blocks.
type Topic[T any] struct {
	bus  *Bus
	kind wire.Topic[T]
}

// NewTopic registers handle for kind, before Listen. All handlers share one goroutine, so handle must not block.
func NewTopic[T any](b *Bus, kind wire.Topic[T], handle func(sender string, body *T)) *Topic[T] {
	b.handlers[string(kind)] = func(sender string, data []byte) ([]byte, error) {
		body := new(T)
		rest, err := wire.DecodeFirst(data, body)
		if err == nil {
			handle(sender, body)
		}
		return rest, err
	}
	return &Topic[T]{b, kind}
}

// Send queues body in the default flow for address, which is a node id or Broadcast. The caller must bound the number
// of its messages.
func (t *Topic[T]) Send(address string, body *T) { t.sendToAddress(address, body, SendOptions{}) }

// TrySend is Send for a message that may be lost. It drops the message for a node whose backlog of this kind is full,
// and then reports false.
func (t *Topic[T]) TrySend(address string, body *T) (isQueued bool) {
	return t.sendToAddress(address, body, SendOptions{optionalKind: string(t.kind)})
}

// SendWithOptions queues body for node, which is not Broadcast.
func (t *Topic[T]) SendWithOptions(node string, body *T, options SendOptions) *Message {
	m := t.newMessage(body, options)
	t.bus.enqueue(node, m)
	return m
}

func (t *Topic[T]) sendToAddress(address string, body *T, options SendOptions) (isQueued bool) {
	nodes := []string{address}
	if address == Broadcast {
		nodes = *t.bus.peers.Load()
	}
	original := t.newMessage(body, options)
	isQueued = true
	for _, node := range nodes {
		isQueuedForNode := t.bus.enqueue(node, new(*original))
		isQueued = isQueued && isQueuedForNode
	}
	return isQueued
}

func (t *Topic[T]) newMessage(body *T, options SendOptions) *Message {
	m := &Message{bus: t.bus, options: options}
	if options.RetainedBytes > 0 {
		m.encode = func(buffer *bytes.Buffer) { t.encodeMessage(buffer, body) }
	} else {
		buffer := bytes.NewBuffer(make([]byte, 0, messageOverhead))
		t.encodeMessage(buffer, body)
		m.encoded = buffer.Bytes()
	}
	m.size = messageOverhead + options.RetainedBytes + len(m.encoded)
	return m
}

func (t *Topic[T]) encodeMessage(buffer *bytes.Buffer, body *T) {
	wire.Encode(buffer, &t.kind)
	wire.Encode(buffer, body)
}
