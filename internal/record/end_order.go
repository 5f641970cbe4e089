package record

import (
	"context"
	"time"
)

// SealEnds makes the set of this node's calls with an EndedAt up to until complete and visible. Calls get their EndedAt
// before they are stored, so without it one could appear behind the cursor of a list in order of ending.
func (t *Tracker) SealEnds(ctx context.Context, until time.Time) error {
	t.mu.Lock()
	t.sealedUntil.Store(max(t.sealedUntil.Load(), until.UnixMicro()))
	t.mu.Unlock()
	return t.store.WaitForWrites(ctx)
}

// moveEndAfterSeal is called for a call that has just ended: under t.mu, or in the transaction that stores it.
func (t *Tracker) moveEndAfterSeal(r *Record) {
	if sealedUntil := t.sealedUntil.Load(); r.EndedAt.UnixMicro() <= sealedUntil {
		r.EndedAt = time.UnixMicro(sealedUntil + 1)
	}
}
