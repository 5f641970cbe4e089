package idempotency

import (
	"cmp"
	"container/list"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

// A waiter is one request with an idempotency key, and its rpc.Canceler. It waits first for the earlier keyed requests
// to its device, then for the lookup of its key, and then for an inflightCall.
type waiter struct {
	deduplicator  *Deduplicator
	request       *record.CallRequest
	fingerprint   string
	done          func(record.CallResult)
	arrivedAt     time.Time
	reservedBytes atomic.Int64 // see newWaiter

	// Guarded by deduplicator.mu.
	element    *list.Element // set while the waiter is in its device's lookup queue
	timer      *time.Timer   // set while it is in that queue, or is a repeat in call.repeats
	call       *inflightCall // set while it counts as a caller of that call
	isCanceled bool
}

// newWaiter counts request against limits.bytes until it is submitted or completed. That cannot fail, since its body
// has just been admitted, but it makes the key's later bodies fail. A batch has counted its own params.
func newWaiter(d *Deduplicator, request *record.CallRequest, done func(record.CallResult)) *waiter {
	w := &waiter{deduplicator: d, request: request, arrivedAt: time.Now()}
	w.done = func(result record.CallResult) {
		w.releaseBytes()
		done(result)
	}
	if !request.WaitForLimits {
		w.reservedBytes.Store(int64(request.Size()))
		d.service.Memory().ForceReserve(request.Key.Name, request.Size())
	}
	return w
}

func (w *waiter) releaseBytes() {
	if size := w.reservedBytes.Swap(0); size > 0 {
		w.deduplicator.service.Memory().Release(w.request.Key.Name, int(size))
	}
}

// deadline is when the request stops waiting for the database.
func (w *waiter) deadline() time.Time { return w.arrivedAt.Add(w.request.StoreTimeout()) }

func (w *waiter) key() scopedKey {
	return scopedKey{w.request.IdempotencyScope(), w.request.IdempotencyKey}
}

// enqueue calls submitKeyed for w on another goroutine, after the earlier keyed requests to its device. That keeps
// their order, and lets a stalled lookup delay neither the submitter nor the device's ordinary calls.
func (d *Deduplicator) enqueue(w *waiter) {
	d.mu.Lock()
	defer d.mu.Unlock()
	queue := d.lookupQueues[w.request.Device]
	if queue == nil {
		d.lookupQueues[w.request.Device] = list.New()
		d.lookups.Add(func() { d.drainLookupQueue(w) })
		return
	}
	w.element = queue.PushBack(w)
	w.timer = time.AfterFunc(time.Until(w.deadline()), func() {
		w.rejectIfQueued(cmp.Or(w.request.Rejection, errLookupTimeout))
	})
}

func (d *Deduplicator) drainLookupQueue(w *waiter) {
	for ; w != nil; w = d.dequeueNext(w.request.Device) {
		d.submitKeyed(w)
	}
}

// dequeueNext deletes the device's lookup queue, and returns nil, if it is empty.
func (d *Deduplicator) dequeueNext(device string) *waiter {
	d.mu.Lock()
	defer d.mu.Unlock()
	front := d.lookupQueues[device].Front()
	if front == nil {
		delete(d.lookupQueues, device)
		return nil
	}
	w := front.Value.(*waiter)
	w.dequeueLocked()
	return w
}

func (w *waiter) dequeueLocked() {
	w.deduplicator.lookupQueues[w.request.Device].Remove(w.element)
	w.element = nil
	w.timer.Stop()
}

func (w *waiter) rejectIfQueued(err *apierror.Error) {
	w.deduplicator.mu.Lock()
	isQueued := w.element != nil
	if isQueued {
		w.dequeueLocked()
	}
	w.deduplicator.mu.Unlock()
	if isQueued {
		w.done(rejectWithUnknownDelivery(w.request, err))
	}
}

// attachLocked counts w as a caller of call.
func (w *waiter) attachLocked(call *inflightCall) {
	w.call = call
	w.deduplicator.callerCountByKey[w.request.Key.Name]++
}

// detachLocked undoes attachLocked, if it is in effect.
func (w *waiter) detachLocked() {
	if w.call == nil {
		return
	}
	d := w.deduplicator
	keyName := w.request.Key.Name
	if w.call.repeats[w] {
		delete(w.call.repeats, w)
		w.timer.Stop()
		d.service.RemoveWaiter(keyName)
	}
	w.call.progress.remove(w)
	w.call = nil
	d.callerCountByKey[keyName]--
	if d.callerCountByKey[keyName] == 0 {
		delete(d.callerCountByKey, keyName)
	}
}

var errRepeatCancelled = apierror.Errorf(apierror.Cancelled,
	"the repeat stopped waiting for the earlier request with this Idempotency-Key; repeat it to get the result")

// Cancel implements rpc.Canceler. It cancels the call only if it has no other caller.
func (w *waiter) Cancel() bool {
	if w.request.Persistent {
		return false
	}
	w.rejectIfQueued(errRepeatCancelled)
	return w.stopWaiting(errRepeatCancelled)
}

// stopWaiting reports whether it has canceled the call. It completes a repeat with err, while the first request still
// gets the call's result.
func (w *waiter) stopWaiting(err *apierror.Error) (isCallCanceled bool) {
	w.deduplicator.mu.Lock()
	w.isCanceled = true
	call := w.call
	isRepeat := call != nil && call.repeats[w]
	w.detachLocked()
	if call != nil {
		isCallCanceled = call.cancelIfAbandonedLocked()
	}
	w.deduplicator.mu.Unlock()
	if isRepeat {
		w.done(rejectWithUnknownDelivery(call.request, err))
	}
	return isCallCanceled
}
