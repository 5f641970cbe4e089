package rpc

import (
	"errors"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/pending"
)

// A deviceQueue is one device's FIFO queue and semaphore. Only the head acquires permits, and commands are passed to
// the transport under mu. A device therefore receives commands in the order of admission, and the queue of an
// unresponsive device holds no pool permit.
//
// Every method requires mu unless it takes mu itself. Release mu with unlockAndReport.
type deviceQueue struct {
	service  *Service
	deviceID string
	refCount int32 // its calls, its pause and its delay; guarded by Service.mu

	mu                       sync.Mutex
	isAdmissionPollScheduled bool
	queued                   callList
	permits                  limit.Semaphore
	dispatched               callList            // the calls that hold permits, oldest first
	closedLink               *closedLink         // may be nil
	journaled                []*journaledCommand // dispatched, but waiting for a journal
	device                   Device
	pauseTimer               *time.Timer    // set while a reply to a completed call may still arrive
	lateReply                *ExpectedReply // that reply
	delay                    dispatchDelay
	linkErr                  *apierror.Error // the last error of findLink; nil while the device has a link
	completed                []*call         // reported after mu is released, since callbacks may start calls
}

func (q *deviceQueue) unlockAndReport() {
	ended := q.completed
	q.completed = nil
	q.mu.Unlock()
	for _, c := range ended {
		q.service.releaseCall(c)
	}
}

// submitCall dispatches, queues or rejects a new call.
func (q *deviceQueue) submitCall(c *call) {
	q.mu.Lock()
	defer q.unlockAndReport()
	link, err := q.refreshLink()
	if err == nil || c.waitsForDevice(err) {
		err = q.service.takeRateTokens(c.result.Request, c.result.StartedAt)
	}
	if err != nil {
		q.completeLocked(c, Reply{Err: err})
	} else {
		q.queued.pushBack(c)
	}
	q.dispatchReady(link)
	if !c.isQueued() || c.queueTimer != nil {
		return
	}
	if err := q.startWaiting(c); err != nil {
		q.completeLocked(c, Reply{Err: err})
	}
}

// failLocked completes a queued or dispatched call with err, unless a reply or its timeout is completing it.
func (q *deviceQueue) failLocked(c *call, err *apierror.Error) {
	if c.isQueued() || q.service.pending.Remove(c.key, c) {
		q.completeLocked(c, Reply{Err: err})
	}
}

// failAll completes every queued and dispatched call with err.
func (q *deviceQueue) failAll(err *apierror.Error) {
	q.mu.Lock()
	defer q.unlockAndReport()
	for _, calls := range []*callList{&q.dispatched, &q.queued} {
		for c := range calls.all() {
			q.failLocked(c, err)
		}
	}
}

// reevaluateQueue dispatches the calls that are no longer blocked.
func (q *deviceQueue) reevaluateQueue() {
	q.mu.Lock()
	defer q.unlockAndReport()
	q.advanceLocked()
}

func (q *deviceQueue) advanceLocked() {
	if q.queued.length > 0 {
		link, _ := q.refreshLink()
		q.dispatchReady(link)
	}
}

// refreshLink resolves the device's link. If that fails, it completes every queued call with the error, except calls
// with WaitForDevice when the code is DeviceOffline.
func (q *deviceQueue) refreshLink() (Link, *apierror.Error) {
	link, cause := q.findLink()
	var err *apierror.Error
	if cause != nil {
		link = nil
		err = apierror.AsError(cause)
	}
	previousErr := q.linkErr
	q.linkErr = err
	if err == previousErr || (err != nil && previousErr != nil && err.Code == previousErr.Code) {
		return link, err
	}
	for c := range q.queued.all() {
		if err != nil && !c.waitsForDevice(err) {
			q.completeLocked(c, Reply{Err: err})
			continue
		}
		c.releasePoolPermit()
		c.queueTimer.Reset(q.resetQueueDeadline(c))
	}
	return link, err
}

func (q *deviceQueue) findLink() (Link, error) {
	s := q.service
	if err := s.Ready(); err != nil {
		return nil, err
	}
	device, err := s.directory.LookupDevice(q.deviceID)
	if err != nil {
		return nil, err
	}
	q.device = device
	q.permits.Resize(s.limits.Load().Permits(device))
	link, err := s.links.Link(device)
	if err != nil {
		return nil, err
	}
	if q.closedLink.matches(link) {
		return nil, q.closedLink.err
	}
	return link, nil
}

