package idempotency

import (
	"sync"

	"github.com/twoway/twoway/internal/record"
)

// A progressFanout passes the progress of an inflightCall to its requests that have an OnProgress. It has its own lock,
// because rpc.Service reports progress under a lock that a cancellation may need while it holds Deduplicator.mu.
type progressFanout struct {
	mu      sync.Mutex
	latest  *record.ProgressEvent
	waiters map[*waiter]struct{}
}

// add gives w the latest progress at once, if there is any.
func (f *progressFanout) add(w *waiter) {
	if w.request.OnProgress == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waiters == nil {
		f.waiters = map[*waiter]struct{}{}
	}
	f.waiters[w] = struct{}{}
	if f.latest != nil {
		w.request.OnProgress(f.latest)
	}
}

func (f *progressFanout) remove(w *waiter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.waiters, w)
}

func (f *progressFanout) publish(event *record.ProgressEvent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest = event
	for w := range f.waiters {
		w.request.OnProgress(event)
	}
}
