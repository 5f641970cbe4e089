package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestCommandsWaitForTheSubscriptionThatFollowsOnline(t *testing.T) {
	t.Parallel()
	runOnExternalBroker(t, func(_ *testing.T, f *brokerFixture) {
		f.registerDevices("lamp")
		lamp := connectMQTT(f.t, f.mqtt)
		lamp.publish(newRetainedMessage("devices/lamp/status", "offline"))
		f.waitForField("/devices/lamp", "presence", "offline")
		id := f.postPersistent("lamp", "stored", "")
		waiting := f.postAsync("/twoway/lamp", `{"method":"waiting","waitForDevice":true,"wait":0}`)
		f.waitForField("/devices/lamp", "waiting", "1")

		lamp.publish(newRetainedMessage("devices/lamp/status", "online"))
		f.waitForField("/devices/lamp", "presence", "online")
		immediate := f.postAsync("/twoway/lamp", `{"method":"immediate","wait":0}`)
		time.Sleep(100 * time.Millisecond) // the firmware's delay before SUBSCRIBE
		lamp.mustSubscribe("devices/lamp/rpc/request/+", 0)
		lamp.serveCommands(echoPayload)
		waiting.wait().assertStatus(http.StatusOK, "method", "waiting")
		immediate.wait().assertStatus(http.StatusOK, "method", "immediate")
		f.waitForField("/calls/"+id, "state", "succeeded")
	})
}

func TestOfflineBridgeMakesItsDevicesOffline(t *testing.T) {
	t.Parallel()
	runOnExternalBroker(t, func(_ *testing.T, f *brokerFixture) {
		const stateTopic, command = "zigbee2mqtt/bridge/state", `{"method":"set","params":{"state":"ON"}`
		f.registerDevice("bulb", `"profile":"zigbee2mqtt-device","topic":"zigbee2mqtt/hall/bulb"`)
		bridge := connectMQTT(f.t, f.mqtt, withWill(stateTopic, `{"state":"offline"}`, true))
		bridge.publish(newRetainedMessage(stateTopic, `{"state":"online"}`))
		bridge.close()
		f.waitForField("/devices/bulb", "online", "false")
		f.post("/twoway/bulb", command+"}").assertError(http.StatusConflict, "device_offline", "not_sent").
			assertDetailContains(`bridge "zigbee2mqtt"`)
		f.registerDevice("coordinator", `"profile":"zigbee2mqtt","topic":"zigbee2mqtt"`)
		f.post("/oneway/bulb", command+"}").assertError(http.StatusConflict, "device_offline", "not_sent").
			assertDetailContains(`bridge "coordinator"`)
		id := f.post("/twoway/bulb", command+`,"persistent":true}`).
			assertStatus(http.StatusAccepted, "state", "queued").getField("transactionId")

		bridge = connectMQTT(f.t, f.mqtt)
		bridge.publish(newRetainedMessage(stateTopic, `{"state":"online"}`))
		time.Sleep(10 * time.Millisecond) // the bridge's delay before SUBSCRIBE
		bridge.mustSubscribe("zigbee2mqtt/hall/bulb/set", 0)
		bridge.assertMessage("zigbee2mqtt/hall/bulb/set", `{"state":"ON"}`)
		bridge.publish(newMessage("zigbee2mqtt/hall/bulb", `{"state":"ON"}`))
		f.waitForField("/calls/"+id, "state", "succeeded")
	})
}

func TestLiveStateOverridesARetainedOffline(t *testing.T) {
	t.Parallel()
	runOnExternalBroker(t, func(_ *testing.T, f *brokerFixture) {
		bridge := f.connectAndSubscribe("bridge", "zigbee2mqtt/bulb/get")
		bridge.publish(newRetainedMessage("zigbee2mqtt/bulb/availability", "offline"))
		f.registerDevice("bulb", `"profile":"zigbee2mqtt-device","topic":"zigbee2mqtt/bulb"`)
		f.waitForField("/devices/bulb", "presence", "offline")
		f.post("/twoway/bulb", `{"method":"get"}`).assertStatus(http.StatusConflict)

		bridge.publish(newMessage("zigbee2mqtt/bulb", `{"state":"ON"}`))
		f.waitForField("/devices/bulb", "online", "true")
		// This subscribes again, so the broker replays the retained value.
		f.registerDevice("lock", `"profile":"zigbee2mqtt-request","topic":"zigbee2mqtt/lock"`)
		call := f.postAsync("/twoway/bulb", `{"method":"get"}`)
		bridge.assertMessage("zigbee2mqtt/bulb/get", "{}")
		bridge.publish(newMessage("zigbee2mqtt/bulb", `{"state":"ON"}`))
		call.wait().assertReply(`{"state":"ON"}`)
	})
}

