// Package tracecontext carries a W3C trace context through requests, records and messages.
package tracecontext

import "strings"

// Context is an immutable trace context. A nil *Context means that there is no trace, and its methods accept that. It
// is stored as JSON, so its tags must not change.
type Context struct {
	Parent string `json:"parent"`         // a valid traceparent
	State  string `json:"state,omitzero"` // a valid tracestate, or ""
}

// TraceID returns the 32 hexadecimal digits of the trace id, or "".
func (c *Context) TraceID() string {
	if c == nil {
		return ""
	}
	_, afterVersion, _ := strings.Cut(c.Parent, "-")
	traceID, _, _ := strings.Cut(afterVersion, "-")
	return traceID
}

// Size returns the number of bytes of the two values.
func (c *Context) Size() int {
	if c == nil {
		return 0
	}
	return len(c.Parent) + len(c.State)
}
