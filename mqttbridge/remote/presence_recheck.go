package remote

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
)

// A broker drops messages without notice while its queue for the gateway is full. If one of them is a device's online,
// that device would stay offline until it reconnects. So after a burst that may have filled the queue, the retained
// presence of each offline device is looked up again.

const (
	// burstMessageCount is half of Mosquitto's default max_queued_messages, so that a full queue holds a whole count.
	burstMessageCount = 500
	maxBurstDuration  = 2 * time.Second

	burstPollInterval = time.Second
	// maxRecheckDelay bounds the wait for the end of a burst, during which the broker may drop the lookups' packets too.
	maxRecheckDelay = time.Minute
	// A pause of recheckPauseFactor times its duration follows a recheck, which bounds the load on the broker.
	recheckPauseFactor = 10
)

// A burstDetector counts the live messages that no call awaits. The permits bound the others.
type burstDetector struct {
	messageCount atomic.Int64
	countStart   atomic.Pointer[time.Time] // of the current burstMessageCount messages
	lastBurstAt  atomic.Pointer[time.Time] // nil until there has been one
}

func (d *burstDetector) countMessage() {
	switch d.messageCount.Add(1) % burstMessageCount {
	case 1:
		d.countStart.Store(new(time.Now()))
	case 0:
		if time.Since(*d.countStart.Load()) < maxBurstDuration {
			d.lastBurstAt.Store(new(time.Now()))
		}
	}
}

// hasBurstSince reports whether a burst has been counted after start.
func (d *burstDetector) hasBurstSince(start time.Time) bool {
	burstAt := d.lastBurstAt.Load()
	return burstAt != nil && !burstAt.Before(start)
}

// waitForBurstEnd blocks until a burst after start has ended or has lasted for maxRecheckDelay, or until ctx is done.
func (d *burstDetector) waitForBurstEnd(ctx context.Context, start time.Time) {
	for ctx.Err() == nil && !d.hasBurstSince(start) {
		timeutil.Sleep(ctx, burstPollInterval)
	}
	ctx, cancel := context.WithTimeout(ctx, maxRecheckDelay)
	defer cancel()
	for ctx.Err() == nil && d.hasBurstSince(time.Now().Add(-maxBurstDuration)) {
		timeutil.Sleep(ctx, burstPollInterval)
	}
}

func (t *Transport) runRecheckLoop(c *connection) {
	var recheckedAt time.Time
	for c.ctx.Err() == nil {
		c.bursts.waitForBurstEnd(c.ctx, recheckedAt)
		recheckedAt = time.Now()
		t.recheckOfflineDevices(c)
		timeutil.Sleep(c.ctx, recheckPauseFactor*time.Since(recheckedAt))
	}
}

// recheckOfflineDevices runs one lookup at a time, which leaves the other lookup workers to calls.
func (t *Transport) recheckOfflineDevices(c *connection) {
	for key, state := range t.presence.All() {
		if c.ctx.Err() != nil || !c.supportsRetained || t.areLookupsDisabled() {
			return
		}
		if state.isOnline || state.isAmbiguous {
			continue
		}
		state.isSuspect.Store(true)
		c.lookups.withoutRetained.Set(key, struct{}{}) // so that findForRetained recognizes a late response
		if lookup := c.lookups.enqueue(key); lookup != nil {
			select {
			case <-lookup.done:
			case <-c.ctx.Done():
			}
		}
	}
}
