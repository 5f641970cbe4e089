package rpc

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
)

// A leasedPool has no permits until the test resizes its semaphore, as if another node had prefetched them.
type leasedPool struct {
	limit.Semaphore
	isExhausted atomic.Bool
}

func (*leasedPool) Resize(int)                {}
func (p *leasedPool) IsTransferPending() bool { return !p.isExhausted.Load() }

func runTransferScenario(t *testing.T, test func(*fixture, *leasedPool, *testCall)) {
	t.Helper()
	runScenario(t, func(f *fixture) {
		pool := &leasedPool{}
		f.twoWay = pool
		c := f.startCall("lamp", "a")
		synctest.Sleep(defaultWait + time.Second)
		test(f, pool, c)
	})
}

func TestWaitDoesNotExpireDuringPermitTransfer(t *testing.T) {
	runTransferScenario(t, func(f *fixture, pool *leasedPool, _ *testCall) {
		pool.Semaphore.Resize(1)
		f.assertDispatched("a")
	})
}

func TestWaitExpiresOnceTransferringPoolIsExhausted(t *testing.T) {
	runTransferScenario(t, func(_ *fixture, pool *leasedPool, c *testCall) {
		pool.isExhausted.Store(true)
		synctest.Sleep(transferPollInterval)
		c.assertResult(apierror.GatewayBusy, NotSent)
	})
}

func TestTimeoutEndsPermitTransfer(t *testing.T) {
	runTransferScenario(t, func(_ *fixture, _ *leasedPool, c *testCall) {
		synctest.Sleep(defaultTimeout - defaultWait - time.Second)
		c.assertResult(apierror.Unavailable, NotSent)
	})
}
