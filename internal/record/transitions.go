package record

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// Transition is a named change to a stored call. This file defines all of them. A transition may be applied
// again after it has taken effect, and after another node has changed the call.
type Transition interface {
	// apply reports whether it has changed r.
	apply(r *Record) bool
}

// The errors with which a transition ends a stored call.
var (
	ErrCancelled  = apierror.Errorf(apierror.Cancelled, "the command was cancelled")
	ErrKeyDeleted = apierror.Errorf(apierror.Cancelled,
		"the command was cancelled because its API key was deleted or has expired")
	ErrDeviceDeleted = apierror.Errorf(apierror.UnknownDevice, "the device was deleted")
	// ErrInterrupted ends a stored call whose attempt was recorded, but not the attempt's result.
	ErrInterrupted = apierror.Errorf(apierror.Unavailable,
		"the gateway stopped while the command was in flight; it may have run, so check before you send it again")

	errExpiredUnsent = apierror.Errorf(apierror.Timeout,
		"the command expired before it could be sent; it did not run")
	errExpiredWithoutReply = apierror.Errorf(apierror.Timeout,
		"the command was sent, but expired without a reply; it may have run, so check before you send it again")
)

// CanRetry reports whether a persistent command that has been sent may have another attempt.
func (r *Record) CanRetry() bool {
	return r.Delivery == rpc.Sent && r.Attempts <= r.Retries && r.CancelReason == ""
}

// IsPermanentError reports whether every further attempt would be rejected with err too.
func IsPermanentError(err *apierror.Error) bool {
	return err.Code == apierror.InvalidRequest || err.Code == apierror.TooLarge || err.Code == apierror.UnknownDevice ||
		err.Code == apierror.Forbidden
}

// MarkSent records an attempt just before its command is sent. DueAt is reached only if its result is never stored.
func (r *Record) MarkSent(node, correlationID string, now time.Time, timeout time.Duration) {
	const storeResultTimeout = time.Minute
	r.State = Running
	r.Delivery = rpc.Sent
	r.CorrelationID = correlationID
	r.SentAt = now
	r.SenderNode = node
	r.Attempts++
	r.DueAt = now.Add(timeout + storeResultTimeout)
}

func (r *Record) isLatestAttempt(sentAt time.Time) bool {
	return r.SentAt.UnixMicro() == sentAt.UnixMicro()
}

// BeginAttempt marks a persistent command as sent, unless it has been completed, cancelled or attempted
// since the queue was read.
type BeginAttempt struct {
	Node, CorrelationID string
	At                  time.Time
	Timeout             time.Duration
	ExpectedAttempts    int

	previous Record // set by apply, for EndAttempt to restore
}

func (t *BeginAttempt) apply(r *Record) bool {
	if r.State.IsFinal() || (r.State == Running && !r.CanRetry()) || r.Attempts > t.ExpectedAttempts {
		return false
	}
	if t.At.Before(r.NotBefore()) {
		return false // the clock was set back since the queue was read
	}
	t.previous = Record{State: r.State, Delivery: r.Delivery, SentAt: r.SentAt, CorrelationID: r.CorrelationID}
	r.MarkSent(t.Node, t.CorrelationID, t.At, t.Timeout)
	return true
}

// rollBack undoes the attempt, whose command was not written. A cancellation that came meanwhile takes effect.
func (t *BeginAttempt) rollBack(r *Record, now time.Time) {
	r.State = t.previous.State
	r.Delivery = t.previous.Delivery
	r.SentAt = t.previous.SentAt
	r.CorrelationID = t.previous.CorrelationID
	r.Attempts--
	if r.Progress != nil && r.Delivery == rpc.Sent { // progress for an earlier attempt came meanwhile
		r.Delivery = rpc.Acknowledged
	}
	if r.CancelReason != "" {
		r.cancel(now)
	}
}

// Acknowledge records the device's PUBACK, so that a crash during the attempt leads to no retry.
type Acknowledge struct{}

func (Acknowledge) apply(r *Record) bool {
	if r.State != Running || r.Delivery != rpc.Sent {
		return false
	}
	r.Delivery = rpc.Acknowledged
	return true
}

// EndAttempt stores the result of a persistent command's attempt.
type EndAttempt struct {
	Begin             *BeginAttempt // nil if the attempt was not recorded
	Result            *rpc.Result
	IsPresenceUnknown bool
}

func (t EndAttempt) apply(r *Record) bool {
	result := t.Result
	hasReply := result.Delivery != rpc.NotSent && IsDeviceReply(result.Reply)
	if r.State.IsFinal() {
		if !hasReply || r.CorrelationID == "" {
			return false
		}
		r.Late = true // the call expired during the attempt
	}
	r.BestEffort = result.BestEffort
	r.updateProgress(result.Progress)
	isLatest := t.Begin != nil && r.isLatestAttempt(t.Begin.At)
	if isLatest {
		r.SenderNode = ""
		r.DueAt = r.ExpiresAt
	}
	if result.Delivery == rpc.NotSent {
		if isLatest {
			t.Begin.rollBack(r, result.EndedAt)
		}
		if !r.State.IsFinal() && IsPermanentError(result.Err) {
			r.End(result.Reply, result.EndedAt)
		}
		return true
	}
	if result.Delivery == rpc.Acknowledged {
		r.Delivery = rpc.Acknowledged
	}
	switch {
	case hasReply && r.OneWay && t.IsPresenceUnknown && r.CanRetry():
		// Only the broker is known to have the command.
	case hasReply:
		r.End(result.Reply, result.EndedAt)
	case r.CanRetry(), !isLatest:
	case r.OneWay || r.BestEffort:
		r.End(result.Reply, result.EndedAt) // no later reply can be matched to it
	case result.Err.Code == apierror.Unavailable:
		r.SenderNode = t.Begin.Node // interrupted by a shutdown: Expire handles it like a crash
	}
	return true
}

