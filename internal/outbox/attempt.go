package outbox

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// An attempt is one call made for a persistent command.
type attempt struct {
	rpc.Handle
	outbox            *Outbox
	id                string
	isOneWay          bool
	isPresenceUnknown bool
	timeout           time.Duration
	expiresAt         time.Time
	previousAttempts  int // Record.Attempts when the queue was read

	isRelayed, hasResult atomic.Bool

	recording sync.WaitGroup
	// Read after recording.Wait.
	begin *record.BeginAttempt // set if the attempt was recorded, or may have been

	registered chan struct{} // closed once the attempt is in Outbox.attempts, where a cancellation finds it
	delivered  chan struct{} // signalled when the command has been written
	stored     chan struct{} // closed once the attempt's result is stored

	// Read after stored.
	shouldRetry bool // the command was not sent, and should be tried again after a delay
	retryAfter  time.Duration
}

// startAttempt releases keySlot, which may be nil, when the attempt ends.
func (o *Outbox) startAttempt(r *record.Record, isPresenceUnknown bool, keySlot limit.Permit) *attempt {
	a := &attempt{
		outbox:            o,
		id:                r.ID,
		isOneWay:          r.OneWay,
		isPresenceUnknown: isPresenceUnknown,
		timeout:           min(o.Attempt, time.Until(r.ExpiresAt)),
		expiresAt:         r.ExpiresAt,
		previousAttempts:  r.Attempts,
		registered:        make(chan struct{}),
		delivered:         make(chan struct{}, 1),
		stored:            make(chan struct{}),
	}
	request := &rpc.Request{
		ID: r.ID, Device: r.Device, Method: r.Method, Params: r.Params, OneWay: r.OneWay, Weight: r.Weight,
		Timeout: a.timeout, Wait: a.timeout / 2, CorrelationID: r.CorrelationID, Journal: journal{a},
		HasKeySlot: keySlot != nil, IsBinary: r.HasBinaryParams, Trace: r.Trace,
		User: rpc.NewStoredUser(r.Subject),
	}
	request.Key, request.Authorization = o.Authorize(r.Key, r.KeyID)
	request.Key.Rate = 0 // the rate limit was applied when the command was accepted
	if request.Authorization.Err() != nil {
		o.NotifyKeyDeleted()
	}
	results := make(chan *rpc.Result, 1)
	a.Handle = o.Service.Start(request, func(result *rpc.Result) {
		if keySlot != nil {
			keySlot.Release()
		}
		a.hasResult.Store(true)
		results <- result
	})

	o.mu.Lock()
	defer o.mu.Unlock()
	o.attempts[a.id] = a
	close(a.registered)
	o.goroutines.Go(func() { a.storeResult(<-results) })
	return a
}

// cancelAttempt cancels a command's attempt if it is unwritten, and waits briefly until that is stored.
func (o *Outbox) cancelAttempt(id string) {
	o.mu.Lock()
	a := o.attempts[id]
	o.mu.Unlock()
	if a == nil {
		return
	}
	isCanceled := a.Cancel()
	if !isCanceled {
		return
	}
	select {
	case <-a.stored:
	case <-time.After(time.Second):
	}
}

// journal is an attempt as an rpc.Journal.
type journal struct{ *attempt }

func (j journal) BeforeSend(correlationID string, proceed func(error)) {
	j.recording.Add(1)
	go func() {
		err := j.recordBegin(correlationID)
		j.recording.Done()
		proceed(err)
	}()
}

func (a *attempt) recordBegin(correlationID string) error {
	<-a.registered
	begin := &record.BeginAttempt{
		Node: a.outbox.Tracker.Node(), CorrelationID: correlationID, At: time.Now(), Timeout: a.timeout,
		ExpectedAttempts: a.previousAttempts,
	}
	_, isRecorded, err := a.outbox.Tracker.Apply(a.id, begin)
	a.outbox.logFailure(err)
	if isRecorded || errors.Is(err, record.ErrCommitUnknown) {
		a.begin = begin
	} else if err == nil {
		err = record.ErrCancelled
	}
	return err
}

// RenewTimeout implements rpc.TimeoutRenewer.
func (j journal) RenewTimeout() time.Duration { return min(j.outbox.Attempt, time.Until(j.expiresAt)) }

// NotifyRelayed implements rpc.RelayObserver.
func (j journal) NotifyRelayed() { j.isRelayed.Store(true) }

func (j journal) Delivered(delivery rpc.Delivery) {
	workerpool.SendSignal(j.delivered)
	if delivery == rpc.Acknowledged && !j.isOneWay {
		time.AfterFunc(acknowledgementDelay, j.storeAcknowledgement)
	}
}

// acknowledgementDelay saves the write of an acknowledgement whose reply follows at once.
const acknowledgementDelay = 20 * time.Millisecond

func (a *attempt) storeAcknowledgement() {
	if !a.hasResult.Load() {
		_, _, _ = a.outbox.Tracker.Apply(a.id, record.Acknowledge{}) // EndAttempt stores it too
	}
}

// storeResult retries while the disk is full or the database is unavailable, so that no reply is lost.
func (a *attempt) storeResult(result *rpc.Result) {
	o := a.outbox
	a.recording.Wait()
	a.shouldRetry = result.Delivery == rpc.NotSent && !record.IsPermanentError(result.Err)
	if a.shouldRetry {
		a.retryAfter = result.Err.RetryAfter
	}
	if a.begin != nil || !a.shouldRetry {
		transition := record.EndAttempt{Begin: a.begin, Result: result, IsPresenceUnknown: a.isPresenceUnknown}
		hadUnconfirmedCommit := false
		o.retryUntilClosed(func() error {
			r, changed, err := o.Tracker.Apply(a.id, transition)
			if hadUnconfirmedCommit && !changed && r != nil && isEndedBy(r, result) {
				o.Tracker.NotifyCompleted(r)
			}
			hadUnconfirmedCommit = hadUnconfirmedCommit || errors.Is(err, record.ErrCommitUnknown)
			return err
		})
	}
	o.mu.Lock()
	delete(o.attempts, a.id)
	o.mu.Unlock()
	close(a.stored)
}

// isEndedBy reports whether result has ended r. Tracker.SealEnds may have moved r.EndedAt forward.
func isEndedBy(r *record.Record, result *rpc.Result) bool {
	hasSameError := r.Err == result.Err || (r.Err != nil && result.Err != nil && r.Err.Detail == result.Err.Detail)
	return hasSameError && r.EndedAt.UnixMicro() >= result.EndedAt.UnixMicro()
}
