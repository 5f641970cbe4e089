package cluster

import (
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/pending"
	"github.com/twoway/twoway/rpc"
)

// relay carries commands to a device that has connected to another node while its owner still has calls for it.
type relay struct {
	*member
	local      *Components
	replicator *registryReplicator
	commands   *bus.Topic[wire.RelayedCommand]
	reports    *bus.Topic[wire.DeliveryReport]

	lastRelayID atomic.Uint64
	outbound    *pending.Map[*outboundCommand] // this node's commands that await a delivery report
	inbound     *pending.Map[*relayReporter]   // other nodes' commands in local send queues, by transaction id
}

func newRelay(m *member, local *Components, replicator *registryReplicator) *relay {
	r := &relay{
		member: m, local: local, replicator: replicator,
		outbound: pending.New((*outboundCommand).withdraw), inbound: pending.New(func(*relayReporter) {}),
	}
	r.commands = bus.NewTopic(m.bus, wire.TopicRelay, r.handleCommand)
	r.reports = bus.NewTopic(m.bus, wire.TopicDeliveryReport, r.handleReport)
	return r
}

func newRelayKey(node string, relayID uint64) pending.Key {
	return pending.Key{Device: node, ID: strconv.FormatUint(relayID, 10)}
}

// A relayLink is the owner's rpc.Link to a device that is connected to node.
type relayLink struct {
	relay  *relay
	node   string
	since  time.Time
	idKind transport.IDKind
}

func (l *relayLink) Since() time.Time { return l.since }

func (l *relayLink) NewCorrelationID(request *rpc.Request) (string, error) {
	return l.relay.local.Multiplexer.NewCorrelationID(l.idKind, request)
}

var errRelayUnreachable = rpc.NewLinkClosedError(
	"the node that the device is connected to is unreachable; retry when the device has reconnected")

// An outboundCommand is a command of this node that is relayed.
type outboundCommand struct {
	rpc.DeliveryReporter
	message  atomic.Pointer[bus.Message]
	hasBegun atomic.Bool
}

// withdraw frees the params of a command whose deadline has passed in the bus's queue.
func (c *outboundCommand) withdraw() {
	if message := c.message.Load(); message != nil {
		message.Withdraw()
	}
}

// Send begins the write when the command leaves the bus's queue. From then on only the other node can report not_sent.
func (l *relayLink) Send(command rpc.Command) error {
	r := l.relay
	if observer, ok := command.Journal.(rpc.RelayObserver); ok {
		observer.NotifyRelayed()
	}
	relayID := r.lastRelayID.Add(1)
	key := newRelayKey(l.node, relayID)
	outbound := &outboundCommand{DeliveryReporter: command.Reporter}
	r.outbound.Add(key, outbound, command.Deadline)
	body := &wire.RelayedCommand{
		RelayID: relayID, Request: wire.FromRequest(command.Request), CorrelationID: command.CorrelationID,
		Deadline: r.lease.View().ToClusterTime(command.Deadline),
	}
	outbound.message.Store(r.commands.SendWithOptions(l.node, body, bus.SendOptions{
		Flow: command.Device, RetainedBytes: command.Size(),
		TryBegin: func() bool {
			outbound.hasBegun.Store(outbound.TryBeginWrite())
			if !outbound.hasBegun.Load() {
				r.outbound.Remove(key, outbound)
			}
			return outbound.hasBegun.Load()
		},
		OnUndelivered: func() { r.completeOutbound(key, rpc.NotSent, errRelayUnreachable) },
	}))
	return nil
}

func (r *relay) handleReport(node string, report *wire.DeliveryReport) {
	r.completeOutbound(newRelayKey(node, report.RelayID), rpc.Delivery(report.Delivery), wire.ToError(report.Error))
}

