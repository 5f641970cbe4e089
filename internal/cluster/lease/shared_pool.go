package lease

import (
	"sync"
	"sync/atomic"

	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/rpc"
)

// SharedPool is a Pool of which one API key can hold only its share, on all nodes together.
//
// Each key has an allowance on each node, which is that node's part of the permits that a key must leave free. Beyond
// that a call needs a permit of a second pool, which all keys share. Redis therefore holds no state for each key.
type SharedPool struct {
	*Pool
	overflow     *Pool
	overflowSize atomic.Int64
}

var _ rpc.ShareLimiter = (*SharedPool)(nil)

// NewSharedPool adds a pool to the lease, before Run.
func (l *Lease) NewSharedPool(name string) *SharedPool {
	return &SharedPool{Pool: l.NewPool(name), overflow: l.NewPool(name + ".overflow")}
}

// ResizeShare sets the size of a key's allowance on this node, for a pool of poolSize permits.
func (p *SharedPool) ResizeShare(allowance *limit.Semaphore, poolSize int) {
	share := limit.ComputeShare(poolSize, rpc.CountReserveDivisor)
	nodeCount := 1 + len(p.lease.View().Peers)
	allowanceSize := max(1, (poolSize-share)/nodeCount)
	if share == poolSize {
		allowanceSize = poolSize
	}
	allowance.Resize(allowanceSize)
	overflowSize := max(0, share-nodeCount*allowanceSize)
	previousSize := p.overflowSize.Swap(int64(overflowSize))
	if previousSize != int64(overflowSize) {
		p.overflow.Resize(overflowSize)
	}
}

// AcquireShare returns a permit of allowance or of the overflow pool, whichever is granted first.
func (p *SharedPool) AcquireShare(allowance *limit.Semaphore, onGranted func()) limit.Permit {
	local, isHeld := allowance.TryAcquire(1)
	if isHeld {
		return local
	}
	first := &firstPermit{}
	onCandidateGranted := func() {
		isSelected := first.trySelect()
		if isSelected {
			onGranted()
		}
	}
	first.mu.Lock()
	defer first.mu.Unlock()
	first.candidates[0] = p.overflow.Acquire(1, onCandidateGranted)
	first.candidates[1] = allowance.Acquire(1, onCandidateGranted)
	first.trySelectLocked()
	return first
}

// A firstPermit keeps the first of its candidates that is granted, and releases the other.
type firstPermit struct {
	mu         sync.Mutex
	candidates [2]limit.Permit
	selected   limit.Permit
}

func (f *firstPermit) trySelect() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.trySelectLocked()
}

// trySelectLocked reports true at most once.
func (f *firstPermit) trySelectLocked() bool {
	for i, candidate := range f.candidates {
		if f.selected == nil && candidate.Held() {
			f.selected = candidate
			f.candidates[1-i].Release()
			return true
		}
	}
	return false
}

func (f *firstPermit) Held() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.selected != nil && f.selected.Held()
}

func (f *firstPermit) Release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, candidate := range f.candidates {
		candidate.Release()
	}
}
