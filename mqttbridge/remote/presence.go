package remote

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/profile"
)

const (
	// maxPresenceBytes bounds the memory that the broker's other clients can fill. An evicted presence is unknown.
	maxPresenceBytes = 128 << 20
	// The approximate memory of an entry in a cache, of a presence, and of its expiryTimer.
	cacheEntryBytes  = 128
	presenceBytes    = 112
	expiryTimerBytes = 176
)

// A deviceKey identifies a device by its topics. Presence is cached under it, because presence is often published
// before the device is registered or called.
type deviceKey struct {
	profile *profile.Profile
	name    string
}

// A presence is immutable once it is in the cache, except for its atomic fields.
type presence struct {
	key          deviceKey
	isOnline     bool
	isInferred   bool // from a live message on a reply topic, while the presence topic said offline
	isAmbiguous  bool // that message may have been a cached state, so the presence is unknown
	registration atomic.Int32
	isSuspect    atomic.Bool // it is offline, and the broker may have dropped a later message
	since        time.Time
	settledAt    time.Time   // zero unless a live message set online
	expiryTimer  *time.Timer // nil unless the message has an expiry
}

func (state *presence) sizeBytes() uint32 {
	size := cacheEntryBytes + presenceBytes + len(state.key.name)
	if state.expiryTimer != nil {
		size += expiryTimerBytes
	}
	return uint32(size)
}

func newPresenceCache(onEviction func()) *otter.Cache[deviceKey, *presence] {
	return otter.Must(&otter.Options[deviceKey, *presence]{
		MaximumWeight: maxPresenceBytes,
		Weigher:       func(_ deviceKey, state *presence) uint32 { return state.sizeBytes() },
		OnAtomicDeletion: func(event otter.DeletionEvent[deviceKey, *presence]) {
			if timer := event.Value.expiryTimer; timer != nil {
				timer.Stop()
			}
			if event.WasEvicted() {
				onEviction()
			}
		},
	})
}

// listParentsWithPresence is listParents without the bridges whose profile has no presence topic.
func (t *Transport) listParentsWithPresence(child deviceKey) []deviceKey {
	return slices.DeleteFunc(t.listParents(child), func(parent deviceKey) bool { return !parent.profile.HasPresence() })
}

// findParentPresence returns the presence of the nearest bridge above child that has one, or nil.
func (t *Transport) findParentPresence(child deviceKey) *presence {
	for _, parent := range t.listParentsWithPresence(child) {
		if state, known := t.presence.GetIfPresent(parent); known {
			return state
		}
	}
	return nil
}

// resolvePresence combines a device's presence with its bridge's. It returns nil if the presence is unknown.
func (t *Transport) resolvePresence(key deviceKey) *presence {
	own, _ := t.presence.GetIfPresent(key)
	parent := t.findParentPresence(key)
	switch {
	case parent != nil && (own == nil || !parent.isOnline):
		return parent
	case own == nil || own.isAmbiguous:
		return nil
	case parent == nil || !own.isOnline:
		return own
	}
	return &presence{
		key: key, isOnline: true, since: timeutil.SelectLater(own.since, parent.since),
		settledAt: timeutil.SelectLater(own.settledAt, parent.settledAt),
	}
}

// describeOffline names the topic, and the bridge if there is one, that makes the device with this key offline.
func (t *Transport) describeOffline(key deviceKey, state *presence) string {
	source := state.key
	reason := source.profile.PresenceTopic(source.name) + " has said offline"
	if source == key {
		return reason
	}
	bridgeName := source.name
	if bridge := t.findPresenceOwner(source); bridge != nil {
		bridgeName = bridge.ID
	}
	return fmt.Sprintf("its bridge %q is offline: %s", bridgeName, reason)
}

func (t *Transport) findPresenceOwner(key deviceKey) *registry.Device {
	return t.findDevice(key, key.profile.PresenceTopic(key.name))
}

