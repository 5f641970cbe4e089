package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestCallsBehaveIdenticallyOnEveryBroker(t *testing.T) {
	t.Parallel()
	for name, behavior := range map[string]func(*testing.T, *brokerFixture){
		"params and replies are unchanged":                         checkPayloadsUnchanged,
		"a one-way command arrives once and is not retained":       checkOneWayDeliveredOnce,
		"commands are ordered and replies are correlated":          checkReplyCorrelation,
		"duplicate, late and foreign replies are ignored":          checkUnmatchedRepliesIgnored,
		"a timed-out command never reaches a resumed session":      checkTimedOutCommandDiscarded,
		"a device can reply after reconnecting":                    checkReplyAfterReconnect,
		"an error signal and an oversized reply are 502":           checkFailedRepliesReturn502,
		"two Shelly devices called at once get their own results":  checkConcurrentShellyCalls,
		"a stale retained Tasmota state is ignored":                checkRetainedTasmotaStateIgnored,
		"each queued Tasmota call gets its own reply":              checkQueuedTasmotaCalls,
		"a Zigbee2MQTT bridge replies for itself and its children": checkZigbeeBridgeAndChild,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runOnEveryBroker(t, "sizes: {reply: 128KiB}", behavior)
		})
	}
}

func checkPayloadsUnchanged(_ *testing.T, f *brokerFixture) {
	lamp := f.addDevice("lamp", 1)
	for _, params := range []string{
		`{"big": 12345678901234567890.10,"text":"é\u00e9<\n"}`, `"` + strings.Repeat("x", 100_000) + `"`,
	} {
		call := f.postAsync("/twoway/lamp", `{"method":"set","params":`+params+`}`)
		command := lamp.nextMessage()
		lamp.reply(lamp.ack(command), string(command.Payload))
		call.wait().assertReply(`{"method":"set","params":` + params + `}`)
	}
	call := f.postAsync("/twoway/lamp", `{"method":"raw"}`)
	lamp.reply(lamp.ack(lamp.nextMessage()), "\xff\x00")
	call.wait().assertReply("\xff\x00")
}

func checkOneWayDeliveredOnce(_ *testing.T, f *brokerFixture) {
	lamp := f.addDevice("lamp", 0)
	id := f.post("/oneway/lamp", `{"method":"blink"}`).
		assertStatus(http.StatusAccepted, "delivery", "sent").getField("transactionId")
	lamp.assertMessage("devices/lamp/rpc/request/"+id, `{"method":"blink","params":null}`)
	f.assertNoOtherMessage("lamp", lamp)
	f.assertNoOtherMessage("lamp", f.connectDevice("lamp", 1))
}

func checkReplyCorrelation(t *testing.T, f *brokerFixture) {
	lamp := f.addDevice("lamp", 1)
	var calls []*pendingResponse
	for i := range 4 {
		calls = append(calls, f.postAsync("/twoway/lamp", fmt.Sprintf(`{"method":"count","params":%d}`, i)))
		f.waitForField("/status", "inFlight", fmt.Sprint(i+1))
	}
	var sendReplies []func()
	for i := range calls {
		command := lamp.ack(lamp.nextMessage())
		if actual := gjson.GetBytes(command.Payload, "params").Int(); actual != int64(i) {
			t.Fatalf("command %d arrived at index %d", actual, i)
		}
		sendReplies = append(sendReplies, func() { lamp.reply(command, fmt.Sprint(i)) })
	}
	for _, i := range []int{2, 0, 3, 1} {
		sendReplies[i]()
		calls[i].wait().assertReply(fmt.Sprint(i))
	}
}

func checkUnmatchedRepliesIgnored(_ *testing.T, f *brokerFixture) {
	lamp, fan := f.addDevice("lamp", 1), f.addDevice("fan", 1)
	f.post("/twoway/lamp", `{"method":"slow","timeout":500}`).assertStatus(http.StatusGatewayTimeout, "code", "timeout")
	late := lamp.ack(lamp.nextMessage())
	first := f.postAsync("/twoway/lamp", `{"method":"first"}`)
	repliedCommand := lamp.ack(lamp.nextMessage())
	lamp.reply(repliedCommand, `"first"`)
	first.wait().assertReply(`"first"`)

	second := f.postAsync("/twoway/lamp", `{"method":"second"}`)
	command := lamp.ack(lamp.nextMessage())
	lamp.reply(late, `"late"`)
	lamp.reply(repliedCommand, `"repeated"`)
	fan.publishQoS0(newMessage(strings.Replace(getReplyTopic(command), "lamp", "fan", 1), `"foreign"`))
	f.waitForField("/devices/fan", "unmatchedReplies.#", "1")
	lamp.reply(command, `"second"`)
	second.wait().assertReply(`"second"`)
}

