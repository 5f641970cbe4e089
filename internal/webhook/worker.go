package webhook

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/eventlog"
)

const (
	// checkpointInterval bounds the deliveries that a crash repeats.
	checkpointInterval = 200 * time.Millisecond
	countInterval      = time.Second
	storeRetryDelay    = time.Second
	// shutdownTimeout applies to the requests in flight, and again to the last checkpoint.
	shutdownTimeout = time.Second
)

var (
	errDeleted    = errors.New("the webhook has been deleted")
	errSuperseded = errors.New("another node has claimed the webhook, or it has been deleted")
)

// A worker delivers the events of one webhook. One goroutine owns its state, and each request has another.
type worker struct {
	*Dispatcher
	webhook  *endpoint.Endpoint
	claim    Claim
	log      *slog.Logger
	throttle throttle

	lossLogLimiter rate.Sometimes

	checkpoint, savedCheckpoint Checkpoint
	retryChanges                RetryChanges // since savedCheckpoint
	savedAt, nextCountAt        time.Time
	reportedBacklog             int64

	unread       []*eventlog.Entry // follow checkpoint.Position
	isAtHead     bool              // a goroutine waits for the log, and then signals logAppended
	logAppended  chan struct{}
	dueRetries   []Retry
	nextRetryAt  time.Time // of the first stored retry that is neither in dueRetries nor in flight; zero if none
	mustExpedite bool
	wasLastRetry bool

	requestCtx         context.Context
	goroutines         sync.WaitGroup
	inFlight           map[int64]*attempt // by position
	inFlightBytes      int
	inFlightRetryCount int
	results            chan *attempt
}

// runWorker delivers until ctx ends. If its claim is invalidated, it starts again from the stored checkpoint.
func (d *Dispatcher) runWorker(ctx context.Context, webhook *endpoint.Endpoint, changed <-chan struct{}) {
	log := d.options.Log.With("webhook", webhook.Name)
	failures := failureLog{log: log, message: "delivery to a webhook is paused"}
	for ctx.Err() == nil {
		w := &worker{
			Dispatcher: d, webhook: webhook, claim: Claim{webhook.ID, rand.Text()}, log: log,
			throttle: newThrottle(d.options.Settings.MaxInFlight), retryChanges: RetryChanges{},
			logAppended: make(chan struct{}, 1), inFlight: map[int64]*attempt{},
			results:        make(chan *attempt, d.options.Settings.MaxInFlight),
			lossLogLimiter: rate.Sometimes{Interval: lossLogInterval},
		}
		err := w.loadCheckpoint(ctx)
		failures.report(ctx, err)
		if err == nil {
			w.run(ctx, changed, &failures)
		}
		timeutil.Sleep(ctx, storeRetryDelay)
	}
}

func (w *worker) loadCheckpoint(ctx context.Context) (err error) {
	w.checkpoint, err = w.options.Store.ClaimCheckpoint(ctx, w.claim)
	w.checkpoint.adoptWebhook(w.webhook)
	w.savedCheckpoint = w.checkpoint
	w.nextRetryAt = time.Now()
	return err
}

