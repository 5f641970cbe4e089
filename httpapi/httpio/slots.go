package httpio

import (
	"context"
	"runtime"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
)

// An operation whose size is not known in advance is bounded by how many of them one key or device may run at once.
const (
	maxListsPerKey     = 4
	maxBodiesPerDevice = 8
)

// AcquireListSlot waits until the request's key is building fewer than maxListsPerKey lists. The wait ends with the
// request's context: when the client disconnects, or its key is revoked.
func (rc *RequestContext) AcquireListSlot() (release func(), err error) {
	return rc.acquireSlot(rc.Context(), &rc.slots, maxListsPerKey, "lists")
}

// AcquireBodySlot waits until the request's device is sending fewer than maxBodiesPerDevice bodies. The wait
// outlasts a disconnect, since the device may have written its whole reply before that.
func (rc *RequestContext) AcquireBodySlot() (release func(), err error) {
	return rc.acquireSlot(context.WithoutCancel(rc.Context()), &rc.slots, maxBodiesPerDevice, "request bodies")
}

// acquireDecodeSlot waits until the request's key is decoding fewer large bodies than there are processors. Go's
// scheduler has no priorities, so each further one would delay every other goroutine by a time slice, including those
// that renew a cluster's lease. The wait outlasts a disconnect, as the decoding does.
func (rc *RequestContext) acquireDecodeSlot() (release func(), err error) {
	return rc.acquireSlot(context.WithoutCancel(rc.Context()), &rc.decodeSlots, runtime.GOMAXPROCS(0), "large bodies")
}

func (rc *RequestContext) acquireSlot(
	ctx context.Context, gate *limit.KeyedGate, maxCount int, operations string,
) (release func(), err error) {
	waitCtx, cancel := context.WithTimeout(ctx, rc.BodyTimeout)
	defer cancel()
	release, err = gate.Acquire(waitCtx, rc.memoryOwner, maxCount)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, apierror.Errorf(apierror.RateLimited,
			"%q has had %d other %s in progress for %v (http.bodyTimeout); complete those first",
			rc.memoryOwner, maxCount, operations, rc.BodyTimeout)
	}
	if err := rc.checkRevoked(); err != nil { // the key may have been revoked as the slot was granted
		release()
		return nil, err
	}
	return release, nil
}
