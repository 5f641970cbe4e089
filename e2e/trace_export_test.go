package e2e

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

func TestSpansOfTwoNodesFormOneTrace(t *testing.T) {
	t.Parallel()
	spans := startCollector(t)
	c := newCluster(t)
	for _, name := range []string{"front", "owner"} {
		env := spans.buildEnv("GATEWAY_NODE="+name, "GATEWAY_SECRET_KEY="+clusterSecretKey)
		c.nodes = append(c.nodes, startGatewayWithEnv(t, env, "--redis", c.redis.url(), "--database", c.postgres.URL()))
	}
	c.waitUntilReady()
	front := c.nodes[0]
	owner := c.nodes[1]
	lamp := owner.addDevice("lamp", 1, withMQTT5)

	trace := newCallerTrace()
	call := front.postAsync("/twoway/lamp", newSlowCallBody("dim"), trace.listHeaders()...)
	command := lamp.ack(lamp.nextCommand("dim"))
	lamp.reply(command, "true")
	id := call.wait().assertReply("true").getTransactionID()

	root := spans.assertSpan(trace.id(), "twoway", callerSpanID, "service.name", "twoway", "service.instance.id", "front",
		"twoway.transaction_id", id, "twoway.device", "lamp", "twoway.method", "dim", "twoway.key", "admin",
		"twoway.state", "succeeded", "twoway.delivery", "acknowledged")
	assertUserProperties(t, command, trace.listProperties(root.spanID))
	previousEnd := root.GetStartTimeUnixNano()
	for _, name := range []string{"queue", "send", "reply"} {
		span := spans.assertSpan(trace.id(), name, root.spanID, "service.instance.id", "owner", "twoway.transaction_id", id)
		if span.GetStartTimeUnixNano() < previousEnd || span.GetEndTimeUnixNano() < span.GetStartTimeUnixNano() {
			t.Errorf("the span %s does not follow its predecessor, which ends at %d: %v", name, previousEnd, span.Span)
		}
		previousEnd = span.GetEndTimeUnixNano()
	}

	trace = newCallerTrace()
	front.post("/twoway/lamp", persistentCall, trace.listHeaders()...).assertStatus(http.StatusAccepted)
	root = spans.assertSpan(trace.id(), "twoway", callerSpanID, "twoway.state", "queued")
	lamp.serveTracedCommand(trace.listProperties(root.spanID))
	spans.assertSpan(trace.id(), "send", root.spanID, "service.instance.id", "owner")
	spans.assertSpan(trace.id(), "persistent", root.spanID, "twoway.state", "succeeded")
}

func TestSpansReportOutcomesWithoutPayloadsOrSecrets(t *testing.T) {
	t.Parallel()
	spans := startCollector(t)
	g := startGatewayWithEnv(t, spans.buildEnv("OTEL_SERVICE_NAME=doors", "OTEL_EXPORTER_OTLP_HEADERS=x-tenant=blue"))
	backend := g.addHandlerBackend()
	lamp := g.addDevice("lamp", 1, withMQTT5)
	const body = `{"method":"m","params":"secret-params"}`

	// Without a header, the gateway starts the trace.
	call := g.postAsync("/twoway/lamp", body, idempotencyKeyHeader, "secret-key")
	lamp.reply(lamp.ack(lamp.nextMessage()), `{"error":{"code":1,"message":"secret-reply"}}`)
	traceID := g.waitForCompletion(call.wait().getTransactionID()).getField("traceId")
	first := spans.assertSpan(traceID, "twoway", "", "service.name", "doors", "error.type", "device_error")
	if spans.waitForSpan(traceID, "reply").GetStatus().GetCode() != tracepb.Status_STATUS_CODE_ERROR {
		t.Error("the reply's span does not have the status ERROR")
	}

	trace := newCallerTrace()
	g.post("/twoway/lamp", body, trace.listHeaders(idempotencyKeyHeader, "secret-key")...)
	links := spans.waitForSpan(trace.id(), "twoway").GetLinks()
	if len(links) != 1 || hex.EncodeToString(links[0].GetSpanId()) != first.spanID {
		t.Errorf("the links of a replay are %v, expected the span %s", links, first.spanID)
	}

	trace = newCallerTrace()
	g.post("/oneway/lamp", `{"method":"m","secret-field":1}`, trace.listHeaders()...).assertDetailContains("secret-field")
	spans.assertSpan(trace.id(), "oneway", callerSpanID, "error.type", "invalid_request", "twoway.delivery", "not_sent")

	trace = newCallerTrace()
	g.post("/twoway/%ff"+strings.Repeat("x", 1000), body, trace.listHeaders()...)
	spans.assertSpan(trace.id(), "twoway", callerSpanID, "twoway.device", "?"+strings.Repeat("x", 255))

	trace = newCallerTrace()
	g.registerDevices("door")
	g.connectInvoker("door", withMQTT5).invokeWithTrace(trace)
	inbound := spans.assertSpan(trace.id(), "inbound", callerSpanID, "twoway.device", "door")
	trace.assertHeaders(t, backend.nextRequest(), inbound.spanID)

	anonymous := newCallerTrace()
	g.withAPIKey("wrong").post("/twoway/lamp", body, anonymous.listHeaders()...).assertStatus(http.StatusUnauthorized)
	g.stop()
	for _, span := range spans.listSpans() {
		if span.traceID == anonymous.id() {
			t.Errorf("a request without a valid key has the span %v", span.Span)
		}
	}
	spans.mu.Lock()
	defer spans.mu.Unlock()
	for _, secret := range []string{"secret-", adminKey, getToken("lamp"), getToken("door")} {
		if bytes.Contains(spans.encoded, []byte(secret)) {
			t.Errorf("the spans contain %q", secret)
		}
	}
	if actual := spans.lastHeader.Get("x-tenant"); actual != "blue" {
		t.Errorf("the export's header x-tenant is %q", actual)
	}
}

