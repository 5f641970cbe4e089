package bus

import "github.com/twoway/twoway/internal/cluster/wire"

// A partialBatch is the leading fragments of a batch. A sender has at most one.
type partialBatch struct {
	id   uint64
	data []byte
}

// receiveFrame acknowledges a frame only after its handlers have returned, so they set the pace of the sender.
func (b *Bus) receiveFrame(payload []byte) {
	var header wire.Header
	data, err := wire.DecodeFirst(payload, &header)
	if err != nil || header.Version < wire.MinVersion {
		return
	}
	if header.Fragment != nil {
		data = b.addFragment(header.Sender, header.Fragment, data)
	}
	b.handleBatch(header.Sender, data)
	if header.Ack == 0 && header.AckRequest == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.getStreamLocked(header.Sender)
	s.acknowledge(header.Ack)
	s.pendingAck = max(s.pendingAck, header.AckRequest)
	b.publisher.Trigger()
}

// addFragment returns the batch once it is complete. It discards a batch of which a fragment was lost.
func (b *Bus) addFragment(sender string, fragment *wire.Fragment, data []byte) (complete []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if fragment.Offset == 0 {
		b.discardPartialBatchLocked(sender)
		b.partialBatches[sender] = &partialBatch{id: fragment.BatchID}
	}
	partial := b.partialBatches[sender]
	if partial == nil || partial.id != fragment.BatchID || len(partial.data) != fragment.Offset {
		b.discardPartialBatchLocked(sender)
		return nil
	}
	partial.data = append(partial.data, data...)
	b.budget.ForceReserve(budgetOwner, len(data))
	if len(partial.data) < fragment.BatchSize {
		return nil
	}
	b.discardPartialBatchLocked(sender)
	return partial.data
}

func (b *Bus) discardPartialBatchLocked(sender string) {
	if partial := b.partialBatches[sender]; partial != nil {
		b.budget.Release(budgetOwner, len(partial.data))
		delete(b.partialBatches, sender)
	}
}

// discardPartialBatches is called when a subscription has ended, because their next fragments are lost.
func (b *Bus) discardPartialBatches() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for sender := range b.partialBatches {
		b.discardPartialBatchLocked(sender)
	}
}

// handleBatch passes each message to its handler. It skips unknown kinds, and stops at the first decoding error.
func (b *Bus) handleBatch(sender string, data []byte) {
	var kind string
	var err error
	for err == nil && len(data) > 0 {
		data, err = wire.DecodeFirst(data, &kind)
		if err != nil {
			return
		}
		if handle := b.handlers[kind]; handle != nil {
			data, err = handle(sender, data)
		} else {
			data, err = wire.SkipFirst(data)
		}
	}
}
