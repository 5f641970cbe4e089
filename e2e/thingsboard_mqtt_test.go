package e2e

import (
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

func TestThingsBoardDevicesShareTopicsButNotCommands(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	python := f.addThingsBoardDevice("python", withMQTT5, withPersistentSession)
	f.registerDevices("arduino")
	arduino := connectMQTT(t, f.mqtt, withUsername(getToken("arduino")), withClientID(getToken("arduino")))
	arduino.mustSubscribe(thingsBoardRequests+"+", 0)

	toPython := f.postAsync("/twoway/python", `{"method":"a"}`)
	toArduino := f.postAsync("/twoway/arduino", `{"method":"b"}`)
	first := python.assertMessage(thingsBoardRequests+"1", `{"method":"a","params":null}`)
	second := arduino.assertMessage(thingsBoardRequests+"1", `{"method":"b","params":null}`)
	if second.FixedHeader.Qos != 0 || second.FixedHeader.Remaining+2 > 64 {
		t.Errorf("the command exceeds the Arduino SDK's QoS 0 or its 64-byte buffer: %+v", second.FixedHeader)
	}
	arduino.reply(second, `"arduino"`)
	toArduino.wait().assertReply(`"arduino"`)
	python.reply(first, `"python"`)
	toPython.wait().assertReply(`"python"`)
	f.assertNoOtherMessage("python", python)
	f.assertNoOtherMessage("arduino", arduino)
}

func TestLatestSubscriptionSelectsTheThingsBoardTopics(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	lamp := f.addThingsBoardDevice("lamp")
	for i, requests := range []string{"v2/r/req/", "v2/r/req/j/", thingsBoardRequests} {
		lamp.mustSubscribe(requests+"+", 1)
		call := f.postAsync("/twoway/lamp", `{"method":"get"}`)
		command := lamp.assertMessage(fmt.Sprint(requests, i+1), `{"method":"get","params":null}`)
		lamp.publish(newMessage(strings.NewReplacer("request", "response", "req", "res").Replace(command.TopicName), "1"))
		call.wait().assertReply("1")
	}
	lamp.assertSuback("v2/r/req/p/+", 0x80) // protobuf is not supported
	f.get("/devices/lamp").assertStatus(http.StatusOK, "unsupported.0.topic", "v2/r/req/p/+")
}

func TestThingsBoardBasicCredentialsAuthenticateDevices(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.post("/devices", `[
		{"id":"all","clientId":"c1","username":"u1","token":"p1"}, {"id":"named","username":"u2","token":"p2"},
		{"id":"bare","clientId":"c3"}, {"id":"plain","token":"t4"}]`).assertStatus(http.StatusOK)
	for id, options := range map[string][]connectOption{
		"all":   {withClientID("c1"), withUsername("u1"), withPassword("p1")},
		"named": {withClientID("any"), withUsername("u2"), withPassword("p2")},
		"bare":  {withClientID("c3")},
		"plain": {withClientID("c3"), withUsername("t4"), withPassword("ignored")},
	} {
		device := connectMQTT(t, f.mqtt, options...)
		device.mustSubscribe(thingsBoardRequests+"+", 1)
		f.assertNoOtherMessage(id, device)
	}
	for name, options := range map[string][]connectOption{
		"another client id":                       {withClientID("c2"), withUsername("u1"), withPassword("p1")},
		"another device's password":               {withClientID("c1"), withUsername("u1"), withPassword("p2")},
		"no password":                             {withClientID("c1"), withUsername("u1")},
		"only the client id of three credentials": {withClientID("c1")},
		"the password as user name":               {withUsername("p2")},
		"a token as client id":                    {withClientID("t4")},
		"a client id as user name":                {withUsername("c3")},
	} {
		code := tryMQTT(t, f.mqtt, options...).connack.ReasonCode
		if code != 5 {
			t.Errorf("a login with %s got the code %d", name, code)
		}
	}
}

func TestThingsBoardDeviceRequestsGetResponses(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	const unlimited = `{"messages":null,"telemetryMessages":null,"telemetryDataPoints":null}`
	const limits = `{"maxPayloadSize":1048576,"maxInflightMessages":100,"rateLimits":` + unlimited
	const limitsRequest = `{"method":"getSessionLimits","params":{"timeout":5000}}`
	f.registerDevice("hub", `"gateway":true`)
	hub := f.connectAndSubscribe("hub", thingsBoardRequests+"+", withMQTT5)
	hub.publish(newMessage(thingsBoardRequests+"1", limitsRequest))
	hub.assertMessage("v1/devices/me/rpc/response/1", limits+`,"gatewayRateLimits":`+unlimited+`}`)

	lamp := f.addThingsBoardDevice("lamp", withMQTT5)
	for _, filter := range []string{"attributes", "attributes/response/+", "rpc/response/+"} {
		lamp.mustSubscribe("v1/devices/me/"+filter, 1)
	}
	call := f.postAsync("/twoway/lamp", `{"method":"get"}`)
	command := lamp.assertMessage(thingsBoardRequests+"1", `{"method":"get","params":null}`)
	lamp.publish(newMessage(thingsBoardRequests+"1", limitsRequest)) // the device's own request ids also start at 1
	lamp.assertMessage("v1/devices/me/rpc/response/1", limits+`}`)
	lamp.publish(newMessage(thingsBoardRequests+"2", `{"method":"getTime"}`))
	lamp.assertMessage("v1/devices/me/rpc/response/2", `{"error":{"code":"no_handler"}}`)
	lamp.publish(newMessage("v1/devices/me/attributes/request/3", `{"sharedKeys":"a"}`))
	lamp.assertMessage("v1/devices/me/attributes/response/3", `{}`)
	lamp.publish(newMessage("v1/devices/me/claim", `{}`))
	lamp.reply(command, "1")
	call.wait().assertReply("1")
	f.get("/devices/lamp").assertStatus(http.StatusOK, "unsupported.#", "4")
}

func TestThingsBoardTelemetryIsRepublishedUnderItsDevice(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	app := connectMQTT(t, f.mqtt, withUsername("app"), withPassword(adminKey))
	app.mustSubscribe("#", 0)
	f.registerDevice("hub", `"gateway":true`)
	hub := f.connectAndSubscribe("hub", "v1/gateway/rpc")
	for topic, kind := range map[string]string{
		"v1/devices/me/telemetry":  "telemetry",
		"v2/t":                     "telemetry",
		"v1/devices/me/attributes": "attributes",
		"v2/a/j":                   "attributes",
	} {
		hub.publish(newMessage(topic, `{"t": 1}`))
		app.assertMessage("devices/hub/"+kind, `{"t": 1}`)
	}
	hub.publish(newMessage("v1/gateway/telemetry", `{"Pump A":[{"ts":1}],"Pump B":[]}`))
	app.assertMessage("devices/Pump A/telemetry", `[{"ts":1}]`)
	app.assertMessage("devices/Pump B/telemetry", `[]`)
	f.withAPIKey("").post("/api/v1/"+getToken("hub")+"/attributes", `{"v":2}`).assertStatus(http.StatusOK)
	app.assertMessage("devices/hub/attributes", `{"v":2}`)
}

func TestSmallIDSequenceContinuesAfterACrash(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	lamp := f.addThingsBoardDevice("lamp")
	f.postAsync("/twoway/lamp", `{"method":"before"}`)
	before := lamp.nextMessage()
	f.kill()

	f.gateway = f.restart()
	lamp = f.connectAndSubscribe("lamp", thingsBoardRequests+"+")
	call := f.postAsync("/twoway/lamp", `{"method":"after"}`)
	after := lamp.ack(lamp.nextMessage())
	lamp.reply(before, `"before"`)
	lamp.reply(after, `"after"`)
	call.wait().assertReply(`"after"`)
	if id := must(strconv.Atoi(path.Base(after.TopicName))); id > 1000 {
		t.Errorf("the id after the restart is %d", id)
	}
}

func TestThingsBoardGatewayRelaysCallsToItsSubDevices(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "sizes: {reply: 1KiB}\nmqtt: {maxMessage: 1KiB}")
	f.registerDevice("hub", `"gateway":true`)
	hub := f.connectAndSubscribe("hub", "v1/gateway/rpc", withMQTT5)
	hub.mustSubscribe(thingsBoardRequests+"+", 1)
	hub.publish(newMessage("v1/gateway/connect", `{"device":"Pump A","type":"pump"}`))
	hub.publish(newMessage("v1/gateway/connect", `{"device":"b"}`))
	f.get("/devices/Pump%20A").assertStatus(http.StatusOK, "via", "hub", "online", "true")

	toA := f.postAsync("/api/rpc/twoway/Pump%20A", `{"method":"start","params":{"rpm":9}}`)
	hub.assertMessage("v1/gateway/rpc", `{"device":"Pump A","data":{"id":1,"method":"start","params":{"rpm":9}}}`)
	toB := f.postAsync("/twoway/b", `{"method":"stop"}`)
	hub.assertMessage("v1/gateway/rpc", `{"device":"b","data":{"id":1,"method":"stop","params":null}}`)
	hub.publish(newMessage("v1/gateway/rpc", `{"device":"b","id":"1","data":"stopped"}`))
	hub.publish(newMessage("v1/gateway/rpc", `{"device":"Pump A","id":1,"data":{"ok": true}}`))
	toA.wait().assertReply(`{"ok": true}`)
	toB.wait().assertReply(`"stopped"`)
	f.assertNoOtherMessage("hub", hub)

	long := `"` + strings.Repeat("x", 30_000) + `"`
	for _, data := range []string{`[` + long + `]`, long} {
		toB = f.postAsync("/twoway/b", `{"method":"dump"}`)
		id := gjson.GetBytes(hub.ack(hub.nextMessage()).Payload, "data.id").Raw
		hub.publish(newMessage("v1/gateway/rpc", `{"device":"b","id":`+id+`,"data":`+data+`}`))
		toB.wait().assertStatus(http.StatusBadGateway, "code", "bad_reply")
	}

	hub.publish(newMessage("v1/gateway/attributes/request", `{"id":4,"device":"b","client":false,"key":"k"}`))
	hub.assertMessage("v1/gateway/attributes/response", `{"id":4,"device":"b"}`)
	hub.publish(newMessage("v1/gateway/disconnect", `{"device":"b"}`))
	f.post("/twoway/b", `{"method":"stop"}`).assertError(http.StatusConflict, "device_offline", "not_sent")
	hub.close()
	f.waitForField("/devices/Pump%20A", "online", "false")
}

