// Package outbox delivers persistent commands. The database is the queue: only the commands in flight are in memory, so
// a backlog uses none.
package outbox

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// outageRetryDelay is the delay after a failure of the database or Redis.
const outageRetryDelay = time.Second

// Settings are the bounds of persistent commands, under persistent: in the config.
type Settings struct {
	Timeout    time.Duration `json:"timeout"`
	MaxTimeout time.Duration `json:"maxTimeout"`
	MaxDelay   time.Duration `json:"maxDelay"`          // from a command's acceptance to its notBefore
	MaxQueued  int           `json:"maxQueued" min:"1"` // for one device
	MaxRetries int           `json:"maxRetries"`
	Attempt    time.Duration `json:"attempt"`    // how long an attempt holds its permits
	Backoff    time.Duration `json:"backoff"`    // first resend delay if presence is unknown; it doubles
	ReplyGrace time.Duration `json:"replyGrace"` // the wait for replies to attempts that a stop interrupted
}

// DefaultSettings returns the default bounds.
func DefaultSettings() Settings {
	return Settings{
		Timeout: 24 * time.Hour, MaxTimeout: 30 * 24 * time.Hour, MaxDelay: 366 * 24 * time.Hour,
		MaxQueued: 1000, MaxRetries: 100,
		Attempt: 30 * time.Second, Backoff: 5 * time.Second, ReplyGrace: 5 * time.Second,
	}
}

// Store is the storage that an Outbox needs, in addition to record.Store.
type Store interface {
	HasCalls() bool
	// EachQueued visits a device's open commands in order, until visit returns false. It skips the deferred ones,
	// whose NotBefore has not come.
	EachQueued(ctx context.Context, device string, visit func(*record.Record) bool) error
	// HasQueue reports whether EachQueued would visit a command.
	HasQueue(ctx context.Context, device string) (bool, error)
	// Call returns a stored call, or nil.
	Call(ctx context.Context, id string) (*record.Record, error)
	// FindNextNotBefore returns the earliest NotBefore of an open command that is later than after, or the zero time.
	FindNextNotBefore(ctx context.Context, after time.Time) (time.Time, error)
	// EachDueDevice visits, at least once, each device that has an open command with from <= NotBefore <= until.
	EachDueDevice(ctx context.Context, from, until time.Time, visit func(device string)) error
	// ListDueCalls returns the ids of some of the calls whose DueAt has come.
	ListDueCalls(ctx context.Context, now time.Time) (open, final []string, err error)
	// DeleteCalls deletes those of the calls that are still due.
	DeleteCalls(ids []string, now time.Time) error
	// ListSenderNodes returns the nodes that have attempts in flight.
	ListSenderNodes(ctx context.Context) (nodes []string, err error)
	// ShortenDeadlines lowers to dueAt the DueAt of the calls that node has in flight.
	ShortenDeadlines(node string, dueAt time.Time) error
	// EachPageOfDeletedKeys visits the ids of the open commands whose API key is deleted or expired.
	EachPageOfDeletedKeys(ctx context.Context, visit func(ids []string) error) error
	// EachPageOfKey visits the open commands of the API key with keyID, until visit fails.
	EachPageOfKey(ctx context.Context, keyID string, visit func([]record.Summary) error) error
}

// Devices is what an Outbox needs to know about devices.
type Devices interface {
	rpc.LinkResolver
	// Check returns the reason why request can never be sent, or nil.
	Check(request *rpc.Request) error
	// IsRouted reports whether a device id is valid without being registered.
	IsRouted(device string) bool
}

// Options are the settings and dependencies of an Outbox.
type Options struct {
	Settings
	Store   Store
	Tracker *record.Tracker
	Service *rpc.Service
	Devices Devices
	Cluster Cluster
	// Authorize is registry.Keys.Authorize.
	Authorize func(name, id string) (rpc.Quota, rpc.Authorization)
	Log       *slog.Logger
}

