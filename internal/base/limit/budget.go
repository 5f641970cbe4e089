package limit

import "sync/atomic"

// Budget is a non-blocking counter with a capacity, such as bytes or queue entries. The zero value has capacity 0.
type Budget struct {
	size, used atomic.Int64
}

// Resize sets the capacity. Shrinking does not revoke what is already acquired.
func (b *Budget) Resize(size int) { b.size.Store(int64(size)) }

// TryAcquire acquires n if that stays within the capacity.
func (b *Budget) TryAcquire(n int) bool {
	for {
		used := b.used.Load()
		if int64(n) > b.size.Load()-used {
			return false
		}
		if b.used.CompareAndSwap(used, used+int64(n)) {
			return true
		}
	}
}

// ForceAcquire acquires n even if that exceeds the capacity.
func (b *Budget) ForceAcquire(n int) { b.used.Add(int64(n)) }

// Release returns n to the budget.
func (b *Budget) Release(n int) { b.used.Add(-int64(n)) }

// Size returns the capacity.
func (b *Budget) Size() int { return int(b.size.Load()) }

// Used returns the amount acquired and not yet released.
func (b *Budget) Used() int { return int(b.used.Load()) }
