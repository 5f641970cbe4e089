package transport

import (
	"slices"

	"github.com/twoway/twoway/internal/base/apierror"
)

// Problem is the stable name of why a command would not be sent to a device now.
type Problem string

// The problems. The API page says when each occurs.
const (
	NoProblem      Problem = ""
	NeverConnected Problem = "never_connected"
	Disconnected   Problem = "disconnected"
	NotSubscribed  Problem = "not_subscribed"
	Unavailable    Problem = "unavailable" // the external broker or the gateway has failed, so presence is unknown
)

// Problems lists them all.
var Problems = []Problem{NeverConnected, Disconnected, NotSubscribed, Unavailable}

// SubscriptionReporter is a transport on which a device can be connected without a subscription to its commands.
type SubscriptionReporter interface {
	Transport
	IsUnsubscribed(device string) bool
	EachUnsubscribed(visit func(device string))
}

// GetProblem returns the reason why Link would fail for a device, or NoProblem.
func (m *Multiplexer) GetProblem(device string) Problem {
	link, offlineErr := findFirstLink(m.transports, device)
	if link != nil {
		return NoProblem
	}
	return m.ClassifyProblem(device, offlineErr)
}

// ClassifyProblem classifies offlineErr, the transports' reason for having no link to device. offlineErr is nil if they
// have no record of the device.
func (m *Multiplexer) ClassifyProblem(device string, offlineErr error) Problem {
	isUnsubscribed := func(transport SubscriptionReporter) bool { return transport.IsUnsubscribed(device) }
	switch {
	case offlineErr == nil:
		return NeverConnected
	case apierror.AsError(offlineErr).Code != apierror.DeviceOffline:
		return Unavailable
	case slices.ContainsFunc(m.subscriptionReporters, isUnsubscribed):
		return NotSubscribed
	case len(m.sharedTransports) > 0 && m.awaitsLocalConnection(device):
		return NeverConnected
	}
	return Disconnected
}

// awaitsLocalConnection reports whether a device cannot use a shared transport and has never connected to this node.
func (m *Multiplexer) awaitsLocalConnection(id string) bool {
	device, err := m.PeekDevice(id)
	if err != nil || !m.Protocols.RequiresLocalConnection(device) {
		return false
	}
	_, offlineErr := m.LocalLink(id)
	return offlineErr == nil
}

// ListUnsubscribed lists, in no order, the devices that are connected to this node but not subscribed to commands.
func (m *Multiplexer) ListUnsubscribed() (devices []string) {
	for _, transport := range m.subscriptionReporters {
		transport.EachUnsubscribed(func(device string) { devices = append(devices, device) })
	}
	return devices
}
