package e2e

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"go.opentelemetry.io/otel/propagation"

	"github.com/twoway/twoway/client"
)

const (
	callerSpanID     = "00f0a1b2c3d4e5f6"
	callerTraceState = "vendor=1,other=2"
)

// A callerTrace is the id of a sampled trace, whose current span is callerSpanID.
type callerTrace string

func newCallerTrace() callerTrace {
	id := make([]byte, 16)
	rand.Read(id)
	return callerTrace(hex.EncodeToString(id))
}

func (c callerTrace) id() string { return string(c) }

func (c callerTrace) formatParent(spanID string) string { return "00-" + c.id() + "-" + spanID + "-01" }

func (c callerTrace) listHeaders(extra ...string) []string {
	return append([]string{"traceparent", c.formatParent(callerSpanID), "tracestate", callerTraceState}, extra...)
}

func (c callerTrace) listProperties(spanID string) []packets.UserProperty {
	return []packets.UserProperty{
		{Key: "traceparent", Val: c.formatParent(spanID)}, {Key: "tracestate", Val: callerTraceState},
	}
}

func assertUserProperties(t testing.TB, command *packets.Packet, expected []packets.UserProperty) {
	t.Helper()
	if !slices.Equal(command.Properties.User, expected) {
		t.Errorf("the command %.100s has the user properties %v, expected %v",
			command.Payload, command.Properties.User, expected)
	}
}

func (c callerTrace) assertHeaders(t testing.TB, request *receivedRequest, spanID string) {
	t.Helper()
	header := request.header
	if header.Get("traceparent") != c.formatParent(spanID) || header.Get("tracestate") != callerTraceState {
		t.Errorf("the request to %s has the headers %v, expected the trace %s", request.endpoint, header, c)
	}
}

// serveTracedCommand replies to the next command, which must have the expected user properties.
func (c *mqttClient) serveTracedCommand(expected []packets.UserProperty) {
	c.t.Helper()
	command := c.ack(c.nextMessage())
	assertUserProperties(c.t, command, expected)
	c.reply(command, "true")
}

func TestEveryRoutePassesTraceToDeviceAndRecord(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		lamp := f.addDevice("lamp", 1, withMQTT5)
		for i, route := range []struct{ path, fields string }{
			{"/twoway/lamp", ""},
			{"/oneway/lamp", ""},
			{"/twoway/lamp", `,"persistent":true`},
			{"/api/rpc/twoway/lamp", ""},
			{"/batch", `,"device":"lamp"`},
			{"/jobs", `,"devices":["lamp"]`},
		} {
			trace := newCallerTrace()
			method := fmt.Sprint("m", i)
			call := f.postAsync(route.path, `{"method":"`+method+`"`+route.fields+`}`, trace.listHeaders()...)
			command := lamp.ack(lamp.nextCommand(method))
			assertUserProperties(t, command, trace.listProperties(callerSpanID))
			lamp.reply(command, "true")
			call.wait()
			f.waitForField("/calls?method="+method, "calls.0.[state,traceId]", `["succeeded","`+trace.id()+`"]`)
		}
	})
}

func TestInvalidTraceparentIsIgnoredAndTracedCallIsAnEvent(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	events := g.openEventStream("")
	lamp := g.addDevice("lamp", 1, withMQTT5)
	events.assertEvent("presence", "online", "true")
	trace := newCallerTrace()
	valid := trace.formatParent(callerSpanID)
	for _, traceparent := range []string{"", "text", valid + "0", "ff" + valid[2:], valid} {
		var expectedID string
		var expectedProperties []packets.UserProperty
		if traceparent == valid {
			expectedID = trace.id()
			expectedProperties = trace.listProperties(callerSpanID)[:1]
		}
		call := g.postAsync("/twoway/lamp", ordinaryCall, "traceparent", traceparent, "tracestate", "invalid")
		lamp.serveTracedCommand(expectedProperties)
		call.wait().assertReply("true")
		events.assertEvent("call", "traceId", expectedID)
	}
}

