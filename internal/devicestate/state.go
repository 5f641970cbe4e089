// Package devicestate holds what outlives a device's connection: whether the device has ever connected, its persistent
// MQTT sessions, and the sub-devices that a ThingsBoard gateway has connected.
//
// Writes go through queues that batch them and retry, and reads include the queued writes. A database failure therefore
// delays durability, and does not close a connection.
package devicestate

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/registry"
)

// Store is the storage that State needs. The Save methods skip devices that are no longer registered.
type Store interface {
	SaveLastSeen(ctx context.Context, entries []LastSeen) error
	// ListLastSeen returns one page of the rows that follow (since, afterID), ordered by time and device id.
	ListLastSeen(ctx context.Context, since time.Time, afterID string) ([]LastSeenRow, error)

	// LoadSession returns nil if there is no row for key. It also returns an expired session.
	LoadSession(ctx context.Context, key SessionKey) (*Session, error)
	// SaveSessions skips a session whose stored Generation is higher, and enforces MaxSessionsPerDevice.
	SaveSessions(ctx context.Context, sessions []*Session) error
	// DeleteExpiredSessions deletes one page of the sessions that expired earlier than before.
	DeleteExpiredSessions(ctx context.Context, before time.Time) (rowCount int64, err error)

	SaveSubDevices(ctx context.Context, changes []SubDeviceChange) error
	ListConnectedSubDevices(ctx context.Context, gatewayID string) ([]string, error)
	// ReserveSubDevice reports false if gatewayID has maxCount sub-devices and reservations other than deviceID.
	ReserveSubDevice(ctx context.Context, gatewayID, deviceID string, maxCount int) (bool, error)
	ReleaseSubDevice(ctx context.Context, gatewayID, deviceID string) error

	DeleteDeviceState(ctx context.Context, deviceID string) error
}

// Options are the dependencies of a State.
type Options struct {
	Store    Store
	Devices  *registry.Devices
	IsBridge func(device *registry.Device) bool
	// IsShared enables a periodic reload of the LastSeen rows, for a Store that has other writers.
	IsShared bool
	Log      *slog.Logger
}

// State is the stored connection state of all devices. Its methods are safe for concurrent use.
type State struct {
	options  Options
	lastSeen lastSeenIndex

	lastSeenWrites  *writeQueue[LastSeen]
	sessionWrites   *writeQueue[[]*Session] // the sessions of one device
	subDeviceWrites *writeQueue[SubDeviceChange]

	cancel     context.CancelFunc
	goroutines sync.WaitGroup
}

// Open loads the devices that have connected before. Call it before options.Devices is in use.
func Open(ctx context.Context, options Options) (*State, error) {
	s := &State{options: options}
	s.lastSeen.directOnly = map[string]bool{}
	s.lastSeen.bridges = map[string]*registry.Device{}
	backgroundCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s.cancel = cancel
	s.lastSeenWrites = newWriteQueue(backgroundCtx, options.Store.SaveLastSeen, options.Log)
	s.sessionWrites = newWriteQueue(backgroundCtx, s.writeSessions, options.Log)
	s.subDeviceWrites = newWriteQueue(backgroundCtx, options.Store.SaveSubDevices, options.Log)
	if err := s.loadLastSeen(ctx); err != nil {
		cancel()
		return nil, err
	}
	options.Devices.OnChange(s.handleDeviceChange)
	s.runPeriodically(backgroundCtx, sessionSweepInterval, s.deleteExpiredSessions)
	if options.IsShared {
		s.runPeriodically(backgroundCtx, lastSeenRefreshInterval, s.loadLastSeen)
	}
	return s, nil
}

// closeTimeout is how long Close waits for queued writes.
const closeTimeout = 5 * time.Second

// Close stores the queued writes, and stops the background goroutines.
func (s *State) Close() {
	timer := time.AfterFunc(closeTimeout, s.cancel)
	defer timer.Stop()
	s.sessionWrites.waitUntilIdle()
	s.subDeviceWrites.waitUntilIdle()
	s.lastSeenWrites.waitUntilIdle()
	s.cancel()
	s.goroutines.Wait()
}

func (s *State) runPeriodically(ctx context.Context, interval time.Duration, task func(context.Context) error) {
	s.goroutines.Go(func() {
		for timeutil.Sleep(ctx, interval) {
			if err := task(ctx); err != nil && ctx.Err() == nil {
				s.options.Log.Debug("periodic maintenance of device state failed and will be retried", "error", err)
			}
		}
	})
}

func (s *State) handleDeviceChange(before, after *registry.Device) {
	switch {
	case after == nil:
		s.evictDevice(before) // the deleting transaction has removed its rows
	case before != nil:
		s.reindexBridge(before, after)
	}
}

// deleteStoredState removes the rows that a write stored while their device was being deleted.
func (s *State) deleteStoredState(deviceID string) {
	if err := s.options.Store.DeleteDeviceState(context.Background(), deviceID); err != nil {
		s.options.Log.Warn("cannot delete the stored state of a deleted device", "device", deviceID, "error", err)
	}
}

func (s *State) discardWrites(deviceID string) {
	s.lastSeenWrites.discard(deviceID)
	s.sessionWrites.discard(deviceID)
	s.subDeviceWrites.discard(deviceID)
}
