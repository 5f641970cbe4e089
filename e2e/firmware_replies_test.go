package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/simdevice"
)

// The sleeps in this file reproduce the firmware's timing.

func TestCallWithoutCorrelationIDGetsOnlyItsOwnReply(t *testing.T) {
	t.Parallel()
	const config = `
profiles:
  legacy:
    request: {topic: "legacy/{device}/in", text: "{method}"}
    reply:   {topic: "legacy/{device}/out", pause: 1s}
`
	runOnEveryTopology(t, config, func(t *testing.T, f *brokerFixture) {
		runSubtests(t, f, map[string]func(*brokerFixture){
			"multipart status":       checkMultipartStatus,
			"boot report":            checkBootReport,
			"persistent boot report": checkPersistentBootReport,
			"boot report in a call":  checkBootReportDuringACall,
			"report after takeover":  checkBootReportAfterTakeover,
			"unsolicited messages":   checkUnsolicitedMessages,
			"repeated state":         checkRepeatedState,
			"profile without rules":  checkDefaultQuietTime,
		})
	})
}

func checkMultipartStatus(f *brokerFixture) {
	plug := f.addDeviceWithProfile("multipart", "tasmota", "cmnd/multipart/#")
	status := f.postAsync("/twoway/multipart", `{"method":"Status","params":0}`)
	plug.assertMessage("cmnd/multipart/Status", "0")
	plug.publish(newMessage("stat/multipart/STATUS", `{"Status":{}}`))
	status.wait().assertReply(`{"Status":{}}`)

	power := f.postAsync("/twoway/multipart", `{"method":"Power","params":"ON","wait":0}`)
	for index, section := range []string{"PRM", "FWR", "LOG", "MEM"} {
		time.Sleep(60 * time.Millisecond)
		plug.publish(newMessage(fmt.Sprint("stat/multipart/STATUS", index+1), `{"Status`+section+`":{}}`))
	}
	plug.assertMessage("cmnd/multipart/Power", "ON")
	plug.publish(newMessage("stat/multipart/RESULT", `{"POWER":"ON"}`))
	power.wait().assertReply(`{"POWER":"ON"}`)
}

// registerOfflineTasmota registers a device whose last presence is offline.
func (f *brokerFixture) registerOfflineTasmota(id string) {
	f.t.Helper()
	f.registerDevice(id, `"profile":"tasmota"`)
	previous := connectMQTT(f.t, f.mqtt, withUsername(getToken(id)))
	previous.publish(newRetainedMessage("tele/"+id+"/LWT", "Offline"))
	previous.disconnect()
	f.waitForField("/devices/"+id, "online", "false")
}

// bootTasmota connects in the firmware's order, and reports that the relay is off.
func (f *brokerFixture) bootTasmota(id string) *mqttClient {
	f.t.Helper()
	plug := connectMQTT(f.t, f.mqtt, withUsername(getToken(id)))
	plug.publish(newRetainedMessage("tele/"+id+"/LWT", "Online"))
	time.Sleep(10 * time.Millisecond)
	plug.mustSubscribe("cmnd/"+id+"/#", 0)
	time.Sleep(30 * time.Millisecond)
	plug.publish(newMessage("stat/"+id+"/RESULT", `{"POWER":"OFF"}`))
	return plug
}

func checkBootReport(f *brokerFixture) {
	f.registerOfflineTasmota("booting")
	call := f.postAsync("/twoway/booting", `{"method":"Power","params":"ON","waitForDevice":true}`)
	f.waitForField("/devices/booting", "waiting", "1")
	plug := f.bootTasmota("booting")
	plug.assertMessage("cmnd/booting/Power", "ON")
	plug.publish(newMessage("stat/booting/RESULT", `{"POWER":"ON"}`))
	call.wait().assertReply(`{"POWER":"ON"}`)
}

func checkPersistentBootReport(f *brokerFixture) {
	f.registerOfflineTasmota("stored")
	id := f.post("/twoway/stored", `{"method":"Power","params":"ON","persistent":true}`).
		assertStatus(http.StatusAccepted).getField("transactionId")
	plug := f.bootTasmota("stored")
	plug.assertMessage("cmnd/stored/Power", "ON")
	plug.publish(newMessage("stat/stored/RESULT", `{"POWER":"ON"}`))
	f.waitForField("/calls/"+id, "state", "succeeded")
	f.get("/calls/"+id).assertStatus(http.StatusOK, "reply", `{"POWER":"ON"}`)
}