func TestStoredCallsKeepTraceAcrossRestartAndPassItToWebhook(t *testing.T) {
	t.Parallel()
	backend := startReceiver(t)
	g := startGateway(t, "")
	g.registerDevices("valve", "pump")
	backend.addWebhook(g, "results", `"events":["call"],"devices":["valve"]`)
	trace := newCallerTrace()
	jobTrace := newCallerTrace()
	const jobBody = `{"devices":["pump"],"method":"set"}`
	for _, isRepeat := range []bool{false, true} {
		headers := trace.listHeaders(idempotencyKeyHeader, "command")
		jobHeaders := jobTrace.listHeaders(idempotencyKeyHeader, "job")
		if isRepeat { // another trace is no conflict, and does not replace the first
			headers = newCallerTrace().listHeaders(idempotencyKeyHeader, "command")
			jobHeaders = newCallerTrace().listHeaders(idempotencyKeyHeader, "job")
		}
		g.post("/twoway/valve", persistentCall, headers...).assertStatus(http.StatusAccepted, "traceId", trace.id())
		g.post("/jobs", jobBody, jobHeaders...).assertStatus(http.StatusCreated)
	}
	g.kill()

	g = g.restart()
	g.connectDevice("valve", 1, withMQTT5).serveTracedCommand(trace.listProperties(callerSpanID))
	g.connectDevice("pump", 1, withMQTT5).serveTracedCommand(jobTrace.listProperties(callerSpanID))
	event := backend.nextRequest()
	trace.assertHeaders(t, event, callerSpanID)
	if actual := event.getField("data.traceId"); actual != trace.id() {
		t.Errorf("the event's traceId is %q, expected %s", actual, trace)
	}
}

func TestRelayedCommandKeepsTrace(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2, "limits: {device: 2}").nodes
	old := nodes[0].addDevice("pump", 1)
	first := nodes[0].postAsync("/twoway/pump", newSlowCallBody("first")) // keeps its node the owner
	command := old.ack(old.nextCommand("first"))
	pump := nodes[1].connectDevice("pump", 1, withMQTT5)
	old.waitUntilClosed()
	trace := newCallerTrace()
	second := nodes[1].postAsync("/twoway/pump", newSlowCallBody("second"), trace.listHeaders()...)
	pump.serveTracedCommand(trace.listProperties(callerSpanID))
	second.wait().assertReply("true")
	pump.reply(command, "1")
	first.wait().assertReply("1")
}

// sweepCommandSizes sends traced commands of rising size up to maxParamsBytes. Each must arrive, the first with its
// trace context and the last without.
func sweepCommandSizes(g *gateway, lamp *mqttClient, maxParamsBytes int) {
	g.t.Helper()
	var hasTrace []bool
	for size := maxParamsBytes - 200; size <= maxParamsBytes; size += 10 {
		body := `{"method":"m","params":"` + strings.Repeat("x", size) + `"}`
		call := g.postAsync("/twoway/lamp", body, newCallerTrace().listHeaders()...)
		command := lamp.ack(lamp.nextMessage())
		hasTrace = append(hasTrace, len(command.Properties.User) > 0)
		lamp.reply(command, "true")
		call.wait().assertReply("true")
	}
	if !hasTrace[0] || hasTrace[len(hasTrace)-1] {
		g.t.Errorf("the presence of a trace context, by rising size, is %v", hasTrace)
	}
}

func TestTraceIsOmittedFromCommandThatWouldExceedPacketLimit(t *testing.T) {
	t.Parallel()
	// A command adds under 260 bytes to its params, and the trace context adds 102.
	const maxPacketSize, maxParamsBytes = 1024, 1024 - 260
	setLimit := func(p *packets.Packet) { p.Properties.MaximumPacketSize = maxPacketSize }
	t.Run("device on the bundled broker", func(t *testing.T) {
		g := startGateway(t, "")
		sweepCommandSizes(g, g.addDevice("lamp", 1, withMQTT5, setLimit), maxParamsBytes)
	})
	t.Run("device on Mosquitto", func(t *testing.T) {
		f := startExternalFixture(t, startMosquitto(t, ""), formatBrokerVersion("5"))
		sweepCommandSizes(f.gateway, f.addDevice("lamp", 1, withMQTT5, setLimit), maxParamsBytes)
	})
	t.Run("Mosquitto", func(t *testing.T) {
		m := startMosquitto(t, fmt.Sprint("max_packet_size ", maxPacketSize))
		f := startExternalFixture(t, m, `broker: {version: "5", maxTracedPacket: 1MiB}`)
		sweepCommandSizes(f.gateway, f.addDevice("lamp", 1, withMQTT5), maxParamsBytes)
	})
}

