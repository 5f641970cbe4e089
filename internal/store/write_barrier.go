package store

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// openWrites tracks the transactions that this node has begun to write, and has not ended.
type openWrites struct {
	mu   sync.Mutex
	done map[chan struct{}]bool
}

func (w *openWrites) register() (unregister func()) {
	done := make(chan struct{})
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done == nil {
		w.done = map[chan struct{}]bool{}
	}
	w.done[done] = true
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.done, done)
		close(done)
	}
}

// WaitForWrites implements record.Store.
func (s *Store) WaitForWrites(ctx context.Context) error {
	s.openWrites.mu.Lock()
	pending := slices.Collect(maps.Keys(s.openWrites.done))
	s.openWrites.mu.Unlock()
	for _, done := range pending {
		select {
		case <-done:
		case <-ctx.Done():
			return wrapError(ctx.Err())
		}
	}
	return nil
}
