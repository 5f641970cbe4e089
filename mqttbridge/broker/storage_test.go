package broker

import (
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

// startCall returns a function that asserts the call's reply.
func (f *fixture) startCall(t *testing.T, deviceID string) (assertReply func(expectedBody string)) {
	done := make(chan *rpc.Result, 1)
	f.calls.Start(&rpc.Request{
		ID: rpc.NewID(), Device: deviceID, Method: "get", Params: []byte("null"), Weight: 1,
		Timeout: testTimeout, Wait: testTimeout,
	}, func(result *rpc.Result) { done <- result })
	return func(expectedBody string) {
		t.Helper()
		result := <-done
		if result.Err != nil || string(result.Body) != expectedBody {
			t.Fatalf("the call has the reply %q and the error %v, expected %q", result.Body, result.Err, expectedBody)
		}
	}
}

func (f *fixture) connectGateway(t *testing.T, filter string) *testClient {
	f.registerDevice(t, registry.DeviceChange{ID: "gateway", Gateway: new(true)})
	return f.connectClient(t, "gateway", "", filter)
}

func (c *testClient) sendPublish(packetID uint16, topicName, payload string) {
	p := newPublishPacket(topicName, []byte(payload), 1)
	p.PacketID = packetID
	c.sendPackets(p)
}

func TestReplyIsDeliveredWhileRegistrationIsBlocked(t *testing.T) {
	f := newFixture(t)
	app := f.connectClient(t, "app", testKey, "devices/#")
	gateway := f.connectGateway(t, "v1/gateway/rpc")
	gateway.publishMessage(t, "v1/gateway/connect", `{"device":"valve"}`, false)
	assertReply := f.startCall(t, "valve")
	correlationID := gjson.GetBytes(gateway.exchangePackets(t, packets.Publish).Payload, "data.id").Raw

	unblock := f.store.block(t)
	gateway.sendPublish(1, "v1/gateway/telemetry", `{"meter":1}`)
	gateway.sendPublish(2, "v1/gateway/disconnect", `{"device":"valve"}`)
	gateway.sendPublish(3, "devices/gateway/state", "2")
	gateway.sendPublish(4, "v1/gateway/rpc", `{"device":"valve","id":`+correlationID+`,"data":7}`)
	gateway.sendPublish(5, "devices/gateway/rpc/response/1", "unmatched")
	assertReply("7")

	unblock()
	for expected := uint16(1); expected <= 5; expected++ {
		puback := gateway.exchangePackets(t, packets.Puback)
		if puback.PacketID != expected {
			t.Fatalf("the PUBACK has the packet id %d, expected %d", puback.PacketID, expected)
		}
	}
	app.assertNextMessage(t, "1")
	app.assertNextMessage(t, "2")
	if !f.Bridge.IsOnline("valve") {
		t.Error("the reply did not reconnect the sub-device after the earlier disconnect")
	}
	_ = gateway.Close()
	_ = app.Close()
}

func TestReplyIsDeliveredWhileSubscribeIsBlocked(t *testing.T) {
	f := newFixture(t)
	gateway := f.connectGateway(t, "devices/gateway/rpc/request/+")
	assertReply := f.startCall(t, "gateway")
	command := gateway.exchangePackets(t, packets.Publish)

	unblock := f.store.block(t)
	gateway.sendPackets(newSubscribePacket("v1/gateway/rpc", 1))
	gateway.sendPublish(2, strings.Replace(command.TopicName, "request", "response", 1), "7")
	assertReply("7")

	unblock()
	gateway.exchangePackets(t, packets.Suback)
	gateway.exchangePackets(t, packets.Puback)
	_ = gateway.Close()
}

func TestQueuedMessagesArePublishedBeforeWill(t *testing.T) {
	f := newFixture(t)
	app := f.connectClient(t, "app", testKey, "devices/#")
	f.registerDevice(t, registry.DeviceChange{ID: "gateway", Gateway: new(true)})
	connect := newConnectPacket(mqtt5, "gateway", "", "")
	setWill(connect, "devices/gateway/status", "will")
	gateway := f.dialClient(mqtt5)
	gateway.exchangePackets(t, packets.Connack, connect)

	unblock := f.store.block(t)
	gateway.sendPackets(newPublishPacket("v1/gateway/telemetry", []byte(`{"meter":1}`), 0))
	gateway.sendPackets(newPublishPacket("devices/gateway/state", []byte("2"), 0))
	_ = gateway.Close()
	unblock()
	for _, expected := range []string{"1", "2", "will"} {
		app.assertNextMessage(t, expected)
	}
	_ = app.Close()
}

func TestReaderStopsAtMaxPendingTaskBytes(t *testing.T) {
	f := newFixture(t)
	gateway := f.connectGateway(t, "v1/gateway/rpc")
	f.store.block(t)
	gateway.sendPackets(newPublishPacket("v1/gateway/connect", []byte(`{"device":"meter"}`), 0))
	packet := encodePackets(mqtt5, newPublishPacket("devices/gateway/state", make([]byte, maxPendingTaskBytes/4), 0))
	for range 5 { // four fill the queue, and the reader holds the fifth
		must(gateway.Write(packet))
	}
	_ = gateway.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	if n, err := gateway.Write(packet); err == nil {
		t.Errorf("the broker read %d more bytes, expected a write timeout", n)
	}
	_ = gateway.Close()
}

func TestLinksAndAuthorizationDoNotQueryStorage(t *testing.T) {
	f := newFixtureWith(t, fixtureOptions{uncachedDevices: []registry.DeviceChange{
		{ID: "z", Profile: new("zigbee2mqtt")}, newChildChange("bulb"), {ID: "plug", Profile: new("tasmota")}, {ID: "door"},
	}})
	bridge := f.connectClient(t, "z", "", "z/#")
	app := f.connectClient(t, "app", testKey)
	f.store.deviceQueryCount.Store(0)

	for deviceID, expected := range map[string]bool{"bulb": true, "door": false, "unregistered": false} {
		if actual := f.Bridge.IsOnline(deviceID); actual != expected {
			t.Errorf("IsOnline(%q) is %v, expected %v", deviceID, actual, expected)
		}
	}
	for _, topicName := range []string{"z/bulb/set", "cmnd/plug/POWER", "devices/door/rpc/request/1"} {
		puback := app.exchangePackets(t, packets.Puback, newPublishPacket(topicName, []byte("on"), 1))
		if puback.ReasonCode != packets.ErrNotAuthorized.Code {
			t.Errorf("the PUBACK for %s has the reason code %#x, expected not authorized", topicName, puback.ReasonCode)
		}
	}
	app.publishMessage(t, "z/bulb/availability", "offline", true)
	bridge.assertNextMessage(t, "offline")
	if f.Bridge.IsOnline("bulb") {
		t.Error("bulb is online after its retained availability message")
	}
	f.CloseIfSuperseded("bulb", time.Now())
	if queryCount := f.store.deviceQueryCount.Load(); queryCount != 0 {
		t.Errorf("the broker made %d device queries, expected 0", queryCount)
	}
	_ = bridge.Close()
	_ = app.Close()
}
