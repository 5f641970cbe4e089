package cluster

import (
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/record"
)

// router.inboundBytes has the size of limits.bytes. It also covers the time in which rpc does not count a call: while
// it waits for its owner to be resolved, for the database, or for limits.bytes itself.
const (
	inboundReserveDivisor = 4
	// maxInboundOverdraft admits small calls while batches have filled router.inboundBytes.
	maxInboundOverdraft = 32 << 20
)

func (r *router) handleForwardedCall(origin string, message *wire.ForwardedCall) {
	request := wire.ToCallRequest(&message.Request)
	_, request.Authorization = r.keys.Authorize(request.Key.Name, request.Key.ID)
	call := &routedCall{
		router: r, request: request, origin: forwardKey{origin, message.ForwardID}, ownerEpoch: message.OwnerEpoch,
		deadline: r.lease.View().ToLocalTime(message.Deadline),
	}
	call.done = func(result record.CallResult) { r.sendResult(call, result) }
	if message.StreamsProgress {
		request.OnProgress = func(event *record.ProgressEvent) { r.sendProgress(call, event) }
	}
	if err := r.reserveInboundBytes(call); err != nil {
		call.deliverRejection(err)
		return
	}
	r.routeCall(call)
}

// reserveInboundBytes is undone by routedCall.releaseEntry.
func (r *router) reserveInboundBytes(call *routedCall) *apierror.Error {
	maxBytes := r.service.Memory().Size()
	if r.inboundBytes.Size() != maxBytes {
		r.inboundBytes.Resize(maxBytes)
	}
	isReserved := r.inboundBytes.TryOverdraw(call.request.Key.Name, call.sizeBytes(), maxInboundOverdraft)
	if isReserved {
		return nil
	}
	return apierror.Errorf(apierror.GatewayBusy, "the calls that other nodes have forwarded to the device's owner "+
		"exceed its limits.bytes (%d); retry shortly, or raise the limit", maxBytes)
}

func (r *router) handleCancellation(origin string, message *wire.Cancellation) {
	r.mu.Lock()
	call := r.inbound[forwardKey{origin, message.ForwardID}]
	r.mu.Unlock()
	if call != nil {
		go call.Cancel()
	}
}

// sendResult counts the reply against the key's share of limits.bytes until it has been published.
func (r *router) sendResult(call *routedCall, result record.CallResult) {
	memory := r.service.Memory()
	keyName := call.request.Key.Name
	size := len(result.Body)
	if err := memory.ReserveReply(keyName, size); err != nil {
		result = record.DiscardReply(result, err)
		size = 0
	}
	r.results.SendWithOptions(call.origin.node, wire.FromCallResult(call.origin.id, result), bus.SendOptions{
		Flow: call.request.Device, RetainedBytes: size, OnFinished: func() { memory.Release(keyName, size) },
	})
}

// returnToOrigin makes the origin route call again. The flow keeps the returned calls of a device in order.
func (r *router) returnToOrigin(call *routedCall) {
	options := bus.SendOptions{Flow: call.request.Device}
	r.results.SendWithOptions(call.origin.node, &wire.Result{ForwardID: call.origin.id}, options)
}
