package limit

import (
	"flag"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line still overrides it
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// A trackedPermit pairs a real permit with its state in the model.
type trackedPermit struct {
	permit                Permit
	callbackCount         atomic.Int32
	weight, heldWeight    int
	expectedCallbackCount int32
}

type semaphoreModel struct {
	size, held int
	queue      []*trackedPermit
}

func (m *semaphoreModel) tryGrant(c *trackedPermit) bool {
	weight := max(1, min(c.weight, m.size))
	if m.held+weight > m.size {
		return false
	}
	m.held += weight
	c.heldWeight = weight
	return true
}

func (m *semaphoreModel) grantWaiters() {
	for len(m.queue) > 0 && m.tryGrant(m.queue[0]) {
		m.queue[0].expectedCallbackCount++
		m.queue = m.queue[1:]
	}
}

func TestSemaphoreMatchesModel(t *testing.T) {
	amounts := rapid.IntRange(0, 6)
	check := func(t *rapid.T) {
		var (
			s       Semaphore
			model   semaphoreModel
			permits []*trackedPermit
		)
		t.Repeat(map[string]func(*rapid.T){
			"acquire": func(t *rapid.T) {
				c := &trackedPermit{weight: amounts.Draw(t, "weight")}
				c.permit = s.Acquire(c.weight, func() { c.callbackCount.Add(1) })
				permits = append(permits, c)
				if len(model.queue) > 0 || !model.tryGrant(c) {
					model.queue = append(model.queue, c)
				}
			},
			"try": func(t *rapid.T) {
				c := &trackedPermit{weight: amounts.Draw(t, "weight")}
				permit, ok := s.TryAcquire(c.weight)
				if expected := len(model.queue) == 0 && model.tryGrant(c); ok != expected {
					t.Fatalf("TryAcquire = %v, expected %v", ok, expected)
				}
				if ok {
					c.permit = permit
					permits = append(permits, c)
				}
			},
			"release, perhaps again": func(t *rapid.T) {
				if len(permits) == 0 {
					t.Skip("nothing to release")
				}
				c := permits[rapid.IntRange(0, len(permits)-1).Draw(t, "claim")]
				c.permit.Release()
				model.held -= c.heldWeight
				c.heldWeight = 0
				model.queue = slices.DeleteFunc(model.queue, func(queued *trackedPermit) bool { return queued == c })
				model.grantWaiters()
			},
			"resize": func(t *rapid.T) {
				model.size = amounts.Draw(t, "size")
				s.Resize(model.size)
				model.grantWaiters()
			},
			"": func(t *rapid.T) {
				synctest.Wait()
				if expected := (Usage{model.size, model.held, len(model.queue)}); s.Usage() != expected {
					t.Fatalf("usage is %+v, expected %+v", s.Usage(), expected)
				}
				for i, c := range permits {
					if c.permit.Held() != (c.heldWeight > 0) || c.callbackCount.Load() != c.expectedCallbackCount {
						t.Fatalf("permit %d: held %v after %d callbacks; expected %v after %d",
							i, c.permit.Held(), c.callbackCount.Load(), c.heldWeight > 0, c.expectedCallbackCount)
					}
				}
			},
		})
	}
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, check) })
}

// A lost wake-up leaves a worker blocked, which synctest reports as a deadlock.
func TestSemaphoreUnderContentionEnforcesLimitAndWakesWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const minSize, maxSize = 3, 5
		var (
			s          Semaphore
			heldWeight atomic.Int64
			workers    sync.WaitGroup
		)
		s.Resize(maxSize)
		for worker := range 16 {
			workers.Go(func() {
				for i := range 300 {
					weight, granted := 1+(worker+i)%minSize, make(chan struct{})
					permit := s.Acquire(weight, func() { close(granted) })
					if i%7 == 0 {
						s.Resize(minSize + i%(maxSize-minSize+1))
						permit.Release() // may race with the grant
						continue
					}
					if !permit.Held() {
						<-granted
					}
					if n := heldWeight.Add(int64(weight)); n > maxSize {
						t.Errorf("the held weight is %d, above the limit", n)
					}
					runtime.Gosched()
					heldWeight.Add(-int64(weight))
					permit.Release()
				}
			})
		}
		workers.Wait()
		if usage := s.Usage(); usage.InFlight != 0 || usage.Waiting != 0 {
			t.Errorf("usage after all releases: %+v", usage)
		}
	})
}
