package rpc

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
)

// transferPollInterval is how often a call past its Request.Wait checks whether its pool has become exhausted.
const transferPollInterval = 50 * time.Millisecond

// AddWaiter counts a caller with the API key keyName against Limits.GlobalQueue, or returns an error. It is for a
// caller that waits for the result of another call; a queued call is counted by its queue.
func (s *Service) AddWaiter(keyName string) *apierror.Error {
	if s.waiting.TryAcquire(keyName, 1) {
		return nil
	}
	return apierror.Errorf(apierror.GatewayBusy,
		"the gateway has reached its limit of %d waiting calls (limits.globalQueue), or the share of it for key %q, "+
			"which has %d; retry shortly", s.waiting.Size(), keyName, s.waiting.UsedBy(keyName)).
		WithUsage(limit.Usage{Limit: s.waiting.Size(), InFlight: s.Status().InFlight, Waiting: s.waiting.Used()})
}

// RemoveWaiter undoes AddWaiter.
func (s *Service) RemoveWaiter(keyName string) { s.waiting.Release(keyName, 1) }

// startWaiting keeps a call that could not be dispatched in the queue, or returns the reason to reject it.
func (q *deviceQueue) startWaiting(c *call) *apierror.Error {
	s := q.service
	if q.linkErr == nil && !q.delay.isWaitingForID && q.getAllowedWait(c) == 0 {
		return q.buildBlockedError(c)
	}
	if maxLength := s.limits.Load().DeviceQueue; q.queued.length > maxLength {
		return apierror.Errorf(apierror.DeviceBusy,
			"device %q has reached its limit of %d waiting calls (limits.deviceQueue); retry shortly", q.deviceID, maxLength).
			WithUsage(q.getUsageOfOthers())
	}
	if err := s.AddWaiter(c.result.Request.Key.Name); err != nil {
		return err
	}
	q.watchQueued(c)
	return nil
}

// watchQueued removes c from the queue when its queue timeout or its user's token expires, or its API key is revoked.
func (q *deviceQueue) watchQueued(c *call) {
	c.queueTimer = time.AfterFunc(q.resetQueueDeadline(c), func() { q.expireQueuedCall(c) })
	if c.user.ExpiresWithin(c.result.Request.Timeout) {
		c.expiryTimer = time.AfterFunc(time.Until(c.user.ExpiresAt), func() { c.withdraw(ErrTokenExpired) })
	}
	if c.authorization != nil {
		c.stopRevocationWatch = context.AfterFunc(c.authorization, func() { c.withdraw(c.checkAuthorization()) })
	}
}

// resetQueueDeadline sets c.queueDeadline and returns the time until it: the rest of Request.Timeout without
// Request.ReplyTimeout while the device is offline, otherwise at most Request.Wait.
func (q *deviceQueue) resetQueueDeadline(c *call) time.Duration {
	now := time.Now()
	remaining := c.deadline().Sub(now)
	if q.linkErr == nil {
		remaining = min(remaining, q.getAllowedWait(c))
	} else {
		remaining -= c.result.Request.ReplyTimeout
	}
	c.queueDeadline = now.Add(remaining)
	return remaining
}

func (q *deviceQueue) getAllowedWait(c *call) time.Duration {
	if head := q.head(); head.poolPermit != nil {
		pool, _ := q.service.selectPool(head)
		return max(c.result.Request.Wait, pool.MinAcquireTime())
	}
	return c.result.Request.Wait + q.remainingDelay()
}

func (q *deviceQueue) expireQueuedCall(c *call) {
	q.mu.Lock()
	defer q.unlockAndReport()
	if c.isQueued() && q.delay.timer != nil && time.Now().Before(c.deadline()) {
		q.resumeDispatch() // the delay may be ending at the same time
	}
	if !c.isQueued() || time.Now().Before(c.queueDeadline) {
		return // c was dispatched, or its deadline extended, as the timer fired
	}
	if extension := min(time.Until(c.deadline()), q.getWaitExtension()); extension > 0 {
		c.queueTimer.Reset(extension)
		return
	}
	q.completeLocked(c, Reply{Err: q.buildBlockedError(c)})
	q.advanceLocked()
}