func TestLateReplyHasSpan(t *testing.T) {
	t.Parallel()
	spans := startCollector(t)
	g := startGatewayWithEnv(t, spans.buildEnv())
	lamp := g.addDevice("lamp", 1)
	var trace callerTrace
	waitUntil(t, "a call times out after it is sent", func() bool {
		trace = newCallerTrace()
		response := g.post("/twoway/lamp", `{"method":"m","timeout":200}`, trace.listHeaders()...)
		return response.getField("delivery") == "sent"
	})
	root := spans.assertSpan(trace.id(), "twoway", callerSpanID, "error.type", "timeout")
	spans.assertSpan(trace.id(), "send", root.spanID, "error.type", "timeout") // the device has sent no PUBACK
	lamp.reply(lamp.ack(lamp.nextMessage()), "true")
	spans.assertSpan(trace.id(), "late reply", root.spanID, "twoway.state", "succeeded")
}

func TestSamplerSelectsSpansThatGRPCExports(t *testing.T) {
	t.Parallel()
	spans := startGRPCCollector(t)
	g := startGatewayWithEnv(t,
		spans.buildEnv("OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_TRACES_SAMPLER=parentbased_always_off"))
	g.addDevice("lamp", 1).serveCommands(echoPayload)
	g.post("/twoway/lamp", ordinaryCall).assertStatus(http.StatusOK)
	g.post("/twoway/lamp", ordinaryCall, "traceparent", "00-"+newCallerTrace().id()+"-"+callerSpanID+"-00").
		assertStatus(http.StatusOK)
	trace := newCallerTrace()
	g.post("/twoway/lamp", ordinaryCall, trace.listHeaders()...).assertStatus(http.StatusOK)
	spans.waitForSpan(trace.id(), "twoway")
	for _, span := range spans.listSpans() {
		if span.traceID != trace.id() {
			t.Errorf("a trace that is not sampled has the span %v", span.Span)
		}
	}
}

func TestShutdownFlushesSpansUnlessExportIsOff(t *testing.T) {
	t.Parallel()
	for variable, isExported := range map[string]bool{
		"OTEL_TRACES_EXPORTER=otlp": true, "OTEL_TRACES_EXPORTER=none": false, "OTEL_SDK_DISABLED=true": false,
	} {
		spans := startCollector(t)
		g := startGatewayWithEnv(t, spans.buildEnv("OTEL_BSP_SCHEDULE_DELAY=3600000", variable))
		trace := newCallerTrace()
		g.post("/twoway/unknown", ordinaryCall, trace.listHeaders()...).assertStatus(http.StatusNotFound)
		g.stop()
		if isExported {
			spans.waitForSpan(trace.id(), "twoway")
		} else if count := len(spans.listSpans()); count > 0 {
			t.Errorf("%d spans were exported with %s", count, variable)
		}
	}
}

func TestStalledCollectorBlocksNeitherCallsNorShutdown(t *testing.T) {
	t.Parallel()
	requests := make(chan struct{}, 1000)
	stalled := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		requests <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(stalled.Close)
	g := startGatewayWithEnv(t, []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + stalled.URL, "OTEL_BSP_MAX_QUEUE_SIZE=4", "OTEL_BSP_SCHEDULE_DELAY=20",
		"OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000",
	})
	g.addDevice("lamp", 1).serveCommands(echoPayload)
	g.post("/twoway/lamp", ordinaryCall).assertStatus(http.StatusOK)
	receiveWithTimeout(t, "an export", requests)
	for range 20 { // many times the queue's size
		g.post("/twoway/lamp", ordinaryCall).assertStatus(http.StatusOK)
	}
	g.stop()
	g.waitForOutput("the last spans were not exported")
}

func TestFailedExportIsLogged(t *testing.T) {
	t.Parallel()
	rejecting := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(rejecting.Close)
	g := startGatewayWithEnv(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + rejecting.URL, "OTEL_BSP_SCHEDULE_DELAY=20"})
	g.post("/twoway/unknown", ordinaryCall).assertStatus(http.StatusNotFound)
	g.waitForOutput(`the export of spans failed.*404`)
}

func TestInvalidOTelVariableStopsStart(t *testing.T) {
	t.Parallel()
	spans := startCollector(t)
	for variable, expected := range map[string]string{
		"OTEL_TRACES_EXPORTER=zipkin":                  "OTEL_TRACES_EXPORTER",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=collector": "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
		"OTEL_EXPORTER_OTLP_PROTOCOL=udp":              "OTEL_EXPORTER_OTLP_PROTOCOL",
		"OTEL_EXPORTER_OTLP_HEADERS=no-value":          "OTEL_EXPORTER_OTLP_HEADERS",
		"OTEL_BSP_MAX_QUEUE_SIZE=many":                 "OTEL_BSP_MAX_QUEUE_SIZE",
		"OTEL_TRACES_SAMPLER=sometimes":                "unsupported sampler",
	} {
		assertStartFails(t, spans.buildEnv(variable), buildServeArgs(t.TempDir()), expected)
	}
	assertStartFails(t, spans.buildEnv("OTEL_TRACES_SAMPLER=traceidratio", "OTEL_TRACES_SAMPLER_ARG=10"),
		[]string{"check", "--data", t.TempDir()}, "greater than 1.0")
}
