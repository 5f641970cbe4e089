package thingsboard

import (
	"context"
	"slices"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/profile"
)

// findRelay returns the connection of conn's gateway through which the sub-device ref is linked.
func findRelay(conn broker.Connection, ref subDeviceRef) (relay broker.Connection, isLinked bool) {
	gatewayID := conn.Device().ID
	relay, name, found := conn.FindLinkedConnection(ref.id)
	return relay, found && relay.Device().ID == gatewayID && ref.id != gatewayID && name == ref.name
}

// selectRelay returns the connection of conn's gateway that should receive sub-devices' commands: one that is
// subscribed to them if there is any, so that a connection that only publishes does not take them over.
func selectRelay(conn broker.Connection) broker.Connection {
	if conn.Subscriptions().MatchesTopic(gatewayRPCTopic) {
		return conn
	}
	for _, other := range slices.Backward(conn.ListOtherConnections()) {
		if other.Subscriptions().MatchesTopic(gatewayRPCTopic) {
			return other
		}
	}
	return conn
}

// connectSubDevice is implied by any message that names ref, as in ThingsBoard.
func (r *gatewayRequest) connectSubDevice(ref subDeviceRef) *broker.ReasonError {
	relay := selectRelay(r.conn)
	if current, isLinked := findRelay(r.conn, ref); isLinked && current == relay {
		return nil
	}
	subDevice, rejection := r.claimSubDevice(r.conn.Device().ID, ref)
	if rejection != nil {
		return rejection
	}
	r.options.DeviceState.RecordConnection(subDevice, true)
	r.saveSubDevice(ref.id, true)
	r.linkSubDevice(relay, ref)
	r.options.Bridge.ReportPresenceAsync(ref.id)
	return nil
}

func (r *gatewayRequest) disconnectSubDevice(ref subDeviceRef) *broker.ReasonError {
	subDevice, err := r.options.Bridge.Devices.Find(ref.id)
	relay, isLinked := findRelay(r.conn, ref)
	if isLinked || (subDevice != nil && subDevice.Via == r.conn.Device().ID && getSubDeviceRef(subDevice) == ref) {
		r.saveSubDevice(ref.id, false)
	} else if err != nil {
		return broker.NewReasonError(packets.ErrUnspecifiedError, "%v", err)
	}
	if isLinked {
		relay.UnlinkSubDevice(ref.id)
		r.options.Bridge.ReportPresenceAsync(ref.id)
	}
	return nil
}

func (r *gatewayRequest) saveSubDevice(deviceID string, isConnected bool) {
	change := devicestate.SubDeviceChange{GatewayID: r.conn.Device().ID, DeviceID: deviceID, IsConnected: isConnected}
	r.lastWrite = r.options.DeviceState.SaveSubDevice(change)
}

// linkSubDevice sends the commands for ref through relay. They need no subscription, which ThingsBoard's gateways
// rely on.
func (h *Handler) linkSubDevice(relay broker.Connection, ref subDeviceRef) {
	relay.LinkSubDevice(ref.id, ref.name, profile.ThingsBoardSubDevice)
	// The broker misses this link if the device changed between the caller's check and LinkSubDevice.
	current, err := h.options.Bridge.Devices.Get(ref.id)
	if err != nil || current.Via != relay.Device().ID || current.Disabled {
		relay.UnlinkSubDevice(ref.id)
	}
}

// HandleSubscriptionChange implements broker.TopicHandler. It restores the connected sub-devices when a gateway
// subscribes to their commands, because ThingsBoard's gateway software does not connect them again after a reconnect.
func (h *Handler) HandleSubscriptionChange(conn broker.Connection, previous broker.Subscriptions) *broker.ReasonError {
	if !conn.Device().Gateway || previous.MatchesTopic(gatewayRPCTopic) ||
		!conn.Subscriptions().MatchesTopic(gatewayRPCTopic) {
		return nil
	}
	if err := h.restoreSubDevices(conn); err != nil {
		// The gateway reconnects and subscribes again, which retries the restoration.
		return broker.NewReasonError(packets.ErrServerUnavailable, "cannot restore the gateway's sub-devices: %v", err)
	}
	return nil
}

func (h *Handler) restoreSubDevices(conn broker.Connection) error {
	gatewayID := conn.Device().ID
	ctx, cancel := context.WithTimeout(context.Background(), storageTimeout)
	defer cancel()
	storedIDs, err := h.options.DeviceState.ListConnectedSubDevices(ctx, gatewayID)
	if err != nil {
		return err
	}
	var linkedIDs []string
	for _, deviceID := range storedIDs {
		subDevice, err := h.options.Bridge.Devices.Find(deviceID)
		if err != nil {
			return err
		}
		linked, _, found := conn.FindLinkedConnection(deviceID)
		hasOwnConnection := found && linked.Device().ID == deviceID
		if subDevice != nil && subDevice.Via == gatewayID && !subDevice.Disabled && !hasOwnConnection {
			h.linkSubDevice(conn, getSubDeviceRef(subDevice))
			linkedIDs = append(linkedIDs, deviceID)
		}
	}
	h.options.Bridge.ReportPresenceBatch(linkedIDs)
	return nil
}
