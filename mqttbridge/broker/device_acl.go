package broker

import (
	"slices"
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/topic"
)

var errDevicePublishedCommand = NewReasonError(packets.ErrNotAuthorized,
	"a device may not publish on a command topic; publish replies on the reply topic")

func (d *deviceClient) ownsTopic(topicName string) bool {
	suffix, hasDefaultPrefix := strings.CutPrefix(topicName, registry.DefaultTopicPrefix(""))
	if hasDefaultPrefix && topic.HasPrefix(suffix, d.ID) {
		return true
	}
	return d.profile.OwnsTopic(d.TopicName(), topicName) &&
		(!d.profile.IsNestable() || d.broker.Bridge.Devices.FindTopicOwner(topicName) == d.ID)
}

// resolveTopicOwner returns the device for which d may publish on topicName, or nil. It does no I/O.
func (d *deviceClient) resolveTopicOwner(topicName string) *registry.Device {
	owner := d.resolveOwnedTopic(topicName)
	if owner == nil && d.mayPublishByGrant(topicName) {
		return d.Device
	}
	return owner
}

// mayPublishByGrant is false for a topic with another client's retained message, so that one device cannot replace
// what another has announced.
func (d *deviceClient) mayPublishByGrant(topicName string) bool {
	b := d.broker
	if !d.profile.GrantsPublish(topicName) || !b.isGrantable(topicName) || b.isReservedTopic("", topicName) {
		return false
	}
	retained := b.router.getRetained(topicName).Message
	return retained == nil || len(retained.Payload) == 0 || retained.isExpired(time.Now()) || retained.ownerID == d.ID
}

// mayReceiveByGrant is false for another device's message, so that a grant lets no device command another.
func (d *deviceClient) mayReceiveByGrant(m *Message) bool {
	return d.profile.GrantsSubscription(m.Topic) && (m.ownerID == "" || m.ownerID == d.ID) &&
		d.broker.isGrantable(m.Topic) && !d.profile.ContainsRequest(d.TopicName(), m.Topic)
}

// isGrantable reports whether topicName neither belongs to a device nor is below a bridge.
func (b *Broker) isGrantable(topicName string) bool {
	return b.Bridge.Devices.FindTopicOwner(topicName) == "" && len(b.Bridge.FindBridgesAbove(topicName)) == 0
}

// resolveOwnedTopic returns the device that owns topicName, or nil if d may not use it. A bridge may use its
// children's topics, and owns all others below its topic name that have no owner. It does no I/O.
func (d *deviceClient) resolveOwnedTopic(topicName string) *registry.Device {
	if d.ownsTopic(topicName) {
		return d.Device
	}
	if !d.profile.IsBridge() || !topic.HasPrefix(topicName, d.TopicName()) {
		return nil
	}
	ownerID := d.broker.Bridge.Devices.FindTopicOwner(topicName)
	if ownerID == "" {
		return d.Device
	}
	if child := d.broker.peekChild(ownerID); child != nil && d.profile.HasChildProfile(child.Profile) {
		return child
	}
	return nil
}

// peekChild returns the ID, Profile and Topic of deviceID without I/O. It may return nil for a device with the default
// profile and topic, but such a device is no bridge's child.
func (b *Broker) peekChild(deviceID string) *registry.Device {
	child, _ := b.Bridge.Devices.Peek(deviceID)
	return child
}

func (d *deviceClient) newTopicDeniedError() *ReasonError {
	prefixes, _ := d.broker.Bridge.Profiles.TopicPrefixes(d.Profile, d.TopicName())
	if defaultPrefix := registry.DefaultTopicPrefix(d.ID); !slices.Contains(prefixes, defaultPrefix) {
		prefixes = append(prefixes, defaultPrefix)
	}
	return NewReasonError(packets.ErrNotAuthorized, "this device may use only %s/#", strings.Join(prefixes, "/#, "))
}

// authorizeWill also rejects a will on a reply topic, because only the device itself may complete a call.
func (d *deviceClient) authorizeWill(will *Message) (ownerID string, rejection *ReasonError) {
	if rejection := checkTopicName(will.Topic); rejection != nil {
		return "", rejection
	}
	owner := d.resolveTopicOwner(will.Topic)
	switch {
	case owner == nil:
		return "", d.newTopicDeniedError()
	case d.broker.isRPCTopic(owner.ID, will.Topic) || d.broker.isInvocationTopic(owner.ID, will.Topic):
		return "", NewReasonError(packets.ErrNotAuthorized, "a will cannot be a command or a reply")
	}
	return owner.ID, nil
}

func (d *deviceClient) authorizeFilter(filter string) (isRouted bool, rejection *ReasonError) {
	if d.profile.IsConnectionFilter(filter) && d.resolveOwnedTopic(filter) == nil {
		return false, nil
	}
	if handler := d.broker.findTopicHandler(d.Device, filter); handler != nil {
		return false, handler.AuthorizeFilter(Connection{d}, filter)
	}
	if d.resolveOwnedTopic(filter) == nil && !d.profile.GrantsSubscription(filter) {
		return false, d.newTopicDeniedError()
	}
	return filter != d.profile.RequestFilter(d.TopicName()), nil
}

// mayReceive rejects messages on command topics, so that only a call can send a command.
func (d *deviceClient) mayReceive(m *Message) bool {
	owner := d.resolveOwnedTopic(m.Topic)
	if owner == nil {
		return d.mayReceiveByGrant(m)
	}
	return !d.broker.Bridge.GetProfile(owner).IsRequest(owner.TopicName(), m.Topic)
}
