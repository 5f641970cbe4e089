package history

import (
	"strings"
	"time"

	"github.com/twoway/twoway/internal/transport"
)

const (
	// A device gets connectionBurst entries for its connections at once, and then one in each connectionInterval.
	connectionBurst    = 120
	connectionInterval = 5 * time.Second

	maxReasonBytes = 512
)

var _ transport.ConnectionLog = (*Log)(nil)

// RecordConnect implements transport.ConnectionLog.
func (l *Log) RecordConnect(connection transport.Connection) {
	row := newConnectionRow(TypeConnected, &connection)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.markSeenLocked(row.DeviceID, lastSeenUpdate{at: row.At})
	l.enqueueConnectionLocked(row)
}

// RecordDisconnect implements transport.ConnectionLog.
func (l *Log) RecordDisconnect(connection transport.Connection) {
	row := newConnectionRow(TypeDisconnected, &connection)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.markSeenLocked(row.DeviceID, lastSeenUpdate{at: connection.LastPacketAt})
	l.enqueueConnectionLocked(row)
}

func newConnectionRow(entryType Type, connection *transport.Connection) *Row {
	return &Row{DeviceID: connection.DeviceID, Entry: Entry{
		At: time.Now(), Type: entryType, Address: connection.Address, Protocol: connection.Protocol, Via: connection.Via,
		Reason: truncateReason(connection.Reason), ConnectedSince: normalizeTime(connection.Since),
	}}
}

func truncateReason(reason string) string {
	if len(reason) <= maxReasonBytes {
		return reason
	}
	return strings.ToValidUTF8(reason[:maxReasonBytes], "") + "…"
}

func (l *Log) enqueueConnectionLocked(row *Row) {
	l.enqueueLimitedLocked(row, &l.connectionLimiter, shareConnections, shareFlapping)
}

// enqueueLimitedLocked omits row if limiter rejects its device. excessShare is for a device that is near that limit.
func (l *Log) enqueueLimitedLocked(row *Row, limiter *deviceLimiter, normalShare, excessShare string) (isAllowed bool) {
	isAllowed, isLow := limiter.tryAcquire(row.DeviceID, row.At)
	if !isAllowed {
		l.omitLocked(row)
		return false
	}
	row.Share = normalShare
	if isLow {
		row.Share = excessShare
	}
	l.enqueueLocked(row)
	return true
}