func checkTimedOutCommandDiscarded(_ *testing.T, f *brokerFixture) {
	session := []connectOption{withClientID("lamp"), withPersistentSession}
	f.addDevice("lamp", 1, session...).close()
	if f.broker == nil {
		f.waitForField("/devices/lamp", "online", "false")
		f.post("/twoway/lamp", `{"method":"open","timeout":200,"waitForDevice":true}`).
			assertError(http.StatusConflict, "device_offline", "not_sent")
	} else {
		f.broker.waitForOutput(`(?i)client lamp closed|error on client lamp|lamp \S+ disconnected`)
		f.post("/twoway/lamp", `{"method":"open","timeout":500}`).assertError(http.StatusGatewayTimeout, "timeout", "sent")
	}
	f.assertNoOtherMessage("lamp", f.connectDevice("lamp", 1, session...))
}

func checkReplyAfterReconnect(_ *testing.T, f *brokerFixture) {
	lamp := f.addDevice("lamp", 1)
	call := f.postAsync("/twoway/lamp", `{"method":"reboot"}`)
	command := lamp.nextMessage()
	lamp.close()
	lamp = f.connectDevice("lamp", 1)
	lamp.reply(command, `"back"`)
	call.wait().assertReply(`"back"`)
	f.assertNoOtherMessage("lamp", lamp)
}

func checkFailedRepliesReturn502(_ *testing.T, f *brokerFixture) {
	lamp := f.addDevice("lamp", 1)
	call := f.postAsync("/twoway/lamp", `{"method":"set"}`)
	lamp.reply(lamp.ack(lamp.nextMessage()), `{"error":"too hot"}`)
	call.wait().assertError(http.StatusBadGateway, "device_error", "acknowledged").
		assertStatus(http.StatusBadGateway, "reply.error", "too hot")

	call = f.postAsync("/twoway/lamp", `{"method":"dump"}`)
	lamp.reply(lamp.ack(lamp.nextMessage()), strings.Repeat("1", 200_000))
	call.wait().assertError(http.StatusBadGateway, "bad_reply", "acknowledged")
	f.assertNoOtherMessage("lamp", lamp)
}

func checkConcurrentShellyCalls(t *testing.T, f *brokerFixture) {
	a, b := f.addDeviceWithProfile("shelly-a", "shelly", "shelly-a/rpc"), f.addDeviceWithProfile("shelly-b", "shelly",
		"shelly-b/rpc")
	callA := f.postAsync("/twoway/shelly-a", `{"method":"Switch.Set","params":{"id":0,"on":true}}`)
	callB := f.postAsync("/twoway/shelly-b", `{"method":"Sys.GetStatus"}`)
	toA, toB := gjson.ParseBytes(a.ack(a.nextMessage()).Payload), gjson.ParseBytes(b.ack(b.nextMessage()).Payload)
	actual := toA.Get("[method,params]").Raw + toB.Get("[method,params]").Raw
	if actual != `["Switch.Set",{"id":0,"on":true}]["Sys.GetStatus",{}]` {
		t.Fatalf("the devices received %s", actual)
	}
	sendReply := func(device *mqttClient, own, repliedCommand gjson.Result, rest string) {
		device.publish(newMessage(own.Get("src").Str+"/rpc", `{"id":`+repliedCommand.Get("id").Raw+`,`+rest+`}`))
	}
	sendReply(b, toB, toA, `"result":"from b, with the id of a"`)
	sendReply(b, toB, toB, `"error":{"code":-105,"message":"Bad id"}`)
	sendReply(a, toA, toA, `"result":{"was_on":false}`)
	callA.wait().assertReply(`{"was_on":false}`)
	callB.wait().assertStatus(http.StatusBadGateway, "code", "device_error", "reply.error.code", "-105")
}

func checkRetainedTasmotaStateIgnored(t *testing.T, f *brokerFixture) {
	plug := f.addDeviceWithProfile("plug", "tasmota", "cmnd/plug/#")
	plug.publish(newRetainedMessage("stat/plug/RESULT", `{"POWER":"stale"}`))
	if f.broker != nil {
		f.waitForField("/devices/plug", "unmatchedReplies.#", "1")
	}
	call := f.postAsync("/twoway/plug", `{"method":"Power","params":"TOGGLE"}`)
	plug.assertMessage("cmnd/plug/Power", "TOGGLE")
	// This registration subscribes during the call, so an external broker replays the retained state.
	f.registerDevice("other", `"profile":"zigbee2mqtt-device","topic":"stat/other"`)
	plug.publish(newMessage("stat/plug/POWER", "ON"))
	plug.publish(newMessage("stat/plug/RESULT", `{"POWER":"ON"}`))
	actual := call.wait().assertReply(`{"POWER":"ON"}`).header.Get("X-Correlation")
	if actual != "best-effort" {
		t.Errorf("X-Correlation is %q, expected best-effort", actual)
	}

	call = f.postAsync("/twoway/plug", `{"method":"Status","params":6}`)
	plug.assertMessage("cmnd/plug/Status", "6")
	plug.publish(newMessage("stat/plug/STATUS6", `{"StatusMQT":{}}`))
	call.wait().assertReply(`{"StatusMQT":{}}`)
}

