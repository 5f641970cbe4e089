// Package lease maintains a node's state in Redis: its membership, the devices that it owns, and its permits. That
// state is valid only while the node renews its lease.
//
// Any error ends the node's current term. The node then sends no command until it has started the next term by
// registering its whole state again, so one code path recovers from a pause, a partition and an empty Redis.
package lease

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/wire"
)

const (
	// TTL is how long a lease stays valid in Redis without a renewal.
	TTL = 8 * time.Second
	// localTTL is how long the node relies on a renewal. The rest of TTL lets a write that has just begun complete.
	localTTL      = 6 * time.Second
	renewInterval = time.Second
	// recoveryWindow is how long an empty Redis grants nothing, so that running nodes can register their state.
	recoveryWindow = 1500 * time.Millisecond
	retryInterval  = 100 * time.Millisecond
)

// Holder is the node that holds the lease. Its methods are called on the goroutine of Run, and must not block.
type Holder interface {
	// ReregisterState calls Lease.UpdateDevice for every device that the node owns or is connected to.
	ReregisterState()
	// OnPlacement receives the result of UpdateDevice. placement.Owner is stale if Lease.IsReleasePending is true.
	OnPlacement(device string, placement Placement)
	// OnViewChange is called when the term, the validity or the set of nodes has changed.
	OnViewChange(before, after *View)
	// OnInitialLimits receives Options.Limits of the cluster's first node.
	OnInitialLimits(limits string)
	// RegistryVersion returns the version of the last registry change that the node has applied.
	RegistryVersion() int64
	// IsDraining reports whether the node is shutting down, and so rejects new calls.
	IsDraining() bool
}

// Options configure a Lease.
type Options struct {
	NodeID string
	Redis  *bus.Redis
	Bus    *bus.Bus
	Limits string // become the cluster's limits if this node is the first
	Log    *slog.Logger
}

// Lease is one node's lease.
type Lease struct {
	Options
	view         atomic.Pointer[View]
	syncRequests *bus.Topic[wire.Empty]
	syncTrigger  chan struct{}
	pools        map[string]*Pool

	// Accessed only by the goroutine of Run.
	holder     Holder
	term       int64
	sequence   int64
	sweptAt    time.Time
	generation int64 // zero until the node has joined

	mu      sync.Mutex
	pending pendingOps
}

// New returns a lease that is invalid until Run has joined the cluster.
func New(options Options) *Lease {
	l := &Lease{Options: options, syncTrigger: make(chan struct{}, 1), pools: map[string]*Pool{}}
	now := time.Now()
	l.view.Store(&View{
		nodeID: l.NodeID,
		clock:  clock{redisMillis: now.UnixMilli(), local: now},
		err:    newUnavailableError(errors.New("the first connection is in progress")),
	})
	l.syncRequests = bus.NewTopic(l.Bus, wire.TopicSyncLease, func(string, *wire.Empty) { l.triggerSync() })
	return l
}

// View returns the state of the cluster at the last sync.
func (l *Lease) View() *View { return l.view.Load() }

func (l *Lease) triggerSync() {
	workerpool.SendSignal(l.syncTrigger)
}

// requestSync makes nodes sync at once. Its messages have their own flow, because calls wait for the permits.
func (l *Lease) requestSync(nodes ...string) {
	for _, node := range nodes {
		l.syncRequests.SendWithOptions(node, &wire.Empty{}, bus.SendOptions{Flow: string(wire.TopicSyncLease)})
	}
}

func newUnavailableError(cause error) *apierror.Error {
	return apierror.Errorf(apierror.Unavailable,
		"Redis is not available to this node: %v; retry later, or on another node", cause)
}

// Run renews the lease until ctx ends, and then releases it. It returns an error if nodes with an incompatible protocol
// version keep this node from ever joining. A node that has joined before keeps retrying instead.
func (l *Lease) Run(ctx context.Context, holder Holder) error {
	l.holder = holder
	var loggedError string
	var conflict conflictTimer
	for {
		err := l.runTerm(ctx)
		if ctx.Err() != nil {
			err = errors.New("the node has left the cluster")
		} else if l.View().err == nil || err.Error() != loggedError {
			loggedError = err.Error()
			l.Log.Error("no lease in Redis", "error", err)
		}
		invalidView := *l.View()
		invalidView.err = newUnavailableError(err)
		l.setView(&invalidView)
		l.failPendingOps(invalidView.err)
		conflict.observe(err)
		if l.generation == 0 && conflict.hasExpired() {
			return err
		}
		if !timeutil.Sleep(ctx, retryInterval) {
			return nil
		}
		l.Redis.ResetConnections()
	}
}

