package record

import (
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/pending"
)

const (
	lateReplyWorkerCount = 64 // their writes share commits
	// maxLateReplyJobsPerDevice leaves workers for other devices while one has a backlog.
	maxLateReplyJobsPerDevice = 16
	lateReplyRetryInterval    = time.Second
	lateReplyOverhead         = 512 // bytes

	// The last 1/lateReplyReserveDivisor of lateReplyQueue.maxBytes is reserved for the devices that hold less than
	// 1/lateReplyShareDivisor of it.
	lateReplyReserveDivisor = 4
	lateReplyShareDivisor   = 16
)

// lateReplyQueue stores late replies in the background, and retries while the database fails.
type lateReplyQueue struct {
	maxBytes int
	workers  *workerpool.Pool

	mu         sync.Mutex
	changed    sync.Cond
	queued     map[pending.Key]bool
	totalBytes int
	byDevice   map[string]*deviceLateReplies
	isFailing  bool // the last write has failed
	isClosed   bool
}

type deviceLateReplies struct {
	totalBytes int
	jobCount   int      // the jobs that have been passed to the workers
	deferred   []func() // the jobs beyond maxLateReplyJobsPerDevice
}

func newLateReplyQueue(maxBytes int) *lateReplyQueue {
	q := &lateReplyQueue{
		maxBytes: maxBytes, workers: workerpool.New(lateReplyWorkerCount),
		queued: map[pending.Key]bool{}, byDevice: map[string]*deviceLateReplies{},
	}
	q.changed.L = &q.mu
	return q
}

// add queues store, unless a reply with the same key is queued or the queue is full. A dropped reply leaves its call at
// delivery "sent". add never blocks, because one reader goroutine may serve many devices.
func (q *lateReplyQueue) add(key pending.Key, bodySize int, store func() error) (isQueued bool) {
	size := lateReplyOverhead + len(key.ID) + bodySize
	q.mu.Lock()
	defer q.mu.Unlock()
	device := q.byDevice[key.Device]
	if device == nil {
		device = &deviceLateReplies{}
	}
	if q.queued[key] || !q.hasCapacityLocked(device) {
		return false
	}
	q.byDevice[key.Device] = device
	q.queued[key] = true
	q.totalBytes += size
	device.totalBytes += size
	device.deferred = append(device.deferred, func() {
		q.storeWithRetries(store)
		q.remove(key, size)
	})
	q.startJobLocked(device)
	return true
}

func (q *lateReplyQueue) hasCapacityLocked(device *deviceLateReplies) bool {
	if device.totalBytes > q.maxBytes/lateReplyShareDivisor {
		return q.totalBytes < q.maxBytes-q.maxBytes/lateReplyReserveDivisor
	}
	return q.totalBytes <= q.maxBytes
}

func (q *lateReplyQueue) startJobLocked(device *deviceLateReplies) {
	if len(device.deferred) == 0 || device.jobCount == maxLateReplyJobsPerDevice {
		return
	}
	device.jobCount++
	q.workers.Add(device.deferred[0])
	device.deferred[0] = nil
	device.deferred = device.deferred[1:]
}

func (q *lateReplyQueue) storeWithRetries(store func() error) {
	for {
		err := store()
		shouldRetry := q.recordWrite(err)
		if !shouldRetry {
			return
		}
		time.Sleep(lateReplyRetryInterval)
	}
}

// recordWrite updates q.isFailing with the result of a write.
func (q *lateReplyQueue) recordWrite(err error) (shouldRetry bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.isFailing = err != nil
	q.changed.Broadcast()
	return q.isFailing && !q.isClosed
}

func (q *lateReplyQueue) remove(key pending.Key, size int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.queued, key)
	q.totalBytes -= size
	device := q.byDevice[key.Device]
	device.totalBytes -= size
	device.jobCount--
	q.startJobLocked(device)
	if device.jobCount == 0 {
		delete(q.byDevice, key.Device)
	}
	q.changed.Broadcast()
}

// close limits each queued reply to one more write, and waits until the queue is empty or a write fails.
func (q *lateReplyQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.isClosed = true
	q.isFailing = false // the database may have recovered since the last write
	for len(q.queued) > 0 && !q.isFailing {
		q.changed.Wait()
	}
}
