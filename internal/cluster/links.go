package cluster

import (
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/rpc"
)

// linkResolver implements rpc.LinkResolver. Only a device's owner gets a link, and only while its lease is valid.
type linkResolver struct {
	*member
	local      *Components
	ownership  *ownership
	relay      *relay
	replicator *registryReplicator
}

func (r *linkResolver) Link(device rpc.Device) (rpc.Link, error) {
	view := r.lease.View()
	if err := view.Err(); err != nil {
		return nil, err
	}
	presence, isOwner := r.ownership.lookupDevice(device.ID, view)
	if !isOwner {
		return nil, errOwnershipLost
	}
	link, err := r.resolveUnfenced(device.ID, presence, view)
	if err != nil {
		return nil, err
	}
	return &fencedLink{link, fence{r.lease, r.replicator, view.Term}}, nil
}

// resolveUnfenced returns a link to device on whichever node it is connected to, regardless of its owner.
func (r *linkResolver) resolveUnfenced(device string, presence devicePresence, view *lease.View) (rpc.Link, error) {
	if r.isOnPeer(presence.Presence, view) {
		return &relayLink{relay: r.relay, node: presence.Node, since: presence.localSince, idKind: presence.IDKind}, nil
	}
	link, err := r.local.Multiplexer.Link(rpc.Device{ID: device})
	isConclusive := (link != nil && !link.Since().IsZero()) ||
		(err != nil && apierror.AsError(err).Code != apierror.DeviceOffline)
	switch {
	case isConclusive || presence.Node == "" || presence.Node == r.nodeID:
		return link, err
	case presence.Since != 0 || (presence.IsUnsubscribed && !view.IsClaimValid(presence.Claim)):
		return nil, apierror.Errorf(apierror.DeviceOffline, "device %q disconnected: the node that it was connected to "+
			"has left the cluster; retry when it has reconnected, or set waitForDevice", device)
	}
	return nil, apierror.Errorf(apierror.DeviceOffline, "%s", presence.OfflineReason)
}

// outboxDevices implements outbox.Devices. The outbox only inspects its links, so they need no ownership or fence.
type outboxDevices struct{ links *linkResolver }

func (d outboxDevices) Link(device rpc.Device) (rpc.Link, error) {
	view := d.links.lease.View()
	presence, _ := d.links.ownership.lookupDevice(device.ID, view)
	return d.links.resolveUnfenced(device.ID, presence, view)
}

func (d outboxDevices) Check(request *rpc.Request) error {
	return d.links.local.Multiplexer.Check(request)
}

func (d outboxDevices) IsRouted(device string) bool {
	return d.links.local.Multiplexer.IsRouted(device)
}
