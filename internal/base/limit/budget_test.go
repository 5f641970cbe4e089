package limit

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
)

func TestBudgetOverCapacityRejectsUntilReleased(t *testing.T) {
	var b Budget
	b.Resize(10)
	b.ForceAcquire(15)
	if b.TryAcquire(1) || b.Used() != 15 {
		t.Fatalf("TryAcquire succeeded over capacity, or Used() = %d, expected 15", b.Used())
	}
	b.Release(8)
	if b.TryAcquire(4) || !b.TryAcquire(3) {
		t.Error("expected a remaining capacity of exactly 3")
	}
}

func TestBudgetRejectsOverflowingAmount(t *testing.T) {
	var b Budget
	b.Resize(10)
	b.ForceAcquire(1)
	if b.TryAcquire(math.MaxInt) {
		t.Errorf("TryAcquire(math.MaxInt) succeeded; Used() = %d", b.Used())
	}
}

func TestBudgetIsExactUnderConcurrency(t *testing.T) {
	var (
		b       Budget
		taken   atomic.Int64
		workers sync.WaitGroup
	)
	b.Resize(5000)
	for range 8 {
		workers.Go(func() {
			for range 1000 {
				if b.TryAcquire(1) {
					taken.Add(1)
				}
			}
		})
	}
	workers.Wait()
	if taken.Load() != 5000 || b.Used() != 5000 {
		t.Errorf("%d taken and %d used of 5000", taken.Load(), b.Used())
	}
}