// startToggleCall boots a new Tasmota device, and returns once it has received the command of call.
func (f *brokerFixture) startToggleCall(id string) (plug *mqttClient, call *pendingResponse) {
	f.t.Helper()
	f.registerOfflineTasmota(id)
	plug = f.bootTasmota(id)
	f.waitForField("/devices/"+id, "online", "true")
	call = f.postAsync("/twoway/"+id, `{"method":"Power","params":"TOGGLE","timeout":"6s"}`)
	plug.assertMessage("cmnd/"+id+"/Power", "TOGGLE")
	return plug, call
}

func checkBootReportDuringACall(f *brokerFixture) {
	plug, call := f.startToggleCall("rebooting")
	plug.publish(newRetainedMessage("tele/rebooting/LWT", "Offline"))
	plug.disconnect()
	f.waitForField("/devices/rebooting", "online", "false")
	f.bootTasmota("rebooting")
	call.wait().assertError(http.StatusGatewayTimeout, "timeout", "sent")
}

// checkBootReportAfterTakeover reboots faster than the broker can notice that the first connection has ended.
func checkBootReportAfterTakeover(f *brokerFixture) {
	_, call := f.startToggleCall("crashing")
	f.bootTasmota("crashing")
	call.wait().assertError(http.StatusGatewayTimeout, "timeout", "sent")
}

func TestCachedStateOfARestartedZigbeeBridgeCompletesNoCall(t *testing.T) {
	t.Parallel()
	runOnEveryTopology(t, "", func(_ *testing.T, f *brokerFixture) {
		f.registerDevice("zigbee2mqtt", `"profile":"zigbee2mqtt"`)
		f.registerDevice("bulb", `"profile":"zigbee2mqtt-device","topic":"zigbee2mqtt/bulb"`)
		startBridge := func() *mqttClient {
			bridge := connectMQTT(f.t, f.mqtt, withUsername(getToken("zigbee2mqtt")))
			bridge.publish(newRetainedMessage("zigbee2mqtt/bridge/state", `{"state":"online"}`))
			bridge.mustSubscribe("zigbee2mqtt/#", 0)
			return bridge
		}
		bridge := startBridge()
		f.waitForField("/devices/zigbee2mqtt", "online", "true")
		call := f.postAsync("/twoway/bulb", `{"method":"set","params":{"state":"TOGGLE"},"timeout":"6s"}`)
		command := bridge.nextMessage()
		for command.TopicName != "zigbee2mqtt/bulb/set" { // the filter also matches the bridge's own state
			command = bridge.nextMessage()
		}
		startBridge().publish(newMessage("zigbee2mqtt/bulb", `{"state":"OFF"}`))
		call.wait().assertError(http.StatusGatewayTimeout, "timeout", "sent")
	})
}

func checkUnsolicitedMessages(f *brokerFixture) {
	plug := f.addDeviceWithProfile("busy", "tasmota", "cmnd/busy/#")
	call := f.postAsync("/twoway/busy", `{"method":"Power2","params":"ON"}`)
	plug.assertMessage("cmnd/busy/Power2", "ON")
	for _, payload := range []string{
		`{"Button1":{"Action":"SINGLE"}}`, `{"POWER1":"ON"}`, `{"POWER2":"OFF"}`, `{"Command":"Unknown","Input":"FOO"}`,
		`{"POWER2":"ON"}`,
	} {
		plug.publish(newMessage("stat/busy/RESULT", payload))
	}
	call.wait().assertReply(`{"POWER2":"ON"}`)
}

func checkRepeatedState(f *brokerFixture) {
	f.registerDevice("zigbee2mqtt", `"profile":"zigbee2mqtt"`)
	f.registerDevice("bulb", `"profile":"zigbee2mqtt-device","topic":"zigbee2mqtt/bulb"`)
	bridge := f.connectAndSubscribe("zigbee2mqtt", "zigbee2mqtt/bridge/request/#")
	bridge.mustSubscribe("zigbee2mqtt/+/set", 1)
	previous := `{"state":"OFF"}`
	for index := range 6 {
		state := []string{"ON", "OFF"}[index%2]
		params := fmt.Sprintf(`{"state":%q,"transition":1}`, state)
		call := f.postAsync("/twoway/bulb", `{"method":"set","params":`+params+`}`)
		bridge.assertMessage("zigbee2mqtt/bulb/set", params)
		bridge.publish(newMessage("zigbee2mqtt/bulb", previous))
		previous = fmt.Sprintf(`{"state":%q}`, state)
		bridge.publish(newMessage("zigbee2mqtt/bulb", previous))
		call.wait().assertReply(previous)
	}
}

