package transport

import (
	"context"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

// Route assigns a profile to unregistered devices on an external broker.
type Route struct {
	Match   string `json:"match"` // an id, in which * stands for any text
	Profile string `json:"profile"`
}

// Protocols knows how each device is addressed. Its methods do no I/O.
type Protocols interface {
	// Describe returns what a call needs to know about device.
	Describe(device *registry.Device) rpc.Device
	// Check returns an error if the device's protocol cannot express request.
	Check(device *registry.Device, request *rpc.Request) error
	// RequiresLocalConnection reports whether no shared transport can carry the device's protocol.
	RequiresLocalConnection(device *registry.Device) bool
}

// ResolveDevice returns the registered device, or else the one that a route describes. Routed devices are not stored,
// so their number costs no memory. ResolveDevice may read the database, so call it under no lock and on no reader
// goroutine.
func (m *Multiplexer) ResolveDevice(id string) (*registry.Device, error) {
	return m.resolveDevice(context.Background(), id)
}

// IsCached reports whether id is a registered device that PeekDevice has.
func (m *Multiplexer) IsCached(id string) bool {
	device, _ := m.Devices.Peek(id)
	return device != nil
}

// VerifyDevice returns the error of ResolveDevice. It reads the database, for at most timeout, only if PeekDevice
// cannot tell whether the device exists.
func (m *Multiplexer) VerifyDevice(id string, timeout time.Duration) error {
	if _, isVerified, err := m.findInMemory(id); isVerified {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_, err := m.resolveDevice(ctx, id)
	return err
}

func (m *Multiplexer) resolveDevice(ctx context.Context, id string) (*registry.Device, error) {
	device, err := m.Devices.FindContext(ctx, id)
	if device != nil || err != nil {
		return device, err
	}
	return m.resolveRoute(id)
}

// PeekDevice is ResolveDevice without I/O. Only ID, Profile, Topic, MaxInFlight and Disabled of the result are certain
// to be set. For an id that the registry has not cached and no route matches, it returns a device with the defaults,
// although that device may not exist. See registry.Devices.Peek.
func (m *Multiplexer) PeekDevice(id string) (*registry.Device, error) {
	device, isVerified, err := m.findInMemory(id)
	if !isVerified {
		return &registry.Device{ID: id, Profile: registry.DefaultProfile}, nil
	}
	return device, err
}

// findInMemory returns the result of ResolveDevice, or isVerified false if that needs the database.
func (m *Multiplexer) findInMemory(id string) (device *registry.Device, isVerified bool, err error) {
	device, isKnown := m.Devices.Peek(id)
	switch {
	case device != nil:
		return device, true, nil
	case isKnown || FindRoute(m.Routes, id) != nil:
		device, err = m.resolveRoute(id)
		return device, true, err
	}
	return nil, false, nil
}

// FindRoute returns the first of routes that matches id, or nil.
func FindRoute(routes []Route, id string) *Route {
	index := slices.IndexFunc(routes, func(route Route) bool { return auth.MatchPattern(route.Match, id) })
	if index < 0 {
		return nil
	}
	return &routes[index]
}

func (m *Multiplexer) resolveRoute(id string) (*registry.Device, error) {
	route := FindRoute(m.Routes, id)
	if route == nil || registry.CheckID(id) != nil {
		return nil, registry.NewUnknownDeviceError(id)
	}
	device := &registry.Device{ID: id, Profile: route.Profile}
	if err := m.Devices.CheckTopics(device); err != nil {
		return nil, apierror.Invalidf("the id %q matches a route, but cannot be used: %v", id, err)
	}
	return device, nil
}

// IsRouted reports whether id matches a route and is not registered. It does no I/O.
func (m *Multiplexer) IsRouted(id string) bool {
	device, _ := m.Devices.Peek(id)
	return device == nil && FindRoute(m.Routes, id) != nil
}

// LookupDevice implements rpc.Directory.
func (m *Multiplexer) LookupDevice(id string) (rpc.Device, error) {
	device, err := m.PeekDevice(id)
	if err != nil {
		return rpc.Device{}, err
	}
	return m.Protocols.Describe(device), nil
}

// Check returns an error if the request's device is unknown, or its protocol cannot express the request. It may read
// the database.
func (m *Multiplexer) Check(request *rpc.Request) error {
	device, err := m.ResolveDevice(request.Device)
	if err != nil {
		return err
	}
	return m.Protocols.Check(device, request)
}
