package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

// binaryPayloads would be changed by trimming, by parsing as JSON or text, or by treating an error signal.
var binaryPayloads = []string{"", " 1", "1\x00", "null", `{"error":"x"}`, "\xff\x00\xfb", "<script>1</script>"}

func encodeBase64(payload string) string { return base64.StdEncoding.EncodeToString([]byte(payload)) }

func (f *brokerFixture) addRawDevice(id string) *mqttClient {
	f.t.Helper()
	return f.addDeviceWithProfile(id, "raw", "devices/"+id+"/raw/request/+/+")
}

// nextRawCommand acknowledges the next command, and checks its method and payload.
func (c *mqttClient) nextRawCommand(method, payload string) *packets.Packet {
	c.t.Helper()
	command := c.ack(c.nextMessage())
	if !strings.Contains(command.TopicName, "/raw/request/"+method+"/") || string(command.Payload) != payload {
		c.t.Fatalf("received %.200q on %s, expected %.200q for %s", command.Payload, command.TopicName, payload, method)
	}
	return command
}

func (c *mqttClient) replyRaw(command *packets.Packet, payload string) {
	levels := strings.Split(command.TopicName, "/")
	c.publish(newMessage("devices/"+levels[1]+"/raw/response/"+levels[5], payload))
}

// assertBase64Field also requires the field to exist if payload is empty.
func (r *apiResponse) assertBase64Field(path, payload string) *apiResponse {
	r.t.Helper()
	if actual := gjson.Get(r.body, path).Raw; actual != `"`+encodeBase64(payload)+`"` {
		r.t.Fatalf("%s does not hold %q in %s", path, payload, r.body)
	}
	return r
}

func (r *apiResponse) assertBinaryReply(payload string) *apiResponse {
	r.t.Helper()
	r.assertReply(payload)
	if r.header.Get("Content-Type") != "application/octet-stream" || r.header.Get("X-Content-Type-Options") != "nosniff" {
		r.t.Fatalf("the headers of a binary reply are %v", r.header)
	}
	return r
}

func TestBinaryPayloadsAreUnchangedOnEveryTopology(t *testing.T) {
	t.Parallel()
	runOnEveryTopology(t, "", func(_ *testing.T, f *brokerFixture) {
		meter := f.addRawDevice("meter")
		for i, payload := range binaryPayloads {
			call := f.postAsync("/twoway/meter?method=read&timeout=5m&waitForDevice", payload)
			meter.replyRaw(meter.nextRawCommand("read", payload), payload)
			id := call.wait().assertBinaryReply(payload).getTransactionID()
			f.waitForCompletion(id).assertBase64Field("replyBase64", payload)
			f.get("/calls/" + id + "/reply").assertBinaryReply(payload)

			key := []string{"Idempotency-Key", fmt.Sprint("key-", i)}
			body := `{"method":"keyed","timeout":"5m","paramsBase64":"` + encodeBase64(payload) + `"}`
			call = f.postAsync("/twoway/meter", body, key...)
			meter.replyRaw(meter.nextRawCommand("keyed", payload), payload)
			call.wait().assertBinaryReply(payload)
			f.post("/twoway/meter?method=keyed", payload, key...).assertBinaryReply(payload)

			id = f.post("/twoway/meter?method=stored&persistent=true&retries=1", payload).
				assertStatus(http.StatusAccepted).getTransactionID()
			meter.replyRaw(meter.nextRawCommand("stored", payload), payload)
			f.get("/calls/" + id + "/reply?wait=60s").assertBinaryReply(payload)
			f.get("/calls/"+id).assertBase64Field("paramsBase64", payload).assertBase64Field("replyBase64", payload)
		}
	})
}

