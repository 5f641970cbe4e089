package remote

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
)

// RabbitMQ and AWS IoT Core send a retained message only to a subscription without wildcards. A presence lookup
// subscribes briefly to the exact presence topic of a called device. One lookup for each connection is enough, since
// the wildcard subscription delivers later changes.

const (
	// lookupWorkerCount is the most subscriptions that lookups hold. AWS and Azure allow a connection 50.
	lookupWorkerCount = 8
	maxQueuedLookups  = 1 << 15
	// maxLookupWait bounds the delay of a call, which is also at most a quarter of its remaining time.
	maxLookupWait = time.Second
	// retainedDelay is how long a broker that does not keep order may take to send a retained message.
	retainedDelay = 250 * time.Millisecond
	// After maxEmptyLookups lookups of which none has found a message, ordinary calls no longer wait for theirs.
	maxEmptyLookups = 32
	// maxLookupLosses is how often the broker may close the connection during a lookup before lookups stop.
	maxLookupLosses     = 3
	maxLookupCacheBytes = 32 << 20
)

// A presenceLookup reads the retained message on one presence topic.
type presenceLookup struct {
	key      deviceKey
	done     chan struct{} // is closed once the presence cache has the message, if there is one
	complete func()        // closes done, once
}

// presenceLookups is the state of one connection's lookups.
type presenceLookups struct {
	queue   chan *presenceLookup
	pending sync.Map // deviceKey → *presenceLookup; bounded by the capacity of queue
	// withoutRetained holds the keys whose presence is unknown although the connection is up to date on them.
	withoutRetained *otter.Cache[deviceKey, struct{}]

	wildcardsGetRetained atomic.Bool // a retained message has arrived without a lookup
	hasFoundRetained     atomic.Bool
	emptyCount           atomic.Int64
}

func newPresenceLookups() *presenceLookups {
	return &presenceLookups{
		queue: make(chan *presenceLookup, maxQueuedLookups),
		withoutRetained: otter.Must(&otter.Options[deviceKey, struct{}]{
			MaximumWeight: maxLookupCacheBytes,
			Weigher:       func(key deviceKey, _ struct{}) uint32 { return uint32(cacheEntryBytes + len(key.name)) },
		}),
	}
}

// startLookups returns the pending lookups for the device with this key and for its bridges. It never blocks.
func (t *Transport) startLookups(c *connection, key deviceKey) (started []*presenceLookup) {
	lookups := c.lookups
	isCacheComplete := lookups.wildcardsGetRetained.Load() && !t.hasEvictedPresence.Load()
	if isCacheComplete || !c.supportsRetained || !key.profile.HasPresence() || t.areLookupsDisabled() {
		return nil
	}
	for _, key := range append(t.listParentsWithPresence(key), key) {
		if _, isAbsent := lookups.withoutRetained.GetIfPresent(key); isAbsent {
			continue
		}
		if _, isKnown := t.presence.GetIfPresent(key); isKnown {
			continue
		}
		if lookup := lookups.enqueue(key); lookup != nil {
			started = append(started, lookup)
		}
	}
	return started
}

// enqueue returns the pending lookup of key, or nil if the queue is full.
func (lookups *presenceLookups) enqueue(key deviceKey) *presenceLookup {
	done := make(chan struct{})
	lookup := &presenceLookup{key: key, done: done, complete: sync.OnceFunc(func() { close(done) })}
	earlier, isPending := lookups.pending.LoadOrStore(key, lookup)
	if isPending {
		return earlier.(*presenceLookup)
	}
	select {
	case lookups.queue <- lookup:
		return lookup
	default:
		lookups.pending.Delete(key)
		lookup.complete()
		return nil
	}
}

// isWorthWaiting is false for a fleet that publishes no presence, whose first calls would be delayed for nothing.
func (lookups *presenceLookups) isWorthWaiting() bool {
	return lookups.hasFoundRetained.Load() || lookups.emptyCount.Load() < maxEmptyLookups
}

// findForRetained returns the pending lookup that a retained message for key responds to, or nil.
func (lookups *presenceLookups) findForRetained(key deviceKey) *presenceLookup {
	if lookup, isPending := lookups.pending.Load(key); isPending {
		lookups.hasFoundRetained.Store(true)
		return lookup.(*presenceLookup)
	}
	// A bridge's presence has an exact subscription of its own.
	if _, isLate := lookups.withoutRetained.GetIfPresent(key); !isLate && !key.profile.IsBridge() {
		lookups.wildcardsGetRetained.Store(true)
	}
	return nil
}

