package record

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

const (
	// StoreGrace is how long a response waits for a write after its StoreTimeout has expired.
	StoreGrace = 250 * time.Millisecond

	// A persistent command's Timeout limits its delivery, and may be far too short or too long for its acceptance. The
	// maximum is below the time that a node waits for a command that it has forwarded.
	minAcceptTimeout = time.Second
	maxAcceptTimeout = 8 * time.Second

	// maxIgnoredDelay keeps the caller's own Timeout in error details while the database is responsive.
	maxIgnoredDelay = 50 * time.Millisecond
)

// The errors of a write that the database has not completed in time.
var (
	ErrStoreTimeout = apierror.Errorf(apierror.Unavailable,
		"the database was too busy to store the call within its timeout; retry later")
	ErrMayBeStored = apierror.Errorf(apierror.Unavailable,
		"the database did not confirm that it has stored the command, so it may yet be sent; "+
			"look it up by its transaction id, or repeat it with the same Idempotency-Key")
)

// StoreTimeout returns how long the request may wait for the database.
func (r *CallRequest) StoreTimeout() time.Duration {
	if r.Persistent {
		return min(max(r.Timeout, minAcceptTimeout), maxAcceptTimeout)
	}
	return max(r.Timeout, StoreGrace)
}

// WithDelay returns r, or a copy whose Timeout is shorter by the delay that r has spent waiting for the database.
// If no time remains, the copy has a Rejection.
func (r *CallRequest) WithDelay(delay time.Duration) *CallRequest {
	if r.Persistent || delay <= maxIgnoredDelay {
		return r
	}
	shortened := *r
	shortened.Timeout = max(0, r.Timeout-delay).Truncate(time.Millisecond)
	shortened.Wait = min(r.Wait, shortened.Timeout)
	if shortened.Timeout == 0 {
		return shortened.WithRejection(rpc.NewTimeoutError(r.Timeout, rpc.NotSent))
	}
	return &shortened
}
