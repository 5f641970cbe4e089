package record

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/rpc"
)

const (
	// stateSampleInterval is also the age from which an ordinary call is reported, so most have only their end reported.
	stateSampleInterval = 250 * time.Millisecond
	// maxSampledCalls bounds how long a sample holds Tracker.mu. Each sample starts at a random call.
	maxSampledCalls = 4096
)

// StateListener receives the record of a call that is still open. It must not block.
type StateListener func(*Record)

// stateWatch holds the listeners of Tracker.WatchStates.
type stateWatch struct {
	mu           sync.Mutex
	listeners    []*StateListener   // copied on write
	stopSampling context.CancelFunc // set while there are listeners
}

// WatchStates passes listener each change of state or delivery of this node's open calls, until stop is called.
// Ordinary calls are sampled, so that their path does no work for it. A change may therefore be skipped, or follow the
// notification of the call's end.
func (t *Tracker) WatchStates(listener StateListener) (stop func()) {
	w := &t.stateWatch
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.listeners) == 0 {
		var ctx context.Context
		ctx, w.stopSampling = context.WithCancel(context.Background())
		go t.sampleStates(ctx)
	}
	w.listeners = append(slices.Clip(w.listeners), &listener)
	return func() { w.removeListener(&listener) }
}

func (w *stateWatch) removeListener(listener *StateListener) {
	w.mu.Lock()
	defer w.mu.Unlock()
	isRemoved := func(other *StateListener) bool { return other == listener }
	w.listeners = slices.DeleteFunc(slices.Clone(w.listeners), isRemoved)
	if len(w.listeners) == 0 {
		w.stopSampling()
	}
}

func (w *stateWatch) notifyListeners(r *Record) {
	w.mu.Lock()
	listeners := w.listeners
	w.mu.Unlock()
	for _, listener := range listeners {
		(*listener)(r)
	}
}

// notifyStoredState reports a stored call if it is an open persistent command. Any other is sampled in memory.
func (w *stateWatch) notifyStoredState(r *Record) {
	if r.IsPersistent() && !r.State.IsFinal() {
		w.notifyListeners(r)
	}
}

func (t *Tracker) sampleStates(ctx context.Context) {
	for timeutil.Sleep(ctx, stateSampleInterval) {
		for _, r := range t.collectChangedCalls(time.Now().Add(-stateSampleInterval)) {
			t.stateWatch.notifyListeners(r)
		}
	}
}

// collectChangedCalls returns the open calls created before createdBefore whose delivery has not been reported.
func (t *Tracker) collectChangedCalls(createdBefore time.Time) (changed []*Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sampledCount := 0
	for _, c := range t.open {
		sampledCount++
		if sampledCount > maxSampledCalls {
			break
		}
		if c.handle == nil || !c.record.CreatedAt.Before(createdBefore) {
			continue
		}
		if rank := getDeliveryRank(c.handle.Delivery()); rank != c.reportedRank {
			c.reportedRank = rank
			changed = append(changed, c.snapshotLocked())
		}
	}
	return changed
}

// getDeliveryRank returns a byte other than 0 for each delivery, which keeps an openCall within 64 bytes.
func getDeliveryRank(delivery rpc.Delivery) uint8 {
	switch delivery {
	case rpc.NotSent:
		return 1
	case rpc.Sent:
		return 2
	default:
		return 3
	}
}
