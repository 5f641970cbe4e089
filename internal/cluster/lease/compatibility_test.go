package lease

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/redistest"
	"github.com/twoway/twoway/internal/cluster/wire"
)

// joinWithVersions joins once, with a lease of one minute. It retries until Redis has started.
func joinWithVersions(t *testing.T, redis *bus.Redis, nodeID string, version, minVersion int) error {
	request := &syncRequest{
		Node: nodeID, Term: 1, Sequence: 1, Join: true, TTL: time.Minute.Milliseconds(),
		Protocol: version, MinProtocol: minVersion,
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		_, err := runScript(redis, request)
		if err == nil || isIncompatible(err) {
			return err
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestJoinRequiresOverlappingProtocolRanges(t *testing.T) {
	t.Parallel()
	const runningVersion, runningMinVersion = 5, 4
	for _, test := range []struct {
		version, minVersion int
		isCompatible        bool
	}{{3, 2, false}, {4, 3, true}, {5, 4, true}, {6, 5, true}, {6, 6, false}} {
		redis := connectRedis(t, redistest.Start(t))
		if err := joinWithVersions(t, redis, "running", runningVersion, runningMinVersion); err != nil {
			t.Fatal(err)
		}
		err := joinWithVersions(t, redis, "joining", test.version, test.minVersion)
		if (err == nil) != test.isCompatible {
			t.Errorf("%+v: joining returned %v", test, err)
		}
	}
}

func TestRunFailsBesideIncompatibleNode(t *testing.T) {
	t.Parallel()
	l := newLease(t, redistest.Start(t), "joining")
	if err := joinWithVersions(t, l.Redis, "newer", wire.Version+1, wire.Version+1); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 4*conflictTimeout)
	defer cancel()
	startedAt := time.Now()
	err := l.Run(ctx, nopHolder{})
	l.Bus.Flush()
	if err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("Run returned %v, expected an error that names the newer release", err)
	}
	if elapsed := time.Since(startedAt); elapsed < TTL {
		t.Errorf("Run returned after %v, before the lease of a killed node would have expired", elapsed)
	}
}