// recordPresence handles a message that c has received on a presence topic.
func (t *Transport) recordPresence(c *connection, key deviceKey, m *inboundMessage) {
	key.name = strings.Clone(key.name)
	if device := t.findPresenceOwner(key); device != nil {
		t.bridge.Trace(device.ID, transport.In, transport.Publish, &m.Message)
	}
	var lookup *presenceLookup
	if m.isRetained {
		lookup = c.lookups.findForRetained(key)
	}
	isChanged := t.storePresence(c, key, m, lookup != nil)
	if isChanged {
		t.notifyPresence(key)
	}
	if lookup != nil {
		lookup.complete()
	}
}

// storePresence reports whether m changed the cache.
func (t *Transport) storePresence(c *connection, key deviceKey, m *inboundMessage, isFromLookup bool) bool {
	t.presenceMu.Lock()
	defer t.presenceMu.Unlock()
	online, known := key.profile.ParsePresence(m.Payload)
	previous, _ := t.presence.GetIfPresent(key)
	isDropped := isFromLookup && known && online && previous != nil && previous.isSuspect.Load()
	switch {
	case isDropped: // m stands for the live message
	case isFromLookup && previous != nil:
		return false // a live message has overtaken it
	case m.isRetained && known && previous != nil && (previous.isInferred || previous.isOnline == online):
		return false // a repeated subscription has replayed it
	case !known:
		t.presence.Invalidate(key)
		c.lookups.withoutRetained.Set(key, struct{}{}) // a lookup could restore an older value
		return previous != nil
	}
	// Each live announcement counts as a new connection, since the will before it may have been missed.
	state := &presence{key: key, isOnline: online, since: time.Now()}
	if isFromLookup && !isDropped {
		state.since = c.since // as if the wildcard subscription had delivered it, so that it is no new connection
	}
	if previous != nil {
		state.registration.Store(previous.registration.Load())
	}
	if online && (!m.isRetained || isDropped) {
		state.settledAt = state.since.Add(t.getSettleTime(key))
		if previous != nil && previous.settledAt.After(state.since) {
			state.settledAt = previous.settledAt // otherwise a frequent heartbeat would delay commands indefinitely
		}
	}
	if !m.expiresAt.IsZero() {
		state.expiryTimer = time.AfterFunc(time.Until(m.expiresAt), func() { t.expirePresence(state) })
	}
	t.presence.Set(key, state)
	return true
}

func (t *Transport) getSettleTime(key deviceKey) time.Duration {
	return cmp.Or(key.profile.SettleTime(), t.settings.SettleTime)
}

func (t *Transport) expirePresence(state *presence) {
	t.presenceMu.Lock()
	current, _ := t.presence.GetIfPresent(state.key)
	if current == state {
		t.presence.Invalidate(state.key)
	}
	t.presenceMu.Unlock()
	if current == state {
		t.notifyPresence(state.key)
	}
}

// recordActivity handles a live message on a reply topic, which overrides an offline value of the device
// and of its bridge.
func (t *Transport) recordActivity(key deviceKey) {
	bridgeIsStarting := false
	if parent := t.findParentPresence(key); parent != nil {
		bridgeIsStarting = !parent.isInferred && !parent.settledAt.IsZero() &&
			time.Since(parent.since) < profile.BridgeStartupTime
		t.overrideOffline(parent, false)
	}
	if state, known := t.presence.GetIfPresent(key); known {
		t.overrideOffline(state, bridgeIsStarting)
	}
}

func (t *Transport) overrideOffline(state *presence, ambiguous bool) {
	if state.isOnline {
		return
	}
	next := &presence{key: state.key, isOnline: !ambiguous, isInferred: true, isAmbiguous: ambiguous, since: time.Now()}
	next.settledAt = next.since.Add(t.getSettleTime(state.key))
	t.presenceMu.Lock()
	t.presence.Set(state.key, next)
	t.presenceMu.Unlock()
	t.notifyPresence(state.key)
}

func (t *Transport) notifyPresence(key deviceKey) {
	if device := t.findPresenceOwner(key); device != nil {
		t.bridge.NotifyUnverifiedPresence(device.ID)
	}
	t.notifyChildren(key)
}
