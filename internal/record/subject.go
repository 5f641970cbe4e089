package record

import "github.com/twoway/twoway/rpc"

// GetSubject returns the subject of the user who has made the call, or "" if an API key has.
func (r *Record) GetSubject() string {
	if r.PersistedState == nil {
		return ""
	}
	return r.Subject
}

// IdempotencyScope is rpc.FormatIdempotencyScope for the call.
func (r *Record) IdempotencyScope() string { return rpc.FormatIdempotencyScope(r.Key, r.GetSubject()) }
