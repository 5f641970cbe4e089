package idempotency

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// storeRetryInterval is the delay after a failed write of a call's result.
const storeRetryInterval = time.Second

// An inflightCall is the one request in progress for a key, and the repeats that have joined it.
// It is that request's rpc.Journal.
type inflightCall struct {
	deduplicator *Deduplicator
	first        *waiter
	request      *record.CallRequest // of first
	keyHolder    string              // see record.AddConditions

	isSealed   atomic.Bool   // no further request may join
	isAdmitted atomic.Bool   // rpc.Service has queued or dispatched the call
	started    chan struct{} // closed once start has returned
	done       chan struct{} // closed once the result is stored

	progress progressFanout

	claimWrite     sync.WaitGroup
	releaseJournal func() // set by BeforeSend; lets the device's later commands proceed
	// Read after claimWrite.Wait.
	claimedAt      time.Time // zero unless the key's claim is stored, or may be
	hasKeyConflict bool      // another node has claimed the key first

	// Guarded by deduplicator.mu.
	canceler   rpc.Canceler
	repeats    map[*waiter]bool
	isNotified bool
}

func newInflightCall(first *waiter) *inflightCall {
	return &inflightCall{
		deduplicator:   first.deduplicator,
		first:          first,
		request:        first.request,
		started:        make(chan struct{}),
		done:           make(chan struct{}),
		releaseJournal: func() {},
		canceler:       record.NopCanceler{},
		repeats:        map[*waiter]bool{},
	}
}

// start completes the call with a stored result, or else submits its request.
func (c *inflightCall) start(ctx context.Context) {
	defer close(c.started)
	var result record.CallResult
	result, c.keyHolder = c.deduplicator.findStoredResult(ctx, c.request, c.first.fingerprint)
	c.first.releaseBytes()
	request := c.request.WithDelay(time.Since(c.first.arrivedAt))
	switch {
	case result.Record != nil:
	case request.Rejection != nil && !request.StoreRejection:
		result = c.deduplicator.tracker.Reject(request)
	default:
		isOpen := c.deduplicator.tryBeginWrite()
		if isOpen {
			c.submit(*request)
			return
		}
		result = record.NewRejectedResult(&request.Request, rpc.ErrShuttingDown)
	}
	c.isSealed.Store(true)
	c.unregister()
	c.notifyWaiters(result)
}

func (c *inflightCall) submit(request record.CallRequest) {
	switch {
	case request.Persistent:
		c.isSealed.Store(true) // a repeat finds the command in the store
		timer := startAcceptTimer(&request, c.first.deadline(), c.notifyWaiters)
		c.deduplicator.outbox.Accept(&request, c.first.fingerprint, c.first.deadline(), func(result record.CallResult) {
			defer timer.Stop()
			c.complete(result, result.Err != nil && errors.Is(result.Err, record.ErrKeyTaken))
		})
	case request.Rejection != nil:
		c.handleResult(record.NewRejectedResult(&request.Request, request.Rejection))
	default:
		request.Journal = c
		request.OnProgress = c.progress.publish
		c.progress.add(c.first)
		canceler := c.deduplicator.tracker.Submit(&request, c.handleResult)
		c.isAdmitted.Store(true)
		c.setCanceler(canceler)
	}
}

func (c *inflightCall) setCanceler(canceler rpc.Canceler) {
	c.deduplicator.mu.Lock()
	defer c.deduplicator.mu.Unlock()
	c.canceler = canceler
	switch {
	case c.isNotified:
	case c.first.isCanceled:
		c.cancelIfAbandonedLocked()
	default:
		c.first.attachLocked(c)
	}
}

// cancelIfAbandonedLocked cancels the call if it is unsent and has no caller, and reports whether it has.
func (c *inflightCall) cancelIfAbandonedLocked() bool {
	return c.first.call == nil && len(c.repeats) == 0 && c.canceler.Cancel()
}

// handleResult stores the result of an ordinary call, and then notifies the waiters. It does not block.
func (c *inflightCall) handleResult(result record.CallResult) {
	c.isSealed.Store(true)
	isAdmitted := c.isAdmitted.Load()
	go func() {
		c.releaseJournal()
		responseDeadline := time.Now().Add(max(0, time.Until(c.first.deadline())) + record.StoreGrace)
		timer := time.AfterFunc(time.Until(responseDeadline), func() { c.notifyBeforeStored(result) })
		defer timer.Stop()
		// The write is withdrawn only after the timer has fired.
		hasKeyConflict := c.storeResult(result.Record, isAdmitted, responseDeadline.Add(time.Second))
		c.complete(result, hasKeyConflict)
	}()
}

func (c *inflightCall) newPersistedState() *record.PersistedState {
	return &record.PersistedState{
		DeliveryOptions: c.request.DeliveryOptions, Fingerprint: c.first.fingerprint, Trace: c.request.Trace,
		Subject: c.request.User.GetSubject(),
	}
}

