// Package cluster joins gateway nodes into one gateway. Each device has an owner node, which runs its calls with the
// code of a single node; the other nodes forward whole call requests to it. A device's queue, permits and records are
// therefore in one process, and Redis holds only leases.
//
// Each role is one struct with its own lock:
//
//	ownership           which node owns a device, and which node it is connected to
//	router              forwarding of calls to the owner
//	linkResolver        the owner's link to a device, fenced by the lease
//	relay               commands for a device that is connected to a node other than its owner
//	replyRouter         replies that arrive on a node other than the owner
//	recordPeers         records in the memory of other nodes
//	subscriptionSync    the subscriptions of event streams and MQTT applications, and the messages that match them
//	eventSink           presence and packet events
//	registryReplicator  changes to devices, keys and limits
//	invokeLock          which node receives devices' calls from an external broker
//	statusAggregator    status and diagnosis of all nodes
//
// The lock order is router.mu, deviceEntry.reportMu, ownership.mu, and then the locks of the lease and the bus.
// Storage is never accessed under one of these locks, on the goroutine of the bus's topic handlers, or on the lease's.
package cluster

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/inbound"
	"github.com/twoway/twoway/internal/outbox"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/status"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/internal/transport/httppoll"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/remote"
	"github.com/twoway/twoway/rpc"
)

// Options configure a Node.
type Options struct {
	RedisURL    string
	ClusterName string // the same on all nodes that share a database, and on no others
	NodeID      string // unique for each run of a node
	Limits      rpc.Limits
	Log         *slog.Logger
	OnFatal     func(error) // shuts the node down
}

// Hooks are the cluster's implementations of the interfaces that a node's Components are constructed with.
type Hooks struct {
	Events         transport.EventSink
	Presence       transport.PresenceReporter
	Links          rpc.LinkResolver
	TwoWay, OneWay rpc.Pool
	OutboxCluster  outbox.Cluster
	OutboxDevices  outbox.Devices
	BrokerPeers    broker.Peers
}

// Components are the parts of a single node that the cluster uses.
type Components struct {
	Service     *rpc.Service
	Tracker     *record.Tracker
	Outbox      *outbox.Outbox
	Events      *events.Broadcaster
	Multiplexer *transport.Multiplexer
	Broker      *broker.Broker    // nil if disabled
	Remote      *remote.Transport // nil if disabled
	Polls       *httppoll.Transport
	Inbound     *inbound.Service
	Follower    *registry.Follower
	Keys        *registry.Keys
	Limits      *registry.Limits
	// OnPeerDeviceOnline receives the devices that connect to other nodes, and may miss some. It must not block.
	OnPeerDeviceOnline func(device string)
	EntryPoints
}

// EntryPoints receive calls, transport callbacks and status queries. A cluster wraps those of a single node.
type EntryPoints struct {
	Submitter   record.Submitter
	Handler     rpc.TransportHandler
	LateReplies transport.CallTracker
	Status      status.Provider
}

// member is what every role needs to communicate with other nodes.
type member struct {
	nodeID string
	bus    *bus.Bus
	lease  *lease.Lease
}

func (m *member) peers() []string { return m.lease.View().Peers }

