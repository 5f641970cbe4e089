package broker

import (
	"slices"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/transport"
)

// maxConnectionsPerDevice allows for tools that publish over a separate connection, such as mosquitto_pub.
const maxConnectionsPerDevice = 16

// A connectionTable holds each device's connections, and the link for its commands.
type connectionTable struct {
	mu      sync.RWMutex
	byID    map[string]*deviceState  // the registered devices that have connected
	bridges map[string]*deviceClient // the bridges that are subscribed to their commands, by topic name
	// releasedChildren holds the ids of each bridge's children that another node has taken over.
	releasedChildren map[*deviceClient]map[string]bool
}

type deviceState struct {
	connections    []*deviceClient // oldest first
	link           *link
	lastDisconnect transport.Disconnect
	lastPacketAt   time.Time // on the connection that closed last
	usage          principalUsage
}

// A deviceSnapshot is a copy of a deviceState.
type deviceSnapshot struct {
	link             *link
	newestConnection *deviceClient
	lastDisconnect   transport.Disconnect
	lastPacketAt     time.Time
}

func newConnectionTable() *connectionTable {
	return &connectionTable{
		byID:             map[string]*deviceState{},
		bridges:          map[string]*deviceClient{},
		releasedChildren: map[*deviceClient]map[string]bool{},
	}
}

func (s *deviceState) isLinkedThrough(d *deviceClient) bool {
	return s != nil && s.link != nil && s.link.client == d
}

func (s *deviceState) isUnsubscribed() bool {
	return s != nil && s.link == nil && len(s.connections) > 0
}

func (s *deviceState) recordDisconnect(d *deviceClient, reason string) {
	s.lastDisconnect = transport.Disconnect{At: time.Now().UTC(), Reason: reason}
	s.lastPacketAt = d.lastPacketAt()
}

func (t *connectionTable) getSnapshot(deviceID string) (snapshot deviceSnapshot) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if s := t.byID[deviceID]; s != nil {
		snapshot = deviceSnapshot{link: s.link, lastDisconnect: s.lastDisconnect, lastPacketAt: s.lastPacketAt}
		if len(s.connections) > 0 {
			snapshot.newestConnection = s.connections[len(s.connections)-1]
		}
	}
	return snapshot
}

// getLink returns the link of deviceID, or nil. It reads less memory than getSnapshot.
func (t *connectionTable) getLink(deviceID string) *link {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if s := t.byID[deviceID]; s != nil {
		return s.link
	}
	return nil
}

func (t *connectionTable) getUsage(deviceID string) *principalUsage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return &t.ensureStateLocked(deviceID).usage
}

func (t *connectionTable) ensureStateLocked(deviceID string) *deviceState {
	s := t.byID[deviceID]
	if s == nil {
		s = &deviceState{}
		t.byID[deviceID] = s
	}
	return s
}

// addConnection adds d, and closes the device's connection with the same client id. At maxConnectionsPerDevice it
// otherwise closes the oldest one that does not have the link.
func (t *connectionTable) addConnection(d *deviceClient) (isOnlyConnection bool) {
	t.mu.Lock()
	s := t.ensureStateLocked(d.ID)
	index := slices.IndexFunc(s.connections, func(other *deviceClient) bool {
		return d.clientIDHash != auth.Hash{} && other.clientIDHash == d.clientIDHash
	})
	if index < 0 && len(s.connections) >= maxConnectionsPerDevice {
		index = slices.IndexFunc(s.connections, func(other *deviceClient) bool { return !s.isLinkedThrough(other) })
	}
	var superseded *deviceClient
	if index >= 0 {
		superseded = s.connections[index]
	}
	isOnlyConnection = !slices.ContainsFunc(s.connections, func(other *deviceClient) bool { return other != superseded })
	if !d.isClosed.Load() {
		s.connections = append(s.connections, d)
	}
	if len(s.connections) > 1 {
		for _, connection := range s.connections {
			connection.hadSibling.Store(true)
		}
	}
	t.mu.Unlock()
	if superseded != nil {
		superseded.close(errTakenOver)
	}
	return isOnlyConnection
}

// removeConnection removes d and its links. It returns the sub-devices that were linked through d.
func (t *connectionTable) removeConnection(d *deviceClient, reason *ReasonError) (subDeviceIDs []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d.stopDeadlineLocked()
	for deviceID := range d.subDeviceIDs {
		t.unlinkLocked(t.byID[deviceID], d, "its gateway disconnected ("+reason.text+")")
		subDeviceIDs = append(subDeviceIDs, deviceID)
	}
	if s := t.byID[d.ID]; s != nil {
		s.connections = slices.DeleteFunc(s.connections, func(other *deviceClient) bool { return other == d })
		t.unlinkLocked(s, d, reason.text)
		// While another connection has the link, the device has not disconnected.
		if s.link == nil || reason == errTakenOver {
			s.recordDisconnect(d, reason.text)
		}
	}
	return subDeviceIDs
}

func (t *connectionTable) listConnections(deviceID string) []*deviceClient {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if s := t.byID[deviceID]; s != nil {
		return slices.Clone(s.connections)
	}
	return nil
}

