package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

func TestBrokerCrashPreservesDeliveryStatus(t *testing.T) {
	t.Parallel()
	runOnMosquitto(t, "limits: {device: 2}", func(_ *testing.T, f *brokerFixture) {
		lamp := f.addDevice("lamp", 1)
		repliedCall := f.postAsync("/twoway/lamp", `{"method":"slow","timeout":"1m"}`)
		command := lamp.nextMessage()
		unrepliedCall := f.postAsync("/twoway/lamp", `{"method":"lost","timeout":"3s"}`)
		lamp.nextMessage()
		queued := f.postAsync("/twoway/lamp", `{"method":"queued","timeout":"1m","weight":2}`)
		f.waitForField("/status", "waiting", "1")

		f.broker.kill()
		queued.wait().assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
		f.waitUntilUnready(f.broker.url() + " is not available")
		for _, route := range []string{"/twoway/lamp", "/oneway/lamp"} {
			f.post(route, `{"method":"refused","timeout":"5m","waitForDevice":true}`).
				assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
		}

		f.broker.restart()
		lamp = f.connectDevice("lamp", 1)
		f.waitUntilReady()
		lamp.reply(command, `"still here"`)
		repliedCall.wait().assertReply(`"still here"`)
		unrepliedCall.wait().assertError(http.StatusGatewayTimeout, "timeout", "sent")
		f.assertNoOtherMessage("lamp", lamp)
		f.stop()
	})
}

func TestGatewayBecomesReadyWhenBrokerStarts(t *testing.T) {
	t.Parallel()
	m := startMosquitto(t, "")
	m.kill()
	f := &brokerFixture{launchGateway(t, "", "--broker", m.url()), m}
	f.waitUntilUnready("connection refused")
	f.get("/healthz").assertStatus(http.StatusOK)
	f.registerDevice("shelly", `"profile":"shelly"`)
	m.restart()
	f.waitUntilReady()
	connectMQTT(t, m.address).publish(newMessage("shelly/online", "false"))
	f.waitForField("/devices/shelly", "presence", "offline")
	f.stop()
}

func TestShutdownFlushesAcceptedCommandsToSlowBroker(t *testing.T) {
	t.Parallel()
	runOnMosquitto(t, "", func(t *testing.T, f *brokerFixture) {
		lamp := f.addDevice("lamp", 0)
		// The commands exceed the broker's receive buffer, so the remainder stays in the gateway's send buffer.
		command := `{"method":"load","params":"` + strings.Repeat("x", 50_000) + `"}`
		f.post("/oneway/lamp", command).assertStatus(http.StatusAccepted) // the probe of this size needs the broker
		lamp.nextMessage()
		f.broker.signal(syscall.SIGSTOP)
		const commands = 8
		for range commands {
			f.post("/oneway/lamp", command).assertStatus(http.StatusAccepted)
		}
		f.client.CloseIdleConnections()
		f.signal(syscall.SIGTERM)
		waitUntil(t, "the gateway stops listening", func() bool {
			socket, err := net.Dial("tcp", strings.TrimPrefix(f.url, "http://"))
			return err != nil || socket.Close() != nil
		})
		f.broker.signal(syscall.SIGCONT)
		for range commands {
			lamp.nextMessage()
		}
		if code := f.waitForExit(); code != 0 {
			t.Errorf("the gateway exited with %d", code)
		}
	})
}

func TestPresenceFollowsProfileTopic(t *testing.T) {
	t.Parallel()
	runOnMosquitto(t, "", func(_ *testing.T, f *brokerFixture) {
		const status = "devices/lamp/status"
		lamp := f.addDevice("lamp", 1, withWill(status, "offline", true))
		f.get("/devices/lamp").assertStatus(http.StatusOK, "online", "true", "presence", "unknown")
		lamp.publish(newRetainedMessage(status, "online"))
		f.waitForField("/status", "devicesOnline", "1")

		lamp.close()
		f.waitForField("/devices/lamp", "presence", "offline")
		f.post("/twoway/lamp", `{"method":"set"}`).
			assertError(http.StatusConflict, "device_offline", "not_sent").assertDetailContains(status)

		f.stop()
		f.gateway = f.restart()
		f.mqtt = f.broker.address
		f.waitForField("/devices/lamp", "presence", "offline")
		call := f.postAsync("/twoway/lamp", `{"method":"set","waitForDevice":true,"timeout":"1m"}`)
		f.waitForField("/status", "waiting", "1")
		lamp = f.connectDevice("lamp", 1)
		lamp.publish(newRetainedMessage(status, "online"))
		lamp.reply(lamp.nextMessage(), "1")
		call.wait().assertReply("1")

		lamp.publish(newRetainedMessage(status, ""))
		f.waitForField("/devices/lamp", "presence", "unknown")
	})
}

