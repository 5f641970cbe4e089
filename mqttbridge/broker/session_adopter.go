package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

const (
	// holderLeaseTTL is how long after a node's crash the others adopt its sessions.
	holderLeaseTTL = 5 * time.Second
	// minRenewalsBeforeEviction lets every node renew its lease after the database has been unavailable to all.
	minRenewalsBeforeEviction = 3
	// handOverTimeout is how long a node that shuts down waits for another to adopt one more of its sessions.
	handOverTimeout = 3 * time.Second
	// sessionPageSize is the number of sessions that are adopted together.
	sessionPageSize = 100
)

var errSessionClaimed = errors.New("another node has just claimed it")

// sessionAdopter moves stored sessions to this node: those that no node holds, and those whose client connects here.
//
// It first subscribes, then has the previous holder store and release the session, and then loads its queue. A message
// that is published meanwhile may therefore be queued twice, but is not lost.
type sessionAdopter struct {
	*persistence
	renewalCount int // consecutive successful calls of renewLease
}

func (a *sessionAdopter) renewLease(ctx context.Context) error {
	var deleteBefore time.Time
	if a.renewalCount >= minRenewalsBeforeEviction {
		deleteBefore = time.Now()
	}
	startedAt := time.Now()
	err := runWithStorageTimeout(ctx, func(ctx context.Context) error {
		return a.store.RenewHolderLease(ctx, a.broker.NodeID, startedAt.Add(holderLeaseTTL), deleteBefore)
	})
	a.renewalCount++
	if err != nil || time.Since(startedAt) > clusterPollInterval {
		a.renewalCount = 0
	}
	return err
}

// handOverSessions ends this node's lease, and waits while other nodes adopt its sessions.
func (a *sessionAdopter) handOverSessions(ctx context.Context) error {
	const pollInterval = 20 * time.Millisecond
	if err := a.sessions.writeChanges(ctx); err != nil {
		return err
	}
	err := a.write(ctx, func(ctx context.Context) error { return a.store.DeleteHolderLease(ctx, a.broker.NodeID) })
	previousCount := 0
	progressAt := time.Now()
	for err == nil && a.broker.Peers.HasPeers() && time.Since(progressAt) < handOverTimeout {
		sessionCount := len(a.broker.applications.listDurableSessions(func(string) bool { return true }))
		if sessionCount == 0 {
			break
		}
		if sessionCount != previousCount {
			previousCount = sessionCount
			progressAt = time.Now()
		}
		timeutil.Sleep(ctx, pollInterval)
	}
	return err
}

// ReleaseSessions stores the sessions with ids and removes them from this node, for another node that claims them.
func (b *Broker) ReleaseSessions(ids []string) {
	b.applications.releaseSessions(func(id string) bool { return slices.Contains(ids, id) }, errTakenOver)
	b.persistence.sessions.writeChangesWithin(storageTimeout)
}

// adoptSessions acquires the sessions whose holder has no lease.
func (a *sessionAdopter) adoptSessions(ctx context.Context) error {
	for afterID := ""; ; {
		var page []*brokerstate.Session
		err := runWithStorageTimeout(ctx, func(ctx context.Context) (err error) {
			page, err = a.store.ListUnheldSessions(ctx, afterID, sessionPageSize)
			return err
		})
		if err != nil || len(page) == 0 {
			return err
		}
		afterID = page[len(page)-1].ID
		if _, err := a.acquireSessions(ctx, slices.DeleteFunc(page, a.isHeldHere)); err != nil {
			return err
		}
	}
}

// isHeldHere reports whether stored is in this node's memory, or about to be deleted or released by it.
func (a *sessionAdopter) isHeldHere(stored *brokerstate.Session) bool {
	return a.broker.isClusterNode() && stored.Holder == a.broker.NodeID
}

// acquireByName acquires the session of a client that is connecting, if another node holds it.
func (a *sessionAdopter) acquireByName(ctx context.Context, key *auth.Key, name sessionName) error {
	isLocal, err := a.broker.applications.waitForSession(ctx, name)
	if isLocal || err != nil {
		return err
	}
	stored, err := a.store.FindApplicationSession(ctx, getKeyIdentity(key), name.clientIDHash)
	if stored == nil || err != nil || a.isHeldHere(stored) {
		return err
	}
	lostCount, err := a.acquireSessions(ctx, []*brokerstate.Session{stored})
	if err != nil {
		return err
	}
	isLocal, err = a.broker.applications.waitForSession(ctx, name)
	if lostCount > 0 && !isLocal {
		return errSessionClaimed
	}
	return err
}

// acquireSessions loads sessions. lostCount is the number that another node has claimed first.
func (a *sessionAdopter) acquireSessions(
	ctx context.Context, sessions []*brokerstate.Session,
) (lostCount int, err error) {
	if err := a.sessions.writeChanges(ctx); err != nil { // an earlier release must not follow the claim
		return 0, err
	}
	t := a.broker.applications
	var loads []*sessionLoad
	idsByHolder := map[string][]string{}
	for _, stored := range sessions {
		if load := t.beginLoading(stored); load != nil {
			loads = append(loads, load)
			idsByHolder[stored.Holder] = append(idsByHolder[stored.Holder], stored.ID)
		}
	}
	if len(loads) > 0 && a.broker.Peers.HasPeers() {
		a.broker.Peers.SyncSubscriptions()
		for holder, ids := range idsByHolder {
			a.broker.Peers.RequestRelease(holder, ids)
		}
	}
	for _, load := range loads {
		if err == nil {
			err = a.claimSession(ctx, load)
		}
		if err == nil && load.claimed != nil && load.claimed.Holder != a.broker.NodeID {
			lostCount++
			load.claimed = nil
		}
		t.finishLoading(load, err)
	}
	return lostCount, err
}

func (a *sessionAdopter) claimSession(ctx context.Context, load *sessionLoad) error {
	err := a.write(ctx, func(ctx context.Context) (err error) {
		load.claimed, err = a.store.ClaimApplicationSession(ctx, load.listed, a.broker.NodeID)
		return err
	})
	if err != nil || load.app == nil || load.claimed == nil || load.claimed.Holder != a.broker.NodeID {
		return err
	}
	return runWithStorageTimeout(ctx, func(ctx context.Context) (err error) {
		load.messages, err = a.store.ListQueuedMessages(ctx, load.listed.ID)
		return err
	})
}
