package cluster

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/rpc"
)

var errOwnershipLost = apierror.Errorf(apierror.Unavailable,
	"this node lost its lease, and with it the ownership of the device, before the command was sent; retry the call")

// A fence rejects a command just before its write, if the node has been paused or partitioned since the link was
// resolved in term.
type fence struct {
	lease      *lease.Lease
	replicator *registryReplicator
	term       int64
}

func (f fence) checkWrite() *apierror.Error {
	view := f.lease.View()
	switch {
	case view.Term != f.term || view.Err() != nil:
		return errOwnershipLost
	case f.replicator.checkFresh() != nil:
		return errStaleRegistry
	}
	return nil
}

type fencedLink struct {
	rpc.Link
	fence fence
}

func (l *fencedLink) Send(command rpc.Command) error {
	command.Reporter = &fencedReporter{command.Reporter, l.fence}
	return l.Link.Send(command)
}

// SettledAt implements rpc.SettlingLink for the wrapped link.
func (l *fencedLink) SettledAt() time.Time { return rpc.SettledAt(l.Link) }

type fencedReporter struct {
	rpc.DeliveryReporter
	fence fence
}

func (r *fencedReporter) TryBeginWrite() bool {
	if err := r.fence.checkWrite(); err != nil {
		go r.Fail(err) // the caller holds the transport's locks
		return false
	}
	return r.DeliveryReporter.TryBeginWrite()
}
