package broker

import (
	"maps"
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// A sessionRecord links a durable session to its row. It is guarded by applicationTable.mu.
type sessionRecord struct {
	id      string
	isNew   bool          // no change has been taken yet, so there is no row
	loading chan struct{} // set until the stored messages are restored, and then closed

	// What the last change has left in the row. savedState is nil if that is unknown.
	savedState         *brokerstate.SessionState
	savedSubscriptions []*subscription
}

// A sessionDelta is a brokerstate.SessionChange of any size, whose added messages are not yet converted.
type sessionDelta struct {
	brokerstate.SessionChange
	added []delivery
}

// syncRecordLocked creates or deletes the record of app, according to whether it is durable.
func (t *applicationTable) syncRecordLocked(app *applicationClient) {
	switch record := app.record; {
	case app.sessionExpiry > 0 && record == nil:
		app.record = &sessionRecord{id: auth.NewSecret(), isNew: true}
		app.session.sendQueue.startJournal()
	case app.sessionExpiry == 0 && record != nil:
		app.record = nil
		if !record.isNew && record.loading == nil { // otherwise finishLoading deletes the row
			t.queueChangeLocked(brokerstate.SessionChange{SessionID: record.id, IsDeleted: true})
		}
	}
}

func (t *applicationTable) queueChangeLocked(change brokerstate.SessionChange) {
	t.finalDeltas = append(t.finalDeltas, &sessionDelta{SessionChange: change})
}

// takeDeltas returns the changes to all durable sessions since its last call. The caller must store them.
func (t *applicationTable) takeDeltas() []*sessionDelta {
	t.mu.Lock()
	defer t.mu.Unlock()
	deltas := t.finalDeltas
	t.finalDeltas = nil
	for _, app := range t.byName {
		if app.record == nil || app.record.loading != nil {
			continue
		}
		delta := app.takeDeltaLocked(false)
		if delta.Session != nil || len(delta.added) > 0 || len(delta.RemovedSequences) > 0 {
			deltas = append(deltas, delta)
		}
	}
	return deltas
}

// takeDeltaLocked includes the ids of the client's incomplete QoS 2 messages only if isFinal. After a crash, an
// outdated id would make the broker discard a later message as a duplicate.
func (a *applicationClient) takeDeltaLocked(isFinal bool) *sessionDelta {
	record := a.record
	delta := &sessionDelta{SessionID: record.id, IsNew: record.isNew, IsReleased: isFinal}
	state := brokerstate.SessionState{ExpirySeconds: a.sessionExpiry.Seconds(), DisconnectedAt: a.disconnectedAt}
	delta.added, delta.RemovedSequences, state.InFlight = a.session.sendQueue.takeJournalChanges()
	if isFinal {
		a.session.mu.Lock()
		state.ReceivedIDs = slices.Collect(maps.Keys(a.session.receivedIDs))
		a.session.mu.Unlock()
	}
	subscriptions := a.session.listSubscriptions()
	saved := record.savedState
	includesSubscriptions := isFinal || saved == nil || !slices.Equal(subscriptions, record.savedSubscriptions)
	if !includesSubscriptions && saved.ExpirySeconds == state.ExpirySeconds &&
		saved.DisconnectedAt.Equal(state.DisconnectedAt) && slices.Equal(saved.InFlight, state.InFlight) {
		return delta
	}
	delta.Session = &brokerstate.Session{
		ID: record.id, Key: getKeyIdentity(a.key), ClientIDHash: a.name.clientIDHash, State: state,
	}
	if includesSubscriptions {
		delta.Session.Subscriptions = toStoredSubscriptions(subscriptions)
	}
	record.isNew = false
	record.savedState = &state
	record.savedSubscriptions = subscriptions
	return delta
}

// listDurableSessions returns the loaded sessions whose record's id satisfies matches.
func (t *applicationTable) listDurableSessions(matches func(id string) bool) (apps []*applicationClient) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, app := range t.byName {
		if app.record != nil && app.record.loading == nil && matches(app.record.id) {
			apps = append(apps, app)
		}
	}
	return apps
}

// releaseSessions removes the durable sessions whose id satisfies matches from this node, and queues their last
// changes. Their rows remain. A change to a session that another node has claimed is skipped by the store.
func (t *applicationTable) releaseSessions(matches func(id string) bool, reason *ReasonError) {
	for _, app := range t.listDurableSessions(matches) {
		if current, c := t.findSession(app.name); current == app && c != nil {
			c.close(reason)
		}
		t.broker.wills.cancelWills(willOwner{application: app}, auth.Hash{})
		t.mu.Lock()
		if app.record != nil {
			t.finalDeltas = append(t.finalDeltas, app.takeDeltaLocked(true))
			app.record = nil
			t.deleteSessionLocked(app)
		}
		t.mu.Unlock()
		t.endSession(app, reason) // closes a connection that has resumed the session meanwhile
	}
}