// BeforeSend implements rpc.Journal. It claims the key by storing the call as sent, so that a repeat after a crash
// does not send it again.
func (c *inflightCall) BeforeSend(correlationID string, proceed func(error)) {
	c.isAdmitted.Store(true)
	var once sync.Once
	c.releaseJournal = func() { once.Do(func() { proceed(record.ErrStoreTimeout) }) }
	c.claimWrite.Add(1)
	go func() {
		tracker := c.deduplicator.tracker
		now := time.Now()
		r := record.New(&c.request.Request, now)
		r.PersistedState = c.newPersistedState()
		r.MarkSent(tracker.Node(), correlationID, now, c.request.Timeout)
		err := tracker.Add(r, record.AddConditions{KeyHolder: c.keyHolder, Deadline: c.first.deadline()})
		if err == nil || errors.Is(err, record.ErrCommitUnknown) {
			c.claimedAt = now
		}
		c.hasKeyConflict = errors.Is(err, record.ErrKeyTaken)
		c.claimWrite.Done()
		once.Do(func() { proceed(err) })
	}()
}

// Delivered implements rpc.Journal. It stores nothing, because the result includes the delivery.
func (c *inflightCall) Delivered(rpc.Delivery) {}

// storeResult stores completed for later repeats, unless it was rejected at once. If that fails, the key is either
// unclaimed or stored as sent, and neither leads to a second send.
func (c *inflightCall) storeResult(
	completed *record.Record, isAdmitted bool, deadline time.Time,
) (hasKeyConflict bool) {
	c.claimWrite.Wait()
	switch {
	case c.hasKeyConflict:
		hasKeyConflict = true
	case !c.claimedAt.IsZero():
		if err := c.updateClaim(completed); err != nil {
			c.deduplicator.writes.Go(func() { c.retryUpdateClaim(completed) })
		}
		return false
	case completed.Err.Code == apierror.UnknownDevice: // an unknown id may be invalid UTF-8
	case isAdmitted || c.mayBeQueuedOnPeer(completed.Err):
		r := *completed
		r.PersistedState = c.newPersistedState()
		err := c.deduplicator.tracker.Add(&r, record.AddConditions{Deadline: deadline})
		if err == nil || errors.Is(err, record.ErrCommitUnknown) {
			return false
		}
		hasKeyConflict = errors.Is(err, record.ErrKeyTaken)
	default:
		c.deduplicator.cacheRejection(c.first)
	}
	c.deduplicator.tracker.NotifyUnstored(completed)
	return hasKeyConflict
}

// mayBeQueuedOnPeer reports whether rejection leaves open that another node owns the device and has queued an earlier
// request with the key. The stored rejection then keeps that request from being sent.
func (c *inflightCall) mayBeQueuedOnPeer(rejection *apierror.Error) bool {
	return c.request.StoreRejection || (c.deduplicator.store.IsShared() && rejection.Code == apierror.Unavailable)
}

func (c *inflightCall) updateClaim(completed *record.Record) error {
	transition := record.EndKeyedCall{SentAt: c.claimedAt, Completed: completed}
	_, _, err := c.deduplicator.tracker.Apply(completed.ID, transition)
	return err
}

// retryUpdateClaim retries until the database recovers. The number of such calls is bounded, because no key can be
// claimed meanwhile.
func (c *inflightCall) retryUpdateClaim(completed *record.Record) {
	for timeutil.Sleep(c.deduplicator.ctx, storeRetryInterval) {
		if err := c.updateClaim(completed); err == nil {
			return
		}
	}
}

func (c *inflightCall) complete(result record.CallResult, hasKeyConflict bool) {
	defer c.deduplicator.writes.Done()
	if hasKeyConflict {
		result = c.deduplicator.resolveKeyConflict(c.request, c.first.fingerprint)
	}
	c.unregister()
	c.notifyWaiters(result)
}

func (c *inflightCall) unregister() {
	c.deduplicator.mu.Lock()
	delete(c.deduplicator.inflight, c.first.key())
	c.deduplicator.mu.Unlock()
	close(c.done)
}

// notifyBeforeStored returns result to the waiters while the database is stalled. In a cluster it cannot report
// not_sent, because another node may have claimed the key and sent the command.
func (c *inflightCall) notifyBeforeStored(result record.CallResult) {
	if result.Delivery == rpc.NotSent && c.deduplicator.store.IsShared() {
		result = record.MarkDeliveryUnknown(record.NewRejectedResult(&c.request.Request, errResultNotStored))
	}
	c.notifyWaiters(result)
}

var errResultNotStored = apierror.Errorf(apierror.Unavailable,
	"timeout expired before the database confirmed that no other request with this Idempotency-Key was sent; "+
		"repeat the request to get its result")

// notifyWaiters completes each request of a sealed call. Any later call of notifyWaiters does nothing.
func (c *inflightCall) notifyWaiters(result record.CallResult) {
	c.deduplicator.mu.Lock()
	wasNotified := c.isNotified
	c.isNotified = true
	repeats := slices.Collect(maps.Keys(c.repeats))
	for _, w := range append(repeats, c.first) {
		w.detachLocked()
	}
	c.deduplicator.mu.Unlock()
	if wasNotified {
		return
	}
	c.first.done(result)
	result.Replayed = true
	for _, w := range repeats {
		w.done(result)
	}
}