func waitForLookups(ctx context.Context, lookups []*presenceLookup, deadline time.Time) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for _, lookup := range lookups {
		select {
		case <-lookup.done:
		case <-ctx.Done():
		}
	}
}

// areLookupsDisabled is true once the broker is suspected of closing the connection for a subscription that its ACL
// denies.
func (t *Transport) areLookupsDisabled() bool {
	lossCount := t.lookupLossCount.Load()
	return lossCount >= maxLookupLosses || (lossCount > 0 && !t.hasGrantedLookup.Load())
}

func (t *Transport) runLookupWorker(c *connection) {
	var next *presenceLookup
	for c.ctx.Err() == nil {
		if next == nil {
			next = c.lookups.takeNext(c.ctx)
			continue
		}
		next = t.runLookup(c, next)
	}
}

// takeNext returns nil if ctx ends first.
func (lookups *presenceLookups) takeNext(ctx context.Context) *presenceLookup {
	select {
	case lookup := <-lookups.queue:
		return lookup
	case <-ctx.Done():
		return nil
	}
}

// runLookup keeps its subscription for retainedDelay after completing lookup, or until it has taken the next one.
func (t *Transport) runLookup(c *connection, lookup *presenceLookup) (next *presenceLookup) {
	lookups := c.lookups
	filter := lookup.key.profile.PresenceTopic(lookup.key.name)
	isSubscribed := t.subscribeForLookup(c, filter)
	if isSubscribed {
		c.waitForRetained(lookup)
	}
	if _, isKnown := t.presence.GetIfPresent(lookup.key); !isKnown {
		lookups.withoutRetained.Set(lookup.key, struct{}{})
		lookups.emptyCount.Add(1)
	}
	lookup.complete()
	if isSubscribed {
		ctx, cancel := context.WithTimeout(c.ctx, retainedDelay)
		next = lookups.takeNext(ctx)
		cancel()
		t.unsubscribeAfterLookup(c, lookup.key, filter)
	}
	lookups.pending.Delete(lookup.key)
	return next
}

// waitForRetained returns once the retained message for the subscription of lookup has been handled, if there is one.
func (c *connection) waitForRetained(lookup *presenceLookup) {
	if err := c.roundTrip(); err != nil {
		c.cancel(err) // before the lookup completes, so that its commands fail as not sent
		return
	}
	if c.lookups.hasFoundRetained.Load() && !c.lookups.wildcardsGetRetained.Load() {
		waitForLookups(c.ctx, []*presenceLookup{lookup}, time.Now().Add(retainedDelay))
	}
	ctx, cancel := context.WithTimeout(c.ctx, retainedDelay)
	defer cancel()
	c.socket.reader.waitUntilHandled(ctx)
}

func (t *Transport) subscribeForLookup(c *connection, filter string) (isSubscribed bool) {
	if c.ctx.Err() != nil {
		return false
	}
	err := c.requestWithTimeout(c.subscribe, filter)
	switch {
	case err == nil:
		t.hasGrantedLookup.Store(true)
	case isRejection(err):
		c.lookupRejectionLogged.Do(func() {
			t.log.Warn("a presence lookup was refused", "broker", t.address, "filter", filter, "error", err)
		})
	case c.isClosedByBroker(err):
		c.lookupLossCounted.Do(func() {
			t.lookupLossCount.Add(1)
			t.log.Warn("the broker closed the connection during a presence lookup", "broker", t.address,
				"filter", filter, "lookupsDisabled", t.areLookupsDisabled())
		})
		c.cancel(err) // before the lookup completes, so that its commands fail as not sent
	}
	return err == nil || errors.Is(err, context.DeadlineExceeded) // a late SUBACK may yet grant it
}

// unsubscribeAfterLookup keeps the subscription to a bridge's presence if a subscriptionGroup has the same one.
func (t *Transport) unsubscribeAfterLookup(c *connection, key deviceKey, filter string) {
	if key.profile.IsBridge() {
		t.subscribeMu.Lock()
		defer t.subscribeMu.Unlock()
		if slices.Contains(c.filters, filter) {
			return
		}
	}
	if err := c.requestWithRetry(c.unsubscribe, filter); err != nil {
		c.cancel(err)
	}
}
