package limit

import (
	"math/rand/v2"
	"testing"
)

func TestSharedBudgetKeepsItsBoundsUnderRandomUse(t *testing.T) {
	const size = 1000
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		budget := NewSharedBudget(4, func() bool { return true })
		budget.Resize(size)
		heldByOwner := map[string]int{}
		for range 2000 {
			owner := string(rune('a' + random.IntN(3)))
			n := 1 + random.IntN(100)
			switch {
			case random.IntN(4) == 0:
				n = min(n, heldByOwner[owner])
				budget.Release(owner, n)
				heldByOwner[owner] -= n
			case budget.TryAcquire(owner, n):
				heldByOwner[owner] += n
			}
			total := heldByOwner["a"] + heldByOwner["b"] + heldByOwner["c"]
			if heldByOwner[owner] > size*3/4 || total > size || total != budget.Used() {
				t.Fatalf("seed %d: owners hold %v, and Used is %d", seed, heldByOwner, budget.Used())
			}
		}
	}
}

func TestUnsharedBudgetIsAvailableToOneOwner(t *testing.T) {
	budget := NewSharedBudget(4, func() bool { return false })
	budget.Resize(100)
	for i := range 100 {
		if !budget.TryAcquire("a", 1) {
			t.Fatalf("acquisition %d failed", i)
		}
	}
	if budget.TryAcquire("a", 1) {
		t.Error("the capacity was exceeded")
	}
}