func TestCachedStateOfAStartingBridgeReleasesNoPersistentCommand(t *testing.T) {
	t.Parallel()
	f := startExternalFixture(t, startMosquitto(t, ""), "presence: {settleTime: 1ms}")
	f.registerDevice("bulb", `"profile":"zigbee2mqtt-device","topic":"zigbee2mqtt/bulb"`)
	bridge := f.connectAndSubscribe("bridge", "zigbee2mqtt/bulb/+")
	bridge.publish(newRetainedMessage("zigbee2mqtt/bridge/state", "online"))
	bridge.publish(newRetainedMessage("zigbee2mqtt/bulb/availability", "offline"))
	bridge.assertMessage("zigbee2mqtt/bulb/availability", "offline")
	f.waitForField("/devices/bulb", "presence", "offline")
	id := f.postPersistent("bulb", "set", "")

	bridge.publish(newMessage("zigbee2mqtt/bulb", `{"state":"ON"}`))
	f.waitForField("/devices/bulb", "presence", "unknown")
	call := f.postAsync("/twoway/bulb", `{"method":"get"}`)
	bridge.assertMessage("zigbee2mqtt/bulb/get", "{}")
	bridge.publish(newMessage("zigbee2mqtt/bulb", `{"state":"ON"}`))
	call.wait().assertStatus(http.StatusOK)
	f.get("/calls/"+id).assertStatus(http.StatusOK, "state", "queued")
}

func TestExpiredPresenceIsUnknown(t *testing.T) {
	t.Parallel()
	f := startExternalFixture(t, startMosquitto(t, ""), "")
	lamp := f.addDevice("lamp", 1, withMQTT5)
	offline := newRetainedMessage("devices/lamp/status", "offline")
	offline.Properties.MessageExpiryInterval = 2
	lamp.publish(offline)
	f.waitForField("/devices/lamp", "presence", "offline")
	call := f.postAsync("/twoway/lamp", `{"method":"get","waitForDevice":true}`)
	lamp.serveCommands(echoPayload)
	call.wait().assertStatus(http.StatusOK, "method", "get")
	f.get("/devices/lamp").assertStatus(http.StatusOK, "presence", "unknown")
}

func TestOnlineThatTheBrokerHasDroppedIsRecovered(t *testing.T) {
	t.Parallel()
	runOnMosquitto(t, "", func(_ *testing.T, f *brokerFixture) {
		f.registerDevices("lamp", "asleep", "flooder")
		lamp := connectMQTT(f.t, f.mqtt)
		for _, id := range []string{"lamp", "asleep"} {
			lamp.publish(newRetainedMessage("devices/"+id+"/status", "offline"))
			f.waitForField("/devices/"+id, "presence", "offline")
		}
		id := f.postPersistent("lamp", "stored", "")

		f.signal(syscall.SIGSTOP)
		flooder := connectMQTT(f.t, f.mqtt)
		unmatched := newMessage("devices/flooder/rpc/response/unknown", strings.Repeat("1", 2000))
		for range 6000 { // more than the socket's buffers and the broker's queue hold
			flooder.publish(unmatched)
		}
		f.broker.waitForOutput("Outgoing messages are being dropped")
		lamp.mustSubscribe("devices/lamp/rpc/request/+", 0)
		lamp.publish(newRetainedMessage("devices/lamp/status", "online"))
		lamp.serveCommands(echoPayload)
		f.signal(syscall.SIGCONT)

		f.waitForField("/calls/"+id, "state", "succeeded")
		f.post("/twoway/asleep", `{"method":"get"}`).assertError(http.StatusConflict, "device_offline", "not_sent")
	})
}
