package history

import (
	"context"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/election"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/transport"
)

// Every node observes the presence on an external broker, and only the leader stores it. The store skips a row that
// repeats the device's last one, which covers a change of leader, and the retained messages that follow a restart.

const (
	presenceLeaseName = "history presence"
	// standbyDuration covers the time from a leader's loss to the next election.
	standbyDuration = election.TTL + 2*election.RetryInterval
	// brokerCheckInterval is how often a node checks that it can still observe the external broker.
	brokerCheckInterval = 200 * time.Millisecond
	maxKnownPresences   = 500_000
)

type presenceState struct {
	isOnline map[uint64]bool // by hashID: the last report
	isLeader bool
	standby  []*Row // the recent changes, which this node queues if it becomes the leader
}

// RecordPresence implements transport.ConnectionLog.
func (l *Log) RecordPresence(connection transport.Connection, isOnline bool) {
	idHash := hashID(connection.DeviceID)
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &l.presence
	if wasOnline, isKnown := p.isOnline[idHash]; isKnown && wasOnline == isOnline {
		return
	}
	if p.isOnline == nil || len(p.isOnline) >= maxKnownPresences {
		p.isOnline = map[uint64]bool{}
	}
	p.isOnline[idHash] = isOnline

	connection.DeviceID = strings.Clone(connection.DeviceID) // it may point into a packet buffer
	row := newConnectionRow(TypeDisconnected, &connection)
	row.IsPresence = true
	if isOnline {
		row.Type = TypeConnected
		l.markSeenLocked(row.DeviceID, lastSeenUpdate{at: row.At, mayBeFirst: true})
	}
	isOnBundledBroker := connection.Via != ""
	if p.isLeader || isOnBundledBroker {
		l.enqueueConnectionLocked(row)
		return
	}
	p.standby = append(p.standby, row)
	p.trimStandby()
}

func (p *presenceState) trimStandby() {
	for len(p.standby) > maxQueuedRows || (len(p.standby) > 0 && time.Since(p.standby[0].At) > standbyDuration) {
		p.standby[0] = nil
		p.standby = p.standby[1:]
	}
}

func (l *Log) setLeader(isLeader bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.presence.isLeader = isLeader
	for _, row := range l.presence.standby {
		l.enqueueConnectionLocked(row)
	}
	l.presence.standby = nil
}

// runPresenceElection competes for the lease whenever this node is connected to the external broker, until ctx ends.
func (l *Log) runPresenceElection(ctx context.Context) {
	lease := election.Lease{Store: l.options.Store, Name: presenceLeaseName, Holder: l.options.NodeID}
	for ctx.Err() == nil {
		if l.options.CheckExternalBroker() != nil {
			timeutil.Sleep(ctx, brokerCheckInterval)
			continue
		}
		_ = lease.RunTerm(ctx, l.runLeaderTerm) // the writer reports a failing database
		timeutil.Sleep(ctx, election.RetryInterval)
	}
}

func (l *Log) runLeaderTerm(ctx context.Context) {
	l.setLeader(true)
	defer l.setLeader(false)
	for ctx.Err() == nil && l.options.CheckExternalBroker() == nil {
		timeutil.Sleep(ctx, brokerCheckInterval)
	}
}
