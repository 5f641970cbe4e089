package webhook

import (
	"context"
	"encoding/json/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/base/election"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/eventlog"
)

const (
	maxQueuedChanges   = 100_000
	maxChangesPerWrite = 512
	// standbyDuration covers the time from a leader's loss to the next election.
	standbyDuration = election.TTL + 2*election.RetryInterval
)

// A presenceChange is the data of a presence event.
type presenceChange struct {
	Device string    `json:"device"`
	At     time.Time `json:"at"`
	Online bool      `json:"online"`
}

// A presenceWriter appends changes of presence to the event log in the background. Of the changes that every node
// observes, only the leader appends any.
type presenceWriter struct {
	options        *Options
	counters       *Counters
	enqueued       chan struct{}
	lossLogLimiter rate.Sometimes

	mu           sync.Mutex
	isLeader     bool
	queue        []presenceChange
	standby      []presenceChange // the recent shared changes, which this node appends if it becomes the leader
	droppedCount int64
}

func newPresenceWriter(options *Options, counters *Counters) *presenceWriter {
	return &presenceWriter{
		options: options, counters: counters, enqueued: make(chan struct{}, 1),
		lossLogLimiter: rate.Sometimes{Interval: lossLogInterval},
	}
}

// NotifyPresenceChanged logs a change that this node has observed, if a webhook subscribes to it. It does not block.
func (d *Dispatcher) NotifyPresenceChanged(device string, online bool) {
	subscribes := func(e *endpoint.Endpoint) bool { return e.Subscribes(endpoint.EventPresence, device) }
	if slices.ContainsFunc(d.options.Endpoints.List(endpoint.Webhook), subscribes) {
		change := presenceChange{
			Device: strings.Clone(device), // it may point into a packet buffer
			At:     time.Now().UTC().Truncate(time.Microsecond), Online: online,
		}
		d.presence.enqueue(change, d.options.IsPresenceShared(device))
	}
}

func (p *presenceWriter) enqueue(change presenceChange, isShared bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case isShared && !p.isLeader:
		p.standby = append(p.standby, change)
		p.trimStandbyLocked()
		return
	case len(p.queue) < maxQueuedChanges:
		p.queue = append(p.queue, change)
	default:
		p.droppedCount++
	}
	workerpool.SendSignal(p.enqueued)
}

func (p *presenceWriter) trimStandbyLocked() {
	for len(p.standby) > maxQueuedChanges || len(p.standby) > 0 && time.Since(p.standby[0].At) > standbyDuration {
		p.standby = p.standby[1:]
	}
}

func (p *presenceWriter) setLeader(isLeader bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isLeader = isLeader
	p.trimStandbyLocked()
	count := min(len(p.standby), maxQueuedChanges-len(p.queue))
	p.queue = append(p.queue, p.standby[:count]...)
	p.droppedCount += int64(len(p.standby) - count)
	p.standby = nil
	workerpool.SendSignal(p.enqueued)
}

// run appends once more after ctx has ended, since a shutdown disconnects the devices.
func (p *presenceWriter) run(ctx context.Context) {
	failures := failureLog{log: p.options.Log, message: "cannot append presence events to the event log"}
	for isLast := false; !isLast; {
		select {
		case <-p.enqueued:
		case <-ctx.Done():
			isLast = true
		}
		err := p.flush()
		failures.report(context.WithoutCancel(ctx), err)
		if err != nil {
			timeutil.Sleep(ctx, storeRetryDelay)
			workerpool.SendSignal(p.enqueued)
		}
	}
}

func (p *presenceWriter) flush() error {
	for writtenCount := 0; ; {
		changes, droppedCount := p.advanceQueue(writtenCount)
		if droppedCount > 0 {
			p.counters.Lost.Add(droppedCount)
			p.lossLogLimiter.Do(func() {
				p.options.Log.Error("presence events were lost, because the database is too slow", "count", droppedCount)
			})
		}
		if len(changes) == 0 {
			return nil
		}
		if err := p.appendChanges(changes); err != nil {
			return err
		}
		writtenCount = len(changes)
	}
}

// advanceQueue removes the first writtenCount changes, and returns the next ones without removing them.
func (p *presenceWriter) advanceQueue(writtenCount int) (changes []presenceChange, droppedCount int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = p.queue[writtenCount:]
	if len(p.queue) == 0 {
		p.queue = nil
	}
	droppedCount = p.droppedCount
	p.droppedCount = 0
	return p.queue[:min(len(p.queue), maxChangesPerWrite)], droppedCount
}

func (p *presenceWriter) appendChanges(changes []presenceChange) error {
	entries := make([]*eventlog.Entry, len(changes))
	for i, change := range changes {
		payload, err := json.Marshal(change)
		if err != nil {
			return err
		}
		entries[i] = &eventlog.Entry{Type: eventlog.TypePresence, Time: change.At, Device: change.Device, Payload: payload}
	}
	return p.options.EventLog.Append(entries...)
}
