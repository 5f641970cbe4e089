package cluster

import (
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/internal/cluster/wire"
)

// ownership caches the owner and the presence of the devices that this node uses, and acquires and releases their
// ownership. It implements outbox.Cluster.
type ownership struct {
	*member
	local           *Components
	replicator      *registryReplicator
	subscriptions   *subscriptionSync
	refreshRequests *bus.Endpoint[wire.DeviceID, wire.Empty]
	onlineNotices   *bus.Topic[wire.DeviceID]

	mu      sync.Mutex
	entries map[string]*deviceEntry
}

// A deviceEntry is the state of a device that is connected to this node or was recently called through it.
type deviceEntry struct {
	device   string
	reportMu sync.Mutex   // serializes the presence reports of the local connection
	queue    routingQueue // guarded by router.mu

	// Guarded by ownership.mu.
	owner          lease.Owner
	presence       devicePresence
	localLink      *localLink // nil unless the device accepts commands on this node
	isSubscribed   bool       // to the device's replies on the external broker
	refCount       int
	idleSweepCount int
}

func newOwnership(m *member, local *Components, r *registryReplicator, s *subscriptionSync) *ownership {
	o := &ownership{member: m, local: local, replicator: r, subscriptions: s, entries: map[string]*deviceEntry{}}
	o.refreshRequests = bus.NewEndpoint(m.bus, wire.EndpointRefreshDevice, o.handleRefresh)
	o.onlineNotices = bus.NewTopic(m.bus, wire.TopicDeviceOnline, o.handleOnlineNotice)
	return o
}

// acquireEntry returns the entry of device. Until releaseEntry, the entry is not evicted or its ownership transferred.
func (o *ownership) acquireEntry(device string) *deviceEntry {
	entry, _, _ := o.acquireEntryWithOwner(device)
	return entry
}

// acquireEntryWithOwner also returns the cached owner, and whether a call can be dispatched to it without waiting.
func (o *ownership) acquireEntryWithOwner(device string) (entry *deviceEntry, owner lease.Owner, isReady bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry = o.entries[device]
	if entry == nil {
		entry = &deviceEntry{device: device}
		o.entries[device] = entry
	}
	entry.refCount++
	entry.idleSweepCount = 0
	return entry, entry.owner, o.isOwnerReadyLocked(entry, o.lease.View())
}

// retainEntry adds a reference to an entry that the caller has acquired.
func (o *ownership) retainEntry(entry *deviceEntry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry.refCount++
}

func (o *ownership) releaseEntry(entry *deviceEntry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry.refCount--
	o.transferIfIdleLocked(entry, o.lease.View())
}

func (o *ownership) getCachedOwner(entry *deviceEntry) lease.Owner {
	o.mu.Lock()
	defer o.mu.Unlock()
	return entry.owner
}

// invalidateOwner clears the cached owner if it still has epoch.
func (o *ownership) invalidateOwner(entry *deviceEntry, epoch string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if entry.owner.Epoch == epoch {
		entry.owner = lease.Owner{}
	}
}

// findRemoteOwner returns the cached owner of device if that is another node with a valid claim, or "".
func (o *ownership) findRemoteOwner(device string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry := o.entries[device]
	if entry != nil && entry.owner.Node != o.nodeID && o.lease.View().IsClaimValid(entry.owner.Claim) {
		return entry.owner.Node
	}
	return ""
}

func (o *ownership) isOwnerLocked(entry *deviceEntry, view *lease.View) bool {
	return entry.owner.Node == o.nodeID && view.IsClaimValid(entry.owner.Claim)
}

func (o *ownership) hasRemoteOwnerLocked(entry *deviceEntry) bool {
	return entry.owner.Node != "" && entry.owner.Node != o.nodeID
}

func (o *ownership) isOwnerReadyLocked(entry *deviceEntry, view *lease.View) bool {
	needsSubscription := entry.owner.Node == o.nodeID && !entry.isSubscribed && o.local.Remote != nil
	return view.Err() == nil && view.IsClaimValid(entry.owner.Claim) && !needsSubscription
}

var errNoOwner = apierror.Errorf(apierror.Unavailable,
	"cluster recovery in progress: no node can own the device until all have re-registered in Redis; retry later")

