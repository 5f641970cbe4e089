package broker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/transport"
)

// An applicationClient is the clientHandler of a session that belongs to an API key.
type applicationClient struct {
	broker    *Broker
	key       *auth.Key // bound to no secret, because the session outlasts a rotation
	publisher string
	name      sessionName
	session   *session
	usage     *keyUsage
	loginKey  atomic.Pointer[auth.Key] // bound to the secret of the latest connection

	// Guarded by applicationTable.mu.
	conn                 *conn
	sessionExpiry        time.Duration // how long the session outlives its connection
	expiryTimer          *time.Timer
	disconnectedAt       time.Time      // zero while it has a connection
	record               *sessionRecord // nil unless sessionExpiry is set
	stopWatchingDeletion func() bool
	stopWatchingAccess   func() bool // nil until the first connection
}

func newApplicationClient(b *Broker, key *auth.Key, name sessionName, usage *keyUsage) *applicationClient {
	a := &applicationClient{broker: b, key: key.Current(), name: name, usage: usage}
	a.publisher = formatKeyPublisher(getKeyIdentity(key))
	a.session = newSession(b, a, &usage.principalUsage, func(reason *ReasonError) {
		b.Log.Warn("dropped an application's MQTT session", "key", key.Name, "reason", reason.text)
		b.applications.endSession(a, reason)
	})
	a.stopWatchingDeletion = context.AfterFunc(key.Lifetime(), func() {
		b.applications.endSession(a, newAccessError(a.key.Lifetime()))
	})
	return a
}

// belongsTo reports whether key is a revision of a.key, with any of its secrets.
func (a *applicationClient) belongsTo(key *auth.Key) bool { return a.key.Lifetime() == key.Lifetime() }

// isSuspended reports whether access, a key's context that has ended, will be restored.
func isSuspended(access context.Context) bool {
	return apierror.AsError(context.Cause(access)).Code == apierror.Unavailable
}

// newAccessError returns the reason to close a connection with, after a context of its key has ended.
func newAccessError(access context.Context) *ReasonError {
	code := packets.ErrAdministrativeAction
	if isSuspended(access) {
		code = packets.ErrServerUnavailable
	}
	return &ReasonError{code, context.Cause(access).Error(), true}
}

func (a *applicationClient) receivePublish(m *Message) (Task, *ReasonError) {
	m.ownerID = a.broker.Bridge.Devices.FindTopicOwner(m.Topic)
	if rejection := a.authorizePublish(m.ownerID, m.Topic); rejection != nil {
		return Task{}, rejection
	}
	rejection := a.broker.router.publish(m, a.session, a.publisher)
	if m.retain && a.key.Lifetime().Err() != nil { // watchPublisher has missed the deletion
		a.broker.router.deleteRetainedByPublisher(a.publisher)
	}
	if m.retain && isOutOfScope(a.key, m.ownerID) { // likewise for a change of the scope
		a.broker.deleteRetainedOutOfScope(a.key)
	}
	a.broker.reportAvailability(m)
	return Task{}, rejection
}

func (a *applicationClient) publishWill(will *Message) {
	if key := a.loginKey.Load(); key != nil && key.CheckRevoked() == nil {
		_, _ = a.receivePublish(will)
	}
}

// handleSubscriptionChange stores a durable session in a cluster, where the client may resume it on another node.
func (a *applicationClient) handleSubscriptionChange([]*subscription) {
	b := a.broker
	b.Peers.SyncSubscriptions()
	b.applications.mu.Lock()
	isDurable := a.record != nil
	b.applications.mu.Unlock()
	if isDurable && b.isClusterNode() {
		b.persistence.sessions.writeChangesWithin(maxSubscribeWriteWait)
	}
}

func (a *applicationClient) tracePacket(transport.Direction, byte, *Message) {}

func (a *applicationClient) recordRejection(_ byte, topicName string, rejection *ReasonError) {
	const maxLoggedBytes = 256
	a.broker.logLimiter.Do(func() {
		a.broker.Log.Warn("refused an application's topic",
			"key", a.key.Name, "topic", topicName[:min(len(topicName), maxLoggedBytes)], "reason", rejection.text)
	})
}

// watchAccessLocked closes c when access, the context of key, ends by a suspension or a rotation. The session remains.
func (a *applicationClient) watchAccessLocked(access context.Context, key *auth.Key, c *conn) {
	a.loginKey.Store(key)
	if a.stopWatchingAccess != nil {
		a.stopWatchingAccess()
	}
	a.stopWatchingAccess = context.AfterFunc(access, func() {
		if a.key.Lifetime().Err() == nil {
			c.close(newAccessError(access))
		}
	})
}

// updateSessionExpiry cannot make a session durable.
func (a *applicationClient) updateSessionExpiry(c *conn, expiry time.Duration) {
	t := a.broker.applications
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.conn == c && a.sessionExpiry > 0 {
		t.setSessionExpiryLocked(a, min(expiry, a.broker.SessionExpiry))
	}
}

func (a *applicationClient) handleDisconnect(c *conn, reason *ReasonError) (isWillDelayed bool) {
	t := a.broker.applications
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.conn != c {
		return false
	}
	a.conn = nil
	a.usage.connectionCount--
	if a.sessionExpiry == 0 {
		t.deleteSessionLocked(a)
		return false
	}
	a.syncSubscriptionsAsync()
	a.startExpiryLocked(time.Now())
	delay := c.selectWillDelay(reason, a.sessionExpiry)
	if delay > 0 {
		a.broker.wills.addWill(willOwner{application: a}, auth.Hash{}, delay, func(bool) {
			a.publishWill(&c.will.Message)
		})
	}
	return delay > 0
}

// startExpiryLocked deletes the session a.sessionExpiry after disconnectedAt, unless it is resumed.
func (a *applicationClient) startExpiryLocked(disconnectedAt time.Time) {
	t := a.broker.applications
	a.disconnectedAt = disconnectedAt
	var timer *time.Timer
	timer = time.AfterFunc(a.sessionExpiry-time.Since(disconnectedAt), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if a.expiryTimer == timer {
			t.deleteSessionLocked(a)
		}
	})
	a.expiryTimer = timer
}
