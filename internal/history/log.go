// Package history stores each device's connections, failed logins and calls, and the time at which it was last seen.
//
// Recording an event never waits for the database. Events pass a rate limit into a queue, which one goroutine writes
// in batches. An event that gets no entry is counted instead.
package history

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
)

// Settings are under history: in the config.
type Settings struct {
	MaxRate   int           `json:"maxRate"` // of one node; with 0, ordinary calls are only counted
	Keep      time.Duration `json:"keep"`
	MaxStored int64         `json:"maxStored" min:"1" unit:"bytes"`
}

// DefaultSettings returns the settings for an empty config.
func DefaultSettings() Settings {
	return Settings{MaxRate: 200, Keep: 7 * 24 * time.Hour, MaxStored: 2 << 30}
}

// Options are the dependencies of a Log.
type Options struct {
	Settings
	Store       Store
	Transports  *transport.Multiplexer
	DeviceState *devicestate.State
	Log         *slog.Logger
	NodeID      string
	// CheckExternalBroker returns nil while this node is connected to the external broker. It is nil if there is none.
	CheckExternalBroker func() error
}

// Counters are the totals of one node, for metrics.
type Counters struct {
	Written, Evicted, FailedLogins atomic.Int64
	Omitted                        [categoryCount]atomic.Int64
	Queued, StoredBytes            atomic.Int64
}

// Log is the history of all devices. It implements transport.ConnectionLog.
type Log struct {
	Counters Counters

	options    Options
	logins     *loginIdentifier
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	// For the log lines of failed logins.
	entryLineLimiter *rate.Limiter
	otherLineLimiter rate.Sometimes

	// A call that is omitted reads only these two, without a lock.
	saturatedGroups  atomic.Pointer[[]callGroup]
	countersMu       sync.RWMutex                // writers also hold mu
	omissionCounters map[string]*omissionCounter // by device id

	mu                sync.Mutex
	lastID            int64
	queue             rowQueue
	candidates        candidateSet
	counterQueue      []*omissionCounter // oldest first
	pendingCounts     map[string]int     // by device id: its candidates, and its rows that are not yet written
	readers           *waitingReaders
	connectionLimiter deviceLimiter
	loginLimiter      deviceLimiter
	presence          presenceState
	lastSeen          map[string]lastSeenUpdate // by device id, until it is written
}

// New returns a Log that queues events until Start. Call it before options.Transports is in use.
func New(options Options) *Log {
	l := &Log{
		options:           options,
		logins:            newLoginIdentifier(options),
		lastID:            rand.Int64N(1 << 46), // distinguishes the rows of different nodes and runs
		entryLineLimiter:  rate.NewLimiter(entryLinesPerSecond, entryLineBurst),
		otherLineLimiter:  rate.Sometimes{First: 20, Interval: time.Second},
		omissionCounters:  map[string]*omissionCounter{},
		pendingCounts:     map[string]int{},
		readers:           newWaitingReaders(),
		connectionLimiter: deviceLimiter{burst: connectionBurst, interval: connectionInterval},
		loginLimiter:      deviceLimiter{burst: failedLoginBurst, interval: failedLoginInterval},
		lastSeen:          map[string]lastSeenUpdate{},
	}
	l.saturatedGroups.Store(new([]callGroup))
	options.Transports.Devices.OnChange(l.handleDeviceChange)
	return l
}

// Start starts the background goroutines.
func (l *Log) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	l.stop = cancel
	l.goroutines.Go(func() { newWriter(l).run(ctx) })
	if l.hasExternalBroker() {
		l.goroutines.Go(func() { l.runPresenceElection(ctx) })
	}
}

// Close writes what is queued, unless the database fails or takes longer than closeTimeout.
func (l *Log) Close() {
	l.stop()
	l.goroutines.Wait()
}

func (l *Log) hasExternalBroker() bool { return l.options.CheckExternalBroker != nil }

func (l *Log) handleDeviceChange(before, after *registry.Device) {
	switch {
	case after == nil:
		l.deleteDeviceState(before.ID)
	case before != nil:
		l.logins.recordTokenChange(before, after)
	case l.hasExternalBroker():
		l.options.Transports.RecordSharedPresence(after.ID) // it may have been published before the registration
	}
}

// deleteDeviceState keeps a later device with deviceID from inheriting counts and limits. List hides the entries.
func (l *Log) deleteDeviceState(deviceID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if counter := l.findCounter(deviceID); counter != nil {
		l.retireCounterLocked(counter)
	}
	idHash := hashID(deviceID)
	delete(l.connectionLimiter.refilledAt, idHash)
	delete(l.loginLimiter.refilledAt, idHash)
	delete(l.presence.isOnline, idHash)
	delete(l.lastSeen, deviceID)
}

// enqueueLocked queues row, or counts it as omitted if its share of the queue is full.
func (l *Log) enqueueLocked(row *Row) {
	if !l.queue.hasCapacity(row) {
		l.omitLocked(row)
		return
	}
	l.lastID++
	row.ID = l.lastID
	l.queue.push(row)
	l.pendingCounts[row.DeviceID]++
	l.Counters.Queued.Add(1)
}

func (l *Log) releasePendingLocked(deviceID string) {
	l.pendingCounts[deviceID]--
	if l.pendingCounts[deviceID] == 0 {
		delete(l.pendingCounts, deviceID)
	}
}