// resolveOwner returns the cached owner if it is ready and bypassCache is false. Otherwise it queries Redis, which
// assigns an owner if there is none.
func (o *ownership) resolveOwner(entry *deviceEntry, bypassCache bool) (lease.Owner, *apierror.Error) {
	const retryInterval = 50 * time.Millisecond
	hasQueried := false
	for startedAt := time.Now(); time.Since(startedAt) < bus.RequestTimeout; bypassCache = false {
		view := o.lease.View()
		if err := view.Err(); err != nil {
			return lease.Owner{}, err
		}
		o.mu.Lock()
		owner := entry.owner
		isReady := o.isOwnerReadyLocked(entry, view)
		isOwner := o.isOwnerLocked(entry, view)
		o.mu.Unlock()
		var err *apierror.Error
		switch {
		case isReady && !bypassCache:
			return owner, nil
		case isOwner && !bypassCache:
			err = o.subscribeReplies(entry)
		default:
			if hasQueried {
				time.Sleep(retryInterval)
			}
			hasQueried = true
			_, err = o.lease.UpdateDevice(entry.device, lease.DeviceUpdate{Assign: true})()
		}
		if err != nil {
			return lease.Owner{}, err
		}
	}
	return lease.Owner{}, errNoOwner
}

func (o *ownership) subscribeReplies(entry *deviceEntry) *apierror.Error {
	err := o.local.Remote.SubscribeReplies(entry.device)
	o.mu.Lock()
	defer o.mu.Unlock()
	entry.isSubscribed = true
	if err != nil || entry.owner.Node != o.nodeID {
		o.unsubscribeRepliesLocked(entry)
	}
	if err != nil {
		return apierror.AsError(err)
	}
	return nil
}

func (o *ownership) unsubscribeRepliesLocked(entry *deviceEntry) {
	if entry.isSubscribed {
		entry.isSubscribed = false
		o.local.Remote.UnsubscribeReplies(entry.device)
	}
}

// applyPlacement updates the entry of device with a response from Redis.
func (o *ownership) applyPlacement(device string, placement lease.Placement) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry := o.entries[device]
	if entry == nil {
		return
	}
	view := o.lease.View()
	if !o.lease.IsReleasePending(device) {
		entry.owner = placement.Owner
	}
	if placement.Presence != entry.presence.Presence {
		entry.presence = devicePresence{placement.Presence, view.ToLocalTime(placement.Presence.Since)}
		o.notifyRemoteOwnerLocked(entry)
	}
	if entry.owner.Node != o.nodeID {
		o.unsubscribeRepliesLocked(entry)
	}
	if o.hasRemoteOwnerLocked(entry) {
		o.local.Multiplexer.DiscardIDs(device)
	}
	if entry.localLink != nil && o.isOnPeer(entry.presence.Presence, view) {
		go o.local.Multiplexer.CloseIfSuperseded(device, entry.presence.localSince)
	}
}

// reregisterDevices queues this node's ownerships and connections for the first syncs of a term.
func (o *ownership) reregisterDevices() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, entry := range o.entries {
		update := lease.DeviceUpdate{Retain: entry.owner.Node == o.nodeID}
		if entry.localLink != nil {
			update.Presence = entry.localLink.toPresence(o.lease.View())
		}
		if update != (lease.DeviceUpdate{}) {
			o.lease.UpdateDevice(entry.device, update)
		}
	}
}

// AcquireOwnership implements outbox.Cluster. If another node is the owner, it notifies that node.
func (o *ownership) AcquireOwnership(device string) (release func(), isOwner bool, err error) {
	entry := o.acquireEntry(device)
	owner, resolveErr := o.resolveOwner(entry, false)
	if resolveErr == nil && owner.Node == o.nodeID {
		return func() { o.releaseEntry(entry) }, true, nil
	}
	o.releaseEntry(entry)
	if resolveErr != nil {
		return nil, false, resolveErr
	}
	o.requestRefresh(device, owner.Node)
	return nil, false, nil
}

// IsLeader implements outbox.Cluster.
func (o *ownership) IsLeader() bool { return o.lease.View().IsLeader() }

// HasLeft implements outbox.Cluster.
func (o *ownership) HasLeft(node string) bool { return o.lease.HasLeft(node) }

// transferIfIdleLocked transfers the ownership of an idle device to the node that the device is connected to.
func (o *ownership) transferIfIdleLocked(entry *deviceEntry, view *lease.View) {
	if entry.refCount > 0 || !o.isOnPeer(entry.presence.Presence, view) {
		return
	}
	if o.isOwnerLocked(entry, view) && !o.local.Service.IsBusy(entry.device) {
		o.releaseOwnershipLocked(entry, lease.DeviceUpdate{Release: true, Assign: true})
	}
}

func (o *ownership) releaseOwnershipLocked(entry *deviceEntry, update lease.DeviceUpdate) {
	entry.owner = lease.Owner{}
	o.unsubscribeRepliesLocked(entry)
	o.local.Multiplexer.DiscardIDs(entry.device)
	o.lease.UpdateDevice(entry.device, update)
}
