package cluster

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/mqttbridge/broker"
)

// subscriptionSync replicates the subscriptions of each node's event streams and MQTT applications, and sends a node
// only the events and messages that match them. It implements broker.Peers.
type subscriptionSync struct {
	*member
	local           *Components
	updates         *bus.Endpoint[wire.Subscriptions, wire.Empty]
	releaseRequests *bus.Endpoint[wire.SessionIDs, wire.Empty]
	publications    *bus.Topic[wire.Publication]
	events          *bus.Topic[wire.Event]
	progress        *bus.Topic[wire.ProgressEvent]

	revision     atomic.Uint64 // counts the changes to the local subscriptions
	sendMu       sync.Mutex    // held while an update is sent and acknowledged
	sentRevision uint64        // guarded by sendMu

	mu             sync.Mutex // serializes the updates from other nodes
	peerRevisions  map[string]uint64
	peerFilters    atomic.Pointer[map[string]events.Filter] // by node id; copied on write
	stopStateWatch func()                                   // set while a peer's filter has HasStates
}

func newSubscriptionSync(m *member, local *Components) *subscriptionSync {
	s := &subscriptionSync{member: m, local: local, peerRevisions: map[string]uint64{}}
	s.peerFilters.Store(&map[string]events.Filter{})
	s.updates = bus.NewEndpoint(m.bus, wire.EndpointSetSubscriptions, s.handleUpdate)
	s.releaseRequests = bus.NewEndpoint(m.bus, wire.EndpointReleaseSessions, s.releaseSessions)
	s.publications = bus.NewTopic(m.bus, wire.TopicPublish, func(_ string, publication *wire.Publication) {
		if local.Broker != nil {
			local.Broker.ReceiveClusterMessage(wire.ToClusterMessage(publication))
		}
	})
	s.events = bus.NewTopic(m.bus, wire.TopicEvent, func(_ string, event *wire.Event) {
		local.Events.Publish(wire.ToEvent(event))
	})
	s.progress = bus.NewTopic(m.bus, wire.TopicProgressEvent, func(_ string, event *wire.ProgressEvent) {
		local.Events.PublishProgress(wire.ToProgressEvent(event))
	})
	return s
}

// SyncSubscriptions implements broker.Peers. The changes that occur during one update share the next.
func (s *subscriptionSync) SyncSubscriptions() {
	revision := s.revision.Add(1)
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if s.sentRevision >= revision {
		return
	}
	s.sentRevision = s.revision.Load()
	update := wire.Subscriptions{Revision: s.sentRevision, Events: wire.FromEventFilter(s.local.Events.CombinedFilter())}
	if s.local.Broker != nil {
		update.MQTT = wire.ConvertSlice(s.local.Broker.ListSubscriptions(), wire.FromSubscription)
	}
	s.updates.RequestAll(s.peers(), update)
}

func (s *subscriptionSync) handleUpdate(node string, update wire.Subscriptions) wire.Empty {
	s.mu.Lock()
	defer s.mu.Unlock()
	if update.Revision < s.peerRevisions[node] {
		return wire.Empty{}
	}
	s.peerRevisions[node] = update.Revision
	filters := maps.Clone(*s.peerFilters.Load())
	filters[node] = wire.ToEventFilter(update.Events)
	s.setPeerFiltersLocked(filters)
	if s.local.Broker != nil {
		s.local.Broker.SetPeerSubscriptions(node, wire.ConvertSlice(update.MQTT, wire.ToSubscription))
	}
	return wire.Empty{}
}

func (s *subscriptionSync) setPeerFiltersLocked(filters map[string]events.Filter) {
	s.peerFilters.Store(&filters)
	needsStates := false
	for _, filter := range filters {
		needsStates = needsStates || filter.HasStates
	}
	switch {
	case needsStates && s.stopStateWatch == nil:
		s.stopStateWatch = s.local.Tracker.WatchStates(s.forwardCallEvent)
	case !needsStates && s.stopStateWatch != nil:
		s.stopStateWatch()
		s.stopStateWatch = nil
	}
}

func (s *subscriptionSync) removePeer(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.peerRevisions, node)
	filters := maps.Clone(*s.peerFilters.Load())
	delete(filters, node)
	s.setPeerFiltersLocked(filters)
	if s.local.Broker != nil {
		s.local.Broker.SetPeerSubscriptions(node, nil)
	}
}

// handleViewChange sends the subscriptions again, because messages may have been lost around a change of nodes or
// terms.
func (s *subscriptionSync) handleViewChange(before, _ *lease.View) {
	for _, node := range before.Peers {
		if !s.lease.View().HasNode(node) {
			s.removePeer(node)
		}
	}
	s.SyncSubscriptions()
}

// Publish implements broker.Peers.
func (s *subscriptionSync) Publish(node string, message *broker.ClusterMessage) {
	s.publications.TrySend(node, wire.FromClusterMessage(message))
}

// HasPeers implements broker.Peers.
func (s *subscriptionSync) HasPeers() bool {
	view := s.lease.View()
	return view.Err() == nil && len(view.Peers) > 0
}

// RequestRelease implements broker.Peers.
func (s *subscriptionSync) RequestRelease(node string, sessionIDs []string) {
	if s.lease.View().HasNode(node) {
		s.releaseRequests.RequestAll([]string{node}, wire.SessionIDs{IDs: sessionIDs})
	}
}

func (s *subscriptionSync) releaseSessions(_ string, request wire.SessionIDs) wire.Empty {
	if s.local.Broker != nil {
		s.local.Broker.ReleaseSessions(request.IDs)
	}
	return wire.Empty{}
}

// forwardEvent sends event to the nodes whose filter matches it.
func (s *subscriptionSync) forwardEvent(event *events.Event) {
	for node, filter := range *s.peerFilters.Load() {
		if filter.Matches(event) {
			s.events.TrySend(node, wire.FromEvent(event))
		}
	}
}

func (s *subscriptionSync) forwardCallEvent(r *record.Record) {
	s.forwardEvent(&events.Event{Device: r.Device, Call: r})
}

func (s *subscriptionSync) isTracedByPeer(device string) bool {
	for _, filter := range *s.peerFilters.Load() {
		if slices.Contains(filter.Devices, device) {
			return true
		}
	}
	return false
}
