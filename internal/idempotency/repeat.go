package idempotency

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/record"
)

var errRepeatTimeout = apierror.Errorf(apierror.Timeout,
	"timeout expired while the earlier request with this Idempotency-Key was still open; "+
		"repeat the request to get its result")

// tryJoin makes w wait for the call's result, or rejects it. It reports false if the call is sealed.
func (c *inflightCall) tryJoin(w *waiter) bool {
	rejection, isSealed := c.addRepeat(w)
	if rejection.Record != nil {
		w.done(rejection)
	}
	return !isSealed
}

func (c *inflightCall) addRepeat(w *waiter) (rejection record.CallResult, isSealed bool) {
	c.deduplicator.mu.Lock()
	defer c.deduplicator.mu.Unlock()
	if c.isSealed.Load() {
		return record.CallResult{}, true
	}
	if w.fingerprint != c.first.fingerprint {
		return rejectMismatch(w.request, true), false
	}
	if err := c.deduplicator.admitRepeatLocked(w); err != nil {
		return rejectWithUnknownDelivery(c.request, err), false
	}
	w.attachLocked(c)
	c.repeats[w] = true
	c.progress.add(w)
	w.timer = time.AfterFunc(time.Until(w.deadline())+record.StoreGrace, func() { w.stopWaiting(errRepeatTimeout) })
	return record.CallResult{}, false
}

// admitRepeatLocked counts a repeat that is about to wait against its key's limits and limits.globalQueue.
// The key's maxInFlight bounds its connected callers, so a caller that has disconnected can always repeat its request.
func (d *Deduplicator) admitRepeatLocked(w *waiter) *apierror.Error {
	request := w.request
	key := request.Key
	callerCount := d.callerCountByKey[key.Name]
	switch {
	case w.isCanceled:
		return errRepeatCancelled
	case request.Rejection != nil && request.Rejection.Code == apierror.RateLimited:
		return request.Rejection // in a cluster, the node that received the request applies the rate
	case key.MaxInFlight > 0 && callerCount >= key.MaxInFlight && !request.WaitForLimits:
		return apierror.Errorf(apierror.RateLimited,
			"key %q has reached its maxInFlight of %d waiting requests; retry when one has completed",
			key.Name, key.MaxInFlight).WithUsage(limit.Usage{Limit: key.MaxInFlight, InFlight: callerCount})
	}
	if err := d.service.TakeKeyRate(key, time.Now()); err != nil {
		return err
	}
	return d.service.AddWaiter(key.Name)
}