// listOtherConnections returns the connections of d's device on this node, without d.
func (t *connectionTable) listOtherConnections(d *deviceClient) []*deviceClient {
	if !d.hadSibling.Load() {
		return nil
	}
	return slices.DeleteFunc(t.listConnections(d.ID), func(other *deviceClient) bool { return other == d })
}

// setLink makes l the link of its device. If another of the device's own connections had the link, that one is closed,
// unless l belongs to an older connection of the device, which is then closed instead.
func (t *connectionTable) setLink(l *link) {
	superseded := t.swapLink(l)
	if superseded != nil {
		superseded.close(errTakenOver)
	}
}

func (t *connectionTable) swapLink(l *link) (superseded *deviceClient) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := l.client
	if d.isClosed.Load() {
		return nil
	}
	s := t.ensureStateLocked(l.deviceID)
	if previous := s.link; previous != nil && previous.client != d && !previous.isRelayed() {
		superseded = previous.client
		if !l.isRelayed() && d.connectedAt.Before(superseded.connectedAt) {
			return d
		}
	}
	l.recordSubDeviceLink(s.link)
	s.link = l
	if l.isRelayed() {
		if d.subDeviceIDs == nil {
			d.subDeviceIDs = map[string]struct{}{}
		}
		d.subDeviceIDs[l.deviceID] = struct{}{}
	} else if d.profile.IsBridge() {
		t.bridges[l.topicName] = d
		delete(t.releasedChildren, d)
		delete(t.releasedChildren, superseded)
	}
	return superseded
}

// removeLink stops sending the commands for deviceID through d.
func (t *connectionTable) removeLink(d *deviceClient, deviceID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !d.isClosed.Load() { // otherwise removeConnection does it, with its own reason
		t.unlinkLocked(t.byID[deviceID], d, "its gateway no longer relays its commands")
	}
}

// unlinkLocked does nothing unless the link of s, which may be nil, goes through d, so that a connection that closes
// late cannot undo a reconnect. subDeviceReason becomes the disconnect reason of a sub-device.
func (t *connectionTable) unlinkLocked(s *deviceState, d *deviceClient, subDeviceReason string) {
	if !s.isLinkedThrough(d) {
		return
	}
	if s.link.isRelayed() {
		delete(d.subDeviceIDs, s.link.deviceID)
		s.recordDisconnect(d, subDeviceReason)
		s.link.recordSubDeviceUnlink(subDeviceReason)
	} else {
		delete(t.bridges, s.link.topicName)
		delete(t.releasedChildren, d)
	}
	s.link = nil
}

// evictDevice closes the connections of deviceID, and unlinks it from a gateway.
func (t *connectionTable) evictDevice(deviceID string, isDeleted bool) (wasKnown bool) {
	t.mu.Lock()
	s, wasKnown := t.byID[deviceID]
	var connections []*deviceClient
	if wasKnown {
		connections = slices.Clone(s.connections)
		if s.link != nil && s.link.isRelayed() {
			t.unlinkLocked(s, s.link.client, errDeviceChanged.text)
		}
	}
	t.mu.Unlock()
	for _, d := range connections {
		d.close(errDeviceChanged)
	}
	if isDeleted {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.byID, deviceID)
	}
	return wasKnown
}

// releaseLinks releases the links to deviceID whose connection is not newer than takenOverAt: through bridge, which
// may be nil, through a gateway, or through its own connection. The caller closes the latter, which is superseded.
func (t *connectionTable) releaseLinks(
	deviceID string, bridge *deviceClient, takenOverAt time.Time,
) (superseded *deviceClient, isRelayReleased bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	hasOlderBridge := bridge != nil && t.bridges[bridge.TopicName()] == bridge && !bridge.connectedAt.After(takenOverAt)
	if hasOlderBridge && !t.releasedChildren[bridge][deviceID] {
		if t.releasedChildren[bridge] == nil {
			t.releasedChildren[bridge] = map[string]bool{}
		}
		t.releasedChildren[bridge][deviceID] = true
		isRelayReleased = true
	}
	switch s := t.byID[deviceID]; {
	case s == nil || s.link == nil || s.link.Since().After(takenOverAt):
	case s.link.isRelayed():
		t.unlinkLocked(s, s.link.client, errTakenOver.text)
		isRelayReleased = true
	default:
		superseded = s.link.client
	}
	return superseded, isRelayReleased
}

func (t *connectionTable) isChildReleased(bridge *deviceClient, childID string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.releasedChildren[bridge][childID]
}

func (t *connectionTable) hasBridges() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.bridges) > 0
}

func (t *connectionTable) getBridge(topicName string) *deviceClient {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.bridges[topicName]
}

// visitDevices calls visit, under t.mu, for each device whose state satisfies matches.
func (t *connectionTable) visitDevices(matches func(*deviceState) bool, visit func(deviceID string)) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for deviceID, s := range t.byID {
		if matches(s) {
			visit(deviceID)
		}
	}
}
