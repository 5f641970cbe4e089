package rpc

import "time"

// maxQuietTimeFactor bounds a quiet period, as a multiple of its duration, so that a device
// that publishes continuously still receives commands.
const maxQuietTimeFactor = 10

// idPollInterval is the delay after ErrIDNotReady.
const idPollInterval = 5 * time.Millisecond

// A dispatchDelay postpones a queue's next command while the device is settling or still publishing, or while
// correlation ids are being reserved.
// The delay does not count against Request.Wait.
type dispatchDelay struct {
	until     time.Time
	timer     *time.Timer // set while the delay holds a reference to the queue
	linkSince time.Time   // Link.Since of the last link that delayForLink handled

	quietTime     time.Duration // the silence that ends the current quiet period
	quietDeadline time.Time     // when that period ends without silence

	isWaitingForID bool // the last attempt to dispatch failed with ErrIDNotReady
}

// remainingDelay is zero if the queue may dispatch.
func (q *deviceQueue) remainingDelay() time.Duration {
	if q.delay.timer == nil {
		return 0
	}
	return max(0, time.Until(q.delay.until))
}

// delayForLink waits for a new link's subscription and, if replies carry no id, for the device's boot reports.
func (q *deviceQueue) delayForLink(link Link) {
	q.delayUntil(SettledAt(link))
	if since := link.Since(); q.device.Matcher != nil && !since.Equal(q.delay.linkSince) {
		q.delay.linkSince = since
		q.startQuietPeriod(since, q.device.Matcher.BootQuietTime())
	}
}

func (q *deviceQueue) startQuietPeriod(start time.Time, quietTime time.Duration) {
	isExtended := q.delayUntil(start.Add(quietTime))
	if isExtended {
		q.delay.quietTime = quietTime
		q.delay.quietDeadline = start.Add(maxQuietTimeFactor * quietTime)
	}
}

// restartQuietPeriod does nothing unless a quiet period is running.
func (q *deviceQueue) restartQuietPeriod() {
	if q.remainingDelay() > 0 {
		q.delayUntil(time.Now().Add(min(q.delay.quietTime, time.Until(q.delay.quietDeadline))))
	}
}

// delayUntil extends the delay, and the queue timeouts by as much. It reports whether until is an extension.
func (q *deviceQueue) delayUntil(until time.Time) bool {
	if !until.After(q.delay.until) {
		return false
	}
	extension := time.Until(until) - q.remainingDelay()
	if extension <= 0 {
		return false
	}
	q.delay.until = until
	if q.delay.timer == nil {
		q.addRef(+1)
		q.delay.timer = time.AfterFunc(time.Until(until), q.endDelay)
	}
	for c := range q.queued.all() {
		c.releasePoolPermit()
		c.extendQueueTimeout(extension)
	}
	return true
}

func (q *deviceQueue) endDelay() {
	q.mu.Lock()
	defer q.unlockAndReport()
	if remaining := q.remainingDelay(); remaining > 0 {
		q.delay.timer.Reset(remaining)
		return
	}
	q.delay.timer = nil
	q.delay.isWaitingForID = false
	q.resumeDispatch()
	q.addRef(-1)
}

// resumeDispatch advances the queue after a delay, and gives its head the time that the pool needs to grant a permit.
func (q *deviceQueue) resumeDispatch() {
	q.advanceLocked()
	if q.queued.length == 0 || q.head().poolPermit == nil {
		return
	}
	head := q.head()
	pool, _ := q.service.selectPool(head)
	head.extendQueueTimeout(q.delay.until.Add(pool.MinAcquireTime()).Sub(head.queueDeadline))
}

func (c *call) extendQueueTimeout(extension time.Duration) {
	if c.queueTimer != nil && extension > 0 {
		c.queueDeadline = c.queueDeadline.Add(min(extension, c.deadline().Sub(c.queueDeadline)))
		c.queueTimer.Reset(time.Until(c.queueDeadline))
	}
}
