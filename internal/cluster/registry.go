package cluster

import (
	"context"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

const (
	registryPollInterval = time.Second
	// maxRegistryLag keeps the guarantee that a revoked key stops working within 5 s.
	maxRegistryLag = 4 * time.Second
	// maxViewAge leaves time within those 5 s for another node to report the revocation's version to Redis.
	maxViewAge              = 3 * time.Second
	suspensionCheckInterval = 200 * time.Millisecond
	pingTimeout             = 500 * time.Millisecond
)

// registryReplicator applies the changes that other nodes make to devices, keys and limits.
type registryReplicator struct {
	*member
	local           *Components
	log             *slog.Logger
	logLimiter      rate.Sometimes
	onFatal         func(error)
	refreshRequests *bus.Endpoint[wire.Empty, wire.Empty]
	currentAt       atomic.Pointer[time.Time] // the start of the last successful read of the change log

	configuredLimits rpc.Limits
	initialLimits    rpc.Limits // accessed only by the lease's goroutine
}

func newRegistryReplicator(m *member, local *Components, options Options) *registryReplicator {
	r := &registryReplicator{
		member: m, local: local, log: options.Log, logLimiter: rate.Sometimes{Interval: 10 * time.Second},
		onFatal: options.OnFatal, configuredLimits: options.Limits, initialLimits: options.Limits,
	}
	r.refreshRequests = bus.NewEndpoint(m.bus, wire.EndpointRefreshRegistry, func(string, wire.Empty) wire.Empty {
		r.applyChanges(context.Background())
		return wire.Empty{}
	})
	return r
}

func (r *registryReplicator) markCurrent(at time.Time) { r.currentAt.Store(&at) }

// notifyPeers waits until the other nodes have applied this node's change.
func (r *registryReplicator) notifyPeers() { r.refreshRequests.RequestAll(r.peers(), wire.Empty{}) }

func (r *registryReplicator) applyChanges(ctx context.Context) {
	startedAt := time.Now()
	err := r.local.Follower.CatchUp(ctx)
	switch {
	case err == nil:
		r.markCurrent(startedAt)
	case errors.Is(err, registry.ErrChangeLogGap):
		r.onFatal(err)
	case ctx.Err() == nil:
		r.logLimiter.Do(func() { r.log.Error("cannot read other nodes' changes", "error", err) })
	}
}

// applyChangesIfBehind reads the change log only if another node has reported a higher version.
func (r *registryReplicator) applyChangesIfBehind() {
	if r.lease.View().RegistryVersion > r.local.Follower.Version() {
		r.applyChanges(context.Background())
	}
}

var errStaleRegistry = apierror.Errorf(apierror.Unavailable,
	"this node cannot read the latest keys and devices from the database; retry on another node")

// checkFresh returns an error if this node may still accept a revoked key. While the database is down for all nodes,
// nothing can change, which the registry version in Redis confirms.
func (r *registryReplicator) checkFresh() error {
	if time.Since(*r.currentAt.Load()) <= maxRegistryLag {
		return nil
	}
	view := r.lease.View()
	if view.RegistryVersion > r.local.Follower.Version() || view.Err() != nil || view.Age() > maxViewAge {
		return errStaleRegistry
	}
	return nil
}

// runSuspensionLoop suspends every key and disconnects every device while the node is stale and cannot read the
// database, because any of them may have been revoked. A node that is applying a large change is not suspended.
func (r *registryReplicator) runSuspensionLoop(ctx context.Context) {
	isSuspended := false
	version := r.local.Follower.Version()
	var progressAt time.Time
	for timeutil.Sleep(ctx, suspensionCheckInterval) {
		if latest := r.local.Follower.Version(); latest != version {
			version = latest
			progressAt = time.Now()
		}
		isStale := r.checkFresh() != nil
		switch {
		case isSuspended && !isStale:
			isSuspended = false
			r.local.Keys.SetSuspension(nil)
		case !isSuspended && isStale && time.Since(progressAt) > maxRegistryLag/2 && !r.canReadChanges(ctx):
			isSuspended = true
			r.suspendClients()
		}
	}
}

func (r *registryReplicator) suspendClients() {
	r.log.Error("closing all MQTT connections and open requests", "error", errStaleRegistry)
	r.local.Keys.SetSuspension(errStaleRegistry)
	r.local.Polls.DisconnectDevices()
	if r.local.Broker != nil {
		r.local.Broker.DisconnectDevices(errStaleRegistry.Detail)
	}
}

func (r *registryReplicator) canReadChanges(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return r.local.Follower.Ping(ctx) == nil || errors.Is(ctx.Err(), context.Canceled)
}

// encodeLimits returns JSON with the keys of the limits setting.
func encodeLimits(limits rpc.Limits) string {
	encoded, _ := json.Marshal(limits) // all fields are numbers
	return string(encoded)
}

// applyInitialLimits adopts the configured limits of the cluster's first node, except for those on one node's memory.
func (r *registryReplicator) applyInitialLimits(encoded string) {
	limits := r.configuredLimits
	_ = json.Unmarshal([]byte(encoded), &limits) // the result of encodeLimits
	limits.Bytes = r.configuredLimits.Bytes
	limits.GlobalQueue = r.configuredLimits.GlobalQueue
	if limits == r.initialLimits {
		return
	}
	r.initialLimits = limits
	if limits != r.configuredLimits {
		r.log.Warn("the cluster's limits come from its first node, and differ from this node's config; "+
			"change them with PATCH /limits", "limits", encoded)
	}
	r.local.Limits.Configure(limits)
}
