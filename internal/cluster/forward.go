package cluster

import (
	"context"
	"maps"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// A forwarded call is not_sent only if the owner reports that, or if its message was withdrawn from the bus's queue or
// was undelivered. Otherwise, without a result, the delivery is sent.

const (
	// resultGrace is how long after its deadline a forwarded call waits for the owner's result.
	resultGrace        = 250 * time.Millisecond
	maxForwardAttempts = 4
	drainPollInterval  = 10 * time.Millisecond
)

// forwardLocked queues call for owner.
func (r *router) forwardLocked(call *routedCall, owner lease.Owner) {
	target := forwardKey{owner.Node, r.nextSequenceLocked()}
	call.state = stateForwarded
	call.target = target
	call.ownerEpoch = owner.Epoch
	call.attemptCount++
	r.outbound[target] = call
	call.entry.queue.forwarded = append(call.entry.queue.forwarded, call)
	call.resetTimerLocked(call.deadline)
	r.service.Memory().ForceReserve(call.request.Key.Name, call.sizeBytes())
	body := &wire.ForwardedCall{
		ForwardID: target.id, OwnerEpoch: owner.Epoch, StreamsProgress: call.request.OnProgress != nil,
		Deadline: r.lease.View().ToClusterTime(call.deadline), Request: wire.FromCallRequest(call.request),
	}
	call.message = r.calls.SendWithOptions(target.node, body, bus.SendOptions{
		Flow: call.request.Device, RetainedBytes: call.sizeBytes(), OnUndelivered: func() { r.requeueForwarded(target) },
	})
}

func (r *router) handleResult(owner string, message *wire.Result) {
	target := forwardKey{owner, message.ForwardID}
	if message.Record == nil {
		r.requeueForwarded(target)
		return
	}
	call := r.takeForwarded(target)
	if call != nil {
		call.done(wire.ToCallResult(message))
	}
}

var errOwnerUnreachable = apierror.Errorf(apierror.Unavailable,
	"the device's owner node is unreachable; retry when its lease has expired, within %v", lease.TTL)

// requeueForwarded routes a call again that was not delivered, or that was returned by a node that is not the owner.
func (r *router) requeueForwarded(target forwardKey) {
	r.mu.Lock()
	call := r.outbound[target]
	if call == nil {
		r.mu.Unlock()
		return
	}
	call.setStateLocked(stateQueued)
	r.ownership.invalidateOwner(call.entry, call.ownerEpoch)
	canRetry := call.attemptCount < maxForwardAttempts
	if canRetry {
		r.enqueueLocked(call)
	}
	r.mu.Unlock()
	if !canRetry {
		call.tryReject(errOwnerUnreachable)
	}
}

// takeForwarded completes a forwarded call and returns it, for the caller to invoke done. It returns nil if the call is
// no longer forwarded to target.
func (r *router) takeForwarded(target forwardKey) *routedCall {
	r.mu.Lock()
	call := r.outbound[target]
	if call == nil {
		r.mu.Unlock()
		return nil
	}
	call.setStateLocked(stateCompleted)
	r.mu.Unlock()
	call.releaseEntry()
	return call
}

// failForwarded completes a call that has been forwarded to target with err and the delivery sent.
func (r *router) failForwarded(target forwardKey, err *apierror.Error) {
	call := r.takeForwarded(target)
	if call == nil {
		return
	}
	result := record.NewRejectedResult(&call.request.Request, err)
	result.Delivery = rpc.Sent
	call.done(result)
}

// failForwardedTo fails the calls that were forwarded to the nodes that isSelected accepts: with unsentErr if they are
// still in the bus's queue, and otherwise with sentErr.
func (r *router) failForwardedTo(isSelected func(node string) bool, unsentErr, sentErr *apierror.Error) {
	r.mu.Lock()
	calls := maps.Clone(r.outbound)
	r.mu.Unlock()
	for target, call := range calls {
		if !isSelected(target.node) {
			continue
		}
		wasUnsent := call.tryReject(unsentErr)
		if !wasUnsent {
			r.failForwarded(target, sentErr)
		}
	}
}

var errOwnerLeft = apierror.Errorf(apierror.Unavailable,
	"the device's owner node has left the cluster; the command may have run, so check before you retry")

func (r *router) failCallsOfDepartedOwners() {
	r.failForwardedTo(func(node string) bool { return !r.lease.View().HasNode(node) }, errOwnerUnreachable, errOwnerLeft)
}

func (r *router) drain(ctx context.Context) {
	for r.countForwarded() > 0 && ctx.Err() == nil {
		timeutil.Sleep(ctx, drainPollInterval)
	}
	r.failForwardedTo(func(string) bool { return true }, rpc.ErrShuttingDown, rpc.ErrShuttingDown)
}

func (r *router) countForwarded() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.outbound)
}
