package thingsboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/profile"
)

// limitCacheTTL is how long a gateway that has reached mqtt.maxSubDevices is rejected without a query, unless a
// sub-device is removed.
const limitCacheTTL = time.Second

// storageTimeout bounds the registration of a sub-device, which may wait for an import, and the query that lists them.
const storageTimeout = 30 * time.Second

// claimSubDevice returns the device of ref if it is a sub-device of gatewayID, and registers it if it is unknown.
// A device that matches a route is not unknown: its calls go to the external broker.
func (h *Handler) claimSubDevice(gatewayID string, ref subDeviceRef) (*registry.Device, *broker.ReasonError) {
	if err := registry.CheckID(ref.id); err != nil {
		return nil, newPayloadError("a sub-device's name becomes its id, and %v", err)
	}
	subDevice, err := h.options.Bridge.ResolveDevice(ref.id)
	if err != nil && apierror.AsError(err).Code == apierror.UnknownDevice {
		subDevice, err = h.registerSubDevice(gatewayID, ref)
	}
	switch {
	case err != nil:
		return nil, broker.NewReasonError(packets.ErrUnspecifiedError, "%v", err)
	case subDevice.Via != gatewayID || ref.id == gatewayID:
		return nil, broker.NewReasonError(packets.ErrNotAuthorized,
			"device %q is not a sub-device of this gateway; to make it one, set its via to %q", ref.id, gatewayID)
	case getSubDeviceRef(subDevice) != ref:
		return nil, broker.NewReasonError(packets.ErrNotAuthorized,
			"device %q has another name; if it is this sub-device, set its name to %q", ref.id, ref.name)
	case subDevice.Disabled:
		return nil, broker.NewReasonError(packets.ErrNotAuthorized, "device %q is disabled", ref.id)
	}
	return subDevice, nil
}

func (h *Handler) registerSubDevice(gatewayID string, ref subDeviceRef) (*registry.Device, error) {
	isAtLimit, removalCount := h.limits.lookUpGateway(gatewayID)
	if isAtLimit {
		return nil, h.newLimitError()
	}
	change := registry.DeviceChange{ID: ref.id, Via: &gatewayID, Profile: &profile.ThingsBoard.Name}
	if ref.name != ref.id {
		change.Name = &ref.name
	}
	ctx, cancel := context.WithTimeout(context.Background(), storageTimeout)
	defer cancel()
	registerErr := h.options.DeviceState.RegisterSubDevice(ctx, change, h.options.Settings.MaxSubDevices)
	if errors.Is(registerErr, devicestate.ErrSubDeviceLimit) {
		h.limits.addGateway(gatewayID, removalCount)
		return nil, h.newLimitError()
	}
	// After registerErr, the device exists if another connection has registered it concurrently.
	subDevice, err := h.options.Bridge.Devices.Get(ref.id)
	if err != nil {
		return nil, cmp.Or(registerErr, err)
	}
	return subDevice, nil
}

func (h *Handler) newLimitError() error {
	return fmt.Errorf("a gateway may register at most %d sub-devices (mqtt.maxSubDevices)",
		h.options.Settings.MaxSubDevices)
}

// A limitCache holds the gateways that have reached mqtt.maxSubDevices. The number of gateways bounds its size.
type limitCache struct {
	mu           sync.Mutex
	reachedAt    map[string]time.Time // by gateway id
	removalCount int                  // sub-devices that were deleted or whose via changed
}

func (c *limitCache) lookUpGateway(gatewayID string) (isAtLimit bool, removalCount int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.reachedAt[gatewayID]) < limitCacheTTL, c.removalCount
}

// addGateway does nothing if a sub-device was removed since lookUpGateway returned removalCount.
func (c *limitCache) addGateway(gatewayID string, removalCount int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.removalCount == removalCount {
		c.reachedAt[gatewayID] = time.Now()
	}
}

func (c *limitCache) handleDeviceChange(before, after *registry.Device) {
	if before == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if after == nil {
		delete(c.reachedAt, before.ID)
	}
	if before.Via != "" && (after == nil || after.Via != before.Via) {
		c.removalCount++
		delete(c.reachedAt, before.Via)
	}
}
