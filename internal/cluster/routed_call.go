package cluster

import (
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// A routedCall is a call request that is being routed to its device's owner, from a local caller or another node.
type routedCall struct {
	router     *router
	request    *record.CallRequest
	done       func(record.CallResult)
	origin     forwardKey // zero for a local caller
	deadline   time.Time
	isCanceled atomic.Bool

	// Set once by routeCall.
	entry    *deviceEntry
	sequence uint64 // the order of submission

	// Guarded by router.mu.
	state        routingState
	ownerEpoch   string       // the epoch of the owner that the call was forwarded to
	target       forwardKey   // of the last forwarding
	message      *bus.Message // set in stateForwarded
	attemptCount int
	timer        *time.Timer
	localCall    rpc.Canceler // set after stateSubmitted
}

// A forwardKey identifies one forwarding of a call. node is the peer: the owner or the origin.
type forwardKey struct {
	node string
	id   uint64
}

type routingState int

const (
	stateQueued routingState = iota
	stateForwarded
	stateSubmitted // to the local submitter, which determines the result
	stateCompleted
)

func (c *routedCall) isInbound() bool { return c.origin.node != "" }

// hasOwnerMismatch reports whether the call was forwarded to this node for an ownership other than owner.
func (c *routedCall) hasOwnerMismatch(owner lease.Owner) bool {
	return c.isInbound() && (owner.Node != c.router.nodeID || owner.Epoch != c.ownerEpoch)
}

func (c *routedCall) sizeBytes() int {
	return c.request.Size() + len(c.request.AdditionalInfo)
}

func (c *routedCall) setStateLocked(state routingState) {
	if c.state == stateForwarded {
		delete(c.router.outbound, c.target)
		c.message = nil
		c.router.service.Memory().Release(c.request.Key.Name, c.sizeBytes())
		c.entry.queue.removeForwarded(c)
	}
	c.state = state
	if state >= stateSubmitted && c.timer != nil {
		c.timer.Stop()
	}
}

func (c *routedCall) releaseEntry() {
	r := c.router
	if c.isInbound() {
		r.mu.Lock()
		delete(r.inbound, c.origin)
		r.mu.Unlock()
		r.inboundBytes.Release(c.request.Key.Name, c.sizeBytes())
	}
	r.ownership.releaseEntry(c.entry)
}

// tryReject completes the call with err if it is in its routing queue or the bus's queue, and reports whether it was.
func (c *routedCall) tryReject(err *apierror.Error) bool {
	r := c.router
	r.mu.Lock()
	isQueued := c.state == stateQueued
	if c.state == stateForwarded {
		isQueued = c.message.Withdraw()
	}
	if isQueued {
		c.setStateLocked(stateCompleted)
	}
	r.mu.Unlock()
	if isQueued {
		c.releaseEntry()
		c.deliverRejection(err)
	}
	return isQueued
}

// deliverRejection completes a call that has not reached the owner. With an IdempotencyKey, an earlier request may be
// stored, or queued on the owner. An ordinary call is then submitted locally, which replays a stored result or else
// stores the rejection, so that the queued request is not sent. For any other call the delivery is unknown.
func (c *routedCall) deliverRejection(err *apierror.Error) {
	rejected := c.request.WithRejection(err)
	result := record.NewRejectedResult(&rejected.Request, rejected.Rejection)
	switch {
	case rejected.IdempotencyKey == "":
		c.done(result)
	case rejected.Persistent || rejected.Method == "":
		c.done(record.MarkDeliveryUnknown(result))
	default:
		rejected.StoreRejection = true
		rejected.Timeout = max(time.Until(c.deadline), time.Millisecond)
		c.router.localSubmitter.Submit(rejected, c.done)
	}
}

// submitLocally runs the call on this node, which is the owner. The routing time counts against Timeout and Wait.
func (c *routedCall) submitLocally() {
	r := c.router
	request := c.request
	if remaining := time.Until(c.deadline); !request.Persistent && remaining < request.Timeout-time.Millisecond {
		shortened := *request
		shortened.Timeout = remaining.Round(time.Millisecond)
		shortened.Wait = max(request.Wait-(request.Timeout-remaining), min(request.Wait, time.Millisecond))
		request = &shortened
	}
	localCall := r.localSubmitter.Submit(request, func(result record.CallResult) {
		c.releaseEntry()
		c.done(result)
	})
	r.mu.Lock()
	c.localCall = localCall
	r.mu.Unlock()
	if c.isCanceled.Load() {
		localCall.Cancel()
	}
}

// Cancel implements rpc.Canceler. It reports false for a call that has been published, because only the owner knows its
// delivery.
func (c *routedCall) Cancel() bool {
	r := c.router
	c.isCanceled.Store(true)
	wasQueued := c.tryReject(rpc.ErrCancelled)
	if wasQueued {
		return true
	}
	r.mu.Lock()
	localCall := c.localCall
	target := c.target
	state := c.state
	r.mu.Unlock()
	switch {
	case localCall != nil:
		return localCall.Cancel()
	case state == stateForwarded:
		r.cancellations.SendWithOptions(target.node, &wire.Cancellation{ForwardID: target.id},
			bus.SendOptions{Flow: c.request.Device})
	}
	return false
}

func (c *routedCall) resetTimerLocked(at time.Time) {
	if c.timer == nil {
		c.timer = time.AfterFunc(time.Until(at), c.handleTimeout)
	} else {
		c.timer.Reset(time.Until(at))
	}
}

var errResultTimeout = apierror.Errorf(apierror.Timeout,
	"the device's owner node did not respond within the timeout; the command may have run, so check before you retry")

// handleTimeout runs at the deadline, and again after the grace period if the call has been published.
func (c *routedCall) handleTimeout() {
	wasQueued := c.tryReject(errRoutingTimeout)
	if wasQueued {
		return
	}
	expiresAt := c.deadline.Add(resultGrace)
	if c.request.IdempotencyKey != "" || c.request.Persistent {
		expiresAt = expiresAt.Add(record.StoreGrace)
	}
	r := c.router
	r.mu.Lock()
	target := c.target
	isExpired := time.Until(expiresAt) <= 0
	if !isExpired && c.state == stateForwarded {
		c.resetTimerLocked(expiresAt)
	}
	r.mu.Unlock()
	if isExpired {
		r.failForwarded(target, errResultTimeout)
	}
}
