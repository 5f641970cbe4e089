package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/simdevice"
)

func TestDevicesCallHandlersOnEveryBroker(t *testing.T) {
	t.Parallel()
	const config = "inbound: {device: 2, maxRequest: 1KiB, maxResult: 4KiB}"
	runOnEveryBroker(t, config, func(t *testing.T, f *brokerFixture) {
		f.registerDevices("locker", "other")
		locker := f.connectInvoker("locker")
		locker.assertInvocation("0", "checkPin", "1", formatErrorResult("no_handler"))
		backend := f.addHandlerBackend()
		checkInboundBodyAndRecord(f, locker)
		checkInboundFailures(locker, backend)
		checkInboundDeviceLimit(f, locker, backend)
		checkInboundRetransmission(f, locker, backend)

		f.registerDevice("cabinet", `"topic":"hall/cabinet"`)
		cabinet := f.connectInvoker("cabinet")
		cabinet.prefix = "devices/hall/cabinet/rpc/"
		cabinet.mustSubscribe(cabinet.prefix+"result/+", 0)
		cabinet.publishQoS0(cabinet.newInvocation("1", "checkBody", "1"))
		if body := cabinet.nextMessage().Payload; gjson.GetBytes(body, "device").Str != "cabinet" {
			t.Errorf("a device with its own topic posted %s", body)
		}
	})
}

func checkInboundBodyAndRecord(f *brokerFixture, locker *invoker) {
	const params = `{"pin": 12345678901234567890.10}`
	payload := `{"device":"other","method":"checkBody","params":` + params + "}\x00"
	locker.publishQoS0(newMessage(locker.prefix+"invoke/a", payload))
	body := string(locker.nextMessage().Payload)
	id := gjson.Get(body, "transactionId").Str
	if body != `{"device":"locker","method":"checkBody","params":`+params+`,"transactionId":"`+id+`"}` {
		f.t.Fatalf("the handler received %s", body)
	}
	f.get("/calls/"+id).assertStatus(http.StatusOK, "direction", "inbound", "device", "locker", "method", "checkBody",
		"state", "succeeded", "delivery", "acknowledged", "reply.transactionId", id, "params", "")
	f.get("/calls?direction=inbound&state=failed").assertStatus(http.StatusOK,
		"calls.#.[direction,code,delivery]", `[["inbound","no_handler","not_sent"]]`)
}

func checkInboundFailures(locker *invoker, backend *handlerBackend) {
	countBefore := len(backend.listRequests())
	// checkAbort closes a connection that the gateway has reused, on which net/http repeats some requests.
	locker.assertInvocation("1", "checkAbort", "1", formatErrorResult("handler_error"))
	locker.assertInvocation("2", "checkStatus", "1", formatErrorResult("handler_error"))
	locker.assertInvocation("3", "checkSize", "4097", formatErrorResult("handler_error"))
	locker.assertInvocation("4", "checkSize", "4096", strings.Repeat("\x00", 4096))
	for payload, code := range map[string]string{
		`{"params":1}`: "invalid_request", `{"method":"checkPin"`: "invalid_request",
		formatInvocation("checkPin", `"`+strings.Repeat("x", 1024)+`"`): "too_large",
	} {
		locker.publishQoS0(newMessage(locker.prefix+"invoke/5", payload))
		if result := locker.nextMessage().Payload; gjson.GetBytes(result, "error.code").Str != code {
			locker.t.Errorf("the result of %.40s is %s, expected %s", payload, result, code)
		}
	}
	backend.assertRequestCount(countBefore + 4)
}

func checkInboundDeviceLimit(f *brokerFixture, locker *invoker, backend *handlerBackend) {
	for range 2 {
		locker.publishQoS0(locker.newInvocation("6", "checkSlowly", "true"))
		id := backend.waitForSlowRequest()
		f.delete("/calls/"+id).assertStatus(http.StatusConflict, "code", "not_cancellable")
		f.get("/calls/"+id).assertStatus(http.StatusOK, "direction", "inbound", "state", "running")
	}
	locker.assertInvocation("7", "checkPin", "1", formatErrorResult("rate_limited"))
	f.connectInvoker("other").assertInvocation("7", "checkPin", "2", "2")
	for range 2 {
		backend.releaseSlowRequest()
		locker.assertResult("6", "true")
	}
}

// retransmit publishes m again at QoS 1, as a client does that has received no PUBACK.
func (c *mqttClient) retransmit(m *packets.Packet) {
	c.t.Helper()
	m.FixedHeader.Dup = true
	c.publish(m)
}

