// Package transport multiplexes the transports that reach devices. It holds what they share: resolving a device,
// presence, correlation ids, delivering replies to calls, and the diagnosis.
package transport

import (
	"cmp"
	"errors"

	"github.com/maypok86/otter/v2"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

// Transport is one means of reaching devices, such as a broker.
type Transport interface {
	// Link returns the device's link, or an error with the reason why there is none, or neither if the transport has no
	// record of the device. The rules of rpc.LinkResolver apply.
	Link(device string) (rpc.Link, error)
	// Describe adds what it knows about a device.
	Describe(device string, diagnosis *Diagnosis)
	// EachOnline visits the devices that it knows to be online.
	EachOnline(visit func(device string))
	// Ready returns nil while calls can work.
	Ready() error
}

// Options are the dependencies of a Multiplexer.
type Options struct {
	Devices   *registry.Devices
	Protocols Protocols
	Routes    []Route
	IDs       IDStore
	Events    EventSink
	Reporter  PresenceReporter
}

// Multiplexer is the rpc.Directory and rpc.LinkResolver of a gateway.
type Multiplexer struct {
	Options
	Diagnostics *DiagnosticLog
	// ConnectionLog may be replaced before any transport starts.
	ConnectionLog ConnectionLog

	ids           *idGenerator
	presenceCache presenceCache
	verifier      deviceVerifier

	// Set by Connect.
	handler               rpc.TransportHandler
	tracker               CallTracker
	transports            []Transport
	localTransports       []LocalTransport
	sharedTransports      []SharedTransport
	subscriptionReporters []SubscriptionReporter
}

// New returns a Multiplexer that is usable once Connect has been called.
func New(options Options) *Multiplexer {
	m := &Multiplexer{Options: options, Diagnostics: newDiagnosticLog(), ids: newIDGenerator(options.IDs)}
	m.presenceCache.isOnline = otter.Must(&otter.Options[string, bool]{MaximumSize: maxPresenceCacheEntries})
	m.ConnectionLog = nopConnectionLog{}
	m.verifier.workers = workerpool.New(verifierWorkerCount)
	return m
}

// Connect sets the dependencies that themselves depend on the Multiplexer. Call it once, before any call or transport
// starts. A device is reached through the first of transports that has a link to it.
func (m *Multiplexer) Connect(handler rpc.TransportHandler, tracker CallTracker, transports ...Transport) {
	m.tracker = tracker
	m.ids.awaited = tracker
	m.handler = handler
	m.transports = transports
	for _, transport := range transports {
		if transport, ok := transport.(SubscriptionReporter); ok {
			m.subscriptionReporters = append(m.subscriptionReporters, transport)
		}
		switch transport := transport.(type) {
		case LocalTransport:
			m.localTransports = append(m.localTransports, transport)
		case SharedTransport:
			m.sharedTransports = append(m.sharedTransports, transport)
		}
	}
	m.Devices.OnChange(func(before, after *registry.Device) {
		if after == nil {
			m.Diagnostics.deleteDevice(before.ID)
		}
		handler.NotifyDeviceChanged(cmp.Or(before, after).ID)
	})
}

// Link implements rpc.LinkResolver.
func (m *Multiplexer) Link(device rpc.Device) (rpc.Link, error) {
	link, err := findFirstLink(m.transports, device.ID)
	if link == nil {
		return nil, m.explainOffline(device.ID, err)
	}
	return link, nil
}

func findFirstLink[T Transport](transports []T, device string) (rpc.Link, error) {
	var offlineErr error
	for _, transport := range transports {
		link, err := transport.Link(device)
		// A device that has disconnected from one transport is not presumed online on another.
		if link != nil && (offlineErr == nil || !link.Since().IsZero()) {
			return link, nil
		}
		offlineErr = cmp.Or(offlineErr, err)
	}
	return nil, offlineErr
}

// IsOnline reports whether a command for the device would be sent now.
func (m *Multiplexer) IsOnline(device string) bool {
	link, _ := findFirstLink(m.transports, device)
	return link != nil
}

// CountOnline counts the devices within a scope that are known to be online.
func (m *Multiplexer) CountOnline(scope auth.DeviceScope) int {
	online := map[string]struct{}{} // a device may be on two transports
	for _, transport := range m.transports {
		transport.EachOnline(func(device string) {
			if scope.Allows(device) {
				online[device] = struct{}{}
			}
		})
	}
	return len(online)
}

// Ready returns nil while every transport can carry calls.
func (m *Multiplexer) Ready() error {
	var all error
	for _, transport := range m.transports {
		all = errors.Join(all, transport.Ready())
	}
	return all
}

// NotifyPresenceChanged is called by a transport when a device may have connected or disconnected. The rules of
// rpc.LinkResolver apply.
func (m *Multiplexer) NotifyPresenceChanged(device string) {
	m.publishPresenceEvent(device)
	m.handler.NotifyDeviceChanged(device)
}

// NotifyAllDevicesChanged is NotifyPresenceChanged for all devices.
func (m *Multiplexer) NotifyAllDevicesChanged() { m.handler.NotifyAllDevicesChanged() }
