// Package record tracks the state and result of calls. Ordinary calls are cached in bounded memory. Persistent
// commands, and calls with an idempotency key, are stored.
package record

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/rpc"
)

// State is the lifecycle state of a call.
type State string

// The states. The last three are final, except that a late reply may still follow a failure.
const (
	Queued    State = "queued"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// States lists every State.
var States = []State{Queued, Running, Succeeded, Failed, Cancelled}

// IsFinal reports whether the call has ended.
func (s State) IsFinal() bool { return s != Queued && s != Running }

// Record is one call. It is immutable once another package has received it.
type Record struct {
	ID, Device, Method string
	Key                string // the API key's name
	OneWay, BestEffort bool
	IsInbound          bool // a call from the device to a handler
	Late               bool // the reply arrived after a timeout, or after the caller disconnected
	IsRedacted         bool // see RedactFor
	isJournaled        bool // the submitter stores the call; see Tracker.OnUnstoredFinal

	State    State
	Delivery rpc.Delivery
	rpc.Reply
	CorrelationID string // set while a reply may still come

	Progress *rpc.Progress // the latest, or nil

	CreatedAt, SentAt, EndedAt time.Time

	*PersistedState // nil for most calls; see IsStored
}

// PersistedState holds the fields that an ordinary call does not need, which keeps a Record within 256 bytes. A call
// that is not stored has it only for Job, Trace and Subject.
type PersistedState struct {
	DeliveryOptions
	Fingerprint     string // of the request, if it has an idempotency key
	Params          []byte // of a persistent command
	HasBinaryParams bool   // rpc.Request.IsBinary of a persistent command
	Weight          int
	Attempts        int
	KeyID           string    // rpc.Quota.ID of a persistent command's API key
	CancelReason    string    // set once the command may not be attempted again
	SuccessorID     string    // the later command with the same ReplaceKey, if that has set CancelReason
	SenderNode      string    // the node whose attempt has been stored, while its result has not
	Hidden          bool      // deleted through ThingsBoard's routes
	DueAt           time.Time // when an open call expires, or a final one is deleted

	Trace   *tracecontext.Context // see Record.GetTrace
	Subject string                // see Record.GetSubject
}

// New returns the record of a request that has not been sent.
func New(request *rpc.Request, now time.Time) *Record {
	r := &Record{
		ID: request.ID, Device: request.Device, Method: request.Method, Key: request.Key.Name, OneWay: request.OneWay,
		State: Queued, Delivery: rpc.NotSent, CreatedAt: now,
	}
	r.SetTrace(request.Trace)
	if request.User != nil {
		r.ensurePersistedState().Subject = request.User.Subject
	}
	return r
}

// ensurePersistedState returns r.PersistedState, which it allocates if that is nil.
func (r *Record) ensurePersistedState() *PersistedState {
	if r.PersistedState == nil {
		r.PersistedState = &PersistedState{}
	}
	return r.PersistedState
}

// GetTrace returns the trace context of the call, or nil.
func (r *Record) GetTrace() *tracecontext.Context {
	if r.PersistedState == nil {
		return nil
	}
	return r.Trace
}

// SetTrace sets the trace context of the call, unless trace is nil.
func (r *Record) SetTrace(trace *tracecontext.Context) {
	if trace != nil {
		r.ensurePersistedState().Trace = trace
	}
}

// IsStored reports whether the record has been read from or written to the store.
func (r *Record) IsStored() bool { return r.PersistedState != nil && !r.DueAt.IsZero() }

// IsPersistent reports whether the record is that of a persistent command.
func (r *Record) IsPersistent() bool { return r.PersistedState != nil && r.Persistent }

// AllowsKeyReuse reports whether a request with fingerprint may reuse this call's idempotency key, and be sent. A
// persistent command keeps its key, because its caller has received an acceptance.
func (r *Record) AllowsKeyReuse(fingerprint string) bool {
	return r.Fingerprint == fingerprint && !r.Persistent && !r.MayRun()
}

// MayRun reports whether the command may have run, or may yet.
func (r *Record) MayRun() bool { return !r.State.IsFinal() || r.Delivery != rpc.NotSent }

// IsDeviceReply reports whether reply came from the device, and is not an error of the gateway such as a timeout.
func IsDeviceReply(reply rpc.Reply) bool {
	return reply.Err == nil || reply.Err.Code == apierror.DeviceError || reply.Err.Code == apierror.BadReply
}

// HasReply reports whether Body is a reply, which may be empty.
func (r *Record) HasReply() bool { return len(r.Body) > 0 || (r.State == Succeeded && !r.OneWay) }

// End makes the record final. Set r.Delivery first.
func (r *Record) End(reply rpc.Reply, now time.Time) {
	r.Reply = reply
	r.EndedAt = now
	switch {
	case reply.Err == nil:
		r.State = Succeeded
	case reply.Err.Code == apierror.Cancelled:
		r.State = Cancelled
	default:
		r.State = Failed
	}
	if IsDeviceReply(reply) || r.Delivery == rpc.NotSent || reply.Err.Code == apierror.UnknownDevice {
		r.CorrelationID = ""
	}
}

// Size estimates the bytes of memory that the record uses.
func (r *Record) Size() int {
	const overheadBytes = 512
	size := overheadBytes + len(r.Device) + len(r.Method) + len(r.Body) + r.Progress.Size()
	if r.PersistedState != nil {
		size += len(r.Params) + len(r.AdditionalInfo) + r.Trace.Size() + len(r.Subject)
	}
	return size
}
