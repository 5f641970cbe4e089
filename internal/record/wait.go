package record

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/auth"
)

// A waiterGroup is the callers of Wait for one call.
type waiterGroup struct {
	done  chan struct{}
	count int
}

// Wait returns the call once it is final, or its current record when ctx ends.
func (t *Tracker) Wait(ctx context.Context, r *Record, key *auth.Key) (*Record, error) {
	if r.State.IsFinal() {
		return r, nil
	}
	if err := t.service.AddWaiter(key.Name); err != nil {
		return nil, err
	}
	defer t.service.RemoveWaiter(key.Name)
	for {
		current, isDone, err := t.waitForChange(ctx, r.ID, key)
		if isDone {
			return current, err
		}
	}
}

func (t *Tracker) waitForChange(ctx context.Context, id string, key *auth.Key) (r *Record, isDone bool, err error) {
	w := t.addWaiter(id)
	defer t.removeWaiter(id, w)
	var pollTimer <-chan time.Time
	if ctx.Err() == nil {
		pollTimer = time.After(WatchDuration)
		t.peers.Watch(id)
	}
	isDone = ctx.Err() != nil
	r, err = t.Find(context.WithoutCancel(ctx), id, key)
	if isDone || err != nil || r.State.IsFinal() {
		return r, true, err
	}
	select {
	case <-w.done:
	case <-pollTimer:
	case <-ctx.Done():
	}
	return nil, false, nil
}

func (t *Tracker) addWaiter(id string) *waiterGroup {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.waiters[id]
	if w == nil {
		w = &waiterGroup{done: make(chan struct{})}
		t.waiters[id] = w
	}
	w.count++
	return w
}

func (t *Tracker) removeWaiter(id string, w *waiterGroup) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.count--
	if w.count == 0 && t.waiters[id] == w {
		delete(t.waiters, id)
	}
}

func (t *Tracker) notifyWaitersLocked(id string) {
	if w := t.waiters[id]; w != nil {
		close(w.done)
		delete(t.waiters, id)
	}
}
