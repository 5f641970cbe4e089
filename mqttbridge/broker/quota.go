package broker

import (
	"sync"
	"sync/atomic"

	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/sync/semaphore"
)

// A principalUsage is what all sessions of one device or key hold of the broker's shared budgets.
type principalUsage struct {
	unsentBytes atomic.Int64
	filterCount int // guarded by router.mu
}

// A keyUsage is the principalUsage of an API key. It lasts while the key has a session.
type keyUsage struct {
	principalUsage
	// receiveBudget is the key's half of Broker.receiveBudget.
	receiveBudget *semaphore.Weighted

	// Guarded by applicationTable.mu.
	sessionCount, durableCount, connectionCount int
}

// computePrincipalShare returns the most that one device or key may hold of a budget: half of total, rounded up.
func computePrincipalShare(total int) int { return total - total/2 }

// checkQuotasLocked returns an error if app may not have a new connection whose session outlives it if isDurable.
func (t *applicationTable) checkQuotasLocked(app *applicationClient, isDurable bool) *ReasonError {
	b := t.broker
	maxConnections := min(b.MaxConnectionsEach, computePrincipalShare(b.MaxConnections))
	maxSessions := min(b.MaxSessionsEach, computePrincipalShare(b.MaxSessions))
	addsSession := isDurable && app.sessionExpiry == 0
	switch {
	case addsSession && t.durableCount >= b.MaxSessions:
		return NewReasonError(packets.ErrQuotaExceeded,
			"the broker has reached its limit of %d sessions (mqtt.maxSessions); use a clean session", b.MaxSessions)
	case addsSession && app.usage.durableCount >= maxSessions:
		return NewReasonError(packets.ErrQuotaExceeded, "key %q has reached its limit of %d sessions "+
			"(mqtt.maxSessionsEach, or half of mqtt.maxSessions); use a clean session", app.key.Name, maxSessions)
	case app.conn == nil && app.usage.connectionCount >= maxConnections:
		return NewReasonError(packets.ErrQuotaExceeded, "key %q has reached its limit of %d connections "+
			"(mqtt.maxConnectionsEach, or half of mqtt.maxConnections)", app.key.Name, maxConnections)
	}
	return nil
}

// An inboundBudget counts the bytes of the messages from other nodes that wait to be handled.
type inboundBudget struct {
	mu               sync.Mutex
	totalBytes       int
	bytesByPublisher map[string]int
}

// tryAcquire adds size, unless the total has reached maxBytes or publisher has reached its share.
func (i *inboundBudget) tryAcquire(publisher string, size, maxBytes int) (isAcquired bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.totalBytes+size > maxBytes || i.bytesByPublisher[publisher] >= computePrincipalShare(maxBytes) {
		return false
	}
	i.totalBytes += size
	i.bytesByPublisher[publisher] += size
	return true
}

func (i *inboundBudget) release(publisher string, size int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.totalBytes -= size
	i.bytesByPublisher[publisher] -= size
	if i.bytesByPublisher[publisher] == 0 {
		delete(i.bytesByPublisher, publisher)
	}
}
