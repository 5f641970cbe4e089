package record

import (
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/pending"
	"github.com/twoway/twoway/rpc"
)

// Peers are the other nodes of a cluster. Each caches the ordinary calls that it has run.
type Peers interface {
	// FindLocal calls Tracker.FindLocal on each peer. It fails if none has the call and one does not respond.
	FindLocal(id string) (*Record, error)
	// ListLocal concatenates Tracker.ListLocal of each peer. It fails if one does not respond.
	ListLocal(query Query, limit int, key *auth.Key) ([]*Record, error)
	// SealEnds calls Tracker.SealEnds on each peer. It fails if one does not succeed.
	SealEnds(until time.Time) error
	// CancelLocal calls Tracker.CancelLocal on each peer. It fails if one does not respond.
	CancelLocal(id string) error
	// Watch arranges a call of Tracker.NotifyWaiters here if the call ends on a peer within WatchDuration, and
	// of Tracker.NotifyProgressWatchers for its progress meanwhile.
	Watch(id string)
}

// noPeers are the Peers of a single node.
type noPeers struct{}

func (noPeers) FindLocal(string) (*Record, error)                  { return nil, nil }
func (noPeers) ListLocal(Query, int, *auth.Key) ([]*Record, error) { return nil, nil }
func (noPeers) SealEnds(time.Time) error                           { return nil }
func (noPeers) CancelLocal(string) error                           { return nil }
func (noPeers) Watch(string)                                       {}

// WatchDuration is how long a waiter relies on Peers.Watch, whose notification may be lost.
const WatchDuration = 5 * time.Second

// SetPeers sets the other nodes. Call it before the tracker is in use.
func (t *Tracker) SetPeers(peers Peers) { t.peers = peers }

// NotifyWaiters makes the callers of Wait read the call again.
func (t *Tracker) NotifyWaiters(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notifyWaitersLocked(id)
}

// ApplyLocalLateReply is the part of HandleLateReply that concerns this node's memory.
func (t *Tracker) ApplyLocalLateReply(device, correlationID string, reply rpc.Reply) (isMatched bool) {
	if reply.IsProgress {
		return false
	}
	r := t.applyLateReplyToCache(pending.Key{Device: device, ID: correlationID}, reply)
	if r != nil {
		t.notifyListeners(r)
	}
	return r != nil
}
