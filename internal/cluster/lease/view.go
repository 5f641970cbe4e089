package lease

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// View is the immutable state of the cluster at one sync.
type View struct {
	Term            int64    // this node's term
	Peers           []string // the ids of the other nodes, sorted
	RegistryVersion int64    // the highest that any node has applied

	nodeID      string
	terms       map[string]int64 // by node id
	draining    map[string]bool  // by node id
	err         *apierror.Error
	requestedAt time.Time
	clock       clock
}

var errRenewalOverdue = apierror.Errorf(apierror.Unavailable,
	"this node has not renewed its lease in Redis for %v; retry later, or on another node", localTTL)

// Err returns nil if the lease is valid, which allows the node to send commands.
func (v *View) Err() *apierror.Error {
	if v.err == nil && v.Age() >= localTTL {
		return errRenewalOverdue
	}
	return v.err
}

// Age is the time since the view was requested from Redis.
func (v *View) Age() time.Duration { return time.Since(v.requestedAt) }

// Claim binds an Owner or a Presence to one term of a node.
type Claim struct {
	Node string `json:"node,omitzero"`
	Term int64  `json:"term,omitzero"`
}

// IsClaimValid reports whether claim.Term is its node's term in this view. A newer term is not valid yet.
func (v *View) IsClaimValid(claim Claim) bool {
	return claim.Node != "" && v.terms[claim.Node] == claim.Term
}

// HasNode reports whether node is a member of the cluster.
func (v *View) HasNode(node string) bool {
	_, ok := v.terms[node]
	return ok
}

// IsDraining reports whether node was shutting down at its last sync.
func (v *View) IsDraining(node string) bool { return v.draining[node] }

// IsLeader reports whether this node has a valid lease and the lowest id. The leader runs the cluster-wide tasks.
func (v *View) IsLeader() bool { return v.Err() == nil && (len(v.Peers) == 0 || v.nodeID < v.Peers[0]) }

// A clock maps local time to the time of Redis, so that the nodes' clocks need not agree.
type clock struct {
	redisMillis int64
	local       time.Time
	roundTrip   time.Duration
}

// withSample returns the sample with the shorter round trip, allowing for 0.1% drift of c. reset discards c.
func (c clock) withSample(redisMillis int64, sentAt time.Time, reset bool) clock {
	roundTrip := time.Since(sentAt)
	if drift := time.Since(c.local) / 1000; !reset && roundTrip > c.roundTrip+drift {
		return c
	}
	return clock{redisMillis, sentAt.Add(roundTrip / 2), roundTrip}
}

// ToClusterTime converts t to Unix milliseconds on the clock of Redis.
func (v *View) ToClusterTime(t time.Time) int64 {
	return v.clock.redisMillis + t.Sub(v.clock.local).Milliseconds()
}

// ToLocalTime is the inverse of ToClusterTime.
func (v *View) ToLocalTime(clusterTime int64) time.Time {
	return v.clock.local.Add(time.Duration(clusterTime-v.clock.redisMillis) * time.Millisecond)
}
