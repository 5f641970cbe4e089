package broker

import (
	"slices"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/registry"
)

var (
	errOutOfScope    = NewReasonError(packets.ErrNotAuthorized, "the topic is outside the key's scope")
	errViewerPublish = NewReasonError(packets.ErrNotAuthorized, "a viewer key may not publish")
	errReservedTopic = NewReasonError(packets.ErrNotAuthorized,
		"applications may not use command and reply topics; call the device over HTTP")
	errMethodsScope = NewReasonError(packets.ErrNotAuthorized, "a key with a methods scope may not publish to a device")
)

// isInScope reports whether the key may use the topics of ownerID. Topics without an owner, for which ownerID is "",
// require a key without devices or labels.
func (a *applicationClient) isInScope(ownerID string) bool {
	scope := a.key.DeviceScope()
	return scope.AllowsAll() || (ownerID != "" && scope.Allows(ownerID))
}

// mayReceive gives a device's calls and their results only to a key that may also read them in the device's packets.
func (a *applicationClient) mayReceive(m *Message) bool {
	return a.isInScope(m.ownerID) && (a.key.CanReadPackets() || !a.broker.isInvocationTopic(m.ownerID, m.Topic))
}

func (a *applicationClient) authorizePublish(ownerID, topicName string) *ReasonError {
	key := a.key.Current()
	switch {
	case !key.CanCall():
		return errViewerPublish
	case !a.isInScope(ownerID) || (ownerID == "" && topicName[0] == '$'):
		return errOutOfScope
	case a.broker.isReservedTopic(ownerID, topicName):
		return errReservedTopic
	case key.Methods != nil && (ownerID != "" || len(a.broker.Bridge.FindBridgesAbove(topicName)) > 0):
		return errMethodsScope
	case key.Methods != nil && a.broker.Bridge.Profiles.GrantsSubscription(topicName):
		return errMethodsScope
	}
	return nil
}

func (a *applicationClient) authorizeWill(will *Message) *ReasonError {
	if rejection := checkTopicName(will.Topic); rejection != nil {
		return rejection
	}
	return a.authorizePublish(a.broker.Bridge.Devices.FindTopicOwner(will.Topic), will.Topic)
}

// authorizeFilter rejects a filter that can match no authorized message. For any other, mayReceive checks each message.
func (a *applicationClient) authorizeFilter(filter string) (isRouted bool, rejection *ReasonError) {
	ownerID := a.broker.Bridge.Devices.FindTopicOwner(filter)
	hasWildcardOwner := ownerID == "+" || ownerID == "#" || (ownerID == "" && strings.ContainsAny(filter, "+#"))
	switch {
	case !hasWildcardOwner && !a.isInScope(ownerID):
		return false, errOutOfScope
	case a.broker.isRPCTopic(ownerID, filter):
		return false, errReservedTopic
	}
	return true, nil
}

// isReservedTopic reports whether no application may publish on topicName, which belongs to ownerID.
func (b *Broker) isReservedTopic(ownerID, topicName string) bool {
	return b.isRPCTopic(ownerID, topicName) || b.isRequestTopicParent(ownerID, topicName) ||
		b.isFirmwareCommand(ownerID, topicName) || b.isInvocationTopic(ownerID, topicName)
}

// isRPCTopic reports whether topicOrFilter is at or below a request or reply topic of ownerID, or belongs to a
// TopicHandler.
func (b *Broker) isRPCTopic(ownerID, topicOrFilter string) bool {
	if ownerID == "" {
		return b.findTopicHandler(nil, topicOrFilter) != nil
	}
	owner := b.peekDeviceOrDefault(ownerID)
	p := b.Bridge.GetProfile(owner)
	for ancestor := range registry.TopicAncestors(topicOrFilter) {
		if p.IsCallRequest(owner.TopicName(), ancestor) || (p.IsReply(owner.TopicName(), ancestor) && !p.ReplyIsState()) {
			return true
		}
	}
	return false
}

// isRequestTopicParent reports whether topicName is the parent of the request topics of ownerID. A device that
// subscribes to those with # also receives the parent's messages, and would execute them.
func (b *Broker) isRequestTopicParent(ownerID, topicName string) bool {
	if ownerID == "" {
		return false
	}
	owner := b.peekDeviceOrDefault(ownerID)
	return b.Bridge.GetProfile(owner).IsCallRequest(owner.TopicName(), topicName+"/+")
}

// isFirmwareCommand reports whether topicName matches the commandTopics of its owner, of a bridge that
// receives it or, if it has no owner, of any profile.
func (b *Broker) isFirmwareCommand(ownerID, topicName string) bool {
	receivers := b.Bridge.FindBridgesAbove(topicName)
	if ownerID != "" {
		receivers = append(receivers, b.peekDeviceOrDefault(ownerID))
	} else if b.Bridge.Profiles.IsBroadcastCommand(topicName) {
		return true
	}
	return slices.ContainsFunc(receivers, func(receiver *registry.Device) bool {
		return b.Bridge.GetProfile(receiver).IsRequest(receiver.TopicName(), topicName)
	})
}

// peekDeviceOrDefault returns the ID, Profile and Topic of deviceID without I/O. If Peek does not find it, the device
// has the defaults or may be registered with them later.
func (b *Broker) peekDeviceOrDefault(deviceID string) *registry.Device {
	if device, _ := b.Bridge.Devices.Peek(deviceID); device != nil {
		return device
	}
	return &registry.Device{ID: deviceID, Profile: registry.DefaultProfile}
}