func checkInboundRetransmission(f *brokerFixture, locker *invoker, backend *handlerBackend) {
	countBefore := len(backend.listRequests())
	invocation := locker.newInvocation("8", "checkSlowly", `"once"`)
	locker.publish(invocation)
	backend.waitForSlowRequest()
	locker.close()
	locker = f.connectInvoker("locker")
	locker.retransmit(invocation)
	locker.assertInvocation("9", "checkPin", "1", "1") // the gateway has received the retransmission
	backend.releaseSlowRequest()
	locker.assertResult("8", `"once"`)
	if f.broker == nil { // an external broker clears the DUP flag
		locker.retransmit(invocation)
		locker.assertResult("8", `"once"`)
	}
	backend.assertRequestCount(countBefore + 2)

	locker.publish(locker.newInvocation("8", "checkPin", `"another call with that id"`))
	locker.assertResult("8", `"another call with that id"`)
}

func TestInboundCallsAreIsolatedOnTheBundledBroker(t *testing.T) {
	t.Parallel()
	const pin, notAuthorized = `"private-pin"`, 0x87
	g, logPath := startAuditedGateway(t)
	backend := g.addHandlerBackend()
	g.registerDevices("locker", "other")
	locker := g.connectInvoker("locker", withMQTT5)
	other := g.connectInvoker("other", withMQTT5)
	viewer := g.withNewKey(`{"name":"eyes","role":"viewer"}`)
	scoped := g.withNewKey(`{"name":"scoped","role":"caller","methods":["get"]}`)
	adminApp := g.connectApplication("devices/locker/#", withMQTT5)
	restrictedApps := []*mqttClient{viewer.connectApplication("#"), scoped.connectApplication("#")}
	events := viewer.openEventStream("")

	other.assertSuback(locker.prefix+"result/+", notAuthorized)
	for _, suffix := range []string{"invoke/1", "result/1", "result"} {
		other.assertPuback(newMessage(locker.prefix+suffix, formatInvocation("checkPin", "1")), notAuthorized)
		adminApp.assertPuback(newMessage(locker.prefix+suffix, formatInvocation("checkPin", "1")), notAuthorized)
	}
	locker.assertPuback(newMessage(locker.prefix+"result/1", "true"), notAuthorized)
	unknown := locker.newInvocation("1", "checkPin", "1")
	locker.retransmit(unknown) // its first delivery may have reached another node, or an earlier run
	locker.assertResult("1", formatErrorResult("timeout"))
	backend.assertRequestCount(0)

	locker.publish(newRetainedMessage(locker.prefix+"invoke/2", formatInvocation("checkPin", pin)))
	locker.assertResult("2", pin)
	for _, app := range append(restrictedApps, g.connectApplication("#")) {
		locker.publish(newMessage("devices/locker/telemetry", "marker"))
		app.assertMessage("devices/locker/telemetry", "marker")
	}
	adminApp.assertMessage(unknown.TopicName, string(unknown.Payload))

	for isSucceeded := false; !isSucceeded; {
		name, data := events.next()
		if name == "" || strings.Contains(data, pin) {
			t.Fatalf("the viewer's event is %q %s", name, data)
		}
		isSucceeded = gjson.Get(data, "[direction,state]").Raw == `["inbound","succeeded"]`
	}
	viewer.get("/calls?state=succeeded").assertStatus(http.StatusOK, "calls.#.[direction,reply]", `[["inbound"]]`)
	scoped.get("/calls").assertStatus(http.StatusOK, "calls.#", "0")
	g.waitForMetrics(`twoway_inbound_calls_total{outcome="ok"}`, "1", `twoway_inbound_duration_seconds_count`, "1",
		`twoway_limit_used{limit="inbound"}`, "0", formatCallsSeries("twoway", "ok"), "0")
	g.stop()
	logs := string(must(os.ReadFile(logPath))) + g.getOutput()
	const auditFields = `"device":"locker","method":"checkPin","outcome":"ok","delivery":"acknowledged","handler":"pins"`
	if !strings.Contains(logs, auditFields) || strings.Contains(logs, "private-pin") {
		t.Errorf("the logs lack the call, or hold its params:\n%s", logs)
	}
}

func TestInboundLimitsReserveCapacityForOthers(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "inbound: {global: 4}\nrecords: {count: 2}")
	backend := g.addHandlerBackend()
	g.assertRoundTrip("lamp", g.addDevice("lamp", 0))
	g.registerDevices("a", "b", "c")
	first, second, third := g.connectInvoker("a"), g.connectInvoker("b"), g.connectInvoker("c")
	for n := range 3 {
		first.assertInvocation("0", "checkPin", "1", "1")
		first.publishQoS0(first.newInvocation(fmt.Sprint(n+1), "checkSlowly", "1"))
		backend.waitForSlowRequest()
	}
	first.assertInvocation("4", "checkPin", "1", formatErrorResult("rate_limited"))
	second.publishQoS0(second.newInvocation("1", "checkSlowly", "1"))
	backend.waitForSlowRequest()
	third.assertInvocation("1", "checkPin", "1", formatErrorResult("rate_limited"))
	g.get("/calls?direction=outbound").assertStatus(http.StatusOK, "calls.#.device", `["lamp"]`)
	g.get("/calls?direction=inbound&device=lamp").assertStatus(http.StatusOK, "calls.#", "0")
	g.get("/calls?direction=in").assertStatus(http.StatusBadRequest).assertDetailContains("direction")

	// Deleting a device frees its permits, and a new device with its id gets none of its results.
	g.delete("/devices/a").assertStatus(http.StatusNoContent)
	g.registerDevices("a")
	successor := g.connectInvoker("a")
	g.waitForMetrics(`twoway_limit_used{limit="inbound"}`, "1")
	successor.assertInvocation("5", "checkPin", "1", "1")

	g.patch("/handlers/pins", `{"timeout":"100ms"}`).assertStatus(http.StatusOK)
	third.assertInvocation("2", "checkSlowly", "1", formatErrorResult("timeout"))
	close(backend.releases)
	second.assertResult("1", "1")
}

