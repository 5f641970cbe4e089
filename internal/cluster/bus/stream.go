package bus

import (
	"bytes"
	"time"

	"github.com/twoway/twoway/internal/cluster/wire"
)

const (
	// receiveWindowBytes is the sum of all senders' windows for one receiver. It is half of Redis's soft limit, which also
	// counts the allocator's rounding.
	receiveWindowBytes = 4 << 20
	// minWindowBytes keeps a window usable beyond 128 peers, where the sum exceeds receiveWindowBytes.
	minWindowBytes   = 32 << 10
	maxFragmentBytes = 256 << 10
	minFragmentBytes = 4 << 10
	// frameOverhead covers a frame's header, its channel name and the framing of Redis.
	frameOverhead = 256
)

// A stream is the state of the traffic to one node. It is guarded by Bus.mu.
type stream struct {
	node          string
	queue         fairQueue
	optionalBytes map[string]int // by kind
	batch         *batch         // set while a batch has unpublished fragments

	// Positions count the bytes of frames. They only grow, so a later acknowledgement replaces a lost one.
	sentPosition, ackedPosition uint64
	requestedPosition           uint64 // of the last frame that requested an acknowledgement
	needsAckRequest             bool
	blockedSince                time.Time // zero unless the backlog waits for an acknowledgement

	pendingAck uint64 // the position that node has requested an acknowledgement for, or zero
}

func newStream(node string, position uint64) *stream {
	return &stream{
		node: node, queue: fairQueue{flows: map[string]flowState{}}, optionalBytes: map[string]int{},
		sentPosition: position, ackedPosition: position, requestedPosition: position,
	}
}

// A batch is a sequence of messages that the receiver handles only once it has all of its fragments.
type batch struct {
	id       uint64
	data     bytes.Buffer
	offset   int // of the next fragment
	messages []*Message
	// isFinished is set once the last fragment has been published, or the batch has been dropped.
	isFinished bool
}

// A frame is the payload of one publish.
type frame struct {
	stream      *stream
	payload     []byte
	endPosition uint64
	batch       *batch // nil if the frame has only a header
	isLast      bool   // of batch
}

func (s *stream) hasBacklog() bool { return s.batch != nil || s.queue.peek() != nil }

func (s *stream) acknowledge(position uint64) {
	if position > s.ackedPosition {
		s.ackedPosition = min(position, s.sentPosition)
		s.blockedSince = time.Time{}
	}
}

// appendFramesLocked appends as many frames as the window of s allows. Acknowledgements and the requests for them are
// exempt from the window.
func (b *Bus) appendFramesLocked(frames []frame, s *stream) []frame {
	windowBytes := max(minWindowBytes, receiveWindowBytes/max(1, len(*b.peers.Load())))
	for {
		fragmentBytes := min(maxFragmentBytes, windowBytes-int(s.sentPosition-s.ackedPosition)-frameOverhead)
		if fragmentBytes < minFragmentBytes {
			break
		}
		if s.batch == nil {
			s.batch = s.takeBatch(fragmentBytes)
		}
		if s.batch == nil {
			break
		}
		frames = append(frames, b.buildFrameLocked(s, fragmentBytes, windowBytes))
	}
	if s.pendingAck != 0 || s.needsAckRequest {
		frames = append(frames, b.buildFrameLocked(s, 0, windowBytes))
	}
	if !s.hasBacklog() {
		s.blockedSince = time.Time{}
	} else if s.blockedSince.IsZero() {
		s.blockedSince = time.Now()
	}
	return frames
}

// takeBatch dequeues the messages that fit maxBytes, or else one larger message. It returns nil if there is none.
func (s *stream) takeBatch(maxBytes int) *batch {
	var messages []*Message
	size := 0
	for next := s.queue.peek(); next != nil && (size == 0 || size+next.size <= maxBytes); next = s.queue.peek() {
		s.queue.pop()
		isDropped := next.options.TryBegin != nil && !next.options.TryBegin()
		if isDropped {
			next.finishLocked()
			continue
		}
		messages = append(messages, next)
		size += next.size
	}
	if len(messages) == 0 {
		return nil
	}
	taken := &batch{id: messages[0].sequence, messages: messages}
	taken.data.Grow(size)
	for _, m := range messages {
		m.moveToLocked(&taken.data)
	}
	return taken
}

// buildFrameLocked returns a frame with up to fragmentBytes of s.batch.
func (b *Bus) buildFrameLocked(s *stream, fragmentBytes, windowBytes int) frame {
	f := frame{stream: s}
	header := wire.Header{Sender: b.nodeID, Version: wire.Version, Ack: s.pendingAck}
	s.pendingAck = 0
	var fragment []byte
	if fragmentBytes > 0 {
		f.batch = s.batch
		size := f.batch.data.Len()
		fragment = f.batch.data.Bytes()[f.batch.offset:min(size, f.batch.offset+fragmentBytes)]
		if len(fragment) < size {
			header.Fragment = &wire.Fragment{BatchID: f.batch.id, BatchSize: size, Offset: f.batch.offset}
		}
		f.batch.offset += len(fragment)
		f.isLast = f.batch.offset == size
	}
	if f.isLast {
		s.batch = nil
	}
	cost := uint64(frameOverhead + len(fragment))
	b.publishedBytes += cost
	s.sentPosition += cost
	f.endPosition = s.sentPosition
	if s.needsAckRequest || s.sentPosition-s.requestedPosition >= uint64(windowBytes/4) {
		header.AckRequest = s.sentPosition
		s.requestedPosition = s.sentPosition
		s.needsAckRequest = false
	}
	payload := bytes.NewBuffer(make([]byte, 0, cost))
	wire.Encode(payload, &header)
	payload.Write(fragment)
	f.payload = payload.Bytes()
	return f
}

// finishBatchLocked returns the messages of finished, or nil if it was finished before.
func finishBatchLocked(finished *batch) []*Message {
	if finished.isFinished {
		return nil
	}
	finished.isFinished = true
	for _, m := range finished.messages {
		m.finishLocked()
	}
	return finished.messages
}

// dropBacklogLocked reports every message of s that has not been published completely as undelivered.
func (b *Bus) dropBacklogLocked(s *stream) {
	var dropped []*Message
	if s.batch != nil {
		dropped = finishBatchLocked(s.batch)
		s.batch = nil
	}
	for s.queue.peek() != nil {
		m := s.queue.pop()
		m.finishLocked()
		dropped = append(dropped, m)
	}
	s.blockedSince = time.Time{}
	if len(dropped) > 0 {
		go reportUndelivered(dropped)
	}
}
