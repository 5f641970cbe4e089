package remote

import (
	"cmp"
	"slices"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/topic"
)

// handleMessage runs on the client library's receive goroutine, so it must not read the database: a slow query would
// delay the replies of every device.
func (t *Transport) handleMessage(m *inboundMessage) {
	t.mu.RLock()
	c := t.current
	subscriptions := t.subscriptions.Match(m.Topic)
	t.mu.RUnlock()
	isMatched := t.dispatchMessage(c, subscriptions, m)
	if c != nil && !isMatched && !m.isRetained {
		c.bursts.countMessage()
	}
}

// dispatchMessage reports whether m is the reply of an open call. c is nil without a connection.
func (t *Transport) dispatchMessage(
	c *connection, subscriptions []*groupSubscription, m *inboundMessage,
) (isMatched bool) {
	var presenceKeys []deviceKey // two subscriptions may match the same device's message
	for _, sub := range subscriptions {
		name, ok := sub.ParseDeviceName(m.Topic)
		key := deviceKey{sub.profile, name}
		switch {
		case !ok || slices.Contains(presenceKeys, key):
		case sub.IsPresence && (c == nil || len(name) > topic.MaxBytes): // no connection, or no device has the name
		case sub.IsPresence:
			presenceKeys = append(presenceKeys, key)
			t.recordPresence(c, key, m)
		case !m.isRetained && sub.profile.IsReply(name, m.Topic):
			if device := t.findDevice(key, m.Topic); device != nil {
				t.bridge.Trace(device.ID, transport.In, transport.Publish, &m.Message)
				t.traceLimits.handleReply(device.ID, key, &m.Message)
				reply := &mqttbridge.InboundMessage{Message: m.Message, Size: len(m.Payload)}
				isMatched = t.bridge.HandleReply(device, sub.profile, reply, nil)
				t.recordActivity(key)
				return isMatched // a second subscription must not deliver it again
			}
		}
	}
	if !m.isRetained && mqttbridge.MayBeInvocationTopic(m.Topic) && t.mayHandleInvocations() {
		t.handleInvocation(m)
	}
	return false
}

// findDevice returns the device that has this key and owns topic, or nil. It does no I/O, so a device with the
// default profile and topic may not exist; see transport.Multiplexer.PeekDevice.
func (t *Transport) findDevice(key deviceKey, topic string) *registry.Device {
	device, err := t.bridge.PeekDevice(cmp.Or(t.bridge.Devices.FindTopicOwner(topic), key.name))
	if err != nil || device.Profile != key.profile.Name || device.TopicName() != key.name {
		return nil
	}
	return device
}
