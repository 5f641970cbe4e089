package devicestate

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	// maxBatchSize bounds how long one transaction delays other writers.
	maxBatchSize = 128
	// writeRetryInterval is the delay after a failed write.
	writeRetryInterval = time.Second
	// writeWaitTimeout bounds how long an MQTT acknowledgement waits for the write that its packet caused.
	writeWaitTimeout = 2 * time.Second
)

// A writeQueue writes values in batches, in the background, until it succeeds.
// It holds the latest value for each device id, so the number of devices bounds its size.
type writeQueue[V any] struct {
	ctx     context.Context // ends the writes and their retries
	write   func(context.Context, []V) error
	log     *slog.Logger
	flusher *workerpool.Coalescer

	mu        sync.Mutex
	entries   map[string]*queueEntry[V] // the latest unwritten entry of each device
	queued    []*queueEntry[V]          // oldest first, without the batch that is being written
	isFailing bool                      // the last write returned an error
}

type queueEntry[V any] struct {
	deviceID  string
	value     V
	isWriting bool          // value is in the current batch, and must not change
	done      chan struct{} // closed once value is written, discarded or replaced after a failure
}

// PendingWrite is a queued write. Its zero value is complete.
type PendingWrite struct{ done <-chan struct{} }

// Wait returns when the write is durable, or after writeWaitTimeout. It returns at once if the database was failing
// when the write was queued. Call it under no lock.
func (w PendingWrite) Wait() {
	if w.done == nil {
		return
	}
	select {
	case <-w.done:
	case <-time.After(writeWaitTimeout):
	}
}

func newWriteQueue[V any](
	ctx context.Context, write func(context.Context, []V) error, log *slog.Logger,
) *writeQueue[V] {
	q := &writeQueue[V]{ctx: ctx, write: write, log: log, entries: map[string]*queueEntry[V]{}}
	q.flusher = workerpool.NewCoalescer(q.flush)
	return q
}

// put queues value in place of the unwritten value of deviceID. It never blocks.
func (q *writeQueue[V]) put(deviceID string, value V) PendingWrite {
	return q.update(deviceID, func(V) V { return value })
}

// update is put for a value that depends on the unwritten one. merge must not modify its argument.
func (q *writeQueue[V]) update(deviceID string, merge func(unwritten V) V) PendingWrite {
	q.mu.Lock()
	defer q.mu.Unlock()
	entry := q.entries[deviceID]
	var unwritten V
	if entry != nil {
		unwritten = entry.value
	}
	if entry == nil || entry.isWriting {
		entry = &queueEntry[V]{deviceID: deviceID, done: make(chan struct{})}
		q.entries[deviceID] = entry
		q.queued = append(q.queued, entry)
	}
	entry.value = merge(unwritten)
	q.flusher.Trigger()
	if q.isFailing {
		return PendingWrite{}
	}
	return PendingWrite{entry.done}
}

// get returns the unwritten value of deviceID.
func (q *writeQueue[V]) get(deviceID string) (value V, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if entry := q.entries[deviceID]; entry != nil {
		return entry.value, true
	}
	return value, false
}

// listValues returns all unwritten values, in no order.
func (q *writeQueue[V]) listValues() (values []V) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, entry := range q.entries {
		values = append(values, entry.value)
	}
	return values
}

// discard drops the unwritten value of deviceID.
func (q *writeQueue[V]) discard(deviceID string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.entries, deviceID)
}

// waitUntilIdle returns when the queue is empty, or q.ctx has ended and no write is running.
func (q *writeQueue[V]) waitUntilIdle() { <-q.flusher.Idle() }

// flush writes batches until the queue is empty or q.ctx ends.
func (q *writeQueue[V]) flush() {
	for q.ctx.Err() == nil {
		batch, values := q.takeBatch()
		if len(batch) == 0 {
			return
		}
		err := q.write(q.ctx, values)
		wasFailing := q.completeBatch(batch, err == nil)
		if err == nil {
			continue
		}
		if !wasFailing {
			q.log.Warn("cannot store device state; retrying in the background", "error", err)
		}
		timeutil.Sleep(q.ctx, writeRetryInterval)
	}
}

func (q *writeQueue[V]) takeBatch() (batch []*queueEntry[V], values []V) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.queued) > 0 && len(batch) < maxBatchSize {
		entry := q.queued[0]
		q.queued[0] = nil
		q.queued = q.queued[1:]
		if q.entries[entry.deviceID] != entry { // discarded or replaced
			close(entry.done)
			continue
		}
		entry.isWriting = true
		batch = append(batch, entry)
	}
	// Nodes that lock rows in the same order do not deadlock.
	slices.SortFunc(batch, func(a, b *queueEntry[V]) int { return strings.Compare(a.deviceID, b.deviceID) })
	for _, entry := range batch {
		values = append(values, entry.value)
	}
	return batch, values
}

// completeBatch removes the entries of batch if isWritten, and otherwise queues them again.
func (q *writeQueue[V]) completeBatch(batch []*queueEntry[V], isWritten bool) (wasFailing bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, entry := range batch {
		entry.isWriting = false
		if !isWritten {
			q.queued = append(q.queued, entry)
			continue
		}
		close(entry.done)
		if q.entries[entry.deviceID] == entry {
			delete(q.entries, entry.deviceID)
		}
	}
	wasFailing = q.isFailing
	q.isFailing = !isWritten
	return wasFailing
}
