package e2e

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

// assertCallByName calls a sub-device as a ThingsBoard script does, and checks the name in the command.
func (g *gateway) assertCallByName(name string, hub *mqttClient) {
	g.t.Helper()
	uuid := g.get("/api/tenant/devices?deviceName="+url.QueryEscape(name)).
		assertStatus(http.StatusOK, "name", name).getField("id.id")
	call := g.postAsync("/api/rpc/twoway/"+uuid, `{"method":"get","timeout":60000}`)
	command := hub.ack(hub.nextMessage())
	if actual := gjson.GetBytes(command.Payload, "device").Str; actual != name {
		g.t.Errorf("the command for %q names %q", name, actual)
	}
	hub.publish(buildSubDeviceReply(command, "1"))
	call.wait().assertReply("1")
}

func TestSubDeviceNamesMayHoldTopicSeparatorsAndWildcards(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.registerDevice("hub", `"gateway":true`)
	hub := f.connectAndSubscribe("hub", subDeviceCommands, withMQTT5)
	names := []string{"line/1", "Pump #2", "$A+B 5%", "tank%2F1"}
	for _, name := range names {
		hub.assertPuback(buildSubDeviceMessage("connect", name), 0)
		f.assertCallByName(name, hub)
	}
	f.assertSubDeviceRoundTrip(url.PathEscape("line%2F1"), hub)
	app := f.connectApplication("devices/+/telemetry")
	hub.publish(newMessage("v1/gateway/telemetry", `{"Pump #2":[1]}`))
	app.assertMessage("devices/Pump %232/telemetry", "[1]")

	// Each of these has the id of one of names, and is another device.
	for _, name := range []string{"line%2F1", "tank/1"} {
		hub.assertPuback(buildSubDeviceMessage("connect", name), packets.ErrNotAuthorized.Code)
		hub.assertPuback(newMessage(subDeviceCommands, `{"device":"`+name+`","id":1,"data":1}`),
			packets.ErrNotAuthorized.Code)
		hub.publish(buildSubDeviceMessage("disconnect", name))
	}
	f.kill()
	f.gateway = f.restart()
	hub = f.connectAndSubscribe("hub", subDeviceCommands)
	for _, name := range names {
		f.assertCallByName(name, hub)
	}
	hub.publish(buildSubDeviceMessage("disconnect", "line/1"))
	f.get("/devices/line%252F1").assertStatus(http.StatusOK, "online", "false")
}
