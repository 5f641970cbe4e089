package cluster

import (
	"slices"

	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/record"
)

// sendProgress uses the flow of the call's result, so it arrives first. It drops an event that exceeds the key's share
// of limits.bytes.
func (r *router) sendProgress(call *routedCall, event *record.ProgressEvent) {
	memory := r.service.Memory()
	keyName := call.request.Key.Name
	size := event.Size()
	if err := memory.ReserveOverdraft(keyName, size); err != nil {
		return
	}
	message := &wire.ForwardedProgress{ForwardID: call.origin.id, Event: wire.FromProgressEvent(event)}
	r.progress.SendWithOptions(call.origin.node, message, bus.SendOptions{
		Flow: call.request.Device, RetainedBytes: size, OnFinished: func() { memory.Release(keyName, size) },
	})
}

func (r *router) handleProgress(owner string, message *wire.ForwardedProgress) {
	r.mu.Lock()
	call := r.outbound[forwardKey{owner, message.ForwardID}]
	r.mu.Unlock()
	if call != nil && call.request.OnProgress != nil {
		call.request.OnProgress(wire.ToProgressEvent(message.Event))
	}
}

// forwardProgress sends event to the nodes that wait for its call.
func (p *recordPeers) forwardProgress(event *record.ProgressEvent) {
	var nodes []string
	p.mu.Lock()
	if watch := p.watches[event.ID]; watch != nil {
		nodes = slices.Clone(watch.nodes)
	}
	p.mu.Unlock()
	for _, node := range nodes {
		p.progress.TrySend(node, wire.FromProgressEvent(event))
	}
}

// forwardProgressEvent has its own topic, so that its backlog cannot displace the events of completed calls.
func (s *subscriptionSync) forwardProgressEvent(event *record.ProgressEvent) {
	for node, filter := range *s.peerFilters.Load() {
		if filter.Matches(&events.Event{Device: event.Device, Progress: event}) {
			s.progress.TrySend(node, wire.FromProgressEvent(event))
		}
	}
}
