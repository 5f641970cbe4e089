package broker

import (
	"cmp"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/lastseen"
	"github.com/twoway/twoway/mqttbridge/profile"
)

// childAvailability holds, for bridges' children, the availability that no retained message records.
// Both maps have at most one entry for each registered child.
type childAvailability struct {
	mu           sync.Mutex
	liveReports  map[string]liveReport  // by child id
	expiryTimers map[string]*time.Timer // by child id, set while its retained "offline" has yet to expire
}

// A liveReport is a message from a bridge that contradicted the child's availability.
type liveReport struct {
	isOnline   bool
	receivedAt time.Time
	overrides  *Message // the retained presence message at receivedAt, or nil; a newer one ends the report's validity
}

// isChildOffline reports whether the latest information from bridge is that child is offline.
func (b *Broker) isChildOffline(bridge *deviceClient, child *registry.Device, p *profile.Profile) bool {
	retained := b.router.getRetained(p.PresenceTopic(child.TopicName())).Message
	b.children.mu.Lock()
	defer b.children.mu.Unlock()
	if report, found := b.children.liveReports[child.ID]; found {
		// A bridge does not repeat a message that was not retained, so such an "offline" ends with its connection.
		if report.overrides == retained && (report.isOnline || !report.receivedAt.Before(bridge.connectedAt)) {
			return !report.isOnline
		}
		delete(b.children.liveReports, child.ID)
	}
	if retained == nil || retained.isExpired(time.Now()) {
		return false
	}
	if isOnline, isKnown := p.ParsePresence(retained.Payload); isOnline || !isKnown {
		return false
	}
	if !retained.expiresAt.IsZero() {
		b.scheduleExpiryLocked(child.ID, retained.expiresAt)
	}
	return true
}

// scheduleExpiryLocked notifies waiting calls and other nodes when childID's retained "offline" expires.
func (b *Broker) scheduleExpiryLocked(childID string, expiresAt time.Time) {
	if timer := b.children.expiryTimers[childID]; timer != nil {
		timer.Reset(time.Until(expiresAt))
		return
	}
	b.children.expiryTimers[childID] = time.AfterFunc(time.Until(expiresAt), func() {
		b.children.stopExpiryTimer(childID)
		if b.devices.hasBridges() { // false once the broker is closed
			b.Bridge.ReportPresenceAsync(childID)
		}
	})
}

func (c *childAvailability) stopExpiryTimer(childID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if timer := c.expiryTimers[childID]; timer != nil {
		timer.Stop()
		delete(c.expiryTimers, childID)
	}
}

func (c *childAvailability) deleteChild(childID string) {
	c.stopExpiryTimer(childID)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.liveReports, childID)
}

// updateChildAvailability applies m, which bridge d has published for child. Call it after m was offered as a reply:
// it releases waiting commands, which m must not complete.
func (d *deviceClient) updateChildAvailability(child *registry.Device, p *profile.Profile, m *Message) {
	b := d.broker
	topicName := child.TopicName()
	presenceTopic := p.PresenceTopic(topicName)
	var isOnline, isKnown bool
	switch {
	case m.Topic == presenceTopic && m.retain:
		b.Bridge.ReportPresenceAsync(child.ID)
		if isOnline, isKnown := p.ParsePresence(m.Payload); isKnown {
			d.recordChildPresence(child.ID, isOnline)
		}
	case m.Topic == presenceTopic:
		isOnline, isKnown = p.ParsePresence(m.Payload)
	case d.mayPublishCachedStates(presenceTopic):
	case m.Topic == topicName || (p.ReplyIsState() && p.IsReply(topicName, m.Topic)):
		isOnline = true
		isKnown = len(m.Payload) > 0 // an empty payload only clears the retained state
	}
	if !isKnown {
		return
	}
	d.recordChildPresence(child.ID, isOnline)
	_, linkedBridge := b.findLinkedChild(child.ID)
	if isOnline != b.isChildOffline(cmp.Or(linkedBridge, d), child, p) {
		return
	}
	report := liveReport{
		isOnline: isOnline, receivedAt: time.Now(), overrides: b.router.getRetained(presenceTopic).Message,
	}
	b.children.mu.Lock()
	b.children.liveReports[child.ID] = report
	b.children.mu.Unlock()
	b.Bridge.ReportPresenceAsync(child.ID)
}

// mayPublishCachedStates reports whether bridge d is starting, and has not yet renewed the message on presenceTopic.
// A state from it then does not imply that the child is online.
func (d *deviceClient) mayPublishCachedStates(presenceTopic string) bool {
	if time.Since(d.connectedAt) >= profile.BridgeStartupTime {
		return false
	}
	availability := d.broker.router.getRetained(presenceTopic).Message
	return availability != nil && availability.retainedAt.Before(d.connectedAt)
}

// hasKnownBridge reports whether the bridge of child, which may be nil, has connected to this process.
func (b *Broker) hasKnownBridge(child *registry.Device) bool {
	bridge := lastseen.FindBridge(b.Bridge, b.DeviceState, child)
	return bridge != nil && b.devices.getSnapshot(bridge.ID) != (deviceSnapshot{})
}

// buildBridgeError explains why the bridge of childID receives no commands. It returns nil if there is no such bridge,
// or if the bridge has not connected to this process.
func (b *Broker) buildBridgeError(childID string) error {
	if !b.DeviceState.HasBridges() {
		return nil
	}
	bridge := lastseen.FindBridge(b.Bridge, b.DeviceState, b.peekChild(childID))
	if bridge == nil {
		return nil
	}
	switch snapshot := b.devices.getSnapshot(bridge.ID); {
	case snapshot.newestConnection != nil:
		return lastseen.NewBridgeError(childID, bridge.ID, "is connected but not subscribed to its commands")
	case snapshot.lastDisconnect.Reason != "":
		disconnect := snapshot.lastDisconnect
		status := "disconnected at " + disconnect.At.Format(time.RFC3339) + ": " + disconnect.Reason
		return lastseen.NewBridgeError(childID, bridge.ID, status)
	}
	return nil
}
