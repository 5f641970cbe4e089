package cluster

import (
	"time"

	"github.com/twoway/twoway/internal/cluster/lease"
)

// departureGrace lets the last results of a node that has shut down gracefully arrive before its calls are failed.
const departureGrace = 250 * time.Millisecond

// leaseHolder implements lease.Holder by dispatching to the node's roles.
type leaseHolder struct{ node *Node }

func (h leaseHolder) ReregisterState() { h.node.ownership.reregisterDevices() }

func (h leaseHolder) OnPlacement(device string, placement lease.Placement) {
	h.node.ownership.applyPlacement(device, placement)
}

func (h leaseHolder) OnInitialLimits(limits string) { h.node.replicator.applyInitialLimits(limits) }

func (h leaseHolder) RegistryVersion() int64 { return h.node.local.Follower.Version() }

func (h leaseHolder) IsDraining() bool { return h.node.local.Status.IsDraining() }

func (h leaseHolder) OnViewChange(before, after *lease.View) {
	n := h.node
	if after.Err() == nil {
		n.options.Log.Info("in the cluster", "id", n.nodeID, "nodes", 1+len(after.Peers))
	}
	go n.subscriptions.handleViewChange(before, after)
	n.deviceRefresher.Trigger()
	n.invokeLock.notifyChanged()
	time.AfterFunc(departureGrace, n.router.failCallsOfDepartedOwners)
}

// refreshDevices re-evaluates the queues of all devices, of which some may have been deleted or replaced meanwhile.
func (n *Node) refreshDevices() {
	n.replicator.applyChangesIfBehind()
	n.local.Handler.NotifyAllDevicesChanged()
}
