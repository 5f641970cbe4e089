package devicestate

import (
	"context"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/registry"
)

const (
	// lastSeenRefreshInterval is how often a node reads the first connections that other nodes have stored.
	lastSeenRefreshInterval = 5 * time.Second
	// lastSeenOverlap is how far each refresh reads before the start of the previous one.
	// It covers commit latency and the clock skew between nodes.
	lastSeenOverlap = 30 * time.Second
)

// LastSeen states that a device has connected.
type LastSeen struct {
	Device *registry.Device
	// DirectOnly is true if the device has used an API that no external broker can carry, such as ThingsBoard's.
	DirectOnly bool
}

// LastSeenRow is a stored LastSeen. Its Device has only ID, Profile and Topic.
type LastSeenRow struct {
	LastSeen
	At       time.Time
	IsOrphan bool // the device is no longer registered
}

// lastSeenIndex holds all stored LastSeen entries in memory, because a call reads it under its device queue's lock.
type lastSeenIndex struct {
	mu         sync.RWMutex
	directOnly map[string]bool             // by device id, for each device that has connected
	bridges    map[string]*registry.Device // the bridges among them, by topic name
	changedIDs map[string]bool             // deleted or changed during the current load; nil between loads

	loadedAt time.Time // the start of the last successful load; only loadLastSeen uses it
}

// RecordConnection notes that device has connected. It never blocks. Only the first call for a device, and the first
// with directOnly, cause a write.
func (s *State) RecordConnection(device *registry.Device, directOnly bool) {
	if isSeen, wasDirectOnly := s.LookUpLastSeen(device.ID); isSeen && (wasDirectOnly || !directOnly) {
		return
	}
	s.lastSeen.mu.Lock()
	defer s.lastSeen.mu.Unlock()
	s.indexLastSeenLocked(LastSeen{device, directOnly})
	s.lastSeenWrites.put(device.ID, LastSeen{device, s.lastSeen.directOnly[device.ID]})
}

// LookUpLastSeen reports whether deviceID has ever connected to a node, and its LastSeen.DirectOnly. It does no I/O.
func (s *State) LookUpLastSeen(deviceID string) (isSeen, directOnly bool) {
	s.lastSeen.mu.RLock()
	defer s.lastSeen.mu.RUnlock()
	directOnly, isSeen = s.lastSeen.directOnly[deviceID]
	return isSeen, directOnly
}

// HasBridges reports whether any bridge has connected.
func (s *State) HasBridges() bool {
	s.lastSeen.mu.RLock()
	defer s.lastSeen.mu.RUnlock()
	return len(s.lastSeen.bridges) > 0
}

// LookUpBridge returns the bridge with topicName if it has ever connected, or nil. Only ID, Profile and Topic are set.
func (s *State) LookUpBridge(topicName string) *registry.Device {
	s.lastSeen.mu.RLock()
	defer s.lastSeen.mu.RUnlock()
	return s.lastSeen.bridges[topicName]
}

func (s *State) indexLastSeenLocked(entry LastSeen) {
	s.lastSeen.directOnly[entry.Device.ID] = s.lastSeen.directOnly[entry.Device.ID] || entry.DirectOnly
	if s.options.IsBridge(entry.Device) {
		s.lastSeen.bridges[entry.Device.TopicName()] = entry.Device
	}
}

func (index *lastSeenIndex) markChangedLocked(deviceID string) {
	if index.changedIDs != nil {
		index.changedIDs[deviceID] = true
	}
}

func (index *lastSeenIndex) deleteBridgeLocked(device *registry.Device) {
	if bridge := index.bridges[device.TopicName()]; bridge != nil && bridge.ID == device.ID {
		delete(index.bridges, device.TopicName())
	}
}

func (s *State) evictDevice(device *registry.Device) {
	s.lastSeen.mu.Lock()
	defer s.lastSeen.mu.Unlock()
	s.discardWrites(device.ID)
	s.lastSeen.markChangedLocked(device.ID)
	s.lastSeen.deleteBridgeLocked(device)
	delete(s.lastSeen.directOnly, device.ID)
}

func (s *State) reindexBridge(before, after *registry.Device) {
	if before.Profile == after.Profile && before.Topic == after.Topic {
		return
	}
	s.lastSeen.mu.Lock()
	defer s.lastSeen.mu.Unlock()
	s.lastSeen.markChangedLocked(before.ID)
	s.lastSeen.deleteBridgeLocked(before)
	if directOnly, isSeen := s.lastSeen.directOnly[after.ID]; isSeen {
		s.indexLastSeenLocked(LastSeen{after, directOnly})
	}
}

// loadLastSeen indexes the rows that were written since the previous load. The first load deletes orphaned rows.
func (s *State) loadLastSeen(ctx context.Context) error {
	s.lastSeen.setChangedIDs(map[string]bool{})
	defer s.lastSeen.setChangedIDs(nil)
	startedAt := time.Now()
	isFirstLoad := s.lastSeen.loadedAt.IsZero()
	var since time.Time
	var afterID string
	if !isFirstLoad {
		since = s.lastSeen.loadedAt.Add(-lastSeenOverlap)
	}
	for {
		rows, err := s.options.Store.ListLastSeen(ctx, since, afterID)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			s.lastSeen.loadedAt = startedAt
			return nil
		}
		for _, row := range rows {
			switch {
			case !row.IsOrphan:
				s.indexLoadedRow(row)
			case isFirstLoad:
				s.deleteStoredState(row.Device.ID)
			}
			since, afterID = row.At, row.Device.ID
		}
	}
}

// indexLoadedRow skips row if this node has newer information than the query had.
func (s *State) indexLoadedRow(row LastSeenRow) {
	s.lastSeen.mu.Lock()
	defer s.lastSeen.mu.Unlock()
	if !s.lastSeen.changedIDs[row.Device.ID] {
		s.indexLastSeenLocked(row.LastSeen)
	}
}

func (index *lastSeenIndex) setChangedIDs(changedIDs map[string]bool) {
	index.mu.Lock()
	defer index.mu.Unlock()
	index.changedIDs = changedIDs
}
