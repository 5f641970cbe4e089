package broker

import (
	"cmp"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/registry"
)

var errDeviceChanged = NewReasonError(packets.ErrAdministrativeAction,
	"the device was deleted or disabled, or its token, sasKeys, profile or topic was changed")

// handleDeviceChange is the registry's listener. before is nil for a new device, and after for a deleted one.
func (b *Broker) handleDeviceChange(before, after *registry.Device) {
	deviceID := cmp.Or(before, after).ID
	wasEvicted := false
	switch {
	case before == nil:
	case !isLoginValid(before, after) || before.Via != after.Via:
		wasEvicted = b.devices.evictDevice(deviceID, after == nil)
		b.wills.flushWills(willOwner{deviceID: deviceID})
	case len(before.PreviousTokens)+len(after.PreviousTokens) > 0 || before.SASKeys != after.SASKeys:
		for _, d := range b.devices.listConnections(deviceID) {
			d.enforceToken(after)
		}
	}
	if !hasSameTopics(before, after) {
		b.deleteStaleRetained(before, after)
		b.children.deleteChild(deviceID)
	}
	b.Bridge.Reporter.RunForPeers(func() {
		if wasEvicted || b.hasKnownBridge(before) || b.hasKnownBridge(after) {
			b.Bridge.ReportPresenceAsync(deviceID)
		}
	})
}

// isLoginValid reports whether a connection that authenticated as before is still valid. after may be nil.
func isLoginValid(before, after *registry.Device) bool {
	return hasSameTopics(before, after) && after.HasToken(before.TokenHash) && !after.Disabled &&
		before.Username == after.Username && before.ClientID == after.ClientID && before.Gateway == after.Gateway
}

func hasSameTopics(before, after *registry.Device) bool {
	return before != nil && after != nil && before.Profile == after.Profile && before.TopicName() == after.TopicName()
}

// deleteStaleRetained deletes the retained messages that were authorized for their topic's previous owner.
func (b *Broker) deleteStaleRetained(before, after *registry.Device) {
	for _, device := range []*registry.Device{before, after} {
		if device == nil {
			continue
		}
		isKept := func(m *Message) bool {
			if m.ownerID == device.ID {
				return device == after // another node may have applied the change first, and accepted m since
			}
			isNestedDevice := m.ownerID != "" && b.Bridge.Devices.FindTopicOwner(m.Topic) == m.ownerID
			return isNestedDevice && !b.Bridge.GetProfile(device).IsBridge()
		}
		prefixes, _ := b.Bridge.Profiles.TopicPrefixes(device.Profile, device.TopicName())
		for _, prefix := range prefixes {
			if prefix != registry.DefaultTopicPrefix(device.ID) {
				b.router.deleteRetainedByPrefix(prefix, isKept)
			}
		}
	}
	if after == nil {
		b.router.deleteRetainedByPrefix(registry.DefaultTopicPrefix(before.ID), func(*Message) bool { return false })
		b.router.deleteRetainedByPublisher(before.ID)
	}
}
