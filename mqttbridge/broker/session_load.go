package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// A sessionLoad is a stored session that this node is acquiring.
type sessionLoad struct {
	listed *brokerstate.Session // as it was before the claim
	app    *applicationClient   // nil if the row is to be deleted
	record *sessionRecord

	claimed  *brokerstate.Session // nil unless this node holds the row
	messages []*brokerstate.QueuedMessage
}

// beginLoading adds a session that queues new messages for stored. It returns nil if stored cannot be loaded now.
func (t *applicationTable) beginLoading(stored *brokerstate.Session) *sessionLoad {
	key := t.broker.findKeyByIdentity(stored.Key)
	name := sessionName{stored.Key.Name, stored.ClientIDHash}
	load := &sessionLoad{listed: stored}
	t.mu.Lock()
	defer t.mu.Unlock()
	existing := t.byName[name]
	switch {
	case stored.IsOrphan:
		return load
	case key == nil || (existing != nil && (!existing.belongsTo(key) || existing.hasRecordLocked(stored.ID))):
		return nil
	case existing != nil: // the client has since started another session
		return load
	}
	app := t.addSessionLocked(key, name)
	load.app = app
	load.record = &sessionRecord{id: stored.ID, loading: make(chan struct{})}
	app.record = load.record
	app.session.sendQueue.startJournal()
	t.setSessionExpiryLocked(app, time.Second) // finishLoading sets the actual value, and starts the timer
	app.session.restoreSubscriptions(stored.Subscriptions)
	return load
}

func (a *applicationClient) hasRecordLocked(id string) bool {
	return a.record != nil && a.record.id == id
}

// finishLoading restores the session of load. After loadErr it leaves the row for a later attempt.
func (t *applicationTable) finishLoading(load *sessionLoad, loadErr error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	app := load.app
	isRestored := false
	if app != nil {
		defer close(load.record.loading)
		if loadErr == nil && load.claimed != nil && app.record == load.record {
			isRestored = app.restoreSessionLocked(load)
		}
		if !isRestored {
			t.deleteSessionLocked(app)
		}
		load.record.loading = nil
	}
	if loadErr != nil {
		t.queueChangeLocked(brokerstate.SessionChange{SessionID: load.listed.ID, IsReleased: true})
	} else if load.claimed != nil && !isRestored {
		t.queueChangeLocked(brokerstate.SessionChange{SessionID: load.listed.ID, IsDeleted: true})
	}
}

// restoreSessionLocked returns false if the session has expired. One that was connected when its holder crashed starts
// to expire now.
func (a *applicationClient) restoreSessionLocked(load *sessionLoad) (isRestored bool) {
	state := load.claimed.State
	expiry := min(a.broker.SessionExpiry, time.Duration(state.ExpirySeconds*float64(time.Second)))
	disconnectedAt := cmp.Or(state.DisconnectedAt, time.Now())
	if time.Since(disconnectedAt) >= expiry {
		return false
	}
	s := a.session
	if subscriptions := load.claimed.Subscriptions; !slices.Equal(subscriptions, load.listed.Subscriptions) {
		for _, sub := range load.listed.Subscriptions {
			_ = s.unsubscribe(sub.Filter)
		}
		s.restoreSubscriptions(subscriptions)
	}
	if len(s.listSubscriptions()) < len(load.claimed.Subscriptions) {
		// Its client gets Session Present 0, and so learns from a SUBACK which filter is rejected.
		a.broker.Log.Warn("dropped an application's MQTT session",
			"key", a.key.Name, "reason", "a stored subscription is no longer allowed, or exceeds a limit")
		return false
	}
	var deliveries []*delivery
	for _, m := range load.messages {
		deliveries = append(deliveries, a.fromQueuedMessage(m))
	}
	s.sendQueue.restoreDeliveries(deliveries, state.InFlight)
	for _, packetID := range state.ReceivedIDs {
		s.recordReceivedID(packetID)
	}
	a.broker.applications.setSessionExpiryLocked(a, expiry)
	a.startExpiryLocked(disconnectedAt)
	a.syncSubscriptionsAsync()
	return true
}

// waitForSession waits while the session with name is loading, and reports whether this node then has it.
func (t *applicationTable) waitForSession(ctx context.Context, name sessionName) (isLocal bool, err error) {
	for {
		t.mu.Lock()
		app, isLocal := t.byName[name]
		var loading chan struct{}
		if isLocal && app.record != nil {
			loading = app.record.loading
		}
		t.mu.Unlock()
		if loading == nil {
			return isLocal, nil
		}
		select {
		case <-loading:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}
