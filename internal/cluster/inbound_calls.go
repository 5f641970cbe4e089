package cluster

import (
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/inbound"
)

// shareInboundCalls sends the fingerprints of the calls that service posts to the other nodes, any of which may hold
// the invokeLock when a device retransmits one.
func shareInboundCalls(m *member, service *inbound.Service) {
	postedCalls := bus.NewTopic(m.bus, wire.TopicInboundCall, func(_ string, call *wire.InboundCall) {
		if len(call.Fingerprint) == len(inbound.Fingerprint{}) {
			service.AddPeerCall(call.Device, inbound.Fingerprint(call.Fingerprint))
		}
	})
	service.SetPeerNotifier(func(device string, sum inbound.Fingerprint) {
		postedCalls.TrySend(bus.Broadcast, &wire.InboundCall{Device: device, Fingerprint: sum[:]})
	})
}
