package jobs

import (
	"slices"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

const (
	// resolveInterval is how often a runner reads a stored call that is still open.
	resolveInterval = 250 * time.Millisecond
	// resolveGrace is how long after its timeout such a call counts as interrupted.
	resolveGrace = 5 * time.Second
	// holdDuration follows a rejection that the job's other commands are likely to get too.
	holdDuration   = 100 * time.Millisecond
	maxDetailBytes = 512
)

// An attempt is one call for a target whose stored result is TargetRunning.
type attempt struct {
	index int // of the target
	// result is the stored one until the call has ended. TargetPending then means that the command was not sent.
	result Result
}

func newAttempt(index int, result Result) *attempt { return &attempt{index: index, result: result} }

// handleResult trusts a reply and not_sent. Any other result may be inexact, such as that of a call whose owner node
// was lost, so the stored call decides.
func (r *runner) handleResult(a *attempt, call *record.Record) {
	if record.IsDeviceReply(call.Reply) || call.Delivery == rpc.NotSent {
		r.completeAttempt(a, call)
		return
	}
	r.unresolved = append(r.unresolved, a)
	r.resolveAt = time.Time{}
}

// completeAttempt derives the result of a from its final call.
func (r *runner) completeAttempt(a *attempt, call *record.Record) {
	r.completed = append(r.completed, a)
	result := &a.result
	result.State = TargetSucceeded
	result.Delivery = call.Delivery
	result.TransactionID = call.ID
	result.EndedAt = call.EndedAt
	if call.Delivery != rpc.NotSent {
		r.retryDelay = 0
	}
	if call.Err == nil {
		return
	}
	result.State = TargetFailed
	result.Code = call.Err.Code
	result.Detail = describeFailure(call)
	if call.Delivery != rpc.NotSent {
		return
	}
	switch result.Code {
	case apierror.InvalidRequest, apierror.TooLarge, apierror.Conflict: // a retry would fail too
	case apierror.UnknownDevice, apierror.Forbidden:
		result.State = TargetSkipped
	case apierror.Unavailable, apierror.GatewayBusy, apierror.RateLimited:
		result.State = TargetPending
		r.holdUntil = time.Now().Add(holdDuration)
	default:
		result.State = TargetPending
	}
}

// describeFailure omits the detail of an error that a reply has caused, which may quote that reply.
func describeFailure(call *record.Record) string {
	switch call.Err.Code {
	case apierror.DeviceError:
		return "the device replied with an error"
	case apierror.BadReply:
		return "the device's reply could not be used"
	default:
		detail := call.Err.Detail
		return strings.ToValidUTF8(detail[:min(len(detail), maxDetailBytes)], "")
	}
}

// returnAttempt makes the target of a, whose command was not sent, pending again.
func (r *runner) returnAttempt(a *attempt) {
	a.result.State = TargetPending
	r.completed = append(r.completed, a)
}

// resolveAttempts completes the unresolved attempts whose stored calls have ended, or were never stored as sent.
func (r *runner) resolveAttempts(now time.Time) error {
	if len(r.unresolved) == 0 || now.Before(r.resolveAt) {
		return nil
	}
	var stillOpen []*attempt
	for attempts := range slices.Chunk(r.unresolved, maxBatchSize) {
		running := make([]Result, len(attempts))
		for i, a := range attempts {
			running[i] = a.result
		}
		calls, err := r.Store.FenceJobCalls(r.ctx, r.id, running)
		if err != nil {
			return err
		}
		for i, a := range attempts {
			call := calls[i].Record
			switch {
			case !calls[i].IsClaimed:
				r.returnAttempt(a)
			case call != nil && call.State.IsFinal():
				r.completeAttempt(a, call)
			case call != nil && now.Sub(call.CreatedAt) < r.request.Timeout+resolveGrace:
				stillOpen = append(stillOpen, a)
			default:
				interrupted := &record.Record{ID: a.result.TransactionID, Delivery: rpc.Sent}
				interrupted.End(rpc.Reply{Err: record.ErrInterrupted}, now)
				r.completeAttempt(a, interrupted)
			}
		}
	}
	r.unresolved = stillOpen
	r.resolveAt = now.Add(resolveInterval)
	return nil
}