func TestBinaryCommandsAndExactRepliesSurviveRestart(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	lamp := f.addDevice("lamp", 1)
	replyByID := map[string]string{}
	for _, reply := range append(binaryPayloads, "{ \"on\": true }\n\x00\x00") {
		id := f.post("/twoway/lamp", `{"method":"get","persistent":true}`).getTransactionID()
		lamp.reply(lamp.ack(lamp.nextMessage()), reply)
		f.waitForCompletion(id)
		replyByID[id] = reply
	}
	f.registerDevice("meter", `"profile":"raw"`)
	id := f.post("/twoway/meter?method=set&persistent&retries=1&replaceKey=7&additionalInfo=%7B%22a%22:1%7D"+
		"&notBefore=2020-01-01T01:00:00+01:00", "\xff\x00").
		assertStatus(http.StatusAccepted, "retries", "1", "replaceKey", "7", "additionalInfo.a", "1",
			"notBefore", "2020-01-01T00:00:00Z").getTransactionID()
	f.get("/calls/"+id+"/reply").assertStatus(http.StatusNotFound, "code", "not_found")

	f.stop()
	f.gateway = f.restart()
	for id, reply := range replyByID {
		f.get("/calls/" + id + "/reply").assertReply(reply)
	}
	meter := f.connectAndSubscribe("meter", "devices/meter/raw/request/+/+")
	meter.replyRaw(meter.nextRawCommand("set", "\xff\x00"), " 1")
	f.get("/calls/" + id + "/reply?wait=60s").assertBinaryReply(" 1")
	f.get("/api/rpc/persistent/"+id, "X-Authorization", "Bearer "+f.key).
		assertBase64Field("request.body.paramsBase64", "\xff\x00").assertBase64Field("response.replyBase64", " 1")

	viewer := f.withNewKey(`{"name":"viewer","role":"viewer"}`)
	viewer.get("/calls/"+id+"/reply").assertStatus(http.StatusForbidden, "code", "forbidden")
	if body := viewer.get("/calls/" + id).assertStatus(http.StatusOK).body; strings.Contains(body, "Base64") {
		t.Errorf("a viewer's record has a payload field: %s", body)
	}
	f.withNewKey(`{"name":"lamps","role":"caller","devices":["lamp"]}`).get("/calls/"+id+"/reply").
		assertStatus(http.StatusNotFound, "code", "not_found")
}

func TestBinaryProfileTakesEveryFormOfCall(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	meter := f.addRawDevice("meter")
	for _, c := range []struct{ path, body, payload string }{
		{"/oneway/meter?method=set", "\x00", "\x00"},
		{"/oneway/meter", `{"method":"set"}`, ""},
		{"/oneway/meter", `{"method":"set","params":{"a": 1}}`, `{"a": 1}`},
		{"/oneway/meter", `{"method":"set","params":null,"paramsBase64":"-_8"}`, "\xfb\xff"},
		{"/batch", `{"device":"meter","oneway":true,"method":"set","paramsBase64":"+/8=\n"}`, "\xfb\xff"},
		{"/api/rpc/oneway/meter", `{"method":"set","paramsBase64":"/w=="}`, "\xff"},
	} {
		call := f.postAsync(c.path, c.body, "X-Authorization", "Bearer "+f.key)
		meter.nextRawCommand("set", c.payload)
		if response := call.wait(); response.status/100 != 2 {
			t.Errorf("%s %s: %d %s", c.path, c.body, response.status, response.body)
		}
	}

	key := []string{"Idempotency-Key", "late"}
	id := f.post("/twoway/meter?method=slow&timeout=2s", "1", key...).
		assertStatus(http.StatusGatewayTimeout).getTransactionID()
	meter.replyRaw(meter.nextRawCommand("slow", "1"), " 1\x00")
	f.waitForField("/calls/"+id, "replyBase64", encodeBase64(" 1\x00"))
	waitUntil(t, "the late reply is replayed", func() bool {
		return f.post("/twoway/meter?method=slow", "1", key...).body == " 1\x00"
	})
	f.post("/twoway/meter?method=slow", " 1", key...).assertStatus(http.StatusUnprocessableEntity)
	f.post("/twoway/meter", `{"method":"slow","params":1}`, key...).assertStatus(http.StatusUnprocessableEntity)
}

