package remote

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge"
)

// An InvokeLock selects the one node of a cluster that subscribes to the invoke topics.
//
// A node subscribes only after it has acquired the lock, and handles a message only while it holds the lock. A message
// that one holder handles was therefore published before the next holder subscribed, so no message is handled twice.
// Unlike a shared subscription, this works on every broker.
type InvokeLock interface {
	// RunWhileHeld acquires the lock, calls run, and releases the lock. If the lock is not available, it only waits until
	// another attempt is worthwhile. The context of run ends with ctx, or after the lock is lost. isHeld is exact, and
	// does not block.
	RunWhileHeld(ctx context.Context, run func(ctx context.Context, isHeld func() bool))
}

// maxInvokeLosses is how many connections in a row the broker may close at the subscription to the invoke topics, as
// some do for a filter that their ACL denies, before the gateway stops requesting it.
const maxInvokeLosses = 3

// invocationState is a Transport's state for calls from devices.
type invocationState struct {
	lock   InvokeLock                  // nil on a single node
	isHeld atomic.Pointer[func() bool] // nil unless this node has acquired lock

	lockContext context.Context // ends when the node stops contending for lock
	releaseLock context.CancelFunc

	verifiers       *workerpool.Pool
	unverifiedBytes limit.Budget

	// Guarded by Transport.subscribeMu.
	lossCount          int
	hasLoggedRejection bool
}

func (s *invocationState) init() {
	const verifierCount = 4
	s.verifiers = workerpool.New(verifierCount)
	s.unverifiedBytes.Resize(maxUnverifiedBytes)
	s.lockContext, s.releaseLock = context.WithCancel(context.Background())
}

// mayHandleInvocations reports whether this node is the one that handles calls from devices.
func (t *Transport) mayHandleInvocations() bool {
	isHeld := t.invocations.isHeld.Load()
	return t.invocations.lock == nil || (isHeld != nil && (*isHeld)())
}

// SetInvokeLock makes t one of several Transports on a broker. Call it before Start.
func (t *Transport) SetInvokeLock(lock InvokeLock) { t.invocations.lock = lock }

// ReleaseInvokeLock leaves the calls from devices to the other nodes from now on.
func (t *Transport) ReleaseInvokeLock() { t.invocations.releaseLock() }

// startInvocations subscribes c to the invoke topics: now on a single node, and otherwise whenever it holds the lock.
func (t *Transport) startInvocations(c *connection) {
	switch {
	case t.bridge.Inbound == nil:
	case t.invocations.lock == nil:
		t.setInvokeSubscriptions(c, true)
	default:
		c.running.Go(func() { t.runInvokeLockLoop(c) })
	}
}

func (t *Transport) runInvokeLockLoop(c *connection) {
	state := &t.invocations
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	stop := context.AfterFunc(state.lockContext, cancel)
	defer stop()
	for ctx.Err() == nil {
		state.lock.RunWhileHeld(ctx, func(heldCtx context.Context, isHeld func() bool) {
			// A reply filter may cover the invoke topics, and the previous holder may have handled its queued messages.
			if err := c.roundTrip(); err != nil {
				c.cancel(err)
				return
			}
			c.socket.reader.waitUntilHandled(c.ctx)
			state.isHeld.Store(&isHeld)
			t.setInvokeSubscriptions(c, true)
			t.log.Info("this node receives the calls from devices", "broker", t.address)
			<-heldCtx.Done()
			t.setInvokeSubscriptions(c, false)
			c.socket.reader.waitUntilHandled(c.ctx)
			state.isHeld.Store(nil)
		})
	}
}

// setInvokeSubscriptions returns once the broker has acknowledged the change.
func (t *Transport) setInvokeSubscriptions(c *connection, isEnabled bool) {
	t.subscribeMu.Lock()
	defer t.subscribeMu.Unlock()
	c.receivesInvocations = isEnabled
	if isEnabled {
		t.subscribeInvokeFilters(c)
		return
	}
	for _, filter := range c.filters {
		if !isInvokeFilter(filter) {
			continue
		}
		if err := c.requestWithRetry(c.unsubscribe, filter); err != nil {
			c.cancel(err)
		}
	}
	c.filters = slices.DeleteFunc(c.filters, isInvokeFilter)
}

// subscribeInvokeFilters requests the invoke filters that c lacks. A rejection affects neither commands nor Ready. It
// requires t.subscribeMu.
func (t *Transport) subscribeInvokeFilters(c *connection) {
	state := &t.invocations
	if !c.receivesInvocations || state.lossCount >= maxInvokeLosses || c.ctx.Err() != nil {
		return
	}
	isSubscribed := func(filter string) bool { return isCoveredBy(c.filters, filter) }
	missing := slices.DeleteFunc(t.listInvokeFilters(), isSubscribed)
	if len(missing) == 0 {
		return
	}
	rejected, err := c.ensureSubscribed(missing)
	if c.isClosedByBroker(err) {
		state.lossCount++
	} else {
		state.lossCount = 0
	}
	if state.lossCount == maxInvokeLosses {
		t.log.Error("the broker closes the connection at the subscription to calls from devices, so they are not "+
			"received until the gateway restarts", "broker", t.address, "filters", missing)
	}
	if err != nil {
		c.cancel(err)
		return
	}
	rejection := t.newRejectionError(missing, rejected)
	if rejection != nil && !state.hasLoggedRejection {
		t.log.Warn("calls from devices are not received", "error", rejection)
	}
	state.hasLoggedRejection = rejection != nil
}

// listInvokeFilters returns a filter for each group of native devices.
func (t *Transport) listInvokeFilters() (filters []string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for key := range t.groups {
		if key.profile.Name == registry.DefaultProfile {
			filters = append(filters, mqttbridge.FormatInvokeFilter(key.prefix))
		}
	}
	return filters
}

func isInvokeFilter(filter string) bool {
	return strings.HasSuffix(filter, mqttbridge.InvokeFilterSuffix)
}

// selectSubscriptionQoS requests QoS 1 only for the invoke topics, where a message's QoS shows whether its device may
// have retransmitted it. Within one clean session, QoS 1 would otherwise only limit the message rate.
func selectSubscriptionQoS(filter string) byte {
	if isInvokeFilter(filter) {
		return 1
	}
	return 0
}
