package cluster

import (
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/rpc"
)

// router implements record.Submitter. It runs each call on the device's owner, in the order of submission.
type router struct {
	*member
	ownership      *ownership
	localSubmitter record.Submitter
	service        *rpc.Service
	multiplexer    *transport.Multiplexer
	keys           *registry.Keys
	inboundBytes   *limit.SharedBudget // the params of other nodes' calls, by key name

	calls         *bus.Topic[wire.ForwardedCall]
	results       *bus.Topic[wire.Result]
	progress      *bus.Topic[wire.ForwardedProgress]
	cancellations *bus.Topic[wire.Cancellation]

	mu           sync.Mutex
	lastSequence uint64                     // the source of routedCall.sequence and forwardKey.id
	outbound     map[forwardKey]*routedCall // forwarded to other nodes
	inbound      map[forwardKey]*routedCall // forwarded by other nodes
}

func newRouter(m *member, local Components, ownership *ownership) *router {
	r := &router{
		member: m, ownership: ownership,
		localSubmitter: local.Submitter, service: local.Service, multiplexer: local.Multiplexer, keys: local.Keys,
		inboundBytes: limit.NewSharedBudget(inboundReserveDivisor, local.Service.HasSeveralKeys),
		outbound:     map[forwardKey]*routedCall{}, inbound: map[forwardKey]*routedCall{},
	}
	r.calls = bus.NewTopic(m.bus, wire.TopicCall, r.handleForwardedCall)
	r.results = bus.NewTopic(m.bus, wire.TopicResult, r.handleResult)
	r.progress = bus.NewTopic(m.bus, wire.TopicCallProgress, r.handleProgress)
	r.cancellations = bus.NewTopic(m.bus, wire.TopicCancel, r.handleCancellation)
	return r
}

func (r *router) Submit(request *record.CallRequest, done func(record.CallResult)) rpc.Canceler {
	if _, err := r.multiplexer.PeekDevice(request.Device); err != nil {
		return r.localSubmitter.Submit(request.WithRejection(apierror.AsError(err)), done)
	}
	timeout := request.Timeout
	if request.Persistent {
		timeout = request.StoreTimeout()
	}
	deadline := time.Now().Add(timeout)
	if err := r.admitRequest(request, deadline); err != nil {
		request = request.WithRejection(err)
	}
	// A rejected request with an IdempotencyKey still goes to the owner, which may have queued an earlier one.
	if request.Rejection != nil && request.IdempotencyKey == "" {
		return r.localSubmitter.Submit(request, done)
	}
	call := &routedCall{router: r, request: request, done: done, deadline: deadline}
	r.routeCall(call)
	return call
}

// admitRequest counts request against its key's rate, and clears Key.Rate so that the owner does not count it again.
func (r *router) admitRequest(request *record.CallRequest, deadline time.Time) *apierror.Error {
	if request.Rejection != nil {
		return request.Rejection
	}
	if err := r.service.Ready(); err != nil {
		return apierror.AsError(err)
	}
	if request.Key.Rate == 0 {
		return nil
	}
	err := r.lease.TakeRateToken(request.Key, deadline)
	request.Key.Rate = 0
	return err
}

// routeCall dispatches call at once if it can, and queues it otherwise. It never blocks.
func (r *router) routeCall(call *routedCall) {
	r.mu.Lock()
	entry, owner, isOwnerReady := r.ownership.acquireEntryWithOwner(call.request.Device)
	call.entry = entry
	call.sequence = r.nextSequenceLocked()
	if call.isInbound() {
		r.inbound[call.origin] = call
	}
	if isOwnerReady && !entry.queue.isDraining() && !call.hasOwnerMismatch(owner) {
		r.dispatchAndUnlock(call, owner)
		return
	}
	r.enqueueLocked(call)
	r.mu.Unlock()
}

func (r *router) nextSequenceLocked() uint64 {
	r.lastSequence++
	return r.lastSequence
}

var errRoutingTimeout = apierror.Errorf(apierror.Timeout,
	"the timeout expired before this request reached the device's owner node; retry later")

// dispatchAndUnlock runs, forwards or rejects call. The caller holds r.mu.
func (r *router) dispatchAndUnlock(call *routedCall, owner lease.Owner) {
	switch {
	case call.state != stateQueued:
		r.mu.Unlock()
	case call.isCanceled.Load():
		r.mu.Unlock()
		call.tryReject(rpc.ErrCancelled)
	case time.Until(call.deadline) <= 0:
		r.mu.Unlock()
		call.tryReject(errRoutingTimeout)
	case call.hasOwnerMismatch(owner):
		call.setStateLocked(stateCompleted)
		r.mu.Unlock()
		call.releaseEntry()
		r.returnToOrigin(call)
	case owner.Node == r.nodeID:
		call.setStateLocked(stateSubmitted)
		r.mu.Unlock()
		call.submitLocally()
	default:
		r.forwardLocked(call, owner)
		r.mu.Unlock()
	}
}