func TestRoutesReachUnregisteredDevices(t *testing.T) {
	t.Parallel()
	const routes = `routes: [{match: "lamp-*", profile: native}, {match: "tasmota*", profile: tasmota}]`
	runOnMosquitto(t, routes, func(_ *testing.T, f *brokerFixture) {
		f.assertNoOtherMessage("lamp-7", f.connectDevice("lamp-7", 1))
		plug := f.connectAndSubscribe("plug", "cmnd/#")
		call := f.postAsync("/twoway/tasmota_1", `{"method":"Power"}`)
		plug.assertMessage("cmnd/tasmota_1/Power", "")
		plug.publish(newMessage("stat/tasmota_1/RESULT", `{"POWER":"ON"}`))
		call.wait().assertReply(`{"POWER":"ON"}`)
		f.get("/devices").assertStatus(http.StatusOK, "devices.#", "0")

		plug.publish(newMessage("tele/tasmota_1/LWT", "Offline"))
		f.waitForField("/devices/tasmota_1", "online", "false")

		f.registerDevice("kettle", `"profile":"tasmota","topic":"tasmota_2"`)
		for id, status := range map[string]int{
			"fan":           404,
			"tasmota%2B":    404,
			"tasmota%23":    404,
			"tasmota_1%2Fx": 404,
			"tasmotas":      400,
			"tasmota_2":     400,
		} {
			f.post("/oneway/"+id, `{"method":"Power"}`).assertStatus(status, "delivery", "not_sent")
		}
		f.post("/oneway/kettle", `{"method":"Power","params":"ON"}`).assertStatus(http.StatusAccepted)
		plug.assertMessage("cmnd/tasmota_2/Power", "ON")
	})
}

func TestCommandsUseConfiguredBrokerQoS(t *testing.T) {
	t.Parallel()
	runOnBothMQTTVersions(t, func(t *testing.T, version string) {
		m := startMosquitto(t, "max_inflight_messages 2")
		for qos := range byte(2) {
			f := startExternalFixture(t, m, formatBrokerVersion(version)+"limits: {device: 50}", "--broker-qos", fmt.Sprint(qos))
			id := fmt.Sprint("lamp-", qos)
			lamp := f.addDevice(id, 1)
			var calls []*pendingResponse
			for range 50 {
				calls = append(calls, f.postAsync("/oneway/"+id, `{"method":"blink"}`))
			}
			for _, call := range calls {
				call.wait().assertStatus(http.StatusAccepted, "delivery", "sent")
				actual := lamp.ack(lamp.nextMessage()).FixedHeader.Qos
				if actual != qos {
					t.Fatalf("command QoS is %d, expected %d", actual, qos)
				}
			}
			f.assertNoOtherMessage(id, lamp)
		}
	})
}

func TestUnresponsiveBrokerAtQoS1TimesOutWithoutResend(t *testing.T) {
	t.Parallel()
	runOnBothMQTTVersions(t, func(t *testing.T, version string) {
		config := fmt.Sprintf("broker: {version: %q, qos: 1, timeout: 2s}", version)
		f := startExternalFixture(t, startMosquitto(t, ""), config)
		lamp := f.addDevice("lamp", 1)
		f.broker.signal(syscall.SIGSTOP)
		f.post("/oneway/lamp", `{"method":"doubtful","timeout":"1m"}`).
			assertError(http.StatusServiceUnavailable, "unavailable", "sent")
		f.broker.kill()
		lamp.waitUntilClosed()
		f.waitUntilUnready("not available")
		f.broker.restart()
		lamp = f.connectDevice("lamp", 1)
		f.waitUntilReady()
		f.assertNoOtherMessage("lamp", lamp)
		f.stop()
	})
}

func TestMQTT5BrokerRejectionsAreNotSent(t *testing.T) {
	t.Parallel()
	acl := writeFile(t, "acl", "topic readwrite devices/lamp/#\n")
	f := startExternalFixture(t, startMosquitto(t, "max_packet_size 2000\nacl_file "+acl), "", "--broker-qos", "1")
	f.registerDevices("lamp", "fan")
	f.post("/twoway/lamp", `{"method":"set"}`).
		assertError(http.StatusConflict, "device_offline", "not_sent").assertDetailContains("no client has subscribed")
	f.post("/oneway/fan", `{"method":"set"}`).
		assertError(http.StatusServiceUnavailable, "unavailable", "not_sent").assertDetailContains("ACL")

	lamp := connectMQTT(t, f.mqtt, withMQTT5)
	lamp.mustSubscribe("devices/lamp/rpc/request/+", 1)
	f.post("/twoway/lamp", newCallBodyOfSize(2000)).
		assertError(http.StatusRequestEntityTooLarge, "too_large", "not_sent")

	call := f.postAsync("/twoway/lamp", `{"method":"set","timeout":"30s"}`)
	command := lamp.ack(lamp.nextMessage())
	if expiry := command.Properties.MessageExpiryInterval; expiry == 0 || expiry > 30 {
		t.Errorf("Message Expiry Interval is %d s, expected 1 to 30", expiry)
	}
	lamp.publish(newMessage(command.Properties.ResponseTopic, "1"))
	call.wait().assertReply("1")
}

func TestCallsUseMatchingTransportWithBothBrokers(t *testing.T) {
	t.Parallel()
	m := startMosquitto(t, "")
	f := &brokerFixture{startGateway(t, `routes: [{match: "pump-*", profile: native}]`, "--broker", m.url()), m}
	bundledDevice := f.addDevice("near", 1)
	externalDevice := connectMQTT(t, m.address)
	externalDevice.mustSubscribe("devices/+/rpc/request/+", 1)
	f.assertNoOtherMessage("near", bundledDevice)
	bundledDevice.close()
	f.waitForField("/devices/near", "online", "false")

	f.registerDevice("hub", `"gateway":true`)
	hub := f.connectAndSubscribe("hub", "v1/gateway/rpc", withMQTT5)
	code := hub.publish(newMessage("v1/gateway/connect", `{"device":"pump-1"}`))
	if code != 0x87 {
		t.Fatalf("PUBACK for claiming a routed device has code %#x, expected 0x87", code)
	}
	f.assertNoOtherMessage("pump-1", externalDevice)
}