// EndKeyedCall stores the result of an ordinary call that has an idempotency key.
type EndKeyedCall struct {
	SentAt    time.Time // as given to MarkSent
	Completed *Record
}

func (t EndKeyedCall) apply(r *Record) bool {
	if !r.isLatestAttempt(t.SentAt) {
		return false // the result is stored already, or the row is that of another call with this id
	}
	if r.State.IsFinal() && r.CorrelationID == "" && !IsDeviceReply(t.Completed.Reply) &&
		t.Completed.Delivery != rpc.NotSent {
		return false // a late reply or the device's deletion came first
	}
	stored := r.PersistedState
	*r = *t.Completed
	r.PersistedState = stored
	return true
}

// Cancel ends a persistent command that is queued, and prevents any further attempt of one that is running.
type Cancel struct {
	Err *apierror.Error
	At  time.Time
}

func (t Cancel) apply(r *Record) bool {
	if r.State.IsFinal() || r.CancelReason != "" {
		return false
	}
	r.CancelReason = t.Err.Detail
	r.cancel(t.At)
	return true
}

func (r *Record) cancel(now time.Time) {
	if r.State == Queued {
		r.End(rpc.Reply{Err: apierror.Errorf(apierror.Cancelled, "%s", r.CancelReason)}, now)
		return
	}
	r.Retries = min(r.Retries, r.Attempts-1)
}

// replace is Cancel for a command whose ReplaceKey a later command has. If the command has been sent, a retry could
// arrive after its successor, so none is made.
type replace struct {
	successorID string
	at          time.Time
}

func (t replace) apply(r *Record) bool {
	isChanged := Cancel{Err: errReplaced, At: t.at}.apply(r)
	if isChanged {
		r.SuccessorID = t.successorID
	}
	return isChanged
}

// Hide removes a persistent command from ThingsBoard's routes, and ends it if it is open.
type Hide struct{ At time.Time }

func (t Hide) apply(r *Record) bool {
	r.Hidden = true
	if !r.State.IsFinal() {
		r.End(rpc.Reply{Err: ErrCancelled}, t.At)
	}
	return true
}

// Expire ends a call whose DueAt has passed, or returns it to its queue if it has retries left.
type Expire struct{ At time.Time }

func (t Expire) apply(r *Record) bool {
	switch {
	case r.State.IsFinal() || t.At.Before(r.DueAt):
		return false
	case r.State == Queued:
		r.End(rpc.Reply{Err: errExpiredUnsent}, t.At)
	case r.Persistent && !t.At.Before(r.ExpiresAt):
		r.End(rpc.Reply{Err: errExpiredWithoutReply}, t.At)
	case r.Persistent && r.CanRetry():
		r.SenderNode = ""
		r.DueAt = r.ExpiresAt
	default:
		r.End(rpc.Reply{Err: ErrInterrupted}, t.At)
	}
	return true
}

// applyLateReply completes a call with a reply that no pending call was waiting for.
type applyLateReply struct {
	correlationID string
	reply         rpc.Reply
	at            time.Time
}

func (t applyLateReply) apply(r *Record) bool {
	if r.CorrelationID != t.correlationID {
		return false
	}
	reply := t.reply
	if r.OneWay {
		reply = rpc.Reply{} // the reply only proves that the device has the command
	}
	r.Late = r.State.IsFinal()
	r.Delivery = rpc.Acknowledged
	r.End(reply, t.at)
	return true
}

// applyProgress stores the progress of a running call.
type applyProgress struct {
	progress      *rpc.Progress
	correlationID string // set if no pending call was waiting for it
}

func (t applyProgress) apply(r *Record) bool {
	isLate := t.correlationID != ""
	if r.State != Running || (isLate && r.CorrelationID != t.correlationID) {
		return false
	}
	if r.OneWay { // it waits only for proof of delivery
		return applyLateReply{correlationID: t.correlationID, at: t.progress.At}.apply(r)
	}
	isNewer := r.updateProgress(t.progress)
	if !isNewer {
		return false
	}
	r.Delivery = rpc.Acknowledged
	if r.Persistent {
		r.DueAt = r.ExpiresAt // the attempt may be renewed until then
	}
	if r.Persistent && isLate {
		r.SenderNode = "" // the device is still working, so the loss of that node has not interrupted the command
	}
	return true
}

// updateProgress sets r.Progress, unless progress is nil or older.
func (r *Record) updateProgress(progress *rpc.Progress) (isNewer bool) {
	if progress == nil || (r.Progress != nil && progress.At.Before(r.Progress.At)) {
		return false
	}
	r.Progress = progress
	return true
}

// deleteDevice fails a deleted device's open command, and keeps a new device with that id from replying to any call.
type deleteDevice struct{ at time.Time }

func (t deleteDevice) apply(r *Record) bool {
	if !r.State.IsFinal() {
		r.End(rpc.Reply{Err: ErrDeviceDeleted}, t.at)
	}
	r.CorrelationID = ""
	return true
}
