package bus

import (
	"errors"
	"net"
	"time"

	"github.com/redis/rueidis"
)

const (
	// batchDelay is how long a busy node collects messages for one publish.
	batchDelay = 500 * time.Microsecond
	// ackRetryInterval is how often a blocked stream repeats its request for an acknowledgement.
	ackRetryInterval = 250 * time.Millisecond
)

// publishScript publishes only if this server has a subscriber, and returns their number. SPUBLISH alone returns 0 for
// a message that is still replicated to a subscriber on a demoted primary.
const publishScript = `if redis.call('PUBSUB', 'SHARDNUMSUB', KEYS[1])[2] == 0 then return 0 end
return redis.call('SPUBLISH', KEYS[1], ARGV[1])`

func (b *Bus) publishBacklog() {
	frames := b.takeFrames()
	if len(frames) == 0 {
		return
	}
	startedAt := time.Now()
	undelivered := b.finishFrames(frames, b.publishFrames(frames))
	reportUndelivered(undelivered)
	messageCount := 0
	for _, f := range frames {
		if f.isLast {
			messageCount += len(f.batch.messages)
		}
	}
	if messageCount > 2*len(frames) {
		time.Sleep(batchDelay - time.Since(startedAt))
	}
}

func (b *Bus) takeFrames() (frames []frame) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.streams {
		frames = b.appendFramesLocked(frames, s)
		if !s.blockedSince.IsZero() && !b.isRetryArmed {
			b.isRetryArmed = true
			time.AfterFunc(ackRetryInterval, b.retryBlockedStreams)
		}
	}
	return frames
}

// retryBlockedStreams recovers from lost frames. Redis keeps the order of a channel, so the acknowledgement of a new
// frame proves that no earlier one is still in its buffer.
func (b *Bus) retryBlockedStreams() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isRetryArmed = false
	for _, s := range b.streams {
		switch {
		case s.blockedSince.IsZero():
		case !b.isMember(s.node) && time.Since(s.blockedSince) > RequestTimeout:
			b.dropBacklogLocked(s)
		default:
			s.needsAckRequest = true
			b.publisher.Trigger()
		}
	}
}

// publishFrames reports for each frame whether it was certainly not published.
func (b *Bus) publishFrames(frames []frame) (isUnpublished []bool) {
	isUnpublished = make([]bool, len(frames))
	client, err := b.redis.Client()
	if err != nil {
		for i := range frames {
			isUnpublished[i] = true
		}
		return isUnpublished
	}
	commands := make(rueidis.Commands, len(frames))
	for i, f := range frames {
		commands[i] = client.B().Eval().Script(publishScript).Numkeys(1).
			Key(b.channelName(f.stream.node)).Arg(rueidis.BinaryString(f.payload)).Build()
	}
	ctx, cancel := NewRequestContext()
	defer cancel()
	for i, result := range client.DoMulti(ctx, commands...) {
		receiverCount, err := result.AsInt64()
		networkErr, isNetworkErr := errors.AsType[*net.OpError](err)
		isUnpublished[i] = (err == nil && receiverCount == 0) || (isNetworkErr && networkErr.Op == "dial")
	}
	return isUnpublished
}

// finishFrames returns the messages whose batches lack a fragment.
func (b *Bus) finishFrames(frames []frame, isUnpublished []bool) (undelivered []*Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, f := range frames {
		if !isUnpublished[i] {
			if f.isLast {
				finishBatchLocked(f.batch)
			}
			continue
		}
		// Without a subscription Redis has no buffer, so the rest of the backlog fails without waiting.
		f.stream.acknowledge(f.endPosition)
		b.publisher.Trigger()
		if f.batch != nil {
			undelivered = append(undelivered, finishBatchLocked(f.batch)...)
		}
		if f.stream.batch == f.batch {
			f.stream.batch = nil
		}
	}
	return undelivered
}