func TestExternalBrokerCarriesTraceOnlyOverMQTT5(t *testing.T) {
	t.Parallel()
	runOnBothMQTTVersions(t, func(t *testing.T, version string) {
		f := startExternalFixture(t, startMosquitto(t, ""), formatBrokerVersion(version))
		lamp := f.addDevice("lamp", 1, withMQTT5)
		trace := newCallerTrace()
		var expected []packets.UserProperty
		if version == "5" {
			expected = trace.listProperties(callerSpanID)
		}
		call := f.postAsync("/twoway/lamp", ordinaryCall, trace.listHeaders()...)
		lamp.serveTracedCommand(expected)
		f.waitForCompletion(call.wait().assertReply("true").getTransactionID()).
			assertStatus(http.StatusOK, "traceId", trace.id())
	})
}

// invokeWithTrace calls the handler of addHandlerBackend.
func (d *invoker) invokeWithTrace(trace callerTrace) {
	d.t.Helper()
	invocation := d.newInvocation("1", "check", `"secret-pin"`)
	invocation.Properties.User = trace.listProperties(callerSpanID)
	d.publishQoS0(invocation)
	d.assertResult("1", `"secret-pin"`)
}

func TestDeviceCallPassesTraceToHandler(t *testing.T) {
	t.Parallel()
	assertPropagation := func(t *testing.T, f *brokerFixture) {
		backend := f.addHandlerBackend()
		f.registerDevices("door")
		trace := newCallerTrace()
		f.connectInvoker("door", withMQTT5).invokeWithTrace(trace)
		trace.assertHeaders(t, backend.nextRequest(), callerSpanID)
		f.get("/calls?direction=inbound").assertStatus(http.StatusOK, "calls.0.traceId", trace.id())

		trace = newCallerTrace()
		f.post("/api/v1/"+getToken("door")+"/rpc", formatInvocation("check", "1"), trace.listHeaders()...).assertReply("1")
		trace.assertHeaders(t, backend.nextRequest(), callerSpanID)
	}
	t.Run("bundled broker", func(t *testing.T) { assertPropagation(t, startBundledFixture(t, "")) })
	t.Run("Mosquitto", func(t *testing.T) {
		assertPropagation(t, startExternalFixture(t, startMosquitto(t, ""), formatBrokerVersion("5")))
	})
}

func TestClientAndCLIPropagateTrace(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, withMQTT5)

	trace := newCallerTrace()
	carrier := propagation.MapCarrier{"traceparent": trace.formatParent(callerSpanID), "tracestate": callerTraceState}
	ctx := propagation.TraceContext{}.Extract(t.Context(), carrier)
	api := must(client.New(g.url, client.Options{Key: g.key, Timeout: testTimeout}))
	defer api.Close()
	accepted := must(api.Submit(ctx, "lamp", client.Command{Method: "m", Persistent: true}))
	lamp.serveTracedCommand(trace.listProperties(callerSpanID))
	g.newCommand("calls", "show", accepted.TransactionID).assertExitCode(0).assertStdoutMatches(`trace +` + trace.id())

	trace = newCallerTrace()
	env := append(g.buildCLIEnv(), "TRACEPARENT="+trace.formatParent(callerSpanID), "TRACESTATE="+callerTraceState)
	call := newCLIRun(t, env, "call", "lamp", "m").start()
	lamp.serveTracedCommand(trace.listProperties(callerSpanID))
	call.assertExitCode(0)
}
