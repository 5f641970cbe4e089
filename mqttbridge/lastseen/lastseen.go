// Package lastseen reports a device as disconnected, rather than never connected, when only stored state knows of its
// connection: after a restart, on another node, or after its credentials have changed.
package lastseen

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/rpc"
)

// Transport is a transport.LocalTransport that never has a link. List it after the other local transports, whose
// reasons are more specific, and before the external broker.
type Transport struct {
	Bridge *mqttbridge.Bridge
	State  *devicestate.State
	// HasExternalBroker limits the transport to devices with LastSeen.DirectOnly. Any other device may have moved to the
	// external broker, where an error from this transport would keep a device without a presence topic offline
	// permanently.
	HasExternalBroker bool
}

var _ transport.LocalTransport = (*Transport)(nil)

// Link implements transport.Transport.
func (t *Transport) Link(deviceID string) (rpc.Link, error) {
	if !t.HasExternalBroker && t.State.HasBridges() {
		child, _ := t.Bridge.Devices.Peek(deviceID)
		if bridge := FindBridge(t.Bridge, t.State, child); bridge != nil {
			return nil, NewBridgeError(deviceID, bridge.ID, "has disconnected")
		}
	}
	isSeen, directOnly := t.State.LookUpLastSeen(deviceID)
	if !isSeen || (t.HasExternalBroker && !directOnly) {
		return nil, nil
	}
	return nil, apierror.Errorf(apierror.DeviceOffline, "device %q has disconnected; %s", deviceID, transport.RetryAdvice)
}

// FindBridge returns the bridge that relays for child if that bridge has ever connected, or nil. child may be nil.
func FindBridge(bridge *mqttbridge.Bridge, state *devicestate.State, child *registry.Device) *registry.Device {
	if child == nil {
		return nil
	}
	for topicName := range registry.TopicAncestors(child.TopicName()) {
		parent := state.LookUpBridge(topicName)
		if parent != nil && bridge.GetProfile(parent).HasChildProfile(child.Profile) {
			return parent
		}
	}
	return nil
}

// NewBridgeError returns the error for a child whose bridge is unreachable. bridgeStatus follows the bridge's id.
func NewBridgeError(childID, bridgeID, bridgeStatus string) error {
	return apierror.Errorf(apierror.DeviceOffline,
		"device %q is disconnected because its bridge %q %s; retry when the bridge is back, or set waitForDevice",
		childID, bridgeID, bridgeStatus)
}

// Describe implements transport.Transport.
func (*Transport) Describe(string, *transport.Diagnosis) {}

// EachOnline implements transport.Transport.
func (*Transport) EachOnline(func(deviceID string)) {}

// Ready implements transport.Transport.
func (*Transport) Ready() error { return nil }

// CloseIfSuperseded implements transport.LocalTransport.
func (*Transport) CloseIfSuperseded(string, time.Time) {}
