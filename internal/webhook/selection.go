package webhook

import (
	"context"
	"fmt"
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/eventlog"
)

const (
	maxPageCount = 512
	maxPageBytes = 512 << 10
	// maxInFlightBytes is exceeded by at most one event.
	maxInFlightBytes = 8 << 20
	retryPageCount   = 256
	maxExpediteCount = 4096

	deletedFromLog = "deleted from the event log before delivery (events.keep, events.maxStored)"
)

// startAttempts starts what the throttle allows. Retries and new events alternate, so neither starves the other.
func (w *worker) startAttempts(ctx context.Context, now time.Time) error {
	for w.inFlightBytes < maxInFlightBytes && w.throttle.allowsRequest(len(w.inFlight), now) {
		if time.Since(now) > checkpointInterval { // a long run of events that do not match
			w.nextCountAt = now
			return nil
		}
		if err := w.loadDueRetries(ctx, now); err != nil {
			return err
		}
		canRetry := len(w.dueRetries) > 0 && 2*w.inFlightRetryCount < w.throttle.window
		var err error
		switch {
		case canRetry && (w.isAtHead || !w.wasLastRetry):
			err = w.startRetry(ctx)
		case w.isAtHead:
			return nil
		case len(w.unread) == 0:
			err = w.readPage(ctx)
		default:
			w.consumeEntry()
		}
		if err != nil {
			return err
		}
	}
	if w.throttle.isOpen() {
		w.unread = nil // the next probe reads the log again, and notices what has been deleted
	}
	return nil
}

func (w *worker) readPage(ctx context.Context) error {
	after := w.checkpoint.Position
	page, err := w.options.EventLog.Read(ctx, after, maxPageCount, maxPageBytes)
	switch {
	case err != nil:
		return err
	case len(page.Entries) > 0:
		w.unread = page.Entries
	case page.Next > after:
		w.skipDeleted(page.Next)
	default:
		w.isAtHead = true
		w.goroutines.Go(func() {
			_ = w.options.EventLog.Wait(w.requestCtx, after) // it fails only when the worker ends
			workerpool.SendSignal(w.logAppended)
		})
	}
	return nil
}

// consumeEntry advances the cursor past the first unread entry, and starts its attempt if it matches.
func (w *worker) consumeEntry() {
	entry := w.unread[0]
	w.unread[0] = nil
	w.unread = w.unread[1:]
	w.skipDeleted(entry.Position - 1)
	if !w.matches(entry) {
		w.checkpoint.advance(entry.Position, 0)
		return
	}
	w.checkpoint.advance(entry.Position, 1)
	w.startAttempt(&attempt{retry: Retry{Position: entry.Position, DueAt: time.Now()}}, entry)
}

func (w *worker) matches(entry *eventlog.Entry) bool {
	return w.webhook.Subscribes(string(entry.Type), entry.Device)
}

// skipDeleted reports the positions up to through as lost. Whether they matched the filter is unknown.
func (w *worker) skipDeleted(through int64) {
	if count := through - w.checkpoint.Position; count > 0 {
		w.checkpoint.skipDeleted(through)
		w.recordLoss(count, fmt.Sprintf("up to %d events were lost: %s", count, deletedFromLog))
	}
}

// loadDueRetries fills dueRetries if it is empty and a stored retry is due.
func (w *worker) loadDueRetries(ctx context.Context, now time.Time) error {
	if len(w.dueRetries) > 0 || w.nextRetryAt.IsZero() || w.nextRetryAt.After(now) {
		return nil
	}
	// An unsaved change makes its row stale.
	if len(w.retryChanges) > 0 {
		if err := w.saveCheckpoint(ctx); err != nil {
			return err
		}
	}
	maxCount := retryPageCount + len(w.inFlight)
	retries, err := w.options.Store.ListRetries(ctx, w.webhook.ID, maxCount)
	if err != nil {
		return err
	}
	if len(retries) < maxCount {
		w.nextRetryAt = time.Time{}
	}
	for _, retry := range retries {
		if w.inFlight[retry.Position] != nil {
			continue
		}
		if retry.DueAt.After(now) {
			w.nextRetryAt = retry.DueAt
			break
		}
		w.dueRetries = append(w.dueRetries, retry)
	}
	return nil
}

func (w *worker) startRetry(ctx context.Context) error {
	a := &attempt{retry: w.dueRetries[0], isRetry: true, isStored: true}
	page, err := w.options.EventLog.Read(ctx, a.retry.Position-1, 1, 1)
	if err != nil {
		return err
	}
	w.dueRetries = w.dueRetries[1:]
	switch {
	case len(page.Entries) == 0 || page.Entries[0].Position != a.retry.Position:
		w.deleteRetry(a)
		w.recordLoss(1, "an event was lost: "+deletedFromLog)
	case w.matches(page.Entries[0]):
		w.startAttempt(a, page.Entries[0])
	default:
		w.deleteRetry(a)
	}
	return nil
}

// expediteRetries ends the delays that predate a recovery of the endpoint or a change of the webhook.
func (w *worker) expediteRetries(ctx context.Context) error {
	if w.checkpoint.RetryCount > 0 {
		if err := w.options.Store.ExpediteRetries(ctx, w.webhook.ID, maxExpediteCount); err != nil {
			return err
		}
		w.nextRetryAt = time.Now()
	}
	w.mustExpedite = false
	return nil
}
