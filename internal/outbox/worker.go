package outbox

import (
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// A deviceWorker sends one device's commands. It starts each only after the previous one has been written, so that a
// reconnection cannot reorder them. It stops when it has nothing that it could send.
type deviceWorker struct {
	*Outbox
	device      string
	wakeUp      chan struct{}
	retryDelays *backoff.ExponentialBackOff // after a command that could not be sent
	hasJustSent bool

	keySlot          *keySlot // requested for the next command, if its key has a maxInFlight
	isWaitingForSlot bool     // the last call of sendNext needed keySlot before it was granted
}

const (
	minRetryDelay  = 50 * time.Millisecond
	maxRetryDelay  = 5 * time.Second
	maxResendDelay = time.Hour
	// waitForChange is the delay of a worker that has nothing to send until NotifyDeviceChanged.
	waitForChange time.Duration = -1
)

func newDeviceWorker(outbox *Outbox, device string) *deviceWorker {
	return &deviceWorker{
		Outbox:      outbox,
		device:      device,
		wakeUp:      make(chan struct{}, 1),
		retryDelays: newDoublingBackoff(minRetryDelay, maxRetryDelay),
	}
}

func (w *deviceWorker) run() {
	for {
		delay := waitForChange
		w.isWaitingForSlot = false
		if w.ctx.Err() == nil {
			delay = w.sendNextAsOwner()
		}
		if !w.isWaitingForSlot {
			w.releaseKeySlot()
		}
		switch {
		case delay > 0:
			select {
			case <-time.After(delay):
			case <-w.wakeUp:
			case <-w.ctx.Done():
			}
		case delay == waitForChange:
			isStopped := w.stopIfIdle()
			if isStopped {
				return
			}
		}
	}
}

// stopIfIdle unregisters the worker. It reports false if a wake-up is pending.
func (w *deviceWorker) stopIfIdle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.wakeUp:
		return false
	default:
		delete(w.workers, w.device)
		return true
	}
}

// sendNextAsOwner calls sendNext if this node owns the device, and keeps the ownership until the result is stored.
func (w *deviceWorker) sendNextAsOwner() time.Duration {
	var err error
	hasOpen := w.hasJustSent // the device is owned for that attempt, so the query would save nothing
	w.hasJustSent = false
	if !hasOpen {
		hasOpen, err = w.Store.HasQueue(w.ctx, w.device)
	}
	canSend := hasOpen && w.findLinkWithLookup(w.device) != nil
	var release func()
	if canSend {
		release, canSend, err = w.Cluster.AcquireOwnership(w.device)
	}
	if err != nil {
		w.logFailure(err)
		return outageRetryDelay
	}
	if !canSend {
		return waitForChange
	}
	delay, started := w.sendNext()
	if started == nil {
		release()
		return delay
	}
	w.hasJustSent = delay == 0
	w.goroutines.Go(func() {
		<-started.stored
		release()
	})
	return delay
}

// sendNext returns the delay before its next call, and the attempt that it has started, if any.
func (w *deviceWorker) sendNext() (time.Duration, *attempt) {
	link := w.findLink(w.device)
	if link == nil {
		return waitForChange, nil
	}
	next, delay, err := w.selectNext(link.Since())
	if err != nil {
		w.logFailure(err)
		return maxRetryDelay, nil
	}
	if next == nil {
		return delay, nil
	}
	w.mu.Lock()
	earlier := w.attempts[next.ID]
	w.mu.Unlock()
	if earlier != nil {
		// The result of that attempt may be an acknowledgement or a reply, so the queue is read again.
		earlier.Expire()
		<-earlier.stored
		return 0, nil
	}
	slot, isGranted := w.tryTakeKeySlot(next)
	if !isGranted {
		w.isWaitingForSlot = true
		return max(time.Until(next.ExpiresAt), minRetryDelay), nil
	}
	since := link.Since()
	a := w.startAttempt(next, since.IsZero(), slot)
	return w.waitForDelivery(a, since), a
}

// selectNext returns the command to send now, or else the delay until there may be one. since is the start of the
// device's connection, or zero if its presence is unknown.
func (w *deviceWorker) selectNext(since time.Time) (next *record.Record, delay time.Duration, err error) {
	now := time.Now()
	delay = waitForChange
	err = w.Store.EachQueued(w.ctx, w.device, func(r *record.Record) bool {
		switch {
		case !now.Before(r.ExpiresAt), r.State == record.Running && !r.CanRetry():
			return true
		case !since.IsZero():
			if r.State == record.Running && !r.SentAt.Before(since) {
				return true // already sent on this connection
			}
		case r.Retries == 0:
			return false // accepted while presence was known, so it waits until presence is known again
		case r.State == record.Running:
			resendAt := r.SentAt.Add(computeResendDelay(w.Backoff, r.Attempts))
			if now.Before(resendAt) {
				delay = resendAt.Sub(now)
				return false
			}
		}
		next = r
		return false
	})
	return next, delay, err
}

// computeResendDelay returns the delay that follows attemptCount attempts to a device whose presence is unknown.
func computeResendDelay(initialDelay time.Duration, attemptCount int) (delay time.Duration) {
	if initialDelay <= 0 {
		return 0 // the library would substitute its default
	}
	delays := newDoublingBackoff(initialDelay, max(initialDelay, maxResendDelay))
	for range max(attemptCount, 1) {
		delay = delays.NextBackOff()
	}
	return delay
}

// waitForDelivery returns once the command has been written, or is known not to have been.
func (w *deviceWorker) waitForDelivery(a *attempt, since time.Time) (delay time.Duration) {
	for {
		select {
		case <-a.delivered:
			w.retryDelays.Reset()
			return 0
		case <-a.stored:
			if !a.shouldRetry {
				w.retryDelays.Reset()
				return 0
			}
			return max(w.retryDelays.NextBackOff(), a.retryAfter)
		case <-w.wakeUp:
		}
		if link := w.findLink(w.device); link != nil && link.Since().Equal(since) {
			continue
		}
		a.Cancel()
		if a.Delivery() == rpc.NotSent {
			<-a.stored
			return 0
		}
		// No delivery report can arrive over a closed connection. Another node may still report the command as unwritten,
		// and the next command must then not have overtaken it.
		if !a.isRelayed.Load() {
			return 0
		}
	}
}
