package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

const subDeviceCommands = "v1/gateway/rpc"

func buildSubDeviceMessage(action, id string) *packets.Packet {
	return newMessage("v1/gateway/"+action, fmt.Sprintf(`{"device":%q}`, id))
}

func buildSubDeviceReply(command *packets.Packet, data string) *packets.Packet {
	fields := gjson.GetManyBytes(command.Payload, "device", "data.id")
	payload := fmt.Sprintf(`{"device":%s,"id":%s,"data":%s}`, fields[0].Raw, fields[1].Raw, data)
	return newMessage(subDeviceCommands, payload)
}

// assertSubDeviceRoundTrip completes one call to the sub-device id through hub.
func (g *gateway) assertSubDeviceRoundTrip(id string, hub *mqttClient) {
	g.t.Helper()
	g.get("/devices/"+id).assertStatus(http.StatusOK, "online", "true")
	call := g.postAsync("/twoway/"+id, newSlowCallBody("probe"))
	hub.publishQoS0(buildSubDeviceReply(hub.ack(hub.nextMessage()), `"here"`))
	call.wait().assertReply(`"here"`)
}

// connectHubWithSubDevices leaves "pump" and "meter" connected, "valve" disconnected, and "spare" never connected.
func connectHubWithSubDevices(f *brokerFixture) *mqttClient {
	f.registerDevice("hub", `"gateway":true`)
	f.registerDevice("spare", `"via":"hub"`)
	hub := f.connectAndSubscribe("hub", subDeviceCommands)
	hub.publish(buildSubDeviceMessage("connect", "pump"))
	hub.publish(newMessage("v1/gateway/telemetry", `{"meter":[],"valve":[]}`))
	hub.publish(buildSubDeviceMessage("disconnect", "valve"))
	return hub
}

func assertSubDevicesRestored(caller *gateway, hub *mqttClient) {
	caller.t.Helper()
	caller.assertSubDeviceRoundTrip("pump", hub)
	caller.assertSubDeviceRoundTrip("meter", hub)
	caller.assertOffline("valve", "disconnected")
	caller.get("/devices/spare").assertStatus(http.StatusOK, "problem", "never_connected")
}

func TestDisabledSubDeviceIsUnreachableUntilItIsEnabled(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(_ *testing.T, f *brokerFixture) {
		hub := connectHubWithSubDevices(f)
		f.patch("/devices/pump", `{"disabled":true}`).assertStatus(http.StatusOK)
		f.waitForField("/devices/pump", "online", "false")
		f.assertOffline("pump", "disabled")

		hub.close()
		hub = f.connectAndSubscribe("hub", subDeviceCommands) // restores the sub-devices
		hub.publish(buildSubDeviceMessage("connect", "pump"))
		f.assertOffline("pump", "disabled")
		f.assertSubDeviceRoundTrip("meter", hub)

		f.patch("/devices/pump", `{"disabled":false}`).assertStatus(http.StatusOK)
		hub.publish(buildSubDeviceMessage("connect", "pump"))
		f.assertSubDeviceRoundTrip("pump", hub)
	})
}

func TestSubDevicesAreRestoredWhenTheirGatewaySubscribes(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	connectHubWithSubDevices(f).close()
	f.waitForField("/devices/pump", "problem", "disconnected")
	hub := connectMQTT(t, f.mqtt, withUsername(getToken("hub")))
	f.assertOffline("pump")
	hub.mustSubscribe(subDeviceCommands, 1)
	assertSubDevicesRestored(f.gateway, hub)

	f.kill()
	f.gateway = f.restart()
	f.get("/devices/pump").assertStatus(http.StatusOK, "problem", "disconnected")
	hub = f.connectAndSubscribe("hub", subDeviceCommands, withClientID("hub"), withPersistentSession)
	assertSubDevicesRestored(f.gateway, hub)
	hub.disconnect()
	hub = f.resumeDevice("hub", true)
	assertSubDevicesRestored(f.gateway, hub)
	hub.disconnect()

	f.patch("/devices/meter", `{"via":""}`).assertStatus(http.StatusOK)
	hub = connectMQTT(t, f.mqtt, withUsername(getToken("hub")))
	hub.publish(buildSubDeviceMessage("disconnect", "pump"))
	hub.mustSubscribe(subDeviceCommands, 1)
	f.assertOffline("pump")
	f.assertOffline("meter")
}

