// Package devices is the only entry point for administering, searching and diagnosing devices.
// Authorization, redaction and audit happen here, so a route only decodes and encodes.
package devices

import (
	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/history"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/status"
	"github.com/twoway/twoway/internal/transport"
)

// Directory resolves a device id, which may be registered or match a route.
type Directory interface {
	ResolveDevice(id string) (*registry.Device, error)
}

// Service manages devices for principals. All fields are required, and none changes once it is in use.
type Service struct {
	Registry   *registry.Devices
	Directory  Directory
	Enrollment RestrictedImporter
	Status     status.Provider
	Queued     *status.QueuedCounter
	Audit      *audit.Log
	History    *history.Log

	SortedLists *SortedListCache
}

// Get returns a device within the principal's scope.
func (s *Service) Get(principal auth.Principal, id string) (*registry.Device, error) {
	if err := principal.CheckDevice(id); err != nil {
		return nil, err
	}
	device, err := s.Directory.ResolveDevice(id)
	if err != nil {
		return nil, err
	}
	return redact(principal, device), nil
}

// Diagnose is Get with the device's connection state and load.
func (s *Service) Diagnose(principal auth.Principal, id string) (*registry.Device, status.DeviceStatus, error) {
	device, err := s.Get(principal, id)
	if err != nil {
		return nil, status.DeviceStatus{}, err
	}
	deviceStatus := s.Status.Diagnose(id)
	deviceStatus.Queued = s.Queued.CountForDevice(id)
	return device, deviceStatus, nil
}

// GetProblems returns, for each of ids, the reason that the device is offline, or NoProblem.
func (s *Service) GetProblems(principal auth.Principal, ids []string) ([]transport.Problem, error) {
	for _, id := range ids {
		if err := principal.CheckDevice(id); err != nil {
			return nil, err
		}
	}
	return s.Status.GetProblems(ids)
}

// GetStatus returns the load of the node or cluster, counting the devices and commands within the principal's scope.
func (s *Service) GetStatus(principal auth.Principal) status.Status {
	current := s.Status.Status(principal.DeviceScope())
	current.Queued = s.Queued.CountInScope(principal.DeviceScope())
	return current
}

// CheckReady returns nil while the node can serve calls.
func (s *Service) CheckReady() error { return s.Status.Ready() }

// redact returns a copy of device without its login, and without a gateway outside the principal's scope.
func redact(principal auth.Principal, device *registry.Device) *registry.Device {
	redacted := new(device.WithoutSASKeys()).RedactClientID()
	if !principal.CanReadLogins() {
		redacted.Username = ""
		redacted.ClientID = ""
	}
	if !principal.AllowsDevice(redacted.Via) {
		redacted.Via = ""
	}
	return redacted
}