func TestThingsBoardGatewayAccessesOnlyItsOwnSubDevices(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "mqtt: {maxSubDevices: 1}")
	f.registerDevice("hub", `"gateway":true`)
	f.registerDevice("other-hub", `"gateway":true`)
	hub := f.connectAndSubscribe("hub", "v1/gateway/rpc", withMQTT5)
	otherHub := f.connectAndSubscribe("other-hub", "v1/gateway/rpc", withMQTT5)
	lamp := f.addThingsBoardDevice("lamp", withMQTT5)

	assertRejected := func(device *mqttClient, m *packets.Packet) {
		t.Helper()
		code := device.publish(m)
		if code < 0x80 {
			t.Errorf("%s on %s was accepted", m.Payload, m.TopicName)
		}
	}
	hub.publish(buildSubDeviceMessage("connect", "pump"))
	call := f.postAsync("/twoway/pump", `{"method":"start"}`)
	hub.ack(hub.nextMessage())

	assertRejected(lamp, buildSubDeviceMessage("connect", "new"))
	assertRejected(hub, buildSubDeviceMessage("connect", "one too many"))
	for _, name := range []string{"pump", "lamp", "hub", "other-hub", "a\tb", ""} {
		assertRejected(otherHub, buildSubDeviceMessage("connect", name))
	}
	assertRejected(otherHub, newMessage("v1/gateway/rpc", `{"device":"pump","id":1,"data":"other-hub"}`))
	assertRejected(otherHub, newMessage("v1/gateway/telemetry", `{"pump":[]}`))
	otherHub.publish(newMessage("v1/gateway/disconnect", `{"device":"pump"}`))
	f.get("/devices/pump").assertStatus(http.StatusOK, "online", "true")
	hub.publish(newMessage("v1/gateway/rpc", `{"device":"pump","id":1,"data":"hub"}`))
	call.wait().assertReply(`"hub"`)

	f.patch("/devices/pump", `{"via":"other-hub"}`).assertStatus(http.StatusOK, "online", "false")
	assertRejected(hub, buildSubDeviceMessage("connect", "pump"))
	otherHub.publish(buildSubDeviceMessage("connect", "pump"))
	call = f.postAsync("/oneway/pump", `{"method":"stop"}`)
	otherHub.assertMessage("v1/gateway/rpc", `{"device":"pump","data":{"id":2,"method":"stop","params":null}}`)
	call.wait().assertStatus(http.StatusAccepted)
}
