package record

import (
	"cmp"
	"time"
)

// Query selects calls. Its zero value selects all, newest first.
type Query struct {
	Device, Method string
	State          State
	Persistent     *bool
	IsInbound      *bool
	Tags
	Since, Until time.Time // Since <= CreatedAt < Until

	// EndedAfter selects the calls that have ended later, in the order of their EndedAt.
	EndedAfter time.Time
	// EndedBefore selects the calls that have ended earlier. Without EndedAfter, the latest EndedAt comes first.
	EndedBefore time.Time
	// EndedUntil is the latest EndedAt of a query that has EndedAfter. Tracker.List sets it.
	EndedUntil time.Time

	After Cursor // only the calls that follow it in the list
}

// Tags are the fields by which a caller finds a call without its transaction id.
type Tags struct{ IdempotencyKey, Job string }

// includes reports whether t has every field that filter has.
func (t Tags) includes(filter Tags) bool {
	return matchesText(t.IdempotencyKey, filter.IdempotencyKey) && matchesText(t.Job, filter.Job)
}

func matchesText[Text ~string](actual, filter Text) bool { return filter == "" || actual == filter }

// Cursor is a position in a list of calls. The zero value precedes the first call.
type Cursor struct {
	At int64 // CreatedAt or EndedAt, in Unix microseconds
	ID string
}

// Cursor returns the call's position in a list that is ordered by CreatedAt.
func (r *Record) Cursor() Cursor { return Cursor{r.CreatedAt.UnixMicro(), r.ID} }

// IsOrderedByEnd reports whether the list is in order of EndedAt, and not of CreatedAt.
func (q *Query) IsOrderedByEnd() bool { return q.IsAscending() || !q.EndedBefore.IsZero() }

// IsAscending reports whether the list starts with the earliest call.
func (q *Query) IsAscending() bool { return !q.EndedAfter.IsZero() }

// Compare is negative if a precedes b in the list.
func (q *Query) Compare(a, b Cursor) int {
	ascending := cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.ID, b.ID))
	if q.IsAscending() {
		return ascending
	}
	return -ascending
}

// GetCursor returns the position of a call in the list.
func (q *Query) GetCursor(call *Summary) Cursor {
	if q.IsOrderedByEnd() {
		return Cursor{call.EndedAt, call.ID}
	}
	return Cursor{call.CreatedAt, call.ID}
}

// Summary is the part of a call that determines whether it belongs on a page.
type Summary struct {
	ID, Device, Method string
	State              State
	Persistent         bool
	IsInbound          bool
	CreatedAt, EndedAt int64 // Unix microseconds
	Tags
	Size int // an upper estimate of Record.Size
}

// summarize leaves out the Tags, which the record of a cached call does not have.
func (r *Record) summarize() Summary {
	return Summary{
		ID: r.ID, Device: r.Device, Method: r.Method, State: r.State, Persistent: r.IsPersistent(), IsInbound: r.IsInbound,
		CreatedAt: r.CreatedAt.UnixMicro(), EndedAt: r.EndedAt.UnixMicro(), Size: r.Size(),
	}
}

// matches checks every filter except Tags.
func (q *Query) matches(call *Summary) bool {
	return matchesText(call.Device, q.Device) && matchesText(call.Method, q.Method) &&
		matchesText(call.State, q.State) && (q.Persistent == nil || call.Persistent == *q.Persistent) &&
		(q.IsInbound == nil || call.IsInbound == *q.IsInbound) &&
		q.matchesTimes(call) && (q.After == Cursor{} || q.Compare(q.After, q.GetCursor(call)) < 0)
}

func (q *Query) matchesTimes(call *Summary) bool {
	if !q.EndedBefore.IsZero() && (!call.State.IsFinal() || call.EndedAt >= q.EndedBefore.UnixMicro()) {
		return false
	}
	if q.IsAscending() && (call.EndedAt <= q.EndedAfter.UnixMicro() || call.EndedAt > q.EndedUntil.UnixMicro()) {
		return false
	}
	return (q.Since.IsZero() || call.CreatedAt >= q.Since.UnixMicro()) &&
		(q.Until.IsZero() || call.CreatedAt < q.Until.UnixMicro())
}
