package devicestate

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twoway/twoway/internal/registry"
)

// SubDeviceChange states that a ThingsBoard gateway has connected or disconnected a sub-device.
type SubDeviceChange struct {
	GatewayID, DeviceID string
	IsConnected         bool
}

// ErrSubDeviceLimit is the error of RegisterSubDevice for a gateway that has maxCount sub-devices.
var ErrSubDeviceLimit = errors.New("the gateway has the maximum number of sub-devices")

// SaveSubDevice queues change. It never blocks.
func (s *State) SaveSubDevice(change SubDeviceChange) PendingWrite {
	return s.subDeviceWrites.put(change.DeviceID, change)
}

// ListConnectedSubDevices returns the ids that gatewayID has connected and not disconnected. Call it under no lock.
// The result may include devices whose via has changed since.
func (s *State) ListConnectedSubDevices(ctx context.Context, gatewayID string) ([]string, error) {
	// The queue is read first: a write that leaves it meanwhile is then in the database.
	unwritten := s.subDeviceWrites.listValues()
	storedIDs, err := s.options.Store.ListConnectedSubDevices(ctx, gatewayID)
	if err != nil {
		return nil, err
	}
	connected := make(map[string]struct{}, len(storedIDs))
	for _, deviceID := range storedIDs {
		connected[deviceID] = struct{}{}
	}
	for _, change := range unwritten {
		if change.GatewayID == gatewayID && change.IsConnected {
			connected[change.DeviceID] = struct{}{}
		} else if change.GatewayID == gatewayID {
			delete(connected, change.DeviceID)
		}
	}
	return slices.Collect(maps.Keys(connected)), nil
}

// RegisterSubDevice creates the device that change describes, unless the gateway in change.Via has maxCount
// sub-devices. A stored reservation enforces maxCount across connections and nodes. Call it under no lock.
func (s *State) RegisterSubDevice(ctx context.Context, change registry.DeviceChange, maxCount int) error {
	isReserved, err := s.options.Store.ReserveSubDevice(ctx, *change.Via, change.ID, maxCount)
	if err != nil {
		return err
	}
	if !isReserved {
		return ErrSubDeviceLimit
	}
	createErr := s.options.Devices.Create(ctx, change)
	if createErr == nil {
		return nil // the device now counts in place of its reservation, which the next one deletes
	}
	if err := s.options.Store.ReleaseSubDevice(ctx, *change.Via, change.ID); err != nil {
		s.options.Log.Debug("cannot release a sub-device reservation before it expires",
			"device", change.ID, "error", err)
	}
	return createErr
}
