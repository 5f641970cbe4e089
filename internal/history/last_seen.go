package history

import (
	"context"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	// Every refreshInterval, the times of up to maxRefreshCount connected devices are stored. That bounds the writes
	// for a large fleet, and the age of a time after a crash for a small one.
	refreshInterval = 10 * time.Second
	maxRefreshCount = 500

	maxPendingLastSeenUpdates = maxQueuedRows
	// maxReplyLastSeenUpdates bounds the writes that the replies on an external broker cause in one window.
	maxReplyLastSeenUpdates = 100
)

// A lastSeenUpdate is a time at which a device was alive.
type lastSeenUpdate struct {
	at time.Time
	// mayBeFirst is set if no transport has called devicestate.State.RecordConnection.
	mayBeFirst bool
}

func (l *Log) markSeenLocked(deviceID string, seen lastSeenUpdate) {
	previous, isPending := l.lastSeen[deviceID]
	if isPending || len(l.lastSeen) < maxPendingLastSeenUpdates {
		l.lastSeen[deviceID] = lastSeenUpdate{
			at: timeutil.SelectLater(previous.at, seen.at), mayBeFirst: previous.mayBeFirst || seen.mayBeFirst,
		}
	}
}

// FindLastSeen returns when each of deviceIDs was last seen, or the zero time. The result lags behind for a device that
// is connected to another node. After an error it has what this node has in memory.
func (l *Log) FindLastSeen(ctx context.Context, deviceIDs []string) ([]time.Time, error) {
	times := make([]time.Time, len(deviceIDs))
	l.mu.Lock()
	for index, id := range deviceIDs { // before the query, which may miss an update that is written meanwhile
		times[index] = l.lastSeen[id].at
	}
	l.mu.Unlock()
	storedTimes, err := l.options.Store.FindLastSeen(ctx, deviceIDs)
	for index, id := range deviceIDs {
		latest := l.options.Transports.GetLastSeen(id)
		if stored, isStored := storedTimes[id]; isStored { // otherwise the update may be that of a deleted device
			latest = timeutil.SelectLater(latest, timeutil.SelectLater(stored, times[index]))
		}
		times[index] = latest
	}
	return times, err
}

// A lastSeenRefresher visits the connected devices in rounds.
type lastSeenRefresher struct {
	log                   *Log
	remainingIDs          []string
	startedAt, priorStart time.Time // of this round, and of the one before it
}

// refresh marks the next devices that have sent a packet since the previous round.
func (r *lastSeenRefresher) refresh() {
	l := r.log
	if len(r.remainingIDs) == 0 {
		l.mu.Lock()
		isLeader := l.presence.isLeader
		l.mu.Unlock()
		r.priorStart = r.startedAt
		r.startedAt = time.Now()
		r.remainingIDs = l.options.Transports.ListConnected(isLeader)
		slices.Sort(r.remainingIDs) // adjacent rows share a page of the database
	}
	for markedCount := 0; markedCount < maxRefreshCount && len(r.remainingIDs) > 0; r.remainingIDs = r.remainingIDs[1:] {
		id := r.remainingIDs[0]
		if seenAt := l.options.Transports.GetLastSeen(id); seenAt.After(r.priorStart) {
			l.mu.Lock()
			l.markSeenLocked(id, lastSeenUpdate{at: seenAt})
			l.mu.Unlock()
			markedCount++
		}
	}
}

// createLastSeenRow creates the stored row of a registered device, without which no time is stored for it.
func (l *Log) createLastSeenRow(ctx context.Context, deviceID string) {
	if isSeen, _ := l.options.DeviceState.LookUpLastSeen(deviceID); isSeen || l.options.Transports.IsRouted(deviceID) {
		return
	}
	// After an error, the device's next update creates the row.
	if device, _ := l.options.Transports.Devices.FindContext(ctx, deviceID); device != nil {
		l.options.DeviceState.RecordConnection(device, false)
	}
}
