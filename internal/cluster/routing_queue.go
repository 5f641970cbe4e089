package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/workerpool"
)

// returnTimeout is how long a queue waits for a forwarded call to be returned before it assumes a lost message.
const returnTimeout = time.Second

// A routingQueue keeps a device's calls in order while its owner is being resolved. It is guarded by router.mu.
type routingQueue struct {
	calls []*routedCall // sorted by sequence
	// returned is nil unless drainQueue is running. It is signaled when a call leaves stateForwarded.
	returned  chan struct{}
	forwarded []*routedCall // the calls in stateForwarded that a queued call may have to wait for
}

func (q *routingQueue) isDraining() bool { return q.returned != nil }

func (q *routingQueue) removeForwarded(call *routedCall) {
	if index := slices.Index(q.forwarded, call); index >= 0 {
		q.forwarded = slices.Delete(q.forwarded, index, index+1)
	}
	workerpool.SendSignal(q.returned)
}

func (q *routingQueue) removeFirst() {
	q.calls[0] = nil
	q.calls = q.calls[1:]
}

func (r *router) enqueueLocked(call *routedCall) {
	queue := &call.entry.queue
	index, _ := slices.BinarySearchFunc(queue.calls, call, func(a, b *routedCall) int {
		return cmp.Compare(a.sequence, b.sequence)
	})
	queue.calls = slices.Insert(queue.calls, index, call)
	call.resetTimerLocked(call.deadline)
	if !queue.isDraining() {
		queue.returned = make(chan struct{}, 1)
		r.ownership.retainEntry(call.entry)
		go r.drainQueue(call.entry)
	}
}

func (r *router) drainQueue(entry *deviceEntry) {
	defer r.ownership.releaseEntry(entry)
	queue := &entry.queue
	for {
		call, hasOwnerMismatch := r.waitForNextCall(entry)
		if call == nil {
			return
		}
		owner, err := r.ownership.resolveOwner(entry, hasOwnerMismatch)
		if err != nil {
			r.rejectQueued(queue, err)
			continue
		}
		r.mu.Lock()
		// Meanwhile an earlier call may have been returned, which also invalidates the owner.
		if len(queue.calls) == 0 || queue.calls[0] != call || owner != r.ownership.getCachedOwner(entry) {
			r.mu.Unlock()
			continue
		}
		queue.removeFirst()
		r.dispatchAndUnlock(call, owner)
	}
}

// waitForNextCall returns the first queued call once no later call is still forwarded, so that the calls which a former
// owner returns keep their order. If the queue is empty, it ends the draining and returns nil.
func (r *router) waitForNextCall(entry *deviceEntry) (first *routedCall, hasOwnerMismatch bool) {
	queue := &entry.queue
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(queue.calls) > 0 {
		first = queue.calls[0]
		if first.state != stateQueued {
			queue.removeFirst()
			continue
		}
		if !slices.ContainsFunc(queue.forwarded, func(call *routedCall) bool { return call.sequence > first.sequence }) {
			return first, first.hasOwnerMismatch(r.ownership.getCachedOwner(entry))
		}
		returned := queue.returned
		r.mu.Unlock()
		select {
		case <-returned:
			r.mu.Lock()
		case <-time.After(returnTimeout):
			r.mu.Lock()
			queue.forwarded = nil
		}
	}
	queue.calls = nil
	queue.returned = nil
	return nil, false
}

func (r *router) rejectQueued(queue *routingQueue, err *apierror.Error) {
	r.mu.Lock()
	calls := queue.calls
	queue.calls = nil
	r.mu.Unlock()
	for _, call := range calls {
		call.tryReject(err)
	}
}