// getWaitExtension returns when to check again on a call that is past its Request.Wait, or zero to reject it.
func (q *deviceQueue) getWaitExtension() time.Duration {
	switch {
	case q.delay.isWaitingForID: // late timers leave gaps between the polls for an id, which must not count
		return idPollInterval
	case q.linkErr == nil && q.remainingDelay() > 0: // a queue deadline sums several readings of the clock
		return q.remainingDelay()
	case q.isWaitingForTransfer():
		return transferPollInterval
	}
	return 0
}

// isWaitingForTransfer reports whether the head lacks only a pool permit that no call uses. Request.Wait limits the
// wait for other calls, so it does not apply then.
func (q *deviceQueue) isWaitingForTransfer() bool {
	head := q.head()
	if head.poolPermit == nil {
		return false
	}
	pool, _ := q.service.selectPool(head)
	return pool.IsTransferPending()
}

// buildBlockedError describes what blocks the queue, for c, which is about to be rejected.
func (q *deviceQueue) buildBlockedError(c *call) *apierror.Error {
	if q.linkErr != nil {
		return q.linkErr
	}
	if q.pauseTimer != nil {
		return apierror.Errorf(apierror.DeviceBusy,
			"device %q may still reply to an earlier command, and its replies carry no id; retry shortly", q.deviceID).
			WithUsage(q.getUsageOfOthers()).WithRetryAfter(q.device.Pause)
	}
	if q.delay.isWaitingForID {
		return apierror.Errorf(apierror.DeviceBusy,
			"the database has not yet reserved correlation ids for device %q; retry shortly, or allow a longer timeout",
			q.deviceID).WithUsage(q.getUsageOfOthers())
	}
	if remaining := q.remainingDelay(); remaining > 0 {
		return apierror.Errorf(apierror.DeviceBusy,
			"device %q has just connected or is still publishing (presence.settleTime, "+
				"reply.quietTime); retry shortly, or allow a longer timeout", q.deviceID).WithUsage(q.getUsageOfOthers()).
			WithRetryAfter(remaining)
	}
	head := q.head()
	isBlockedByKey := head.reservationErr != nil || (head.sharePermit != nil && head.poolPermit == nil)
	if isBlockedByKey && head.keyUsage != c.keyUsage { // the errors below would disclose that key's name and usage
		return apierror.Errorf(apierror.DeviceBusy,
			"an earlier call to device %q is waiting for a limit of another key; retry shortly, or allow a longer wait",
			q.deviceID).WithUsage(q.getUsageOfOthers())
	}
	if head.reservationErr != nil {
		return head.reservationErr
	}
	if head.poolPermit == nil && head.sharePermit == nil {
		usage := q.getUsageOfOthers()
		return apierror.Errorf(apierror.DeviceBusy,
			"device %q has %d of its %d permits in use; retry shortly, or allow a longer wait",
			q.deviceID, usage.InFlight, usage.Limit).
			WithUsage(usage)
	}
	pool, name := q.service.selectPool(head)
	if head.poolPermit == nil {
		usage := q.service.getPoolShare(head).Usage()
		return apierror.Errorf(apierror.GatewayBusy,
			"the commands in flight of key %q have used up its share of limits.%s; retry shortly, or allow a longer wait",
			head.result.Request.Key.Name, name).WithUsage(usage)
	}
	if q.isWaitingForTransfer() {
		return apierror.Errorf(apierror.Unavailable,
			"another node did not return its unused permits of limits.%s before the timeout; retry shortly", name)
	}
	usage := pool.Usage()
	usage.InFlight = max(usage.InFlight, usage.Limit) // other nodes may hold the rest
	usage.Waiting = q.service.waiting.Used()
	return apierror.Errorf(apierror.GatewayBusy,
		"the gateway is at its limit of %d commands in flight (limits.%s); retry shortly, or allow a longer wait",
		usage.Limit, name).
		WithUsage(usage)
}

// getUsageOfOthers excludes the call that is being rejected.
func (q *deviceQueue) getUsageOfOthers() limit.Usage {
	usage := q.usage()
	usage.Waiting--
	return usage
}
