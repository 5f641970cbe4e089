package limit

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// KeyedGate caps the concurrent operations of each owner. Unlike the other types here, it blocks. The zero value is
// ready.
type KeyedGate struct {
	mu      sync.Mutex
	entries map[string]*gateEntry // only owners that hold or await a slot
}

type gateEntry struct {
	slots    *semaphore.Weighted
	refCount int
}

// Acquire waits until owner has fewer than maxCount operations, or ctx ends. maxCount is the same for each call with
// that owner. A free slot is acquired even if ctx has ended.
func (g *KeyedGate) Acquire(ctx context.Context, owner string, maxCount int) (release func(), err error) {
	entry := g.retainEntry(owner, maxCount)
	isAcquired := entry.slots.TryAcquire(1)
	if !isAcquired {
		err = entry.slots.Acquire(ctx, 1)
	}
	if err != nil {
		g.releaseEntry(owner, entry)
		return nil, err
	}
	return func() {
		entry.slots.Release(1)
		g.releaseEntry(owner, entry)
	}, nil
}

func (g *KeyedGate) retainEntry(owner string, maxCount int) *gateEntry {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.entries == nil {
		g.entries = map[string]*gateEntry{}
	}
	entry := g.entries[owner]
	if entry == nil {
		entry = &gateEntry{slots: semaphore.NewWeighted(int64(maxCount))}
		g.entries[owner] = entry
	}
	entry.refCount++
	return entry
}

func (g *KeyedGate) releaseEntry(owner string, entry *gateEntry) {
	g.mu.Lock()
	defer g.mu.Unlock()
	entry.refCount--
	if entry.refCount == 0 {
		delete(g.entries, owner)
	}
}
