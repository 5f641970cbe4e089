package lease

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/redistest"
	"github.com/twoway/twoway/internal/cluster/wire"
)

func acquirePermit(t *testing.T, pool *Pool) limit.Permit {
	granted := make(chan struct{})
	permit := pool.Acquire(1, func() { close(granted) })
	if !permit.Held() {
		select {
		case <-granted:
		case <-time.After(time.Minute):
			t.Error("timed out waiting for a permit")
		}
	}
	return permit
}

func TestPoolEnforcesLimitAndLeaksNoPermitAcrossNodes(t *testing.T) {
	for _, size := range []int{1, 5, 20} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			url := redistest.Start(t)
			pools := []*Pool{startPool(t, url, "a", size), startPool(t, url, "b", size), startPool(t, url, "c", size)}
			var held atomic.Int64
			var workers sync.WaitGroup
			for worker := range 30 {
				random := rand.New(rand.NewPCG(20270105, uint64(worker)))
				workers.Go(func() {
					for range 20 {
						pool := pools[random.IntN(len(pools))]
						if random.IntN(5) == 0 {
							pool.Acquire(1, func() {}).Release() // a canceled waiter
						}
						permit := acquirePermit(t, pool)
						heldCount := held.Add(1)
						if heldCount > int64(size) {
							t.Errorf("%d permits are held, expected at most %d", heldCount, size)
						}
						time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
						held.Add(-1)
						permit.Release()
						permit.Release()
					}
				})
			}
			workers.Wait()
			for range size {
				defer acquirePermit(t, pools[0]).Release()
			}
		})
	}
}

// A poolScript runs the syncs of nodes that the test controls.
type poolScript struct {
	t        *testing.T
	redis    *bus.Redis
	sequence int64
}

// startPoolScript starts a Redis, which nodes join.
func startPoolScript(t *testing.T, nodes ...string) *poolScript {
	s := &poolScript{t: t, redis: connectRedis(t, redistest.Start(t)), sequence: 1}
	for _, node := range nodes {
		if err := joinWithVersions(t, s.redis, node, wire.Version, wire.MinVersion); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func (s *poolScript) runSync(node string, pool poolRequest) poolGrant {
	s.sequence++
	pool.Limit = 10
	response, err := runScript(s.redis, &syncRequest{
		Node: node, Term: 1, Sequence: s.sequence, Protocol: wire.Version, MinProtocol: wire.MinVersion,
		TTL: time.Hour.Milliseconds(), Pools: map[string]poolRequest{"global": pool},
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return response.Pools["global"]
}

func (s *poolScript) assertGrant(node string, pool poolRequest, expected poolGrant) {
	s.t.Helper()
	actual := s.runSync(node, pool)
	if actual != expected {
		s.t.Fatalf("node %s got %+v for %+v, expected %+v", node, actual, pool, expected)
	}
}

func TestLaterWaiterGetsPermitsThatEarlierWaitersDoNotNeed(t *testing.T) {
	s := startPoolScript(t, "a", "b", "c")
	s.assertGrant("a", poolRequest{Retained: 10}, poolGrant{})
	s.assertGrant("b", poolRequest{Requested: 3, Demand: 3, Since: 1}, poolGrant{})
	s.assertGrant("a", poolRequest{}, poolGrant{NextNode: "b"})
	s.assertGrant("c", poolRequest{Requested: 2, Demand: 2, Since: 2}, poolGrant{Granted: 2, NextNode: "b"})
	s.assertGrant("a", poolRequest{Requested: 6, Demand: 6, Since: 3},
		poolGrant{Granted: 5, IsExhausted: true, NextNode: "b"})
	s.assertGrant("b", poolRequest{Requested: 3, Demand: 3, Since: 1},
		poolGrant{Granted: 3, IsContended: true, IsExhausted: true})
}

func TestPrefetchedPermitsDoNotExhaustPool(t *testing.T) {
	s := startPoolScript(t, "a", "b")
	waiter := poolRequest{Requested: 1, Demand: 1, Since: 1}
	s.assertGrant("a", poolRequest{Retained: 10, Demand: 9}, poolGrant{})
	s.assertGrant("b", waiter, poolGrant{})
	s.assertGrant("a", poolRequest{Retained: 10, Demand: 10}, poolGrant{IsContended: true, IsExhausted: true})
	s.assertGrant("b", waiter, poolGrant{IsExhausted: true})
}
