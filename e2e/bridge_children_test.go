package e2e

import (
	"net/http"
	"testing"
)

const (
	bulbAvailability = "z2m/bulb/availability"
	bulbSetCall      = `{"method":"set","params":{"state":"ON"},"waitForDevice":true,"timeout":"20s"}`
)

// connectBridgeWithBulb registers the Zigbee2MQTT bridge "z2m" and its child "bulb", and connects the bridge.
func connectBridgeWithBulb(f *brokerFixture, options ...connectOption) *mqttClient {
	f.registerDevice("bulb", `"profile":"zigbee2mqtt-device","topic":"z2m/bulb"`)
	f.registerDevice("z2m", `"profile":"zigbee2mqtt"`)
	bridge := f.connectAndSubscribe("z2m", "z2m/+/set", options...)
	bridge.mustSubscribe("z2m/bridge/request/#", 1)
	return bridge
}

func assertBulbCommand(bridge *mqttClient) {
	bridge.t.Helper()
	bridge.assertMessage("z2m/bulb/set", `{"state":"ON"}`)
}

func TestChildOfflineReasonNamesDisconnectedBridge(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(_ *testing.T, f *brokerFixture) {
		connectBridgeWithBulb(f).close()
		f.waitForField("/devices/bulb", "online", "false")
		f.assertOffline("bulb", `bridge "z2m" disconnected at`)
		f.assertProblems("bulb", "disconnected")
		f.registerDevice("plug", `"profile":"zigbee2mqtt-device","topic":"z2m/plug"`)
		f.waitForFieldContaining("/devices/plug", "detail", `bridge "z2m"`)

		stored := f.post("/twoway/bulb", `{"method":"set","params":{"state":"ON"},"persistent":true}`)
		recordPath := "/calls/" + stored.assertStatus(http.StatusAccepted).getField("transactionId")
		bridge := connectMQTT(f.t, f.mqtt, withUsername(getToken("z2m")))
		f.get(recordPath).assertStatus(http.StatusOK, "state", "queued", "delivery", "not_sent")
		bridge.mustSubscribe("z2m/#", 1)
		assertBulbCommand(bridge)
		bridge.publish(newMessage("z2m/bulb", `{"state":"ON"}`))
		f.waitForField(recordPath, "state", "succeeded")
	})
}

func TestDisabledChildIsUnreachableUntilItIsEnabled(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(_ *testing.T, f *brokerFixture) {
		bridge := connectBridgeWithBulb(f)
		f.waitForField("/devices/bulb", "online", "true")
		f.patch("/devices/bulb", `{"disabled":true}`).assertStatus(http.StatusOK)
		f.waitForField("/devices/bulb", "online", "false")
		bridge.publish(newMessage("z2m/bulb", `{"state":"OFF"}`))
		f.assertOffline("bulb", "disabled")

		call := f.postAsync("/twoway/bulb", bulbSetCall)
		f.waitForField("/devices/bulb", "waiting", "1")
		f.patch("/devices/bulb", `{"disabled":false}`).assertStatus(http.StatusOK)
		assertBulbCommand(bridge)
		bridge.publish(newMessage("z2m/bulb", `{"state":"ON"}`))
		call.wait().assertReply(`{"state":"ON"}`)
	})
}

func TestDisabledBridgeOnAnExternalBrokerRelaysNoCommand(t *testing.T) {
	t.Parallel()
	runOnExternalBroker(t, func(_ *testing.T, f *brokerFixture) {
		f.registerDevice("bulb", `"profile":"zigbee2mqtt-device","topic":"z2m/bulb"`)
		f.registerDevice("coordinator", `"profile":"zigbee2mqtt","topic":"z2m"`)
		bridge := f.connectAndSubscribe("coordinator", "z2m/+/set")
		bridge.publish(newRetainedMessage(bulbAvailability, "online"))
		f.waitForField("/status", "devicesOnline", "1")
		f.patch("/devices/coordinator", `{"disabled":true}`).assertStatus(http.StatusOK)
		f.waitForField("/devices/bulb", "online", "false")
		f.waitForField("/status", "devicesOnline", "0")
		f.assertOffline("bulb", `bridge "coordinator" is disabled`)

		call := f.postAsync("/twoway/bulb", bulbSetCall)
		f.waitForField("/status", "waiting", "1")
		f.patch("/devices/coordinator", `{"disabled":false}`).assertStatus(http.StatusOK)
		assertBulbCommand(bridge)
		bridge.publish(newMessage("z2m/bulb", `{"state":"ON"}`))
		call.wait().assertReply(`{"state":"ON"}`)
	})
}

func TestLiveReportOverridesRetainedOffline(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(_ *testing.T, f *brokerFixture) {
		bridge := connectBridgeWithBulb(f)
		bridge.publish(newRetainedMessage(bulbAvailability, "offline"))
		f.waitForField("/devices/bulb", "online", "false")
		call := f.postAsync("/twoway/bulb", bulbSetCall)
		f.waitForField("/status", "waiting", "1")
		bridge.publish(newMessage("z2m/bulb", `{"state":"OFF"}`))
		assertBulbCommand(bridge)
		bridge.publish(newMessage("z2m/bulb", `{"state":"ON"}`))
		call.wait().assertReply(`{"state":"ON"}`)

		bridge.publish(newRetainedMessage(bulbAvailability, "offline"))
		f.waitForField("/devices/bulb", "online", "false")
		bridge.publish(newRetainedMessage("z2m/bulb", ""))
		f.assertOffline("bulb", "offline")
		bridge.publish(newMessage(bulbAvailability, "online"))
		f.waitForField("/devices/bulb", "online", "true")
		bridge.publish(newMessage(bulbAvailability, "offline"))
		f.waitForField("/devices/bulb", "online", "false")
	})
}

func TestExpiredRetainedOfflineIsIgnored(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(_ *testing.T, f *brokerFixture) {
		bridge := connectBridgeWithBulb(f, withMQTT5)
		offline := newRetainedMessage(bulbAvailability, "offline")
		offline.Properties.MessageExpiryInterval = 2
		bridge.publish(offline)
		f.waitForField("/devices/bulb", "online", "false")
		call := f.postAsync("/twoway/bulb", bulbSetCall)
		assertBulbCommand(bridge)
		bridge.publish(newMessage("z2m/bulb", `{"state":"ON"}`))
		call.wait().assertReply(`{"state":"ON"}`)
	})
}

func TestCachedStateOfAReconnectedBridgeDoesNotOverrideOffline(t *testing.T) {
	t.Parallel()
	f := &brokerFixture{gateway: startGateway(t, "")}
	bridge := connectBridgeWithBulb(f)
	bridge.publish(newRetainedMessage(bulbAvailability, "offline"))
	bridge.disconnect()
	bridge = connectBridgeWithBulb(f)
	bridge.publish(newMessage("z2m/bulb", `{"state":"OFF"}`))
	f.assertOffline("bulb", "offline")
}
