package history

import (
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

// RecordResult records the result that an authorized caller receives, unless RecordEnd receives the same call.
func (l *Log) RecordResult(request *record.CallRequest, result record.CallResult) {
	switch {
	case result.Replayed || result.IsSkipped || result.Late || result.IsPersistent():
	case request.IdempotencyKey != "" && result.Delivery != rpc.NotSent:
		l.recordStoredCall(result.Record)
	default:
		l.recordOrdinaryCall(result.Record)
	}
}

// RecordEnd records a late reply, a call from a device or the end of a persistent command, which no caller receives.
func (l *Log) RecordEnd(r *record.Record) {
	switch {
	case r.IsPersistent():
		l.recordStoredCall(r)
	case r.Late || r.IsInbound:
		l.recordOrdinaryCall(r)
	}
}

// hasDevice is false for a call that says nothing about an existing device.
func hasDevice(r *record.Record) bool {
	return r.Err == nil || (r.Err.Code != apierror.UnknownDevice && r.Err.Code != apierror.Forbidden)
}

// recordStoredCall applies no rate limit, since the database already limits the rate of such calls.
func (l *Log) recordStoredCall(r *record.Record) {
	row := newCallRow(r)
	if row == nil {
		return
	}
	row.Share = shareStoredCalls + r.Key
	l.mu.Lock()
	defer l.mu.Unlock()
	l.enqueueLocked(row)
}

// recordOrdinaryCall does not take l.mu, and allocates nothing, for a call that is over the rate.
func (l *Log) recordOrdinaryCall(r *record.Record) {
	group := callGroup{key: r.Key, isFailure: r.Err != nil}
	if hasDevice(r) && slices.Contains(*l.saturatedGroups.Load(), group) {
		isOmitted := l.tryOmit(r.Device, CategoryCall, r.EndedAt)
		if isOmitted {
			return
		}
	}
	row := newCallRow(r)
	if row == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addCandidateLocked(group, row)
	// A reply is the only sign of life of a device without a presence topic.
	if l.hasExternalBroker() && r.HasReply() && len(l.lastSeen) < maxReplyLastSeenUpdates {
		l.markSeenLocked(row.DeviceID, lastSeenUpdate{at: row.At, mayBeFirst: true})
	}
}

// newCallRow returns nil if r belongs to no device. The row retains no part of a request or packet buffer.
func newCallRow(r *record.Record) *Row {
	if !hasDevice(r) || registry.CheckID(r.Device) != nil {
		return nil
	}
	call := &Call{
		TransactionID: r.ID, Method: strings.Clone(r.Method), State: r.State, Delivery: r.Delivery, Key: r.Key,
		CreatedAt: normalizeTime(r.CreatedAt), OneWay: r.OneWay, Persistent: r.IsPersistent(), Late: r.Late,
	}
	if r.IsInbound {
		call.Direction = "inbound"
	}
	if r.Err != nil {
		call.Code = r.Err.Code
	}
	if r.PersistedState != nil {
		call.Subject = r.Subject
		call.Job = r.Job
		call.TraceID = r.Trace.TraceID()
	}
	return &Row{Entry: Entry{At: r.EndedAt, Type: TypeCall, Call: call}, DeviceID: strings.Clone(r.Device)}
}