func TestSubDevicesAreRestoredOnAnotherNode(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t, 3, "").getThreeNodes()
	connectHubWithSubDevices(&brokerFixture{gateway: a})
	c.waitForField("/devices/valve", "problem", "disconnected")
	a.stop()
	b.waitForField("/status", "nodes.#", "2")
	c.waitForField("/status", "nodes.#", "2")
	assertSubDevicesRestored(c, (&brokerFixture{gateway: b}).connectAndSubscribe("hub", subDeviceCommands))
}

func TestPublishOnlyConnectionDoesNotTakeOverSubDevices(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	hub := connectHubWithSubDevices(f)
	publisher := connectMQTT(t, f.mqtt, withUsername(getToken("hub")))
	publisher.publish(newMessage("v1/gateway/telemetry", `{"pump":[],"valve":[]}`))
	publisher.disconnect()
	f.assertSubDeviceRoundTrip("pump", hub)
	f.assertSubDeviceRoundTrip("valve", hub)
}

func TestMaxSubDevicesCountsAllConnectionsOfAGateway(t *testing.T) {
	t.Parallel()
	const config = "mqtt: {maxSubDevices: 5}"
	for name, start := range map[string]func(*testing.T) []*gateway{
		"one node": func(t *testing.T) []*gateway { return []*gateway{startGateway(t, config)} },
		"cluster":  func(t *testing.T) []*gateway { return startCluster(t, 2, config).nodes },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := start(t)
			f := &brokerFixture{gateway: nodes[0]}
			f.registerDevice("hub", `"gateway":true`)
			var connections []*mqttClient
			for index := range 8 {
				address := nodes[index%len(nodes)].mqtt
				connections = append(connections, connectMQTT(t, address, withUsername(getToken("hub")), withMQTT5))
			}
			for round := range 5 {
				for index, connection := range connections {
					connection.publishQoS0(buildSubDeviceMessage("connect", fmt.Sprintf("sub-%d-%d", round, index)))
				}
			}
			for _, connection := range connections {
				connection.ping()
			}
			registered := f.get("/devices?q=sub-").assertStatus(http.StatusOK, "devices.#", "5")

			f.delete("/devices/" + registered.getField("devices.0.id")).assertStatus(http.StatusNoContent)
			connections[0].assertPuback(buildSubDeviceMessage("connect", "replacement"), 0)
			connections[0].assertPuback(buildSubDeviceMessage("connect", "excess"), packets.ErrUnspecifiedError.Code)
		})
	}
}

func TestGatewayPayloadsIgnoreTrailingNULs(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.registerDevice("hub", `"gateway":true`)
	app := f.connectApplication("devices/+/telemetry")
	hub := f.connectAndSubscribe("hub", subDeviceCommands, withMQTT5)
	publishWithNULs := func(m *packets.Packet) {
		t.Helper()
		m.Payload = append(m.Payload, 0, 0)
		hub.assertPuback(m, 0)
	}
	publishWithNULs(buildSubDeviceMessage("connect", "pump"))
	publishWithNULs(newMessage("v1/gateway/telemetry", `{"pump":[1]}`))
	app.assertMessage("devices/pump/telemetry", `[1]`)
	call := f.postAsync("/twoway/pump", newSlowCallBody("start"))
	publishWithNULs(buildSubDeviceReply(hub.ack(hub.nextMessage()), `{"error":"jammed"}`))
	call.wait().assertError(http.StatusBadGateway, "device_error", "acknowledged")
	publishWithNULs(buildSubDeviceMessage("disconnect", "pump"))
	f.assertOffline("pump")
}
