package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/wire"
)

const (
	// conflictTimeout is long enough for the lease of a killed node to expire.
	conflictTimeout = TTL + renewInterval
	// confirmationPeriod is long enough for running nodes to register in a Redis that has just restarted empty.
	confirmationPeriod = bus.RequestTimeout + renewInterval
)

// An incompatibleError reports a live lease of a node whose protocol version excludes this node's.
type incompatibleError struct{ peerVersion int }

func (e *incompatibleError) Error() string {
	if e.peerVersion > wire.Version {
		return fmt.Sprintf("cannot join the cluster: its nodes run a newer release (cluster protocol version %d) that "+
			"does not support this node's version %d; run their release on this node", e.peerVersion, wire.Version)
	}
	return fmt.Sprintf("cannot join the cluster: nodes of the previous release are running (cluster protocol version "+
		"%d, and this node requires %d or later); to upgrade, stop all nodes of the previous release, then start the "+
		"new ones", e.peerVersion, wire.MinVersion)
}

func isIncompatible(err error) bool {
	_, ok := errors.AsType[*incompatibleError](err)
	return ok
}

// A conflictTimer measures how long every attempt to join has failed with an incompatibleError.
type conflictTimer struct{ startedAt time.Time }

func (c *conflictTimer) observe(err error) {
	switch {
	case !isIncompatible(err):
		c.startedAt = time.Time{}
	case c.startedAt.IsZero():
		c.startedAt = time.Now()
	}
}

func (c *conflictTimer) hasExpired() bool {
	return !c.startedAt.IsZero() && time.Since(c.startedAt) > conflictTimeout
}

// CheckCompatibility returns an error if a node with an incompatible protocol version holds a lease for longer than
// TTL. It does not join the cluster.
//
// If mustConfirm is true, or once it has found such a lease, it waits until Redis has been reachable and without one
// for confirmationPeriod. Otherwise an unreachable Redis passes the check.
func CheckCompatibility(ctx context.Context, redis *bus.Redis, mustConfirm bool, log *slog.Logger) error {
	request := &syncRequest{CheckOnly: true, Protocol: wire.Version, MinProtocol: wire.MinVersion}
	lastErrorAt := time.Now()
	var loggedError string
	var conflict conflictTimer
	for {
		_, err := runScript(redis, request)
		conflict.observe(err)
		mustConfirm = mustConfirm || isIncompatible(err)
		switch {
		case conflict.hasExpired():
			return err
		case !mustConfirm:
			return nil
		case err == nil && time.Since(lastErrorAt) > confirmationPeriod:
			return nil
		case err != nil:
			lastErrorAt = time.Now()
			if err.Error() != loggedError {
				loggedError = err.Error()
				log.Warn("waiting for Redis to confirm that no incompatible node is running", "error", err)
			}
		}
		if !timeutil.Sleep(ctx, retryInterval) {
			return fmt.Errorf("interrupted while checking Redis for incompatible nodes: %w", context.Cause(ctx))
		}
	}
}
