package limit

import "sync"

// SharedBudget is a non-blocking counter with a capacity, such as bytes or queue entries, that no single owner can
// exhaust. Of what the other owners leave free, an owner must leave one part in reserveDivisor.
type SharedBudget struct {
	reserveDivisor int
	isShared       func() bool

	mu          sync.Mutex
	size, used  int
	excess      int // the sum of the owners' usage above the largest share, which does not count against the others
	usedByOwner map[string]int
}

// NewSharedBudget returns a budget of capacity 0. While isShared reports false, one owner may acquire all of it.
func NewSharedBudget(reserveDivisor int, isShared func() bool) *SharedBudget {
	return &SharedBudget{reserveDivisor: reserveDivisor, isShared: isShared, usedByOwner: map[string]int{}}
}

// ComputeShare returns how much of available one owner may hold, if it must leave one part in reserveDivisor.
func ComputeShare(available, reserveDivisor int) int { return available - available/reserveDivisor }

// Resize sets the capacity. Shrinking does not revoke what is already acquired.
func (b *SharedBudget) Resize(size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.size = size
	b.excess = 0
	for _, used := range b.usedByOwner {
		b.excess += b.computeExcess(used)
	}
}

// TryAcquire acquires n if that stays within owner's share. An owner that holds nothing may acquire all that is free.
func (b *SharedBudget) TryAcquire(owner string, n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	held := b.usedByOwner[owner]
	if !b.fitsShare(held, n) {
		return false
	}
	b.setUsage(owner, held, held+n)
	return true
}

// TryOverdraw is TryAcquire, but also succeeds if owner holds nothing, or if the total exceeds the capacity by at most
// maxOverdraft.
func (b *SharedBudget) TryOverdraw(owner string, n, maxOverdraft int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	held := b.usedByOwner[owner]
	if held > 0 && b.used+n-maxOverdraft > b.size && !b.fitsShare(held, n) {
		return false
	}
	b.setUsage(owner, held, held+n)
	return true
}

// TryAcquireMinimum acquires n if the budget is shared and owner then holds at most 1/256 of the capacity. That may
// exceed the capacity by half, so that a few large owners together do not block the small ones.
func (b *SharedBudget) TryAcquireMinimum(owner string, n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	held := b.usedByOwner[owner]
	if !b.isShared() || held+n > b.size/256 || b.used-b.excess+n-b.size > b.size/2 {
		return false
	}
	b.setUsage(owner, held, held+n)
	return true
}

// ForceAcquire acquires n even if that exceeds the capacity.
func (b *SharedBudget) ForceAcquire(owner string, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	held := b.usedByOwner[owner]
	b.setUsage(owner, held, held+n)
}

// Release returns n of what owner holds.
func (b *SharedBudget) Release(owner string, n int) { b.ForceAcquire(owner, -n) }

// Size returns the capacity.
func (b *SharedBudget) Size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size
}

// Used returns the amount that all owners hold.
func (b *SharedBudget) Used() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// UsedBy returns the amount that owner holds.
func (b *SharedBudget) UsedBy(owner string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.usedByOwner[owner]
}

func (b *SharedBudget) fitsShare(held, n int) bool {
	if !b.isShared() {
		return n <= b.size-b.used
	}
	usedByOthers := (b.used - held) - (b.excess - b.computeExcess(held))
	available := b.size - usedByOthers
	if held == 0 {
		return n <= available
	}
	return held+n <= ComputeShare(available, b.reserveDivisor)
}

func (b *SharedBudget) computeExcess(held int) int {
	return max(0, held-ComputeShare(b.size, b.reserveDivisor))
}

func (b *SharedBudget) setUsage(owner string, previous, current int) {
	b.used += current - previous
	b.excess += b.computeExcess(current) - b.computeExcess(previous)
	if current == 0 {
		delete(b.usedByOwner, owner)
	} else {
		b.usedByOwner[owner] = current
	}
}