// Outbox accepts persistent commands and sends them when their devices can be reached.
type Outbox struct {
	Options
	ctx             context.Context
	stop            context.CancelFunc
	goroutines      sync.WaitGroup
	rescanRequested chan struct{}
	deferralAdded   chan struct{}
	keyDeleted      chan struct{}
	rightsChanged   chan struct{}
	changedKeys     sync.Map // *auth.Key by its ID, until runRightsLoop takes it
	logLimiter      rate.Sometimes
	changedDevices  chan string // those without a worker, until their queue is looked up

	mu       sync.Mutex
	workers  map[string]*deviceWorker // by device
	attempts map[string]*attempt      // by transaction id, until their result is stored
}

// New returns an outbox that sends no earlier command until Start is called.
func New(options Options) *Outbox {
	o := &Outbox{
		Options:         options,
		rescanRequested: make(chan struct{}, 1),
		deferralAdded:   make(chan struct{}, 1),
		rightsChanged:   make(chan struct{}, 1),
		keyDeleted:      make(chan struct{}, 1),
		changedDevices:  make(chan string, maxQueuedLookups),
		workers:         map[string]*deviceWorker{},
		attempts:        map[string]*attempt{},
	}
	o.ctx, o.stop = context.WithCancel(context.Background())
	o.logLimiter.Interval = time.Second
	o.Tracker.OnFinal(o.handleCompletion)
	o.Tracker.OnCancelLocal(o.cancelAttempt)
	return o
}

// Start runs the background loops, which resume the commands of the previous run. Call it before any call is made.
func (o *Outbox) Start() {
	startedAt := time.Now()
	o.goroutines.Go(func() { o.runDeferralLoop(startedAt) })
	o.goroutines.Go(o.runOrphanLoop)
	o.goroutines.Go(o.runExpiryLoop)
	o.goroutines.Go(o.runRescanLoop)
	o.goroutines.Go(o.runRevocationLoop)
	o.goroutines.Go(o.runRightsLoop)
	for range lookupWorkerCount {
		o.goroutines.Go(o.runLookupLoop)
	}
}

// Close waits until the results of the attempts are stored. Call it after Service has drained.
func (o *Outbox) Close() {
	o.mu.Lock()
	o.stop()
	o.mu.Unlock()
	o.goroutines.Wait()
}

func (o *Outbox) logFailure(err error) {
	if err != nil && o.ctx.Err() == nil {
		o.logLimiter.Do(func() { o.Log.Error("stored commands are held up", "error", err) })
	}
}

// findLink returns nil if device is unreachable.
func (o *Outbox) findLink(device string) rpc.Link {
	link, err := o.Devices.Link(rpc.Device{ID: device})
	if err != nil {
		return nil
	}
	return link
}

// A presenceLookupLink can query an external broker for a presence that is not yet known.
type presenceLookupLink interface {
	// LookUpPresence blocks for at most a second.
	LookUpPresence(ctx context.Context)
}

// findLinkWithLookup is findLink after an attempt to resolve an unknown presence. Call it under no lock.
func (o *Outbox) findLinkWithLookup(device string) rpc.Link {
	link := o.findLink(device)
	if lookupLink, canLookUp := link.(presenceLookupLink); canLookUp && link.Since().IsZero() {
		lookupLink.LookUpPresence(o.ctx)
		return o.findLink(device)
	}
	return link
}

// retryUntilClosed runs operation until it succeeds or the outbox is closed, and at least once.
func (o *Outbox) retryUntilClosed(operation func() error) {
	_, _ = backoff.Retry(o.ctx, func() (struct{}, error) { return struct{}{}, operation() },
		backoff.WithBackOff(backoff.NewConstantBackOff(outageRetryDelay)),
		backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { o.logFailure(err) }))
}

// newDoublingBackoff returns delays that double from initialDelay to maxDelay, without jitter.
func newDoublingBackoff(initialDelay, maxDelay time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: initialDelay, Multiplier: 2, MaxInterval: maxDelay}
}

// handleCompletion unblocks the queue behind a command that was cancelled, has expired, or has had a late reply.
func (o *Outbox) handleCompletion(r *record.Record) {
	if !r.IsPersistent() {
		return
	}
	o.mu.Lock()
	a := o.attempts[r.ID]
	worker := o.workers[r.Device]
	o.mu.Unlock()
	if a != nil {
		a.Cancel()
	}
	if worker != nil {
		workerpool.SendSignal(worker.wakeUp)
	}
}
