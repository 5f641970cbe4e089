package broker

import (
	"sync/atomic"

	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	// maxPendingTaskBytes is the size of a connection's pending tasks at which its reader waits for them.
	maxPendingTaskBytes = 1 << 20
	// taskOverheadBytes is about the memory of a task without its packet.
	taskOverheadBytes = 256
)

// A taskQueue runs a device connection's blocking work in order, off its reader goroutine.
//
// While a task is pending, the reader handles only PUBACKs and replies. It queues everything else, including the
// acknowledgements of those replies, so that messages and acknowledgements keep the order that MQTT requires.
// Only the reader goroutine calls its methods.
type taskQueue struct {
	pendingBytes atomic.Int64
	// worker is replaced whenever pendingBytes rises from zero, so that an idle connection keeps none.
	worker atomic.Pointer[workerpool.Pool]
}

func (q *taskQueue) isIdle() bool { return q.pendingBytes.Load() == 0 }

// wait returns once no task is pending.
func (q *taskQueue) wait() {
	if worker := q.worker.Load(); worker != nil {
		worker.Wait()
	}
}

// enqueueTask queues run, which holds packetSize bytes. run is skipped if c is closed first, like an unread packet.
func (c *conn) enqueueTask(packetSize int, run func()) {
	q := &c.tasks
	if q.pendingBytes.Load() >= maxPendingTaskBytes {
		q.wait()
	}
	size := int64(taskOverheadBytes + packetSize)
	pendingBytes := q.pendingBytes.Add(size)
	if pendingBytes == size {
		q.worker.Store(workerpool.New(1))
	}
	worker := q.worker.Load()
	worker.Add(func() {
		if !c.isClosed.Load() {
			run()
		}
		remainingBytes := q.pendingBytes.Add(-size)
		if remainingBytes == 0 {
			q.worker.CompareAndSwap(worker, nil) // fails if the reader has replaced it
		}
	})
}

// runInOrder calls run, which does not block, now or else after the pending tasks.
func (c *conn) runInOrder(run func()) {
	if c.tasks.isIdle() {
		run()
	} else {
		c.enqueueTask(0, run)
	}
}