func checkDefaultQuietTime(f *brokerFixture) {
	device := f.addDeviceWithProfile("sensor", "legacy", "legacy/sensor/in")
	first := f.postAsync("/twoway/sensor", `{"method":"first"}`)
	device.assertMessage("legacy/sensor/in", "first")
	second := f.postAsync("/twoway/sensor", `{"method":"second"}`)
	f.waitForField("/devices/sensor", "waiting", "1")
	device.publishQoS0(newMessage("legacy/sensor/out", "part 1"))
	time.Sleep(20 * time.Millisecond)
	device.publishQoS0(newMessage("legacy/sensor/out", "part 2"))
	first.wait().assertReply("part 1")
	device.assertMessage("legacy/sensor/in", "second")
	device.publishQoS0(newMessage("legacy/sensor/out", "second reply"))
	second.wait().assertReply("second reply")
}

func TestCustomProfileAppliesItsMatchRules(t *testing.T) {
	t.Parallel()
	f := &brokerFixture{gateway: startGateway(t, `
profiles:
  pump:
    request: {topic: "pumps/{device}/in", text: "{method} {params}"}
    reply:
      topic: "pumps/{device}/out"
      quietTime: 50ms
      match:
        - {command: 'speed (\d+)', member: rpm, value: $1}
`)}
	pump := f.addDeviceWithProfile("p1", "pump", "pumps/p1/in")
	call := f.postAsync("/twoway/p1", `{"method":"speed","params":900}`)
	pump.assertMessage("pumps/p1/in", "speed 900")
	for _, payload := range []string{`{"alarm":false}`, `{"rpm":0}`, `{"rpm":900}`} {
		pump.publish(newMessage("pumps/p1/out", payload))
	}
	call.wait().assertReply(`{"rpm":900}`)
	f.get("/devices/p1").assertStatus(http.StatusOK, "unmatchedReplies.0.count", "2")
}

func TestZigbeeBridgeServesCorrelatedAndUncorrelatedChildren(t *testing.T) {
	t.Parallel()
	runOnEveryTopology(t, "", func(t *testing.T, f *brokerFixture) {
		f.registerDevice("zigbee2mqtt", `"profile":"zigbee2mqtt"`)
		f.registerDevice("bulb", `"profile":"zigbee2mqtt-device","topic":"zigbee2mqtt/bulb"`)
		f.registerDevice("lock", `"profile":"zigbee2mqtt-request","topic":"zigbee2mqtt/lock"`)
		bridge := f.connectAndSubscribe("zigbee2mqtt", "zigbee2mqtt/bridge/request/#")
		bridge.mustSubscribe("zigbee2mqtt/+/set", 1)
		bridge.mustSubscribe("zigbee2mqtt/+/request/set", 1)

		for status, code := range map[string]int{"ok": http.StatusOK, "error": http.StatusBadGateway} {
			call := f.postAsync("/twoway/lock", `{"method":"set","params":{"state":"LOCK"}}`)
			command := bridge.ack(bridge.nextMessage())
			if command.TopicName != "zigbee2mqtt/lock/request/set" ||
				gjson.GetBytes(command.Payload, "state").Str != "LOCK" {
				t.Fatalf("the bridge received %s on %s", command.Payload, command.TopicName)
			}
			transaction := gjson.GetBytes(command.Payload, "transaction").Raw
			bridge.publish(newMessage("zigbee2mqtt/lock", `{"state":"UNLOCK"}`))
			bridge.reply(command, `{"data":{},"status":"ok","transaction":"other"}`)
			bridge.reply(command, fmt.Sprintf(`{"data":{},"status":%q,"transaction":%s}`, status, transaction))
			call.wait().assertStatus(code)
		}
		call := f.postAsync("/twoway/bulb", `{"method":"set","params":{"state":"ON"}}`)
		bridge.assertMessage("zigbee2mqtt/bulb/set", `{"state":"ON"}`)
		bridge.publish(newMessage("zigbee2mqtt/bulb", `{"state":"ON"}`))
		call.wait().assertReply(`{"state":"ON"}`)
	})
}

