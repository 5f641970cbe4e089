package rpc

import "time"

// startPause blocks the queue, so that the reply to a command that has timed out, or was one-way,
// is not matched to the next command. expected describes that reply.
func (q *deviceQueue) startPause(expected *ExpectedReply) {
	if q.pauseTimer != nil {
		return
	}
	q.addRef(+1)
	var pause *time.Timer
	pause = time.AfterFunc(q.device.Pause, func() {
		q.mu.Lock()
		defer q.unlockAndReport()
		if q.pauseTimer == pause { // otherwise a reply has ended this pause
			q.endPause()
		}
	})
	q.pauseTimer = pause
	q.lateReply = expected
}

// restartPause handles progress that matches no call: the device is still working, so its late reply is yet to come.
func (q *deviceQueue) restartPause() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.pauseTimer != nil {
		q.pauseTimer.Reset(q.device.Pause)
	}
}

func (q *deviceQueue) endPause() {
	q.pauseTimer.Stop()
	q.pauseTimer = nil
	q.lateReply = nil
	q.addRef(-1)
	q.advanceLocked()
}

// receiveUnmatched handles a message that completed no call: a late reply ends the pause,
// and any other message restarts the quiet period.
func (q *deviceQueue) receiveUnmatched(reply Reply) {
	q.mu.Lock()
	defer q.unlockAndReport()
	if q.pauseTimer == nil || !q.lateReply.matches(reply) {
		q.restartQuietPeriod()
		return
	}
	q.startQuietPeriod(time.Now(), q.lateReply.QuietTime)
	q.endPause()
}

func (q *deviceQueue) addRef(change int32) {
	q.service.mu.Lock()
	defer q.service.mu.Unlock()
	q.service.addRefLocked(q, change)
}