func (r *relay) completeOutbound(key pending.Key, delivery rpc.Delivery, err *apierror.Error) {
	reporter, ok := r.outbound.Get(key)
	if !ok {
		return
	}
	wasRemoved := r.outbound.Remove(key, reporter)
	switch {
	case !wasRemoved:
	case err == nil:
		reporter.Delivered(delivery)
	case delivery == rpc.NotSent && reporter.hasBegun.Load():
		reporter.Reject(err)
	default:
		reporter.Fail(err)
	}
}

var errDisconnectedBeforeRelay = rpc.NewLinkClosedError(
	"the device disconnected before the command could be relayed; retry when it has reconnected")

// handleCommand sends the owner's command over this node's connection to the device.
func (r *relay) handleCommand(owner string, message *wire.RelayedCommand) {
	view := r.lease.View()
	request := new(wire.ToRequest(&message.Request))
	reporter := &relayReporter{
		relay: r, owner: owner, device: request.Device, relayID: message.RelayID, key: pending.Key{ID: request.ID},
		method: request.Method, deadline: view.ToLocalTime(message.Deadline), user: request.User,
	}
	_, reporter.authorization = r.local.Keys.Authorize(request.Key.Name, request.Key.ID)
	link, _ := r.local.Multiplexer.LocalLink(request.Device)
	if link == nil {
		reporter.Fail(errDisconnectedBeforeRelay)
		return
	}
	r.cancelInbound(request.ID) // an earlier attempt, which the owner has abandoned
	r.inbound.Add(reporter.key, reporter, reporter.deadline)
	fenced := fencedLink{link, fence{r.lease, r.replicator, view.Term}}
	command := rpc.Command{
		Request: request, CorrelationID: message.CorrelationID, Deadline: reporter.deadline, Reporter: reporter,
	}
	if err := fenced.Send(command); err != nil {
		reporter.Fail(apierror.AsError(err))
	}
}

// cancelInbound cancels another node's command if it is still in a local send queue.
func (r *relay) cancelInbound(transactionID string) {
	reporter, ok := r.inbound.Get(pending.Key{ID: transactionID})
	if !ok {
		return
	}
	wasUnwritten := reporter.tryClaim()
	if wasUnwritten {
		reporter.Reject(rpc.ErrCancelled)
	}
}

// A relayReporter is the rpc.DeliveryReporter of a command whose call is on another node.
type relayReporter struct {
	relay         *relay
	owner         string
	device        string
	relayID       uint64
	key           pending.Key // in relay.inbound
	method        string
	authorization rpc.Authorization
	user          *rpc.User // may be nil
	deadline      time.Time
	isClaimed     atomic.Bool // the write has begun, or never will
}

func (r *relayReporter) TryBeginWrite() bool {
	if r.user.ExpiresWithin(0) {
		r.Fail(rpc.ErrTokenExpired)
		return false
	}
	if err := rpc.CheckAuthorization(r.authorization, r.device, r.method); err != nil {
		r.Fail(err)
		return false
	}
	return time.Until(r.deadline) > 0 && r.tryClaim()
}

// tryClaim reports true to its first caller, which determines whether the command is written.
func (r *relayReporter) tryClaim() bool {
	r.relay.inbound.Remove(r.key, r)
	return r.isClaimed.CompareAndSwap(false, true)
}

func (r *relayReporter) Delivered(delivery rpc.Delivery) { r.sendReport(delivery, nil) }

func (r *relayReporter) Reject(err *apierror.Error) { r.sendReport(rpc.NotSent, err) }

func (r *relayReporter) Fail(err *apierror.Error) {
	wasUnwritten := r.tryClaim()
	if wasUnwritten {
		r.Reject(err)
	} else {
		r.sendReport(rpc.Sent, err)
	}
}

func (r *relayReporter) sendReport(delivery rpc.Delivery, err *apierror.Error) {
	report := &wire.DeliveryReport{RelayID: r.relayID, Delivery: string(delivery), Error: wire.FromError(err)}
	r.relay.reports.SendWithOptions(r.owner, report, bus.SendOptions{Flow: r.device})
}