// runTerm renews the lease only while the Redis subscription is healthy, so that peers do not route calls to a node
// that cannot receive them.
func (l *Lease) runTerm(ctx context.Context) error {
	termCtx, endTerm := context.WithCancelCause(context.WithoutCancel(ctx))
	var listener sync.WaitGroup
	defer listener.Wait()
	defer endTerm(nil)
	subscribed := make(chan struct{})
	listener.Go(func() { endTerm(l.Bus.Listen(termCtx, func() { close(subscribed) })) })
	select {
	case <-subscribed:
	case <-termCtx.Done():
		return context.Cause(termCtx)
	}
	l.term++
	l.resetPendingOps()
	l.holder.ReregisterState()
	timer := time.NewTimer(renewInterval)
	defer timer.Stop()
	isRegistering := true
	for isFirst := true; ; isFirst = false {
		request := l.buildSyncRequest(isFirst)
		isRegistering = isRegistering && l.hasPendingDeviceOps()
		request.IsRegistering = isRegistering
		request.Leave = ctx.Err() != nil
		response, err := l.runSync(request)
		if err != nil || request.Leave {
			return err
		}
		if response.IsRecovered {
			timer.Reset(renewInterval)
		} else {
			timer.Reset(retryInterval)
		}
		select {
		case <-timer.C:
		case <-l.syncTrigger:
		case <-ctx.Done():
		case <-termCtx.Done():
			return context.Cause(termCtx)
		}
	}
}

func (l *Lease) buildSyncRequest(join bool) *syncRequest {
	l.sequence++
	request := &syncRequest{
		Node: l.NodeID, Term: l.term, Sequence: l.sequence, Join: join,
		Protocol: wire.Version, MinProtocol: wire.MinVersion,
		TTL: TTL.Milliseconds(), RecoveryWindow: recoveryWindow.Milliseconds(),
		RegistryVersion: l.holder.RegistryVersion(), IsDraining: l.holder.IsDraining(), Pools: map[string]poolRequest{},
	}
	if join {
		request.Generation = l.generation
		request.Peers = l.View().Peers
		request.Limits = l.Limits
	}
	if time.Since(l.sweptAt) >= sweepInterval {
		l.sweptAt = time.Now()
		request.Sweep = sweepStep
	}
	for name, pool := range l.pools {
		request.Pools[name] = pool.buildRequest(join)
	}
	request.Devices, request.Rates = l.takePendingOps()
	return request
}

func (l *Lease) runSync(request *syncRequest) (*syncResponse, error) {
	sentAt := time.Now()
	response, err := runScript(l.Redis, request)
	if err != nil {
		failOps(request.Devices, request.Rates, newUnavailableError(err))
		return nil, err
	}
	l.generation = response.Generation
	if request.Join {
		l.Limits = response.Limits
		l.holder.OnInitialLimits(response.Limits)
	}
	l.setView(l.buildView(response, sentAt))
	if request.Join || request.Leave {
		l.requestSync(l.View().Peers...)
	}
	for name, pool := range l.pools {
		pool.applyGrant(request.Pools[name], response.Pools[name])
	}
	l.completeOps(request, response)
	return response, nil
}

var errRecovering = apierror.Errorf(apierror.Unavailable,
	"cluster recovery in progress: waiting up to %v for nodes to re-register their leases in Redis; retry later", TTL)

func (l *Lease) buildView(response *syncResponse, sentAt time.Time) *View {
	before := l.View()
	isNewTerm := before.Term != l.term
	view := &View{
		Term: l.term, RegistryVersion: response.RegistryVersion, nodeID: l.NodeID, terms: response.Terms,
		draining: response.Draining, requestedAt: sentAt, clock: before.clock.withSample(response.Now, sentAt, isNewTerm),
	}
	nodes := slices.Sorted(maps.Keys(view.terms))
	view.Peers = slices.DeleteFunc(nodes, func(node string) bool { return node == l.NodeID })
	if !response.IsRecovered && (before.err != nil || isNewTerm) {
		view.err = errRecovering
	}
	return view
}

func (l *Lease) setView(after *View) {
	if !slices.Equal(l.View().Peers, after.Peers) {
		l.Bus.SetPeers(after.Peers)
	}
	before := l.view.Swap(after)
	if before.Term != after.Term || (before.err == nil) != (after.err == nil) || !maps.Equal(before.terms, after.terms) {
		l.holder.OnViewChange(before, after)
	}
}

// HasLeft reports whether node has certainly left. It waits for a sync, because the View may predate the node's join.
func (l *Lease) HasLeft(node string) bool {
	if view := l.View(); view.HasNode(node) || view.Err() != nil {
		return false
	}
	startedAt := time.Now()
	for l.View().requestedAt.Before(startedAt) && l.View().Err() == nil {
		l.triggerSync()
		time.Sleep(retryInterval / 10)
	}
	view := l.View()
	return view.Err() == nil && !view.HasNode(node)
}
