package record

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
)

// Find returns the call with id. It returns NotFound both for an unknown call and for one outside the scope of key.
func (t *Tracker) Find(ctx context.Context, id string, key *auth.Key) (r *Record, err error) {
	if parsed, parseErr := uuid.Parse(id); parseErr == nil {
		r, err = t.findByID(ctx, parsed.String())
	}
	if err == nil && (r == nil || !r.IsVisibleTo(key)) {
		return nil, apierror.Errorf(apierror.NotFound, "no call has this transaction id; "+
			"records of ordinary calls are evicted by newer ones (records.count, records.bytes), and at a restart")
	}
	return r, err
}

// findByID prefers memory, which is more recent than the store for an ordinary call with an idempotency key.
func (t *Tracker) findByID(ctx context.Context, id string) (*Record, error) {
	if r := t.FindLocal(id); r != nil {
		return r, nil
	}
	stored, storeErr := t.store.Call(ctx, id)
	if stored != nil && stored.Persistent {
		return stored, storeErr
	}
	remote, err := t.peers.FindLocal(id)
	if r := cmp.Or(remote, stored); r != nil {
		return r, nil
	}
	return nil, cmp.Or(storeErr, err)
}

// HasLocal reports whether an ordinary call with this id is known.
func (t *Tracker) HasLocal(id string) bool { return t.FindLocal(id) != nil }

// FindLocal returns an ordinary call of this node, or nil.
func (t *Tracker) FindLocal(id string) *Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.open[id]; c != nil {
		return c.snapshotLocked()
	}
	return t.getCompletedLocked()[id]
}
