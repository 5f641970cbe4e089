package rpc

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/pending"
)

// A call is first in its device queue, whose lock guards its completion, and then in the pending map, where the
// goroutine that removes it completes it.
type call struct {
	// Set by Start. queue is nil if admitCall has rejected the call.
	queue          *deviceQueue
	keyUsage       *keyUsage
	device, method string // as in result, which TryBeginWrite may not read
	isOneWay       bool
	isTraced       bool
	journal        Journal
	authorization  Authorization // may be nil
	user           *User         // may be nil

	dispatch      atomic.Pointer[dispatch] // replaced, under queue.mu, when the call is requeued
	firstDispatch dispatch                 // saves an allocation
	hasReply      atomic.Bool
	deliveredAt   atomic.Int64 // Unix nanoseconds; set only if isTraced

	// Set under queue.mu when the call is dispatched.
	key           pending.Key
	expectedReply *ExpectedReply // set once, before the call first enters the pending map

	// Guarded by queue.mu, then owned by the goroutine that completed the call.
	result              *Result
	done                func(*Result)
	listLinks                       // in queue.queued or queue.dispatched
	stopRevocationWatch func() bool // set while the call is queued
	expiryTimer         *time.Timer // set while the call is queued, if its user's token may expire first
	queueTimer          *time.Timer // set once the call counts as waiting
	queueDeadline       time.Time
	devicePermit        limit.Permit
	poolPermit          limit.Permit
	sharePermit         limit.Permit // of its key's share of the pool
	keySlot             limit.Permit
	progress            *progressReporter // set by the first progress message
	isJournaled         bool              // the write-ahead records have been requested
	isReserved          bool              // reserveForKey has succeeded
	reservationErr      *apierror.Error   // why it has not
}

func (c *call) isQueued() bool     { return c.list == &c.queue.queued }
func (c *call) isDispatched() bool { return c.list == &c.queue.dispatched }

func (c *call) deadline() time.Time { return c.result.StartedAt.Add(c.result.Request.Timeout) }

// getReplyDeadline returns the deadline of a command that is dispatched at sentAt.
func (c *call) getReplyDeadline(sentAt time.Time) time.Time {
	deadline := c.deadline()
	if timeout := c.result.Request.ReplyTimeout; timeout > 0 && timeout < deadline.Sub(sentAt) {
		return sentAt.Add(timeout)
	}
	return deadline
}

// Cancel implements Canceler.
func (c *call) Cancel() bool { return c.withdraw(ErrCancelled) }

// withdraw completes the call with err and reports true, unless its write has begun or the call has completed.
func (c *call) withdraw(err *apierror.Error) bool {
	q := c.queue
	if q == nil || c.Delivery() != NotSent {
		return false
	}
	q.mu.Lock()
	defer q.unlockAndReport()
	if !c.dispatch.Load().state.CompareAndSwap(stateUnsent, stateCanceled) {
		return false
	}
	q.failLocked(c, err)
	q.advanceLocked()
	return true
}

// checkAuthorization returns ErrTokenExpired, the reason why the call's API key no longer allows it, or nil.
func (c *call) checkAuthorization() *apierror.Error {
	if c.user.ExpiresWithin(0) {
		return ErrTokenExpired
	}
	return CheckAuthorization(c.authorization, c.device, c.method)
}

// Expire implements Handle.
func (c *call) Expire() {
	isCancelled := c.Cancel()
	if !isCancelled && c.Delivery() != NotSent {
		c.tryComplete(Reply{Err: errTimedOut})
	}
}

// Delivery implements Handle.
func (c *call) Delivery() Delivery {
	switch c.dispatch.Load().state.Load() {
	case stateWriting:
		return Sent
	case stateAcknowledged:
		return Acknowledged
	}
	return NotSent
}

// tryComplete completes a pending call. It reports false if another goroutine has removed the pending entry.
func (c *call) tryComplete(reply Reply) bool {
	if !c.queue.service.pending.Remove(c.key, c) {
		return false
	}
	c.complete(reply)
	return true
}

// tryCompleteWithReply is tryComplete for the device's reply.
func (c *call) tryCompleteWithReply(reply Reply) bool {
	c.hasReply.Store(true)
	if reply.RawMessage() != nil {
		reply.Metadata = NewStatusMetadata(reply.DeviceStatus())
	}
	if c.isOneWay {
		reply = Reply{} // the reply only proves that the device received the command
	}
	return c.tryComplete(reply)
}

func (c *call) handleTimeout() { c.complete(Reply{Err: errTimedOut}) }

// errTimedOut is a sentinel that setResult replaces once the delivery is final.
var errTimedOut = &apierror.Error{Code: apierror.Timeout}

// complete completes a call that the caller has removed from the pending map. The permits are released before the
// callback runs, so a call that the callback starts can acquire them.
func (c *call) complete(reply Reply) {
	q := c.queue
	q.mu.Lock()
	defer q.unlockAndReport()
	q.completeLocked(c, reply)
	q.advanceLocked()
}

// setResult makes the result final. After it, the write of an unsent command cannot begin.
func (c *call) setResult(reply Reply) {
	result := c.result
	c.dispatch.Load().state.CompareAndSwap(stateUnsent, stateCanceled)
	result.Delivery = c.Delivery()
	if result.Delivery == NotSent {
		result.SentAt = time.Time{}
	}
	if reply.Err == errTimedOut {
		reply.Err = NewTimeoutError(cmp.Or(result.Request.ReplyTimeout, result.Request.Timeout), result.Delivery)
	}
	result.Reply = reply
	result.CorrelationID = c.key.ID
	result.EndedAt = time.Now()
}

func releasePermit(permit *limit.Permit) {
	if *permit != nil {
		(*permit).Release()
		*permit = nil
	}
}

func (c *call) getCorrelationID(link Link) (string, error) {
	request := c.result.Request
	switch {
	case c.isJournaled && c.journal != nil:
		return c.key.ID, nil // the journal has recorded it
	case request.CorrelationID != "":
		return request.CorrelationID, nil
	}
	return link.NewCorrelationID(request)
}
