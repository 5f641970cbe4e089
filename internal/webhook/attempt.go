package webhook

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/eventlog"
)

// lossLogInterval is the least time between the log lines about the losses of one webhook.
const lossLogInterval = 10 * time.Second

// An attempt is one request for one event.
type attempt struct {
	retry    Retry
	isRetry  bool
	isStored bool // retry has a row, or will have one at the next checkpoint
	size     int
	webhook  *endpoint.Endpoint // as it was at the start

	// Set by the request's goroutine.
	messageID string
	status    int
	err       error
}

func (w *worker) startAttempt(a *attempt, entry *eventlog.Entry) {
	a.size = entry.Size()
	a.webhook = w.webhook
	w.inFlight[entry.Position] = a
	w.inFlightBytes += a.size
	w.wasLastRetry = a.isRetry
	if a.isRetry {
		w.inFlightRetryCount++
	}
	w.goroutines.Go(func() {
		ctx, cancel := context.WithTimeout(w.requestCtx, w.options.Settings.Timeout)
		defer cancel()
		request := w.buildRequest(entry)
		response, err := w.options.Sender.Post(ctx, a.webhook, request)
		a.messageID = request.ID
		a.status = response.Status
		a.err = err
		w.results <- a
	})
}

// buildRequest puts the time into the id, because another database, or a restored one, uses the same positions.
func (d *Dispatcher) buildRequest(entry *eventlog.Entry) endpoint.Request {
	data := entry.Payload
	var trace *tracecontext.Context
	if entry.Call != nil {
		data = d.options.EncodeRecord(entry.Call)
		trace = entry.Call.GetTrace()
	}
	prefix := fmt.Appendf(nil, `{"type":%q,"timestamp":%q,"data":`, entry.Type, entry.Time.UTC().Format(time.RFC3339Nano))
	return endpoint.Request{
		ID:    fmt.Sprintf("evt_%d_%d", entry.Position, entry.Time.UnixMicro()),
		Body:  slices.Concat(prefix, bytes.TrimSpace(data), []byte("}")),
		Trace: trace,
	}
}

func (w *worker) completeAttempt(a *attempt) {
	delete(w.inFlight, a.retry.Position)
	w.inFlightBytes -= a.size
	if a.isRetry {
		w.inFlightRetryCount--
	}
	if a.err != nil {
		w.handleFailure(a, time.Now())
		return
	}
	w.Counters.Delivered.Add(1)
	if w.throttle.isOpen() {
		w.log.Info("a webhook accepts events again")
		w.mustExpedite = true
	}
	w.throttle.recordSuccess()
	w.deleteRetry(a)
}

func (w *worker) handleFailure(a *attempt, now time.Time) {
	w.Counters.Failed.Add(1)
	if w.checkpoint.LastFailure.Message == "" {
		w.log.Warn("a delivery to a webhook failed", "origin", a.webhook.Origin(), "error", a.err)
	}
	w.checkpoint.LastFailure = Incident{At: now, Message: a.err.Error()}
	if a.webhook != w.webhook { // the result may be that of the previous URL
		a.retry.DueAt = now
		w.saveRetry(a)
		return
	}
	w.throttle.recordFailure(a.status, a.retry.FailureCount > 0, now)
	if a.retry.FailureCount == 0 {
		a.retry.FirstFailedAt = now
	}
	a.retry.FailureCount++
	if retryFor := w.options.Settings.RetryFor; now.Sub(a.retry.FirstFailedAt) >= retryFor {
		w.deleteRetry(a)
		w.recordLoss(1, fmt.Sprintf("the event %s was lost: it expired after %v of retries (webhooks.retryFor): %v",
			a.messageID, retryFor, a.err))
		return
	}
	a.retry.DueAt = now.Add(computeRetryDelay(a.retry.FailureCount, w.checkpoint.RetryCount))
	w.saveRetry(a)
}

func (w *worker) saveRetry(a *attempt) {
	if !a.isStored {
		a.isStored = true
		w.checkpoint.RetryCount++
	}
	w.retryChanges[a.retry.Position] = new(a.retry)
}

func (w *worker) deleteRetry(a *attempt) {
	if a.isStored {
		w.checkpoint.RetryCount--
		w.retryChanges[a.retry.Position] = nil
	}
	if w.checkpoint.RetryCount == 0 {
		w.checkpoint.LastFailure = Incident{}
	}
}

func (w *worker) recordLoss(count int64, message string) {
	w.Counters.Lost.Add(count)
	w.lossLogLimiter.Do(func() { w.log.Error("a webhook has lost events", "error", message) })
	w.checkpoint.LastLoss = Incident{At: time.Now(), Message: message}
}
