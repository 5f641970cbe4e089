package cluster

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/internal/cluster/wire"
)

const (
	// invokeLockID is owned like a device, and no device's id contains a slash.
	invokeLockID = "lock/invoke"
	// invokeLockRetryInterval bounds the delay after a lost notification.
	invokeLockRetryInterval = 2 * time.Second
)

// invokeLock implements remote.InvokeLock. The lock lasts for one term of its holder's lease.
type invokeLock struct {
	*member
	replicator *registryReplicator
	releases   *bus.Topic[wire.Empty]
	changed    chan struct{} // has a value if the lock may have been lost, or become free
}

func newInvokeLock(m *member, replicator *registryReplicator) *invokeLock {
	l := &invokeLock{member: m, replicator: replicator, changed: make(chan struct{}, 1)}
	l.releases = bus.NewTopic(m.bus, wire.TopicInvokeLockReleased, func(string, *wire.Empty) { l.notifyChanged() })
	return l
}

func (l *invokeLock) notifyChanged() {
	workerpool.SendSignal(l.changed)
}

func (l *invokeLock) waitForChange(ctx context.Context) {
	select {
	case <-l.changed:
	case <-time.After(invokeLockRetryInterval):
	case <-ctx.Done():
	}
}

// RunWhileHeld implements remote.InvokeLock.
func (l *invokeLock) RunWhileHeld(ctx context.Context, run func(ctx context.Context, isHeld func() bool)) {
	term, isAcquired := l.tryAcquire()
	if !isAcquired {
		l.waitForChange(ctx)
		return
	}
	heldCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcherDone := make(chan struct{})
	go func() {
		defer close(watcherDone)
		for l.lease.View().Term == term && heldCtx.Err() == nil {
			l.waitForChange(heldCtx)
		}
		cancel()
	}()
	termFence := fence{lease: l.lease, replicator: l.replicator, term: term}
	run(heldCtx, func() bool { return termFence.checkWrite() == nil })
	cancel()
	<-watcherDone
	_, _ = l.lease.UpdateDevice(invokeLockID, lease.DeviceUpdate{Release: true})() // an error ends the term
	l.releases.TrySend(bus.Broadcast, &wire.Empty{})
}

func (l *invokeLock) tryAcquire() (term int64, isAcquired bool) {
	if l.lease.View().Err() != nil {
		return 0, false
	}
	placement, err := l.lease.UpdateDevice(invokeLockID, lease.DeviceUpdate{Assign: true})()
	return placement.Owner.Term, err == nil && placement.Owner.Node == l.nodeID
}
