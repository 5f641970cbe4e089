package record

import (
	"context"
	"errors"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// Store is the storage that a Tracker needs. Its lookups return nil if there is no such call.
type Store interface {
	// HasCalls reports false only if no call is stored.
	HasCalls() bool
	Call(ctx context.Context, id string) (*Record, error)
	FindCallAwaitingReply(ctx context.Context, device, correlationID string) (*Record, error)
	// EachCall visits the calls of device, or all if it is empty, newest first, until visit returns false.
	EachCall(ctx context.Context, device string, inOutbox bool, visit func(*Record) bool) error
	// ListCallSummaries returns in order the first maxCount calls of an index range that has all matches of query. The
	// caller applies the other filters, and so bounds the work.
	ListCallSummaries(ctx context.Context, query SummaryQuery, maxCount int) ([]Summary, error)
	// ListCalledDevices returns the first maxCount device ids that start with prefix and have a stored call.
	ListCalledDevices(ctx context.Context, prefix string, maxCount int) ([]string, error)
	// LoadCalls returns those of the calls that exist, in no order.
	LoadCalls(ctx context.Context, ids []string) ([]*Record, error)
	// AddCall durably stores a new call. If an older call has its idempotency key, AddCall replaces that call if
	// AllowsKeyReuse permits, and otherwise fails with ErrKeyTaken. A persistent command goes to the end of its device's
	// queue, or if it is deferred, enters the queue at its NotBefore.
	AddCall(r *Record, conditions AddConditions) error
	// ChangeCall atomically reads a call, applies change, and durably stores the result if change reports true.
	ChangeCall(id string, change func(*Record) bool) (r *Record, changed bool, err error)
	// WaitForWrites returns once every transaction that this node has begun so far has ended.
	WaitForWrites(ctx context.Context) error
	// OnDeviceDeletion sets the change that the transaction which deletes a device makes to each of its calls that
	// is open or awaits a reply. After the commit, the store calls notify with the calls that were open.
	OnDeviceDeletion(change func(*Record) bool, notify func(*Record))
}

// SummaryQuery selects stored calls.
type SummaryQuery struct {
	Query
	Devices  []string // nil for all
	InOutbox bool     // either the open persistent commands, or all other calls
}

// AddConditions are checked in the transaction that stores a call.
type AddConditions struct {
	MaxQueued int   // open persistent commands of the device
	MaxStored int64 // set by Tracker.Add
	// RequireDevice rejects a persistent command whose device has been deleted.
	RequireDevice bool
	// KeyHolder is the id of the call that had the idempotency key when the request arrived, or "".
	// If another has it now, a call that is about to be sent fails with ErrKeyTaken.
	KeyHolder string
	// Deadline, unless it is zero, is when a write that has not begun fails with ErrStoreTimeout.
	Deadline time.Time
	// Replacement is set by Tracker.Add for a command that has a ReplaceKey.
	Replacement *Replacement
}

// ErrKeyTaken rejects a call whose idempotency key another node has stored first.
var ErrKeyTaken = apierror.Errorf(apierror.Unavailable,
	"a concurrent request claimed this Idempotency-Key; repeat the request to get its result")

// ErrCommitUnknown marks the failure of a write that may have taken effect all the same.
var ErrCommitUnknown = errors.New("no confirmation of the commit, which may have taken effect")

// ErrIDTaken rejects a caller-chosen transaction id that an earlier call has.
var ErrIDTaken = apierror.Errorf(apierror.InvalidRequest,
	"requestUUID is the id of an earlier call; use a new one, or an Idempotency-Key for a safe retry")
