package remote

import (
	"github.com/eclipse/paho.golang/paho"

	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

// tracePropertyBytes is the most that the encoding of two user properties adds to tracecontext.Context.Size.
const tracePropertyBytes = 2*5 + len(tracecontext.ParentName) + len(tracecontext.StateName)

// selectTrace returns the trace of command if its message m may carry it, and otherwise nil. It may replace
// command.Reporter; see traceLimits.
func (l *link) selectTrace(m *profile.Message, command *rpc.Command) *tracecontext.Context {
	if command.Trace == nil || l.version != version5 {
		return nil
	}
	size := getPacketSize(m) + tracePropertyBytes + command.Trace.Size()
	if size > l.transport.settings.MaxTracedPacket || (l.maxPacket > 0 && size > l.maxPacket) {
		return nil
	}
	isTraced := l.transport.traceLimits.admitCommand(command, size)
	if !isTraced {
		return nil
	}
	return command.Trace
}

func newTraceProperties(trace *tracecontext.Context) (properties paho.UserProperties) {
	trace.VisitFields(func(name, value string) { properties.Add(name, value) })
	return properties
}

func parseTraceProperties(properties paho.UserProperties) *tracecontext.Context {
	return tracecontext.ParseProperties(properties,
		func(p paho.UserProperty) (name, value string) { return p.Key, p.Value })
}
