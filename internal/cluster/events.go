package cluster

import (
	"time"

	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/transport"
)

// eventSink implements transport.EventSink for the event streams of all nodes.
type eventSink struct {
	local         *Components
	ownership     *ownership
	subscriptions *subscriptionSync
}

// NotifyPresenceChanged notifies only the local streams: every node observes an external broker itself, and
// ownership.reportPresence forwards the events of local connections.
func (s *eventSink) NotifyPresenceChanged(device string, online bool) {
	if online || !s.ownership.isConnectedToPeer(device) {
		s.local.Events.NotifyPresenceChanged(device, online)
	}
}

func (s *eventSink) IsTracing(device string) bool {
	return s.subscriptions.isTracedByPeer(device) || s.local.Events.IsTracing(device)
}

func (s *eventSink) PublishPacket(device string, packet *transport.Packet) {
	s.local.Events.PublishPacket(device, packet)
	s.subscriptions.forwardEvent(&events.Event{Device: device, At: time.Now(), Packet: packet})
}