func (w *worker) run(ctx context.Context, changed <-chan struct{}, failures *failureLog) {
	var cancelRequests context.CancelFunc
	w.requestCtx, cancelRequests = context.WithCancel(context.WithoutCancel(ctx))
	defer w.goroutines.Wait()
	defer cancelRequests()
	defer w.reportBacklog(0)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		err := w.step(ctx, now)
		if errors.Is(err, errSuperseded) {
			return
		}
		failures.report(ctx, err)
		if err != nil {
			timeutil.Sleep(ctx, storeRetryDelay)
			continue
		}
		timer.Reset(time.Until(w.findNextDeadline(now)))
		select {
		case result := <-w.results:
			w.completeAttempt(result)
		case <-w.logAppended:
			w.isAtHead = false
		case <-changed:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	if !errors.Is(context.Cause(ctx), errDeleted) {
		w.shutDown()
	}
}

// step does the work that is due. It sends nothing while a checkpoint fails, which bounds the unsaved state.
func (w *worker) step(ctx context.Context, now time.Time) error {
	if !w.refreshWebhook() {
		return errSuperseded
	}
	if w.isDirty() && now.Sub(w.savedAt) >= checkpointInterval {
		if err := w.saveCheckpoint(ctx); err != nil {
			return err
		}
	}
	if w.mustExpedite && len(w.retryChanges) == 0 {
		if err := w.expediteRetries(ctx); err != nil {
			return err
		}
	}
	if !now.Before(w.nextCountAt) {
		if err := w.countBacklog(ctx); err != nil {
			return err
		}
	}
	return w.startAttempts(ctx, now)
}

// refreshWebhook applies a change of the webhook, and reports false after its deletion.
func (w *worker) refreshWebhook() (exists bool) {
	current := w.options.Endpoints.FindByID(w.webhook.ID)
	if current != nil && current != w.webhook {
		w.webhook = current
		w.checkpoint.adoptWebhook(current)
		w.throttle = newThrottle(w.options.Settings.MaxInFlight)
		w.mustExpedite = true
	}
	return current != nil
}

// findNextDeadline returns when step has work again. Work that was due at now and remains waits for a result.
func (w *worker) findNextDeadline(now time.Time) time.Time {
	deadline := w.nextCountAt
	for _, at := range []time.Time{w.nextRetryAt, w.throttle.nextProbeAt} {
		if at.After(now) && at.Before(deadline) {
			deadline = at
		}
	}
	if saveAt := w.savedAt.Add(checkpointInterval); w.isDirty() && saveAt.Before(deadline) {
		deadline = saveAt
	}
	return deadline
}

func (w *worker) isDirty() bool { return w.checkpoint != w.savedCheckpoint || len(w.retryChanges) > 0 }

// saveCheckpoint stores the attempts in flight as retries, so that one which hangs does not hold the cursor back.
func (w *worker) saveCheckpoint(ctx context.Context) error {
	for _, a := range w.inFlight {
		if !a.isStored {
			w.saveRetry(a)
		}
	}
	isClaimed, err := w.options.Store.SaveCheckpoint(ctx, w.claim, w.checkpoint, w.retryChanges)
	if err != nil {
		return err
	}
	if !isClaimed {
		return errSuperseded
	}
	for position, retry := range w.retryChanges {
		if retry != nil && w.inFlight[position] == nil && (w.nextRetryAt.IsZero() || retry.DueAt.Before(w.nextRetryAt)) {
			w.nextRetryAt = retry.DueAt
		}
	}
	w.retryChanges = RetryChanges{}
	w.savedCheckpoint = w.checkpoint
	w.savedAt = time.Now()
	return nil
}

func (w *worker) countBacklog(ctx context.Context) (err error) {
	var uncountedCount int64
	if !w.isAtHead || len(w.logAppended) > 0 {
		uncountedCount, err = w.countUnread(ctx, w.webhook, &w.checkpoint)
		if err != nil {
			return err
		}
	}
	w.reportBacklog(w.checkpoint.RetryCount + w.checkpoint.UnreadCount + uncountedCount)
	w.nextCountAt = time.Now().Add(countInterval)
	if uncountedCount > 0 {
		w.nextCountAt = time.Now().Add(checkpointInterval)
	}
	return nil
}

func (w *worker) reportBacklog(backlog int64) {
	w.Counters.Backlog.Add(backlog - w.reportedBacklog)
	w.reportedBacklog = backlog
}

// shutDown saves the results that arrive within shutdownTimeout, so that a restart repeats few deliveries.
func (w *worker) shutDown() {
	timeout := time.After(shutdownTimeout)
	for isWaiting := true; isWaiting && len(w.inFlight) > 0; {
		select {
		case result := <-w.results:
			w.completeAttempt(result)
		case <-timeout:
			isWaiting = false
		}
	}
	if w.isDirty() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		_ = w.saveCheckpoint(ctx) // the next worker continues from the previous checkpoint
	}
}
