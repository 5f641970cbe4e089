package cluster

import (
	"slices"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/transport"
)

// A devicePresence is a device's presence as last read from Redis.
type devicePresence struct {
	lease.Presence
	localSince time.Time // Since in local time, converted once so that clock corrections do not change it
}

// A localLink describes a connection to this node over which a device accepts commands.
type localLink struct {
	since  time.Time
	idKind transport.IDKind
}

func (l *localLink) toPresence(view *lease.View) *lease.Presence {
	return &lease.Presence{Since: view.ToClusterTime(l.since), IDKind: l.idKind}
}

// isOnPeer reports whether presence is a link on another node with a valid lease.
func (m *member) isOnPeer(presence lease.Presence, view *lease.View) bool {
	return presence.Since != 0 && presence.Node != m.nodeID && view.IsClaimValid(presence.Claim)
}

// lookupDevice returns the cached presence of device, and whether this node owns it.
func (o *ownership) lookupDevice(device string, view *lease.View) (presence devicePresence, isOwner bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry := o.entries[device]
	if entry == nil {
		return devicePresence{}, false
	}
	return entry.presence, o.isOwnerLocked(entry, view)
}

func (o *ownership) isConnectedToPeer(device string) bool {
	view := o.lease.View()
	presence, _ := o.lookupDevice(device, view)
	return o.isOnPeer(presence.Presence, view)
}

func (o *ownership) countLocalLinks(scope auth.DeviceScope) (count int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, entry := range o.entries {
		if entry.localLink != nil && scope.Allows(entry.device) {
			count++
		}
	}
	return count
}

// reportPresence publishes the state of the device's connections to this node. When it returns, a call on any node
// observes that state.
func (o *ownership) reportPresence(device string) {
	entry := o.acquireEntry(device)
	defer o.releaseEntry(entry)
	wait, hasOnlineChanged := o.queuePresenceUpdate(entry)
	placement, err := wait()
	if err != nil {
		return // the next term registers the presence again
	}
	if hasOnlineChanged && !o.isOnPeer(placement.Presence, o.lease.View()) {
		o.subscriptions.forwardEvent(&events.Event{Device: device, At: time.Now(), Online: placement.Presence.Since != 0})
	}
	o.requestRefresh(device, placement.Owner.Node, placement.PreviousNode)
	if hasOnlineChanged && placement.Presence.Since != 0 {
		o.onlineNotices.TrySend(bus.Broadcast, &wire.DeviceID{ID: device})
	}
}

func (o *ownership) handleOnlineNotice(_ string, device *wire.DeviceID) {
	o.local.OnPeerDeviceOnline(device.ID)
}

func (o *ownership) queuePresenceUpdate(
	entry *deviceEntry,
) (wait func() (lease.Placement, *apierror.Error), hasOnlineChanged bool) {
	entry.reportMu.Lock()
	defer entry.reportMu.Unlock()
	var current *localLink
	presence := &lease.Presence{}
	multiplexer := o.local.Multiplexer
	link, offlineErr := multiplexer.LocalLink(entry.device)
	if link != nil {
		current = &localLink{since: link.Since(), idKind: link.(transport.IDLink).IDs()}
		presence = current.toPresence(o.lease.View())
	} else if offlineErr != nil {
		presence.OfflineReason = offlineErr.Error()
		presence.IsUnsubscribed = multiplexer.ClassifyProblem(entry.device, offlineErr) == transport.NotSubscribed
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	hasOnlineChanged = (entry.localLink == nil) != (current == nil)
	entry.localLink = current
	wait = o.lease.UpdateDevice(entry.device, lease.DeviceUpdate{Presence: presence, Assign: current != nil})
	return wait, hasOnlineChanged
}

// notifyRemoteOwnerLocked notifies an owner on another node of a local connection. The owner may not know of it if the
// connection was registered for a new term, or if a message was lost.
func (o *ownership) notifyRemoteOwnerLocked(entry *deviceEntry) {
	if entry.localLink == nil || !o.hasRemoteOwnerLocked(entry) {
		return
	}
	go func() {
		placement, err := o.lease.UpdateDevice(entry.device, lease.DeviceUpdate{Assign: true})()
		if err == nil {
			o.requestRefresh(entry.device, placement.Owner.Node)
		}
	}()
}

// requestRefresh waits until nodes have read the placement of device from Redis again.
func (o *ownership) requestRefresh(device string, nodes ...string) {
	nodes = slices.DeleteFunc(slices.Compact(nodes), func(node string) bool { return node == "" || node == o.nodeID })
	if len(nodes) > 0 {
		o.refreshRequests.RequestAll(nodes, wire.DeviceID{ID: device})
	}
}

// handleRefresh reads the placement from Redis and not from the request, so that updates cannot be reordered.
func (o *ownership) handleRefresh(_ string, device wire.DeviceID) wire.Empty {
	entry := o.acquireEntry(device.ID)
	defer o.releaseEntry(entry)
	// This fails only without a lease, and the next term re-evaluates every device.
	_, _ = o.lease.UpdateDevice(device.ID, lease.DeviceUpdate{})()
	o.replicator.applyChangesIfBehind() // the device may be a new one with the id of a deleted one
	o.local.Handler.NotifyDeviceChanged(device.ID)
	return wire.Empty{}
}