func TestInvalidBinaryCallNamesItsCause(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "sizes: {body: 4KiB}")
	lamp := f.addDevice("lamp", 1)
	f.registerDevice("meter", `"profile":"raw"`)
	for _, c := range []struct{ path, body, cause string }{
		{"/twoway/meter", `{"method":"m","params":1,"paramsBase64":""}`, "either params or paramsBase64"},
		{"/twoway/meter", `{"method":"m","paramsBase64":"","params":1}`, "either params or paramsBase64"},
		{"/twoway/meter", `{"method":"m","paramsBase64":"A"}`, "paramsBase64"},
		{"/twoway/meter", `{"method":"m","paramsBase64":1234}`, "paramsBase64"},
		{"/twoway/meter?timeout=5s", `{"method":"m"}`, "timeout"},
		{"/twoway/meter?method=m&params=1", "", "params"},
		{"/twoway/meter?method=m&weight=", "", "weight"},
		{"/twoway/meter?method=m&persistent=yes", "", "persistent"},
		{"/twoway/meter?method=m&timeout=5", "", "timeout"},
		{"/twoway/meter?method=%ff", "", "method"},
		{"/twoway/meter?method=", "", "method"},
		{"/twoway/meter?method=a/b&persistent", "", "method"},
		{"/twoway/lamp?method=m", "{}", "request.binary"},
		{"/oneway/lamp?method=m&persistent", "", "request.binary"},
		{"/batch", `{"device":"lamp","method":"m","paramsBase64":"AA"}`, "request.binary"},
	} {
		f.post(c.path, c.body).assertStatus(http.StatusBadRequest, "code", "invalid_request").assertDetailContains(c.cause)
	}
	f.post("/twoway/meter?method=m", strings.Repeat("x", 4097)).assertStatus(http.StatusRequestEntityTooLarge)
	f.assertNoOtherMessage("lamp", lamp)
}

func TestApplicationCannotPublishBinaryCommands(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.registerDevice("meter", `"profile":"raw"`)
	application := f.connectApplication("devices/meter/status", withMQTT5)
	for _, suffix := range []string{"request", "request/set", "request/set/1", "response/1"} {
		application.assertPuback(newMessage("devices/meter/raw/"+suffix, "1"), packets.ErrNotAuthorized.Code)
	}
}

func TestCustomProfileNamedRawReplacesTheBuiltInOne(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, `profiles:
  raw:
    request: {topic: "own/{device}/request/{id}", binary: true}
    reply: {topic: ["own/{device}/response/{id}"], error: {path: error}}
`)
	f.addDeviceWithProfile("meter", "raw", "own/meter/request/+").serveCommands(echoPayload)
	f.post("/twoway/meter?method=m", "\xff").assertBinaryReply("\xff")
	f.post("/twoway/meter?method=m", `{"error":"x"}`).assertStatus(http.StatusBadGateway, "code", "device_error")
}

func TestCLISendsAndPrintsExactBytes(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.startSimulator("--profile", "raw")
	const payload = "\xff\xfe 1\x00\n"
	g.newCommand("call", "sim-1", "echo", "--params-file", "-", "--timeout", "1m", "--weight", "2").
		withStdin(payload).assertExitCode(0).assertStdout(payload)
	g.newCommand("call", "sim-1", "echo", "--params-base64", "").assertExitCode(0).assertStdout("")
	id := g.newCommand("call", "sim-1", "echo", "--params-base64", "IDE", "--persistent").assertExitCode(0).getStdout()
	g.newCommand("calls", "reply", id, "--wait", "1m").assertExitCode(0).assertStdout(" 1")
	g.newCommand("calls", "show", id).assertExitCode(0).
		assertStdoutMatches(`params \(base64\):? +IDE=`, `reply \(base64\):? +IDE=`)
	g.newCommand("batch", "--device", "sim-1", "echo", "--params-base64", "IDE", "--json").assertExitCode(0).
		assertStdoutMatches(`.*"replyBase64":"IDE=".*`)
	g.newCommand("call", "sim-1", "echo", "1", "--params-base64", "IDE").assertExitCode(2).assertStderr("only one of")
}
