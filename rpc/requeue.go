package rpc

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// closedLinkTimeout is how long a queue treats a link that has reported Error.LinkClosed as absent,
// since the transport may still return that link for a moment.
const closedLinkTimeout = 200 * time.Millisecond

// closedLink is the last link that reported Error.LinkClosed.
type closedLink struct {
	since     time.Time // Link.Since
	err       *apierror.Error
	expiresAt time.Time
}

func (c *closedLink) matches(link Link) bool {
	return c != nil && link.Since().Equal(c.since) && time.Now().Before(c.expiresAt)
}

// failDispatch handles a transport's error for d: it requeues the call if it can, and otherwise completes it with err.
func (q *deviceQueue) failDispatch(d *dispatch, err *apierror.Error) {
	c := d.call
	if c.dispatch.Load() != d || !c.isDispatched() {
		return // the call has been requeued or completed
	}
	if !err.LinkClosed || !c.result.Request.WaitForDevice || c.Delivery() != NotSent {
		q.failLocked(c, err)
		return
	}
	q.requeueUnwritten(err)
	if !c.isQueued() {
		// A later command counts as begun, but a relay may still reject it too.
		d.deferredErr = err
		return
	}
	q.closedLink = &closedLink{since: d.linkSince, err: err, expiresAt: time.Now().Add(closedLinkTimeout)}
	time.AfterFunc(closedLinkTimeout, q.reevaluateQueue)
}

// resolveDeferred handles the deferred errors of the calls that were dispatched before completed. If that call may have
// run, they fail, since they must not follow it. Otherwise they get another chance to be requeued.
func (q *deviceQueue) resolveDeferred(completed *call) {
	if !completed.isDispatched() {
		return
	}
	for c := range q.dispatched.all() {
		d := c.dispatch.Load()
		switch {
		case c == completed:
			return
		case d.deferredErr == nil:
		case completed.result.Delivery == NotSent:
			go d.Fail(d.deferredErr) // the caller may be iterating over q.dispatched
		default:
			q.failLocked(d.call, d.deferredErr)
		}
	}
}

// requeueIfLinkChanged keeps a command on link from overtaking those that an earlier link has not written.
func (q *deviceQueue) requeueIfLinkChanged(link Link) {
	last := q.dispatched.back
	if last != nil && !last.dispatch.Load().linkSince.Equal(link.Since()) {
		q.requeueUnwritten(nil)
	}
}

// requeueUnwritten moves the unwritten calls back to the head of the queue, in order. It stops at the newest
// command whose write has begun, which an earlier command must not follow. If closedErr is set, calls without
// Request.WaitForDevice are completed with it instead.
func (q *deviceQueue) requeueUnwritten(closedErr *apierror.Error) {
	for previous := q.dispatched.back; previous != nil; {
		c := previous
		previous = c.previous
		switch {
		case c.Delivery() != NotSent:
			return
		case closedErr == nil || c.result.Request.WaitForDevice:
			q.requeue(c)
		default:
			q.failLocked(c, closedErr)
		}
	}
}

func (q *deviceQueue) requeue(c *call) {
	if !c.dispatch.Load().state.CompareAndSwap(stateUnsent, stateCanceled) {
		return
	}
	if !q.service.pending.Remove(c.key, c) {
		return // its timeout is completing it
	}
	c.dispatch.Store(&dispatch{call: c})
	q.releasePermits(c)
	q.queued.pushFront(c)
	q.service.waiting.ForceAcquire(c.result.Request.Key.Name, 1) // an admitted call is not rejected for Limits.GlobalQueue
	q.watchQueued(c)
}
