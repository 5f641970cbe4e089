package remote

import (
	"context"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/registry"
)

// The values of presence.registration, which caches whether the device of a presence entry is in the database.
const (
	registrationUnknown int32 = iota
	registered
	unregistered
)

const (
	registrationBatchSize = 1000
	// registrationTimeout bounds the queries of one EachOnline. The next continues with the remaining devices.
	registrationTimeout = 2 * time.Second
)

// EachOnline implements transport.Transport. It reads the database for the devices that it has not seen before, so
// call it under no lock.
func (t *Transport) EachOnline(visit func(device string)) {
	if t.Ready() != nil {
		return
	}
	var unverified []*presence
	for key, own := range t.presence.All() {
		if state := t.resolvePresence(key); state == nil || !state.isOnline {
			continue
		}
		device := t.findPresenceOwner(key)
		switch registration := own.registration.Load(); {
		case device == nil || device.Disabled || t.findDisabledParent(key) != nil:
		case registration == registered || t.isKnownDevice(device.ID):
			visit(device.ID)
		case registration == registrationUnknown:
			unverified = append(unverified, own)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), registrationTimeout)
	defer cancel()
	for batch := range slices.Chunk(unverified, registrationBatchSize) {
		if err := t.loadRegistrations(ctx, batch); err != nil {
			t.log.Warn("the number of online devices is incomplete", "error", err)
			return
		}
		for _, state := range batch {
			if state.registration.Load() == registered {
				visit(state.key.name)
			}
		}
	}
}

// isKnownDevice reports whether id is known to be a device without I/O. Otherwise its topic name is id.
func (t *Transport) isKnownDevice(id string) bool {
	device, _ := t.bridge.Devices.Peek(id)
	return device != nil || t.bridge.IsRouted(id)
}

func (t *Transport) loadRegistrations(ctx context.Context, states []*presence) error {
	ids := make([]string, len(states))
	for i, state := range states {
		ids[i] = state.key.name
	}
	registeredIDs, err := t.bridge.Devices.ListIDs(ctx, registry.DeviceQuery{IDs: ids}, len(ids))
	if err != nil {
		return err
	}
	for _, state := range states {
		registration := unregistered
		if _, isFound := slices.BinarySearch(registeredIDs, state.key.name); isFound {
			registration = registered
		}
		state.registration.CompareAndSwap(registrationUnknown, registration) // a registry change is newer than the query
	}
	return nil
}

// setRegistration records a registry change of device, which may be nil.
func (t *Transport) setRegistration(device *registry.Device, registration int32) {
	if device == nil {
		return
	}
	t.presenceMu.Lock()
	defer t.presenceMu.Unlock()
	if state, isKnown := t.presence.GetIfPresent(deviceKey{t.bridge.GetProfile(device), device.TopicName()}); isKnown {
		state.registration.Store(registration)
	}
}
