package e2e

import (
	"fmt"
	"net/http"
	"testing"
)

func (f *brokerFixture) registerGroupAndLamp() {
	f.registerDevice("z2m", `"profile":"zigbee2mqtt"`)
	f.registerDevice("lamp", `"profile":"zigbee2mqtt-device","topic":"z2m/den/lamp"`)
	f.registerDevice("den", `"profile":"zigbee2mqtt-device","topic":"z2m/den"`)
}

func TestNestedZigbeeNamesGetTheirOwnReplies(t *testing.T) {
	t.Parallel()
	test := func(_ *testing.T, f *brokerFixture) {
		f.registerGroupAndLamp()
		bridge := f.connectAndSubscribe("z2m", "z2m/+/set")
		bridge.mustSubscribe("z2m/+/+/set", 1)
		const body = `{"method":"set","params":{"state":"ON"},"timeout":"1m"}`
		groupCall := f.postAsync("/twoway/den", body)
		bridge.assertMessage("z2m/den/set", `{"state":"ON"}`)
		lampCall := f.postAsync("/twoway/lamp", body)
		bridge.assertMessage("z2m/den/lamp/set", `{"state":"ON"}`)
		bridge.publish(newMessage("z2m/den/lamp", `{"state":"ON","from":"lamp"}`))
		lampCall.wait().assertReply(`{"state":"ON","from":"lamp"}`)
		bridge.publish(newMessage("z2m/den", `{"state":"ON","from":"den"}`))
		groupCall.wait().assertReply(`{"state":"ON","from":"den"}`)

		bridge.publish(newRetainedMessage("z2m/den/lamp/availability", "offline"))
		f.waitForField("/devices/lamp", "online", "false")
		f.get("/devices/den").assertStatus(http.StatusOK, "online", "true")
	}
	t.Run("bundled", func(t *testing.T) { test(t, startBundledFixture(t, "")) })
	runOnMosquitto(t, "", test)
}

func TestNestedZigbeeNamesCannotActAsEachOther(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.registerGroupAndLamp()
	f.registerDevice("shade", `"profile":"zigbee2mqtt-request","topic":"z2m/den/shade"`)
	for _, definition := range [][2]string{
		{"zigbee2mqtt-device", "z2m/den"}, {"zigbee2mqtt-device", "z2m/den/set"}, {"zigbee2mqtt-device", "z2m/den/a/get/b"},
		{"zigbee2mqtt-device", "z2m/den/availability"}, {"zigbee2mqtt-device", "z2m/den/shade/response"},
		{"zigbee2mqtt-request", "z2m/den/request"}, {"zigbee2mqtt-device", "z2m/bridge/a"}, {"zigbee2mqtt-device", "z2m"},
		{"shelly", "z2m/den/plug"}, {"zigbee2mqtt", "z2m/den"},
	} {
		f.post("/devices", fmt.Sprintf(`{"id":"other","profile":%q,"topic":%q}`, definition[0], definition[1])).
			assertStatus(http.StatusBadRequest)
	}
	den := connectMQTT(t, f.mqtt, withUsername(getToken("den")), withMQTT5)
	den.assertPuback(newMessage("z2m/den/lamp", "{}"), notAuthorizedCode)
	den.assertPuback(newMessage("z2m/den/lamp/set", "{}"), notAuthorizedCode)
	den.assertSuback("z2m/den/lamp/set", notAuthorizedCode)
	den.mustSubscribe("z2m/den/#", 1)
	lamp := connectMQTT(t, f.mqtt, withUsername(getToken("lamp")), withMQTT5)
	lamp.assertPuback(newMessage("z2m/den", "{}"), notAuthorizedCode)
	lamp.assertPuback(newMessage("z2m/den/lamp/note", "of the lamp"), 0)
	den.assertPuback(newMessage("z2m/den/note", "of the group"), 0)
	den.assertMessage("z2m/den/note", "of the group")
}

func TestHomeAssistantDiscoveryReachesNoOtherDevice(t *testing.T) {
	t.Parallel()
	const config = "homeassistant/light/0x01/light/config"
	f := startBundledFixture(t, "")
	homeAssistant := f.connectApplication("homeassistant/+/+/+/config", withMQTT5)
	first := f.addDeviceWithProfile("first", "zigbee2mqtt", "homeassistant/status", withMQTT5)
	second := f.addDeviceWithProfile("second", "zigbee2mqtt", "homeassistant/#", withMQTT5)
	first.assertPuback(newRetainedMessage(config, "1"), 0)
	first.assertPuback(newRetainedMessage(config, "2"), 0)
	homeAssistant.assertMessage(config, "1")
	homeAssistant.assertMessage(config, "2")
	first.mustSubscribe("homeassistant/#", 1)
	first.assertMessage(config, "2")

	second.assertPuback(newRetainedMessage(config, "forged"), notAuthorizedCode)
	second.assertPuback(newMessage("homeassistant/status", "online"), notAuthorizedCode)
	homeAssistant.publish(newMessage("homeassistant/x-second/bridge/request/permit_join", "{}"))
	homeAssistant.publish(newMessage("homeassistant/status", "online"))
	second.assertMessage("homeassistant/status", "online")

	f.registerDevice("owner", `"profile":"shelly","topic":"homeassistant/switch"`)
	second.assertPuback(newMessage("homeassistant/switch/a/b/config", "{}"), notAuthorizedCode)
}

func TestKeyWithMethodsScopeCannotPublishOnGrantedTopics(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	scoped := f.withNewKey(`{"name":"reader","role":"caller","methods":["get"]}`).connectApplication("other", withMQTT5)
	scoped.assertPuback(newMessage("homeassistant/status", "online"), notAuthorizedCode)
}

func TestDeletingAGroupKeepsTheRetainedMessagesBelowIt(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.registerGroupAndLamp()
	bridge := f.connectAndSubscribe("z2m", "z2m/bridge/request/#")
	bridge.publish(newRetainedMessage("z2m/den/availability", "online"))
	bridge.publish(newRetainedMessage("z2m/den/lamp/availability", "offline"))
	f.delete("/devices/den")
	f.connectApplication("z2m/#").assertMessage("z2m/den/lamp/availability", "offline")
}

func TestDiagnosisOmitsExpectedRefusals(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	plug := f.addDeviceWithProfile("plug", "tasmota", "cmnd/plug/#", withMQTT5)
	for _, filter := range []string{"cmnd/tasmotas/#", "cmnd/DVES_5A3F10_fb/#", "cmnd/plgu/#"} {
		plug.assertSuback(filter, notAuthorizedCode)
	}
	plug.assertPuback(newMessage("cmnd/plug/POWER", ""), notAuthorizedCode)
	plug.assertPuback(newRetainedMessage("tasmota/discovery/A4CF125A3F10/config", "{}"), notAuthorizedCode)
	f.get("/devices/plug").assertStatus(http.StatusOK,
		"refusedPublishes.#", "0", "refusedSubscriptions.#.topic", `["cmnd/plgu/#"]`)
}