func TestShippedMosquittoACLAllowsZigbeeRequests(t *testing.T) {
	t.Parallel()
	m := startShippedMosquitto(t, "twoway", "zigbee2mqtt")
	f := startExternalFixture(t, m, buildBrokerLoginConfig("auto", writeFile(t, "password", getToken("twoway"))))
	f.registerDevice("lock", `"profile":"zigbee2mqtt-request","topic":"zigbee2mqtt/lock"`)
	t.Cleanup(must(simdevice.Start(t.Context(), simdevice.Config{
		Broker: "mqtt://zigbee2mqtt:" + getToken("zigbee2mqtt") + "@" + m.address,
		ID:     "lock", Topic: "zigbee2mqtt/lock", Profile: "zigbee2mqtt-request",
	})).Close)
	f.post("/twoway/lock", `{"method":"set","params":{"state":"ON"}}`).assertStatus(http.StatusOK, "status", "ok")
	f.post("/twoway/lock", `{"method":"set","params":{"volume":1}}`).
		assertStatus(http.StatusBadGateway, "reply.status", "error")
}

func TestSimulatedFirmwareRepliesMatchTheirCommands(t *testing.T) {
	t.Parallel()
	f := &brokerFixture{gateway: startGateway(t, "")}
	for id, profile := range map[string]string{"plug": "tasmota", "bulb": "zigbee2mqtt-device"} {
		f.registerDevice(id, fmt.Sprintf(`"profile":%q`, profile))
		t.Cleanup(must(simdevice.Start(t.Context(), simdevice.Config{
			Broker: "mqtt://" + f.mqtt, ID: id, Token: getToken(id), Profile: profile,
			EventInterval: 300 * time.Millisecond,
		})).Close)
	}
	for _, c := range []struct{ device, method, params, reply string }{
		{"plug", "Power1", `"TOGGLE"`, `{"POWER":"ON"}`},
		{"plug", "Status", `0`, `{"Status":{"Simulated":true}}`},
		{"plug", "Status", `5`, `{"StatusNET":{"Simulated":true}}`},
		{"plug", "Backlog", `"Power OFF; Power ON; Power OFF"`, `{"POWER":"OFF"}`},
		{"plug", "Power", `"TOGGLE"`, `{"POWER":"ON"}`},
		{"plug", "Dimmer", `40`, `{"POWER":"ON","Dimmer":40}`},
		{"plug", "echo", `{"n":1}`, `{"n":1}`},
		{"plug", "sleep", `{"ms":5}`, `{"slept":5}`},
		{"bulb", "set", `{"state":"ON","transition":1}`, `{"state":"ON","brightness":100}`},
		{"bulb", "set", `{"state":"TOGGLE"}`, `{"state":"OFF","brightness":100}`},
		{"bulb", "get", `{"state":""}`, `{"state":"OFF","brightness":100}`},
	} {
		f.post("/twoway/"+c.device, fmt.Sprintf(`{"method":%q,"params":%s}`, c.method, c.params)).assertReply(c.reply)
	}
	f.post("/twoway/plug", `{"method":"Explode"}`).assertStatus(http.StatusBadGateway, "reply.Command", "Unknown")
}

func TestTrailingNULsInAPayloadAreIgnored(t *testing.T) {
	t.Parallel()
	runOnEveryBroker(t, "", func(_ *testing.T, f *brokerFixture) {
		lamp := f.addDevice("lamp", 1)
		call := f.postAsync("/twoway/lamp", `{"method":"open"}`)
		lamp.reply(lamp.ack(lamp.nextMessage()), `{"error":"jammed"}`+"\x00")
		call.wait().assertStatus(http.StatusBadGateway, "code", "device_error", "reply.error", "jammed")

		shelly := f.addDeviceWithProfile("shelly", "shelly", "shelly/rpc")
		call = f.postAsync("/twoway/shelly", `{"method":"Sys.GetStatus"}`)
		id := gjson.GetBytes(shelly.ack(shelly.nextMessage()).Payload, "id").Raw
		shelly.publish(newMessage("twoway/shelly/rpc", `{"result":[1],"id":`+id+"}\x00\x00"))
		call.wait().assertReply("[1]")

		if f.broker != nil {
			lamp.publish(newRetainedMessage("devices/lamp/status", "offline\x00"))
			f.waitForField("/devices/lamp", "presence", "offline")
		}
	})
}
