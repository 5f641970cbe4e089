package broker

import (
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/base/tracecontext"
)

func newTraceProperties(trace *tracecontext.Context) *properties {
	p := &properties{}
	trace.VisitFields(func(name, value string) { p.user = append(p.user, packets.UserProperty{Key: name, Val: value}) })
	return p
}

// parseTrace returns the trace context in the user properties of m, or nil.
func (m *Message) parseTrace() *tracecontext.Context {
	if m.properties == nil {
		return nil
	}
	return tracecontext.ParseProperties(m.properties.user,
		func(p packets.UserProperty) (name, value string) { return p.Key, p.Val })
}

// hasCommandTrace reports whether d is a command with a trace context, which is all that a command's properties hold.
func (d *delivery) hasCommandTrace() bool { return d.reporter != nil && d.message.properties != nil }