// Node constructs the roles of one cluster node, and runs their background tasks.
type Node struct {
	*member
	Hooks Hooks

	options Options
	redis   *bus.Redis
	// local is empty until Connect. The roles behind Hooks use the components that are constructed with them, so
	// they share this pointer.
	local *Components

	replicator    *registryReplicator
	subscriptions *subscriptionSync
	ownership     *ownership
	relay         *relay
	invokeLock    *invokeLock
	links         *linkResolver
	router        *router // nil until Connect

	deviceRefresher *workerpool.Coalescer // runs refreshDevices

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New returns a node that rejects every call until Start. Construct the Components with its Hooks, and call Connect.
func New(options Options) (*Node, error) {
	redis, err := bus.NewRedis(options.RedisURL, options.ClusterName)
	if err != nil {
		return nil, err
	}
	m := &member{nodeID: options.NodeID, bus: bus.New(redis, options.NodeID)}
	m.lease = lease.New(lease.Options{
		NodeID: m.nodeID, Redis: redis, Bus: m.bus, Limits: encodeLimits(options.Limits), Log: options.Log,
	})
	n := &Node{member: m, options: options, redis: redis, local: &Components{}}
	n.deviceRefresher = workerpool.NewCoalescer(n.refreshDevices)
	n.replicator = newRegistryReplicator(m, n.local, options)
	n.subscriptions = newSubscriptionSync(m, n.local)
	n.ownership = newOwnership(m, n.local, n.replicator, n.subscriptions)
	n.relay = newRelay(m, n.local, n.replicator)
	n.invokeLock = newInvokeLock(m, n.replicator)
	n.links = &linkResolver{member: m, local: n.local, ownership: n.ownership, relay: n.relay, replicator: n.replicator}
	n.Hooks = Hooks{
		Events:        &eventSink{local: n.local, ownership: n.ownership, subscriptions: n.subscriptions},
		Presence:      transport.NewPeerReporter(n.ownership.reportPresence),
		Links:         n.links,
		TwoWay:        m.lease.NewSharedPool("global"),
		OneWay:        m.lease.NewSharedPool("oneway"),
		OutboxCluster: n.ownership,
		OutboxDevices: outboxDevices{n.links},
		BrokerPeers:   n.subscriptions,
	}
	return n, nil
}

// Connect attaches the node's components before any of them is in use, and returns the cluster-wide entry points.
func (n *Node) Connect(local Components) EntryPoints {
	*n.local = local
	n.bus.SetByteBudget(local.Service.Memory())
	records := newRecordPeers(n.member, local.Tracker, local.Keys)
	local.Tracker.SetPeers(records)
	local.Tracker.OnFinal(records.notifyWatchers)
	local.Tracker.OnUnstoredFinal(n.subscriptions.forwardCallEvent)
	local.Tracker.OnProgress(records.forwardProgress)
	local.Tracker.OnProgress(n.subscriptions.forwardProgressEvent)
	local.Tracker.OnCancelLocal(n.relay.cancelInbound)
	local.Follower.OnLocalChange(n.replicator.notifyPeers)
	local.Events.OnFilterChange(n.subscriptions.SyncSubscriptions)
	if local.Remote != nil {
		local.Remote.EnableDeviceSubscriptions()
		local.Remote.SetInvokeLock(n.invokeLock)
		shareInboundCalls(n.member, local.Inbound)
	}
	n.replicator.markCurrent(time.Now())
	n.router = newRouter(n.member, local, n.ownership)
	replies := newReplyRouter(n.member, local, n.ownership)
	return EntryPoints{
		Submitter:   n.router,
		Handler:     replies,
		LateReplies: replies,
		Status:      newStatusAggregator(n.member, local, n.ownership, n.links),
	}
}

// Start joins the cluster in the background, and again whenever the lease is lost, until Close.
func (n *Node) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	n.cancel = cancel
	n.running.Go(func() {
		if err := n.lease.Run(ctx, leaseHolder{n}); err != nil {
			n.options.OnFatal(err)
		}
	})
	n.running.Go(func() { n.replicator.runSuspensionLoop(ctx) })
	n.running.Go(func() {
		for timeutil.Sleep(ctx, sweepInterval) {
			n.ownership.sweepIdleEntries()
		}
	})
	n.running.Go(func() {
		for timeutil.Sleep(ctx, registryPollInterval) {
			n.replicator.applyChanges(ctx)
		}
	})
}

// CheckFresh returns an error if this node may still accept a key that has been revoked.
func (n *Node) CheckFresh() error { return n.replicator.checkFresh() }

// CheckMembership returns an error while this node has no valid lease.
func (n *Node) CheckMembership() error {
	if err := n.lease.View().Err(); err != nil {
		return err
	}
	return nil
}

// Drain waits for the calls that this node has forwarded until ctx ends, and then fails the rest.
func (n *Node) Drain(ctx context.Context) { n.router.drain(ctx) }

// Close releases the node's devices and permits, so that the other nodes need not wait for its lease to expire.
func (n *Node) Close() {
	n.bus.Flush()
	n.cancel()
	n.running.Wait()
	n.bus.Flush()
	n.redis.Close()
}