// A reply that the broker delivered twice would also complete the next call in the queue.
func checkQueuedTasmotaCalls(t *testing.T, f *brokerFixture) {
	plug := f.addDeviceWithProfile("plug", "tasmota", "cmnd/plug/#")
	var calls []*pendingResponse
	for i := range 20 {
		calls = append(calls, f.postAsync("/twoway/plug", fmt.Sprintf(`{"method":"Dimmer","params":%d,"timeout":"1m"}`, i)))
		f.waitForField("/status", "[inFlight,waiting]", fmt.Sprintf("[1,%d]", i))
	}
	for i, call := range calls {
		plug.assertMessage("cmnd/plug/Dimmer", fmt.Sprint(i))
		reply := fmt.Sprintf(`{"Dimmer":%d}`, i)
		plug.publish(newMessage("stat/plug/RESULT", reply))
		call.wait().assertReply(reply)
	}
	// This message arrives after any duplicate of the earlier replies.
	plug.publish(newMessage("stat/plug/STATUS", "unasked"))
	f.waitForField("/devices/plug", `unmatchedReplies.#(topic=="stat/plug/STATUS").count`, "1")
	if unmatched := f.get("/devices/plug").getField("unmatchedReplies.#.topic"); unmatched != `["stat/plug/STATUS"]` {
		t.Errorf("the gateway saw unmatched replies on %s", unmatched)
	}
}

func checkZigbeeBridgeAndChild(t *testing.T, f *brokerFixture) {
	f.registerDevice("bulb", `"profile":"zigbee2mqtt-device","topic":"zigbee2mqtt/hall/bulb"`)
	f.registerDevice("zigbee2mqtt", `"profile":"zigbee2mqtt"`)
	bridge := f.connectAndSubscribe("zigbee2mqtt", "zigbee2mqtt/bridge/request/#")
	bridge.mustSubscribe("zigbee2mqtt/+/+/set", 1)

	call := f.postAsync("/twoway/zigbee2mqtt", `{"method":"device/remove","params":{"id":"old"}}`)
	command := bridge.ack(bridge.nextMessage())
	if command.TopicName != "zigbee2mqtt/bridge/request/device/remove" ||
		gjson.GetBytes(command.Payload, "id").Str != "old" {
		t.Fatalf("the bridge received %s on %s", command.Payload, command.TopicName)
	}
	response := `{"data":{},"status":"ok","transaction":` + gjson.GetBytes(command.Payload, "transaction").Raw + `}`
	bridge.reply(command, response)
	call.wait().assertReply(response)

	call = f.postAsync("/twoway/bulb", `{"method":"set","params":{"state":"ON"}}`)
	bridge.assertMessage("zigbee2mqtt/hall/bulb/set", `{"state":"ON"}`)
	bridge.publish(newMessage("zigbee2mqtt/hall/other", `{"state":"OFF"}`))
	bridge.publish(newRetainedMessage("zigbee2mqtt/hall/bulb", `{"state":"ON"}`))
	call.wait().assertReply(`{"state":"ON"}`)
	f.post("/twoway/bulb", `{"method":"availability"}`).assertError(http.StatusBadRequest, "invalid_request", "not_sent")

	bridge.publish(newRetainedMessage("zigbee2mqtt/hall/bulb/availability", `{"state":"offline"}`))
	f.waitForField("/devices/bulb", "online", "false")
	call = f.postAsync("/twoway/bulb", `{"method":"set","waitForDevice":true}`)
	f.waitForField("/status", "waiting", "1")
	bridge.publish(newRetainedMessage("zigbee2mqtt/hall/bulb/availability", "online"))
	bridge.assertMessage("zigbee2mqtt/hall/bulb/set", `{}`)
	bridge.publish(newMessage("zigbee2mqtt/hall/bulb", `{}`))
	call.wait().assertReply(`{}`)
}

func TestSimulatedDevicesReplyInEveryBuiltInProfile(t *testing.T) {
	t.Parallel()
	runOnEveryBroker(t, "", func(t *testing.T, f *brokerFixture) {
		const state = `{"on":true,"brightness":7}`
		fields := map[string]string{
			"native":             "@this",
			"shelly":             "@this",
			"tasmota":            "@this",
			"zigbee2mqtt":        "data",
			"zigbee2mqtt-device": "@this",
		}
		if f.broker == nil {
			fields["thingsboard"] = "@this"
		}
		for profile, field := range fields {
			startProcess(t, nil, gatewayBinary, "sim", "--broker", "mqtt://"+f.mqtt, "--profile", profile, "--prefix",
				profile+"-",
				"--register", "--url", f.url, "--key", adminKey).waitForOutput("are online")
			f.post("/twoway/"+profile+"-1", `{"method":"set","params":`+state+`}`).assertStatus(http.StatusOK, field, state)
			if profile != "zigbee2mqtt-device" { // that profile has no error signal
				f.post("/twoway/"+profile+"-1", `{"method":"explode"}`).
					assertError(http.StatusBadGateway, "device_error", "acknowledged")
			}
		}
	})
}
