package record

import (
	"cmp"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// DeliveryOptions are the options that cause a call to be stored.
type DeliveryOptions struct {
	IdempotencyKey string
	Persistent     bool
	Retries        int
	ExpiresAt      time.Time     // in a CallRequest, zero means after its Timeout
	AdditionalInfo []byte        // JSON
	Queue          *QueueOptions // nil for most calls
	Job            string        // the id of the job that has made the call
}

// CallRequest is an rpc.Request with its delivery options.
type CallRequest struct {
	rpc.Request
	DeliveryOptions
	// Rejection, if set, prevents the command from being sent. The result is that of an earlier request with the same
	// IdempotencyKey, if there is one, and otherwise this error.
	Rejection *apierror.Error
	// StoreRejection stores Rejection under IdempotencyKey, so that an earlier request with that key is not sent if it is
	// still queued on another node.
	StoreRejection bool
	// OnProgress, if set, receives the progress of an ordinary or keyed call.
	OnProgress ProgressListener
}

// WithRejection returns a copy of r whose Rejection is err, unless r has one already.
func (r *CallRequest) WithRejection(err *apierror.Error) *CallRequest {
	rejected := *r
	rejected.Rejection = cmp.Or(r.Rejection, err)
	return &rejected
}

// CallResult is the final record of a call, or the queued record of an accepted persistent command.
type CallResult struct {
	*Record
	Replayed  bool // Record belongs to an earlier request with the same idempotency key
	IsSkipped bool // its batch had stopped
}

// Submitter starts calls. Submit does not wait for the database, and calls done exactly once.
type Submitter interface {
	Submit(request *CallRequest, done func(CallResult)) rpc.Canceler
}

// NopCanceler is the rpc.Canceler of a request that cannot be canceled.
type NopCanceler struct{}

// Cancel implements rpc.Canceler.
func (NopCanceler) Cancel() bool { return false }

// NewRejectedResult returns the result of a request that was rejected with err.
func NewRejectedResult(request *rpc.Request, err error) CallResult {
	r := New(request, time.Now())
	r.End(rpc.Reply{Err: apierror.AsError(err)}, r.CreatedAt)
	return CallResult{Record: r}
}

// MarkDeliveryUnknown sets the delivery of rejection to rpc.Sent, for a command that may have run or may still run.
func MarkDeliveryUnknown(rejection CallResult) CallResult {
	rejection.Delivery = rpc.Sent
	return rejection
}
