package e2e

import "testing"

const notAuthorizedCode = 0x87

// startFirmwareFixture registers one device of each firmware.
func startFirmwareFixture(t *testing.T) *brokerFixture {
	t.Helper()
	f := &brokerFixture{gateway: startGateway(t, "")}
	f.registerDevice("shelly1", `"profile":"shelly"`)
	f.registerDevice("plug", `"profile":"tasmota"`)
	f.registerDevice("coordinator", `"profile":"zigbee2mqtt","topic":"home/z2m"`)
	f.registerDevice("lock", `"profile":"zigbee2mqtt-device","topic":"home/z2m/lock"`)
	return f
}

func TestApplicationsCannotPublishToFirmwareCommandTopics(t *testing.T) {
	t.Parallel()
	f := startFirmwareFixture(t)
	application := f.connectApplication("", withMQTT5)
	for _, topic := range []string{
		"shelly1/command", "shelly1/command/switch:0", "shellies/command", "shelly1/rpc",
		"cmnd/plug/Power", "cmnd/tasmotas/Power", "cmnd/kitchen-group/Power", "cmnd/DVES_5A3F10_fb/Power",
		"home/z2m/lock/set", "home/z2m/lock/set/state", "home/z2m/lock/left/set", "home/z2m/lock/1/get/state",
		"home/z2m/lock/request/set", "home/z2m/0x00124b0001020304/set", "home/z2m/all/doors/request/set/state",
		"home/z2m/bridge/request/permit_join", "home/z2m/lock/home/z2m/bridge/request/restart",
		"home/z2m/x/home/z2m/bridge/request/restart",
	} {
		code := application.publish(newMessage(topic, "ON"))
		if code != notAuthorizedCode {
			t.Errorf("PUBACK for %s has the code %#x", topic, code)
			continue
		}
		f.assertLoginRejected(5, withUsername("app"), withPassword(adminKey), withWill(topic, "ON", false))
	}
	for _, topic := range []string{"shelly1/config", "home/z2m/settings", "home/heating/set"} {
		application.assertPuback(newMessage(topic, "1"), 0)
	}
}

func TestRetainedCommandDoesNotReachABridgeRegisteredLater(t *testing.T) {
	t.Parallel()
	f := &brokerFixture{gateway: startGateway(t, "")}
	application := f.connectApplication("")
	application.publish(newRetainedMessage("z2m/lock/set", `{"state":"UNLOCK"}`))
	f.registerDevice("z2m", `"profile":"zigbee2mqtt"`)
	bridge := f.connectAndSubscribe("z2m", "z2m/#")
	application.publish(newMessage("z2m/marker", "1"))
	bridge.assertMessage("z2m/marker", "1")
}

func TestKeyWithMethodsScopePublishesToNoDevice(t *testing.T) {
	t.Parallel()
	scoped := startFirmwareFixture(t).withNewKey(`{"name":"reader","role":"caller","methods":["get"]}`)
	application := scoped.connectApplication("", withMQTT5)
	for _, topic := range []string{"shelly1/config", "devices/lamp/config", "home/z2m/lock/x", "home/z2m/unowned"} {
		application.assertPuback(newMessage(topic, "1"), notAuthorizedCode)
		scoped.assertLoginRejected(5, withUsername("app"), withPassword(scoped.key), withWill(topic, "1", false))
	}
	application.assertPuback(newMessage("news", "1"), 0)
}
