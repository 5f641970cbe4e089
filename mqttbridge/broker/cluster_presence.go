package broker

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/registry"
)

const (
	// childListTimeout bounds the queries for a bridge's children.
	childListTimeout = 30 * time.Second
	// childListRetryInterval is the delay before they are retried after a failure.
	childListRetryInterval = time.Second
)

// CloseIfSuperseded implements transport.LocalTransport.
func (b *Broker) CloseIfSuperseded(deviceID string, since time.Time) {
	_, bridge := b.findLinkedChild(deviceID)
	superseded, isRelayReleased := b.devices.releaseLinks(deviceID, bridge, since)
	if superseded != nil {
		superseded.close(errTakenOver)
	}
	if isRelayReleased {
		b.Bridge.ReportPresenceAsync(deviceID)
	}
}

// reportChildPresence reports the presence of all children of bridge d. It queries storage.
func (d *deviceClient) reportChildPresence() {
	b := d.broker
	var childIDs []string
	query := registry.DeviceQuery{TopicPrefix: d.TopicName()}
	ctx, cancel := context.WithTimeout(context.Background(), childListTimeout)
	defer cancel()
	err := b.Bridge.Devices.ForEach(ctx, query, func(device *registry.Device) bool {
		if d.profile.HasChildProfile(device.Profile) {
			childIDs = append(childIDs, device.ID)
		}
		return true
	})
	if err == nil {
		b.Bridge.ReportPresenceBatch(childIDs)
		return
	}
	b.logLimiter.Do(func() { b.Log.Warn("cannot list a bridge's devices", "bridge", d.ID, "error", err) })
	time.AfterFunc(childListRetryInterval, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.isClosed {
			b.Bridge.Reporter.RunAsync(d.reportChildPresence)
		}
	})
}

// reportAvailability reports a child's presence if m is the retained message on its presence topic. It is for wills,
// and for messages from applications and other nodes.
func (b *Broker) reportAvailability(m *Message) {
	if !m.retain || m.ownerID == "" {
		return
	}
	child, _ := b.findLinkedChild(m.ownerID)
	if child != nil && m.Topic == b.Bridge.GetProfile(child).PresenceTopic(child.TopicName()) {
		b.Bridge.ReportPresenceAsync(child.ID)
	}
}
