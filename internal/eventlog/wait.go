package eventlog

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	// pollInterval is how often a node with waiters looks for the entries of other nodes.
	pollInterval = 100 * time.Millisecond
	// minRefreshInterval lets a busy log's waiters handle the entries of several commits at once.
	minRefreshInterval = 5 * time.Millisecond
)

// A headSnapshot is the immutable result of one read of the head.
type headSnapshot struct {
	head        int64
	commitCount int64         // Log.commitCount before the read
	replaced    chan struct{} // closed once there is a newer snapshot
}

// KnownHead returns the head as it was last read for a waiter.
func (l *Log) KnownHead() int64 { return l.snapshot.Load().head }

// Wait returns nil once KnownHead has passed the position after. It fails only when ctx ends.
func (l *Log) Wait(ctx context.Context, after int64) error {
	return l.waitUntil(ctx, func(snapshot *headSnapshot) bool { return snapshot.head > after })
}

// WaitForLocalEntries returns once KnownHead includes the entries that this node has committed, or after timeout.
func (l *Log) WaitForLocalEntries(ctx context.Context, timeout time.Duration) {
	commitCount := l.commitCount.Load()
	if l.snapshot.Load().commitCount >= commitCount {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = l.waitUntil(ctx, func(snapshot *headSnapshot) bool { return snapshot.commitCount >= commitCount })
}

func (l *Log) waitUntil(ctx context.Context, isSatisfied func(*headSnapshot) bool) error {
	l.waiterCount.Add(1)
	defer l.waiterCount.Add(-1)
	for isFirst := true; ctx.Err() == nil; isFirst = false {
		snapshot := l.snapshot.Load()
		if isSatisfied(snapshot) {
			return nil
		}
		if isFirst {
			workerpool.SendSignal(l.refreshRequests)
		}
		select {
		case <-snapshot.replaced:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// followHead reads the head on behalf of all waiters. It polls only a shared store, or one that has failed.
func (l *Log) followHead(ctx context.Context) {
	var poll <-chan time.Time
	for timeutil.Sleep(ctx, minRefreshInterval) {
		select {
		case <-l.refreshRequests:
		case <-poll:
		case <-ctx.Done():
		}
		poll = nil
		if l.waiterCount.Load() == 0 {
			continue
		}
		err := l.refreshHead(ctx)
		if err != nil || l.store.IsShared() {
			poll = time.After(pollInterval)
		}
	}
}

func (l *Log) refreshHead(ctx context.Context) error {
	commitCount := l.commitCount.Load()
	bounds, err := l.store.ReadEventBounds(ctx)
	if err != nil {
		return err
	}
	previous := l.snapshot.Swap(&headSnapshot{bounds.Head, commitCount, make(chan struct{})})
	close(previous.replaced)
	return nil
}
