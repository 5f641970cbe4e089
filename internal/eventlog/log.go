// Package eventlog is the durable, ordered log of events that event streams and webhooks read. The store appends the
// end of a stored call in the transaction that causes it.
package eventlog

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
)

// Settings are the retention limits, under events: in the config.
type Settings struct {
	Keep      time.Duration `json:"keep"`
	MaxStored int64         `json:"maxStored" min:"1" unit:"bytes"`
}

// DefaultSettings returns the settings for an empty config.
func DefaultSettings() Settings { return Settings{Keep: 7 * 24 * time.Hour, MaxStored: 4 << 30} }

// Log reads the entries, waits for new ones and deletes old ones.
type Log struct {
	settings Settings
	store    Store
	logger   *slog.Logger

	refreshRequests chan struct{}
	pruneRequests   chan struct{}
	stop            context.CancelFunc
	workers         sync.WaitGroup

	storedBytes atomic.Int64 // as of the last pruning
	commitCount atomic.Int64 // this node's transactions that have appended entries
	waiterCount atomic.Int64
	snapshot    atomic.Pointer[headSnapshot]
}

// Open starts a Log, and reads nothing. Call it before store is in concurrent use.
func Open(settings Settings, store Store, logger *slog.Logger) *Log {
	l := &Log{
		settings: settings, store: store, logger: logger,
		refreshRequests: make(chan struct{}, 1), pruneRequests: make(chan struct{}, 1),
	}
	l.snapshot.Store(&headSnapshot{replaced: make(chan struct{})})
	store.OnEventsAppended(func() {
		l.commitCount.Add(1)
		workerpool.SendSignal(l.refreshRequests)
		workerpool.SendSignal(l.pruneRequests)
	})
	ctx, cancel := context.WithCancel(context.Background())
	l.stop = cancel
	l.workers.Go(func() { l.followHead(ctx) })
	l.workers.Go(func() { l.runPruner(ctx) })
	return l
}

// Close stops the background work. It does not end a call of Wait.
func (l *Log) Close() {
	l.stop()
	l.workers.Wait()
}

// Append durably stores entries that have no transaction of their own, in order. None may have TypeCall. It does not
// set their positions.
func (l *Log) Append(entries ...*Entry) error { return l.store.AppendEvents(entries) }

// ReadBounds returns bounds that include every entry that was committed before the call, on any node.
func (l *Log) ReadBounds(ctx context.Context) (Bounds, error) { return l.store.ReadEventBounds(ctx) }

// Read returns at most maxCount entries that follow the position after, and stops once they have maxBytes in all. In a
// cluster an entry becomes readable shortly after its commit, so call Wait when a page is empty.
func (l *Log) Read(ctx context.Context, after int64, maxCount, maxBytes int) (Page, error) {
	return l.store.ReadEvents(ctx, after, maxCount, maxBytes)
}

// FindID returns the ID of the entry at position. If that entry is not retained, the ID has only the position.
func (l *Log) FindID(ctx context.Context, position int64) (id ID, isRetained bool, err error) {
	at, err := l.store.FindEventTime(ctx, position)
	return newID(position, at), !at.IsZero(), err
}

// StoredBytes returns the log's size at the last pruning, which is at most a minute old while the database works.
func (l *Log) StoredBytes() int { return int(l.storedBytes.Load()) }
