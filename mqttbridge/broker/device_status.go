package broker

import "github.com/twoway/twoway/internal/transport"

var _ transport.SubscriptionReporter = (*Broker)(nil)

// Describe implements transport.Transport.
func (b *Broker) Describe(deviceID string, diagnosis *transport.Diagnosis) {
	snapshot := b.devices.getSnapshot(deviceID)
	diagnosis.LastDisconnect = snapshot.lastDisconnect
	diagnosis.LastPacketAt = snapshot.lastPacketAt
	d := snapshot.newestConnection
	if deviceLink, _ := b.Link(deviceID); deviceLink != nil {
		d = deviceLink.(*link).client
	}
	if d == nil {
		return
	}
	diagnosis.ConnectedSince = d.connectedAt.UTC()
	diagnosis.LastPacketAt = d.lastPacketAt()
	diagnosis.Protocol = d.describeProtocol()
	if d.ID != deviceID {
		return // the other fields describe the gateway or bridge, which may be outside the caller's scope
	}
	diagnosis.Address = d.remoteAddress()
	for _, sub := range d.session.listSubscriptions() {
		diagnosis.Subscriptions = append(diagnosis.Subscriptions, transport.Subscription{Filter: sub.rawFilter, QoS: sub.qos})
	}
}

// EachOnline implements transport.Transport.
func (b *Broker) EachOnline(visit func(deviceID string)) {
	b.devices.visitDevices(func(s *deviceState) bool { return s.link != nil }, visit)
}

// IsUnsubscribed implements transport.SubscriptionReporter.
func (b *Broker) IsUnsubscribed(deviceID string) bool {
	b.devices.mu.RLock()
	defer b.devices.mu.RUnlock()
	return b.devices.byID[deviceID].isUnsubscribed()
}

// EachUnsubscribed implements transport.SubscriptionReporter.
func (b *Broker) EachUnsubscribed(visit func(deviceID string)) {
	b.devices.visitDevices((*deviceState).isUnsubscribed, visit)
}
