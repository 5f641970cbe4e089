package cluster

import (
	"time"

	"github.com/twoway/twoway/internal/cluster/lease"
)

const (
	sweepInterval = 5 * time.Second
	// maxIdleSweeps is how many sweeps an idle entry survives. A late reply on an external broker needs its subscription.
	maxIdleSweeps = 120
	// maxEntryCount is the number of entries above which an idle entry survives only one sweep.
	maxEntryCount = 200_000
)

func (o *ownership) sweepIdleEntries() {
	for _, entry := range o.collectIdleEntries() {
		if o.local.Remote != nil && o.local.Outbox.HasOpenCommands(entry.device) {
			// Reset idleSweepCount, because the reply to a persistent command may arrive days later.
			o.releaseEntry(o.acquireEntry(entry.device))
		}
		o.evictIfIdle(entry)
	}
}

func (o *ownership) evictIfIdle(entry *deviceEntry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if entry.idleSweepCount == 0 || o.local.Service.IsBusy(entry.device) {
		return
	}
	delete(o.entries, entry.device)
	// Another node's request may have assigned the device to this node because of its presence here.
	if entry.owner.Node == o.nodeID || entry.presence.Node == o.nodeID {
		o.releaseOwnershipLocked(entry, lease.DeviceUpdate{Release: true})
	}
}

// collectIdleEntries returns the entries that are due for eviction. It also retries notifications and transfers.
func (o *ownership) collectIdleEntries() (idle []*deviceEntry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	view := o.lease.View()
	for _, entry := range o.entries {
		o.notifyRemoteOwnerLocked(entry)
		o.transferIfIdleLocked(entry, view)
		if entry.refCount > 0 || entry.localLink != nil {
			continue
		}
		entry.idleSweepCount++
		if entry.idleSweepCount > maxIdleSweeps || (entry.idleSweepCount > 1 && len(o.entries) > maxEntryCount) {
			idle = append(idle, entry)
		}
	}
	return idle
}