func TestThingsBoardDevicesCallHandlers(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	backend := g.addHandlerBackend()
	g.registerDevices("meter")
	meter := connectMQTT(t, g.mqtt, withUsername(getToken("meter")))
	for request, response := range map[string]string{
		"v1/devices/me/rpc/request/1": "v1/devices/me/rpc/response/1", "v2/r/req/1": "v2/r/res/1",
		"v2/r/req/j/1": "v2/r/res/j/1",
	} {
		for range 2 { // the SDK counts from 1 again after each disconnect
			meter.publish(newMessage(request, formatInvocation("checkPin", `{"a":1}`)))
			meter.assertMessage(response, `{"a":1}`)
		}
	}
	backend.assertRequestCount(6)

	device := g.withAPIKey("")
	path := "/api/v1/" + getToken("meter") + "/rpc"
	device.post(path, formatInvocation("checkBody", "1")).assertStatus(http.StatusOK, "device", "meter")
	device.post(path, formatInvocation("getTime", "1")).assertReply(formatErrorResult("no_handler"))
	device.post(path, `{"method":7}`).assertStatus(http.StatusBadRequest, "error.code", "invalid_request")
	device.post("/api/v1/wrong/rpc", formatInvocation("checkPin", "1")).assertStatus(http.StatusUnauthorized)
	call := device.postAsync(path, formatInvocation("checkSlowly", "1"))
	backend.waitForSlowRequest()
	g.delete("/devices/meter").assertStatus(http.StatusNoContent)
	call.wait().assertStatus(http.StatusForbidden)
}

func TestSimulatedDevicesCallHandlers(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.addHandlerBackend()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	for _, id := range []string{"native", "thingsboard", "shelly"} {
		f.registerDevice(id, `"profile":"`+id+`"`)
		device := must(simdevice.Start(ctx, simdevice.Config{
			Broker: "mqtt://" + f.mqtt, ID: id, Token: getToken(id), Profile: id, QoS: 1,
		}))
		if result, err := device.Invoke(ctx, "checkPin", []byte("[1]")); string(result) != "[1]" || err != nil {
			t.Errorf("%s got %s, %v", id, result, err)
		}
		_, err := device.Invoke(ctx, "getTime", nil)
		if invokeErr, ok := errors.AsType[*simdevice.InvokeError](err); !ok || invokeErr.Code != "no_handler" {
			t.Errorf("%s got the error %v, expected no_handler", id, err)
		}
		device.Close()
	}
}

func TestShutdownCompletesInboundCalls(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, f *brokerFixture, expected string, completeCall func(*handlerBackend)) {
		backend := f.addHandlerBackend()
		f.registerDevices("locker")
		locker := f.connectInvoker("locker")
		locker.publishQoS0(locker.newInvocation("1", "checkSlowly", "true"))
		backend.waitForSlowRequest()
		f.signal(syscall.SIGTERM)
		f.waitForOutput("shutting down")
		completeCall(backend)
		locker.assertResult("1", expected)
		if code := f.waitForExit(); code != 0 {
			t.Errorf("the gateway exited with %d", code)
		}
	}
	t.Run("within the grace period", func(t *testing.T) {
		t.Parallel()
		check(t, startBundledFixture(t, "shutdownGrace: 1m"), "true", (*handlerBackend).releaseSlowRequest)
	})
	t.Run("after the grace period", func(t *testing.T) {
		t.Parallel()
		check(t, startBundledFixture(t, "shutdownGrace: 10ms"), formatErrorResult("timeout"), func(*handlerBackend) {})
	})
}

func TestInboundResultReachesAConnectionToAnotherNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "")
	c.nodes[0].addHandlerBackend()
	c.nodes[0].registerDevices("locker")
	subscriber := c.nodes[0].connectInvoker("locker")
	publisher := connectMQTT(t, c.nodes[1].mqtt, withUsername(getToken("locker")))
	publisher.publish(subscriber.newInvocation("1", "checkPin", "true"))
	subscriber.assertResult("1", "true")
}
