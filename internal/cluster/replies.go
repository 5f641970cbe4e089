package cluster

import (
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/rpc"
)

// maxOfferedBytes, times the number of other nodes, bounds the unmatched replies that await their responses.
const maxOfferedBytes = 16 << 20

// replyRouter wraps the node's rpc.TransportHandler and transport.CallTracker. A reply can arrive on any node, because
// its device may have reconnected since it received the command.
type replyRouter struct {
	rpc.TransportHandler
	transport.AwaitedIDs
	*member
	ownership   *ownership
	service     *rpc.Service
	tracker     *record.Tracker
	multiplexer *transport.Multiplexer

	window       *replyWindow
	replies      *bus.Endpoint[wire.DeviceReply, wire.Empty]
	offers       *bus.Endpoint[wire.DeviceReply, bool]
	offeredBytes atomic.Int64
}

func newReplyRouter(m *member, local Components, ownership *ownership) *replyRouter {
	r := &replyRouter{
		TransportHandler: local.Handler, AwaitedIDs: local.LateReplies, member: m, ownership: ownership,
		service: local.Service, tracker: local.Tracker, multiplexer: local.Multiplexer, window: newReplyWindow(),
	}
	r.replies = bus.NewAsyncEndpoint(m.bus, wire.EndpointDeliverReply, r.handleForwardedReply)
	r.offers = bus.NewAsyncEndpoint(m.bus, wire.EndpointOfferReply, r.handleOfferedReply)
	return r
}

// HandleReply implements rpc.TransportHandler.
func (r *replyRouter) HandleReply(device, correlationID string, reply rpc.Reply) bool {
	isMatched := r.service.HandleReply(device, correlationID, reply)
	if isMatched {
		return true
	}
	owner := r.ownership.findRemoteOwner(device)
	if owner != "" {
		r.forwardReply(owner, newDeviceReply(device, correlationID, reply))
	}
	return owner != ""
}

func newDeviceReply(device, correlationID string, reply rpc.Reply) *wire.DeviceReply {
	return &wire.DeviceReply{Device: device, CorrelationID: correlationID, Reply: wire.FromReply(reply)}
}

func estimateReplySize(message *wire.DeviceReply) int {
	size := replyOverhead + len(message.CorrelationID) + len(message.Reply.Body)
	if raw := message.Reply.Raw; raw != nil {
		size += len(raw.Topic) + len(raw.Payload)
	}
	return size
}

// forwardReply blocks the device's reader while too many of its replies await the owner's acknowledgement. A reply that
// gets none is stored by this node.
func (r *replyRouter) forwardReply(owner string, message *wire.DeviceReply) {
	size := estimateReplySize(message)
	r.window.acquire(message.Device, size)
	r.replies.StartRequest(owner, message.Device, *message, lease.TTL, func(ack *wire.Empty, _ bool) {
		if ack == nil {
			r.HandleLateReply(message.Device, message.CorrelationID, wire.ToReply(message.Reply), func() {})
		}
		r.window.release(message.Device, size)
	})
}

// maxAckDelay keeps a stalled database from blocking a device's reader, and with it the replies to ordinary calls.
const maxAckDelay = 250 * time.Millisecond

// handleForwardedReply acknowledges an unmatched reply once the database has been searched for its call. A device that
// floods is thereby slowed to the database's pace.
func (r *replyRouter) handleForwardedReply(_ string, message wire.DeviceReply, respond func(wire.Empty)) {
	reply := wire.ToReply(message.Reply)
	isMatched := r.service.HandleReply(message.Device, message.CorrelationID, reply)
	if isMatched {
		respond(wire.Empty{})
		return
	}
	timer := time.AfterFunc(maxAckDelay, func() { respond(wire.Empty{}) })
	r.HandleLateReply(message.Device, message.CorrelationID, reply, func() {
		isInTime := timer.Stop()
		if isInTime {
			respond(wire.Empty{})
		}
	})
}

// HandleLateReply implements transport.CallTracker. It offers the reply to all nodes, because a former owner may still
// have the call or its record. The reply is unmatched only if none of them has.
func (r *replyRouter) HandleLateReply(device, correlationID string, reply rpc.Reply, onUnmatched func()) {
	peers := r.peers()
	if correlationID == "" || r.tracker.HasLocal(correlationID) || r.multiplexer.HasIssuedID(device, correlationID) {
		peers = nil
	}
	var remainingCount atomic.Int64
	remainingCount.Store(int64(len(peers)) + 1)
	countMismatch := func() {
		isLast := remainingCount.Add(-1) == 0
		if isLast {
			onUnmatched()
		}
	}
	for _, node := range peers {
		r.offerReply(node, newDeviceReply(device, correlationID, reply), countMismatch)
	}
	r.tracker.HandleLateReply(device, correlationID, reply, countMismatch)
}

// offerReply calls onMismatch unless node confirms a match. Beyond maxOfferedBytes it sends nothing.
func (r *replyRouter) offerReply(node string, message *wire.DeviceReply, onMismatch func()) {
	if r.offeredBytes.Load() > int64(len(r.peers()))*maxOfferedBytes {
		onMismatch()
		return
	}
	size := int64(estimateReplySize(message))
	r.offeredBytes.Add(size)
	r.offers.StartRequest(node, string(wire.EndpointOfferReply), *message, lease.TTL, func(isMatched *bool, _ bool) {
		r.offeredBytes.Add(-size)
		if isMatched == nil || !*isMatched {
			onMismatch()
		}
	})
}

func (r *replyRouter) handleOfferedReply(_ string, message wire.DeviceReply, respond func(isMatched bool)) {
	reply := wire.ToReply(message.Reply)
	isMatched := r.service.HandleReply(message.Device, message.CorrelationID, reply)
	if !isMatched {
		isMatched = r.tracker.ApplyLocalLateReply(message.Device, message.CorrelationID, reply)
	}
	respond(isMatched)
}
