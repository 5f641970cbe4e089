package lease

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/twoway/twoway/internal/cluster/bus"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var discardLog = slog.New(slog.DiscardHandler)

func connectRedis(t *testing.T, url string) *bus.Redis {
	redis, err := bus.NewRedis(url, "test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(redis.Close)
	return redis
}

type nopHolder struct{}

func (nopHolder) ReregisterState()              {}
func (nopHolder) OnPlacement(string, Placement) {}
func (nopHolder) OnViewChange(_, _ *View)       {}
func (nopHolder) OnInitialLimits(string)        {}
func (nopHolder) IsDraining() bool              { return false }
func (nopHolder) RegistryVersion() int64        { return 0 }

func newLease(t *testing.T, url, nodeID string) *Lease {
	redis := connectRedis(t, url)
	return New(Options{NodeID: nodeID, Redis: redis, Bus: bus.New(redis, nodeID), Log: discardLog})
}

// startPool runs a node with one pool of size permits.
func startPool(t *testing.T, url, nodeID string, size int) *Pool {
	l := newLease(t, url, nodeID)
	pool := l.NewPool("global")
	pool.Resize(size)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := l.Run(ctx, nopHolder{}); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		cancel()
		running.Wait()
		l.Bus.Flush()
	})
	return pool
}
