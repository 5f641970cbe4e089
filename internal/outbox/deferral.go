package outbox

import (
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/record"
)

// deferralPollInterval bounds how late a node learns of a deferred command that another node has stored.
const deferralPollInterval = time.Second

// runDeferralLoop wakes the reachable devices whose deferred commands become due after wokenUntil. Every node runs it,
// and it holds nothing but that time. A device that is unreachable then is woken when it connects.
func (o *Outbox) runDeferralLoop(wokenUntil time.Time) {
	for {
		now := time.Now()
		// Sub uses the monotonic clock. If the wall clock was set back, the repeated interval is examined again.
		from := now.Add(-now.Sub(wokenUntil))
		if wokenUntil.UnixMicro() < from.UnixMicro() {
			from = wokenUntil
		}
		delay, err := o.wakeDeferredDevices(from, now)
		o.logFailure(err)
		if err == nil {
			wokenUntil = now
		}
		select {
		case <-time.After(delay):
		case <-o.deferralAdded:
		case <-o.ctx.Done():
			return
		}
	}
}

// wakeDeferredDevices handles the commands with a NotBefore between from and until, and returns the delay before its
// next call.
func (o *Outbox) wakeDeferredDevices(from, until time.Time) (delay time.Duration, err error) {
	if !o.Store.HasCalls() {
		return deferralPollInterval, nil
	}
	next, err := o.Store.FindNextNotBefore(o.ctx, from)
	switch {
	case err != nil || next.IsZero():
		return deferralPollInterval, err
	case next.After(until):
		return min(time.Until(next), deferralPollInterval), nil
	}
	if err := o.Store.EachDueDevice(o.ctx, next, until, o.wakeIfReachable); err != nil {
		return outageRetryDelay, err
	}
	return 0, nil
}

// scheduleCommand makes sure that the worker of a stored command's device runs once the command is due.
func (o *Outbox) scheduleCommand(r *record.Record) {
	delay := time.Until(r.NotBefore())
	// A replacement may have unblocked the queue, by ending the retries of its head.
	if delay <= 0 || r.ReplaceKey() != "" {
		o.wakeWorker(r.Device)
	}
	if delay > 0 && delay < deferralPollInterval {
		workerpool.SendSignal(o.deferralAdded)
	}
}
