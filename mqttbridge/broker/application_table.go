package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// A sessionName scopes a client id to its key, so that one key cannot take over another's session.
type sessionName struct {
	keyName      string
	clientIDHash auth.Hash
}

// An applicationTable holds the sessions of applications.
type applicationTable struct {
	broker     *Broker
	takeoverMu sync.Mutex // serializes connectApplication, which closes a superseded connection outside mu

	mu           sync.Mutex
	byName       map[sessionName]*applicationClient
	usageByKey   map[brokerstate.Key]*keyUsage
	finalDeltas  []*sessionDelta // the unsaved changes of sessions that are no longer in byName
	durableCount int             // sessions with a sessionExpiry
}

// connectApplication completes the handshake of c, which has authenticated with key.
func (t *applicationTable) connectApplication(c *conn, key *auth.Key, connect *packets.Packet) error {
	b := t.broker
	if err := key.CheckRead(); err != nil {
		return NewReasonError(packets.ErrNotAuthorized, "%v", err)
	}
	if connect.Connect.ClientIdentifier == "" && !connect.Connect.Clean && c.version != mqtt5 {
		return NewReasonError(packets.ErrClientIdentifierNotValid, "a persistent session needs a client id")
	}
	name := sessionName{key.Name, auth.HashSecret(cmp.Or(connect.Connect.ClientIdentifier, auth.NewSecret()))}
	c.outboundAliases = newOutboundAliases(connect.Properties.TopicAliasMaximum)
	c.will = extractWill(connect)
	if c.will != nil {
		acl := applicationClient{broker: b, key: key}
		if rejection := acl.authorizeWill(&c.will.Message); rejection != nil {
			return NewReasonError(packets.ErrNotAuthorized, "the will is rejected: %s", rejection.text)
		}
	}
	if rejection := t.acquireStoredSession(c, key, name, connect); rejection != nil {
		return rejection
	}

	t.takeoverMu.Lock()
	defer t.takeoverMu.Unlock()
	previous, previousConn := t.findSession(name)
	if previous != nil && (connect.Connect.Clean || !previous.belongsTo(key)) {
		t.endSession(previous, errTakenOver)
	} else if previousConn != nil {
		previousConn.close(errTakenOver)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	app, isSessionPresent := t.byName[name]
	if !isSessionPresent {
		app = t.addSessionLocked(key, name)
	}
	if rejection := t.attachConnLocked(app, c, key, connect, isSessionPresent); rejection != nil {
		if !isSessionPresent {
			t.deleteSessionLocked(app)
		}
		return rejection
	}
	return nil
}

// acquireStoredSession moves the session of connect to this node. A clean session does not depend on the database.
func (t *applicationTable) acquireStoredSession(
	c *conn, key *auth.Key, name sessionName, connect *packets.Packet,
) *ReasonError {
	b := t.broker
	if !b.isClusterNode() || connect.Connect.ClientIdentifier == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), (b.ConnectTimeout-time.Since(c.connectedAt))/2)
	defer cancel()
	if err := b.persistence.adopter.acquireByName(ctx, key, name); err != nil && !connect.Connect.Clean {
		return NewReasonError(packets.ErrServerUnavailable, "cannot load the session: %v", err)
	}
	return nil
}

// attachConnLocked makes c, which has authenticated with key, the connection of app, and queues its CONNACK.
func (t *applicationTable) attachConnLocked(
	app *applicationClient, c *conn, key *auth.Key, connect *packets.Packet, isSessionPresent bool,
) *ReasonError {
	b := t.broker
	sessionExpiry := b.selectSessionExpiry(connect)
	access := key.Context()
	switch {
	case app.key.Lifetime().Err() != nil || (access.Err() != nil && !isSuspended(access)):
		return errBadCredentials
	case access.Err() != nil:
		return NewReasonError(packets.ErrServerUnavailable, "%v", context.Cause(access))
	case app.record != nil && app.record.loading != nil:
		return NewReasonError(packets.ErrServerUnavailable, "the session is being loaded; connect again")
	}
	if rejection := t.checkQuotasLocked(app, sessionExpiry > 0); rejection != nil {
		return rejection
	}
	c.session = app.session
	if rejection := b.registerConn(c); rejection != nil {
		return rejection
	}
	t.setSessionExpiryLocked(app, sessionExpiry)
	if app.conn == nil {
		app.usage.connectionCount++
	}
	app.conn = c
	app.disconnectedAt = time.Time{}
	app.watchAccessLocked(access, key, c)
	b.wills.cancelWills(willOwner{application: app}, auth.Hash{})
	app.session.sendQueue.attachConn(c, b.encodeConnack(connect, isSessionPresent, sessionExpiry), sessionExpiry > 0)
	app.syncSubscriptionsAsync()
	return nil
}

// addSessionLocked adds an empty session under name, which has none.
func (t *applicationTable) addSessionLocked(key *auth.Key, name sessionName) *applicationClient {
	usage := t.usageByKey[getKeyIdentity(key)]
	if usage == nil {
		usage = &keyUsage{receiveBudget: semaphore.NewWeighted(t.broker.getReceiveBudgetSize() / 2)}
		t.usageByKey[getKeyIdentity(key)] = usage
	}
	usage.sessionCount++
	app := newApplicationClient(t.broker, key, name, usage)
	t.byName[name] = app
	return app
}

func (t *applicationTable) findSession(name sessionName) (*applicationClient, *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if app := t.byName[name]; app != nil {
		return app, app.conn
	}
	return nil, nil
}

// setSessionExpiryLocked also stops app.expiryTimer, and creates or deletes app.record.
func (t *applicationTable) setSessionExpiryLocked(app *applicationClient, expiry time.Duration) {
	if app.expiryTimer != nil {
		app.expiryTimer.Stop()
		app.expiryTimer = nil
	}
	if app.sessionExpiry > 0 {
		t.durableCount--
		app.usage.durableCount--
	}
	app.sessionExpiry = expiry
	if expiry > 0 {
		t.durableCount++
		app.usage.durableCount++
	}
	t.syncRecordLocked(app)
}

// endSession deletes the session of app, and closes its connection if it has one.
func (t *applicationTable) endSession(app *applicationClient, reason *ReasonError) {
	t.mu.Lock()
	t.deleteSessionLocked(app)
	c := app.conn
	t.mu.Unlock()
	if c != nil {
		c.close(reason)
	}
	t.broker.wills.flushWills(willOwner{application: app})
}

func (t *applicationTable) deleteSessionLocked(app *applicationClient) {
	if t.byName[app.name] == app {
		delete(t.byName, app.name)
		app.usage.sessionCount--
		if app.usage.sessionCount == 0 {
			delete(t.usageByKey, getKeyIdentity(app.key))
		}
	}
	t.setSessionExpiryLocked(app, 0)
	app.stopWatchingDeletion()
	if app.stopWatchingAccess != nil {
		app.stopWatchingAccess()
	}
	app.syncSubscriptionsAsync() // ListSubscriptions waits for t.mu, so it sees the deletion
	app.session.end()
	app.session.sendQueue.discardDeliveries()
}

func (t *applicationTable) endAllSessions(reason *ReasonError) {
	t.mu.Lock()
	apps := slices.Collect(maps.Values(t.byName))
	t.mu.Unlock()
	for _, app := range apps {
		t.endSession(app, reason)
	}
}
