package record

import "github.com/twoway/twoway/internal/auth"

// IsVisibleTo reports whether the call lies within a key's scope.
func (r *Record) IsVisibleTo(key *auth.Key) bool { return isInScope(key, r.Device, r.Method) }

func isInScope(key *auth.Key, device, method string) bool {
	return key.AllowsDevice(device) && key.AllowsMethod(method)
}

// RedactFor returns r, or a copy without params, progress and reply if key may not read them.
func (r *Record) RedactFor(key *auth.Key) *Record {
	if key.CanReadPayloads() {
		return r
	}
	redacted := *r
	redacted.IsRedacted = true
	redacted.Progress = redactProgress(r.Progress)
	if r.Body != nil {
		redacted.Body = []byte{} // still shows that the device has replied
	}
	if r.PersistedState != nil {
		redacted.PersistedState = new(*r.PersistedState)
		redacted.Params = nil
		redacted.AdditionalInfo = nil
	}
	return &redacted
}