func (c *call) waitsForDevice(err *apierror.Error) bool {
	return c.result.Request.WaitForDevice && err.Code == apierror.DeviceOffline
}

func (q *deviceQueue) dispatchReady(link Link) {
	if link == nil {
		return
	}
	q.requeueIfLinkChanged(link)
	q.delayForLink(link)
	for q.pauseTimer == nil && q.remainingDelay() == 0 && q.queued.length > 0 && !q.closedLink.matches(link) {
		head := q.head()
		if !q.tryAcquirePermits(head) {
			return
		}
		correlationID, err := head.getCorrelationID(link)
		q.delay.isWaitingForID = errors.Is(err, ErrIDNotReady)
		if q.delay.isWaitingForID {
			q.releasePermits(head)
			q.delayUntil(time.Now().Add(idPollInterval))
			continue // ends the loop, unless the delay has elapsed already
		}
		q.dequeue(head)
		if err == nil {
			err = q.dispatchCall(head, link, correlationID)
		}
		if err != nil {
			q.completeLocked(head, Reply{Err: apierror.AsError(err)})
		}
	}
}

func (q *deviceQueue) head() *call { return q.queued.front }

// tryAcquirePermits acquires the device permit and the pool permit, or neither. If only the pool permit is unavailable,
// c keeps its position in the pool's queue.
func (q *deviceQueue) tryAcquirePermits(c *call) bool {
	devicePermit, ok := q.permits.TryAcquire(c.result.Request.Weight)
	if !ok {
		c.releasePoolPermit()
		return false
	}
	isAcquired := q.tryReserveHead(c) && q.tryAcquirePoolPermit(c)
	if !isAcquired {
		devicePermit.Release()
		return false
	}
	c.devicePermit = devicePermit
	return true
}

// dispatchCall adds c to the pending map before it sends the command, so that no reply can precede the entry.
func (q *deviceQueue) dispatchCall(c *call, link Link, correlationID string) error {
	request := c.result.Request
	now := time.Now()
	deadline := c.getReplyDeadline(now)
	if !now.Before(deadline) {
		return errTimedOut
	}
	if c.expectedReply == nil {
		c.expectedReply = q.device.expectReply(request)
	}
	c.key = pending.Key{Device: q.deviceID, ID: correlationID}
	c.result.SentAt = now
	isAdded := q.service.pending.Add(c.key, c, deadline)
	if !isAdded {
		return apierror.Errorf(apierror.DeviceBusy, "an earlier call to this device still uses the correlation id %s; retry",
			correlationID).WithUsage(q.usage())
	}
	q.dispatched.pushBack(c)
	d := c.dispatch.Load()
	d.linkSince = link.Since()
	command := Command{Request: request, CorrelationID: correlationID, Deadline: deadline, Reporter: d}
	if c.journal != nil || q.service.sendLog != nil || len(q.journaled) > 0 {
		q.enqueueForJournal(&journaledCommand{dispatch: d, link: link, command: command})
	} else if err := link.Send(command); err != nil {
		q.failDispatch(d, apierror.AsError(err))
	}
	return nil
}

func (q *deviceQueue) dequeue(c *call) {
	if !c.isQueued() {
		return
	}
	q.queued.remove(c)
	if c.queueTimer != nil {
		c.queueTimer.Stop()
		q.service.RemoveWaiter(c.result.Request.Key.Name)
	}
	if c.expiryTimer != nil {
		c.expiryTimer.Stop()
	}
	if c.stopRevocationWatch != nil {
		c.stopRevocationWatch()
	}
}

// completeLocked is the only function that completes an admitted call, so every permit is released exactly once.
func (q *deviceQueue) completeLocked(c *call, reply Reply) {
	q.dequeue(c)
	c.setResult(reply)
	if q.device.Pause > 0 {
		c.result.BestEffort = true
		if c.hasReply.Load() {
			q.startQuietPeriod(time.Now(), c.expectedReply.QuietTime)
		} else if c.result.Delivery != NotSent {
			q.startPause(c.expectedReply)
		}
	}
	q.resolveDeferred(c)
	q.releasePermits(c)
	q.completed = append(q.completed, c)
}

func (q *deviceQueue) releasePermits(c *call) {
	if c.isDispatched() {
		q.dispatched.remove(c)
	}
	releasePermit(&c.devicePermit)
	c.releasePoolPermit()
}

func (q *deviceQueue) usage() limit.Usage {
	usage := q.permits.Usage()
	usage.Waiting = q.queued.length
	return usage
}
