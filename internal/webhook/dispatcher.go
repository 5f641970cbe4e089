// Package webhook delivers the entries of the event log to webhooks, at least once. A webhook's backlog is the log
// itself, so its state is a cursor and one row for each event that has failed.
package webhook

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/election"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/eventlog"
	"github.com/twoway/twoway/internal/record"
)

// Settings are under webhooks: in the config.
type Settings struct {
	Timeout     time.Duration `json:"timeout" min:"1"`     // of one attempt
	RetryFor    time.Duration `json:"retryFor"`            // from an event's first failure
	MaxInFlight int           `json:"maxInFlight" min:"1"` // requests to one webhook
}

// DefaultSettings returns the settings for an empty config.
func DefaultSettings() Settings {
	return Settings{Timeout: 10 * time.Second, RetryFor: 3 * 24 * time.Hour, MaxInFlight: 64}
}

// Options are the dependencies of a Dispatcher.
type Options struct {
	Settings  Settings
	NodeID    string
	Store     Store
	EventLog  *eventlog.Log
	Endpoints *endpoint.Registry
	Sender    *endpoint.Sender
	Log       *slog.Logger
	// EncodeRecord returns the JSON that the API shows for a record.
	EncodeRecord func(*record.Record) []byte
	// IsPresenceShared reports whether every node observes a device's presence. It must not block.
	IsPresenceShared func(device string) bool
}

// Counters are this node's totals.
type Counters struct {
	Delivered, Failed atomic.Int64 // attempts
	Lost              atomic.Int64 // events
	Backlog           atomic.Int64 // of the webhooks that this node delivers
}

// Dispatcher runs a worker for each webhook while its node holds the lease. It implements endpoint.Deliveries.
type Dispatcher struct {
	Counters Counters

	options          Options
	presence         *presenceWriter
	endpointsChanged chan struct{}
	stop             context.CancelFunc
	running          sync.WaitGroup
}

// Start returns a running Dispatcher. Without a webhook, it runs no query.
func Start(options Options) *Dispatcher {
	d := &Dispatcher{options: options, endpointsChanged: make(chan struct{}, 1)}
	d.presence = newPresenceWriter(&d.options, &d.Counters)
	options.Endpoints.OnChange(func() { workerpool.SendSignal(d.endpointsChanged) })
	ctx, cancel := context.WithCancel(context.Background())
	d.stop = cancel
	d.running.Go(func() { d.runElections(ctx) })
	d.running.Go(func() { d.presence.run(ctx) })
	return d
}

// Close waits briefly for the requests in flight, saves the checkpoints and releases the lease.
func (d *Dispatcher) Close() {
	d.stop()
	d.running.Wait()
}

// listDeliverable returns the webhooks whose requests this node can sign.
func (d *Dispatcher) listDeliverable() []*endpoint.Endpoint {
	webhooks := slices.Clone(d.options.Endpoints.List(endpoint.Webhook))
	return slices.DeleteFunc(webhooks, func(e *endpoint.Endpoint) bool { return e.SecretErr != nil })
}

func (d *Dispatcher) runElections(ctx context.Context) {
	lease := election.Lease{Store: d.options.Store, Name: "webhooks", Holder: d.options.NodeID}
	failures := failureLog{log: d.options.Log, message: "cannot acquire or release the lease for webhooks"}
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if len(d.listDeliverable()) > 0 {
			failures.report(ctx, lease.RunTerm(ctx, d.superviseWorkers))
			retry = time.After(election.RetryInterval)
		}
		select {
		case <-d.endpointsChanged:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// A workerHandle controls the worker of one webhook.
type workerHandle struct {
	changed chan struct{}
	cancel  context.CancelCauseFunc
}

// superviseWorkers returns once ctx has ended or no webhook remains.
func (d *Dispatcher) superviseWorkers(ctx context.Context) {
	d.presence.setLeader(true)
	defer d.presence.setLeader(false)
	var workers sync.WaitGroup
	defer workers.Wait()
	handles := map[string]workerHandle{}
	for ctx.Err() == nil {
		for _, webhook := range d.listDeliverable() {
			if _, isRunning := handles[webhook.ID]; !isRunning {
				workerCtx, cancel := context.WithCancelCause(ctx)
				handle := workerHandle{make(chan struct{}, 1), cancel}
				handles[webhook.ID] = handle
				workers.Go(func() { d.runWorker(workerCtx, webhook, handle.changed) })
			}
		}
		for id, handle := range handles {
			workerpool.SendSignal(handle.changed)
			if d.options.Endpoints.FindByID(id) == nil {
				handle.cancel(errDeleted)
				delete(handles, id)
			}
		}
		if len(handles) == 0 {
			return
		}
		select {
		case <-d.endpointsChanged:
		case <-ctx.Done():
		}
	}
}

// A failureLog logs the first of consecutive failures.
type failureLog struct {
	log       *slog.Logger
	message   string
	isFailing bool
}

func (l *failureLog) report(ctx context.Context, err error) {
	if err != nil && !l.isFailing && ctx.Err() == nil {
		l.log.Warn(l.message, "error", err)
	}
	l.isFailing = err != nil
}
