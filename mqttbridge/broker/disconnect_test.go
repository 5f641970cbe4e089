package broker

import (
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/transport"
)

func TestDisconnectDevicesPublishesWillsAndKeepsApplications(t *testing.T) {
	f := newFixture(t)
	app := f.connectClient(t, "app", testKey, "devices/#")
	connect := newConnectPacket(mqtt5, "lamp", "", "")
	setWill(connect, "devices/lamp/status", "offline")
	lamp := f.dialClient(mqtt5)
	lamp.exchangePackets(t, packets.Connack, connect)

	f.DisconnectDevices("the node cannot read revocations")
	disconnect := lamp.exchangePackets(t, packets.Disconnect)
	if disconnect.ReasonCode != packets.ErrServerUnavailable.Code {
		t.Errorf("the DISCONNECT has the reason code %#x, expected server unavailable", disconnect.ReasonCode)
	}
	app.assertNextMessage(t, "offline")
}

func TestWillOnReportTopicIsPublishedAndNotRecordedAsRejected(t *testing.T) {
	f := newFixture(t)
	app := f.connectClient(t, "app", testKey, "devices/lamp/telemetry")
	connect := newConnectPacket(mqtt5, "lamp", "", "")
	setWill(connect, "v1/devices/me/telemetry", `{"online":false}`)
	lamp := f.dialClient(mqtt5)
	lamp.exchangePackets(t, packets.Connack, connect)
	_ = lamp.Close()
	app.assertNextMessage(t, `{"online":false}`)
	if events := f.Bridge.Diagnostics.List("lamp", transport.RejectedPublish); len(events) > 0 {
		t.Errorf("the diagnosis has the rejections %+v, expected none", events)
	}
}
