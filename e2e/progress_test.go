package e2e

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	pahopackets "github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

const progressConfig = `
sizes: {reply: 64KiB}
profiles:
  charger:
    request: {topic: "chargers/{device}/cmd", body: '{"ref":{id}}'}
    reply:   {topic: "chargers/{device}/ack", id: ref, progress: {path: status, equals: accepted}}
  sign:
    request: {topic: "signs/{device}/in", text: "{method}"}
    reply:   {topic: "signs/{device}/out", progress: {topic: "signs/{device}/busy"}}
`

var acceptEventStream = []string{"Accept", "text/event-stream"}

// A callStream is the response to a call with Accept: text/event-stream.
type callStream struct {
	*eventStream
	header     http.Header
	disconnect context.CancelFunc
}

func (g *gateway) openCallStream(device, body string, headers ...string) *callStream {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), testTimeout)
	g.t.Cleanup(cancel)
	//nolint:bodyclose // closed when ctx is canceled
	response, err := g.openRequest(ctx, http.MethodPost, "/twoway/"+device, body, append(headers, acceptEventStream...)...)
	if err != nil || response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" {
		g.t.Fatalf("POST /twoway returned no event stream: %v, %v", response, err)
	}
	return &callStream{&eventStream{t: g.t, reader: bufio.NewReader(response.Body)}, response.Header, cancel}
}

// assertResult checks that the next event is the result, and the last.
func (s *callStream) assertResult(path, value string) {
	s.t.Helper()
	s.assertEvent("result", path, value)
	if name, data := s.next(); name != "" {
		s.t.Fatalf("the event %s %s follows the result", name, data)
	}
}

// skipTo returns the data of the next event with this name.
func (s *eventStream) skipTo(expectedName string) string {
	s.t.Helper()
	for {
		name, data := s.next()
		if name == expectedName {
			return data
		}
		if name == "" {
			s.t.Fatalf("the stream ended without a %s event", expectedName)
		}
	}
}

func getProgressTopic(command *packets.Packet) string {
	return strings.Replace(command.TopicName, "/request/", "/progress/", 1)
}

func (c *mqttClient) reportProgress(command *packets.Packet, payload string) {
	c.publish(newMessage(getProgressTopic(command), payload))
}

// addOnlineDevice is addDevice for a device whose presence is known on every broker.
func (f *brokerFixture) addOnlineDevice(id string) *mqttClient {
	device := f.addDevice(id, 0)
	device.publish(newRetainedMessage("devices/"+id+"/status", "online"))
	if f.broker != nil {
		f.waitForField("/devices/"+id, "presence", "online")
	}
	return device
}

func TestProgressIsReportedWithoutCompletingTheCall(t *testing.T) {
	t.Parallel()
	runOnEveryTopology(t, progressConfig, func(t *testing.T, f *brokerFixture) {
		runSubtests(t, f, map[string]func(*brokerFixture){
			"ordinary": checkOrdinaryProgress, "keyed": checkKeyedProgress, "persistent": checkPersistentProgress,
			"profiles": checkProfileProgress,
		})
	})
}

func checkOrdinaryProgress(f *brokerFixture) {
	valve := f.addOnlineDevice("valve")
	other := f.addOnlineDevice("other")
	viewer := f.withNewKey(`{"name":"eyes","role":"viewer"}`)
	viewerEvents := viewer.openEventStream("")
	scopedEvents := f.withNewKey(`{"name":"reader","role":"caller","methods":["get"]}`).openEventStream("")
	stream := f.openCallStream("valve", newSlowCallBody("open"))
	id := stream.header.Get("X-Transaction-Id")
	command := valve.nextMessage()
	other.publish(newMessage(strings.Replace(getProgressTopic(command), "valve", "other", 1), `"from another device"`))
	valve.reportProgress(command, `{"percent": 10}`)
	stream.assertEvent("progress", "[transactionId,device,method,progress]", `["`+id+`","valve","open",{"percent":10}]`)
	f.get("/calls/"+id).assertStatus(http.StatusOK,
		"state", "running", "delivery", "acknowledged", "progress.percent", "10")
	for _, redacted := range []string{viewer.get("/calls/" + id).body, viewerEvents.skipTo("progress")} {
		if strings.Contains(redacted, "percent") || !gjson.Get(redacted, "progressAt").Exists() {
			f.t.Errorf("a viewer reads %s, expected progressAt without progress", redacted)
		}
	}
	valve.reportProgress(command, strings.Repeat("x", 100<<10))
	valve.reportProgress(command, "\xff")
	valve.reportProgress(command, "almost\n\ndone")
	valve.reply(command, `{"open": true}`)
	stream.assertEvent("progress", "[method,progress,progressText]", `["open"]`)
	stream.assertEvent("progress", "progressBase64", "/w==")
	stream.assertEvent("progress", "progressText", "almost\n\ndone")
	stream.assertResult("[state,status,reply,progressText]", `["succeeded",200,{"open":true},"almost\n\ndone"]`)

	call := f.postAsync("/twoway/valve", newSlowCallBody("get"))
	command = valve.nextMessage()
	valve.reportProgress(command, "1")
	valve.reply(command, "2")
	call.wait().assertReply("2")
	if data := scopedEvents.skipTo("progress"); gjson.Get(data, "[method,progress]").Raw != `["get",1]` {
		f.t.Errorf("the first progress event of a key with the method get is %s", data)
	}
}

func checkKeyedProgress(f *brokerFixture) {
	door := f.addOnlineDevice("door")
	first := f.openCallStream("door", newSlowCallBody("unlock"), "Idempotency-Key", "k")
	command := door.nextMessage()
	door.reportProgress(command, "1")
	first.assertEvent("progress", "progress", "1")
	first.disconnect()
	repeat := f.openCallStream("door", newSlowCallBody("unlock"), "Idempotency-Key", "k")
	repeat.assertEvent("progress", "progress", "1")
	door.reportProgress(command, "2")
	door.reply(command, `{"error":"jammed"}`)
	repeat.assertEvent("progress", "progress", "2")
	const path, expected = "[code,status,replayed,progress]", `["device_error",502,true,2]`
	repeat.assertResult(path, expected)
	f.openCallStream("door", newSlowCallBody("unlock"), "Idempotency-Key", "k").assertResult(path, expected)
	f.assertNoOtherMessage("door", door)
}

func checkPersistentProgress(f *brokerFixture) {
	pump := f.addOnlineDevice("pump")
	stream := f.openCallStream("pump", `{"method":"flush","persistent":true}`)
	command := pump.nextMessage()
	pump.reportProgress(command, "1")
	f.waitForField("/calls/"+stream.header.Get("X-Transaction-Id"), "[state,delivery,progress]",
		`["running","acknowledged",1]`)
	pump.reply(command, "2")
	stream.assertEvent("progress", "progress", "1")
	stream.assertResult("[state,reply,progress]", `["succeeded",2,1]`)
}

func checkProfileProgress(f *brokerFixture) {
	charger := f.addDeviceWithProfile("c1", "charger", "chargers/c1/cmd")
	stream := f.openCallStream("c1", newSlowCallBody("start"))
	reference := gjson.GetBytes(charger.ack(charger.nextMessage()).Payload, "ref").Raw
	charger.publish(newMessage("chargers/c1/ack", `{"ref":`+reference+`,"status":"accepted"}`))
	charger.publish(newMessage("chargers/c1/ack", `{"ref":`+reference+`,"status":"done"}`))
	stream.assertEvent("progress", "progress.status", "accepted")
	stream.assertResult("reply.status", "done")

	sign := f.addDeviceWithProfile("s1", "sign", "signs/s1/in")
	stream = f.openCallStream("s1", newSlowCallBody("draw"))
	sign.ack(sign.nextMessage())
	sign.publish(newMessage("signs/s1/busy", "drawing"))
	sign.publish(newMessage("signs/s1/out", "drawn"))
	stream.assertEvent("progress", "progressText", "drawing")
	stream.assertResult("replyText", "drawn")
}

func TestProgressThroughAnotherNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "")
	checkProgressIsNotALateReply(t, c)
	checkProgressFollowsADevice(c)
}

func checkProgressIsNotALateReply(t *testing.T, c *cluster) {
	g := c.nodes[0]
	valve := g.addDevice("valve", 0)
	for _, headers := range [][]string{nil, {"Idempotency-Key", "k"}} {
		call := g.postAsync("/twoway/valve", `{"method":"open","timeout":"2s"}`, headers...)
		command := valve.nextMessage()
		id := call.wait().assertError(http.StatusGatewayTimeout, "timeout", "sent").getTransactionID()
		moved := connectMQTT(t, c.nodes[1].mqtt, withUsername(getToken("valve")), withClientID("second"))
		moved.reportProgress(command, `"progress"`)
		moved.reply(command, `"reply"`)
		g.waitForField("/calls/"+id, "[state,late,reply]", `["succeeded",true,"reply"]`)
		moved.disconnect()
	}
}

func checkProgressFollowsADevice(c *cluster) {
	owner, other := c.nodes[0], c.nodes[1]
	pump := owner.addDevice("pump", 0)
	first := other.openCallStream("pump", newSlowCallBody("first"))
	firstCommand := pump.nextMessage()
	pump.disconnect()
	pump.waitUntilClosed()
	pump = other.connectDevice("pump", 0)
	second := owner.openCallStream("pump", `{"method":"second","timeout":"5m","waitForDevice":true}`)
	relayed := pump.nextCommand("second")
	for stream, command := range map[*callStream]*packets.Packet{first: firstCommand, second: relayed} {
		pump.reportProgress(command, "1")
		pump.reply(command, "2")
		stream.assertEvent("progress", "progress", "1")
		stream.assertResult("reply", "2")
	}
}

func TestProgressRenewsAnAttemptUntilTheCommandExpires(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}\npersistent: {attempt: 2s}")
	pump := g.addDevice("pump", 0)
	id := g.postPersistent("pump", "flush", `,"timeout":"4s"`)
	command := pump.nextMessage()
	for {
		pump.reportProgress(command, "1")
		inFlight := g.get("/devices/pump").getField("inFlight")
		current := g.get("/calls/" + id + "?wait=100ms")
		expiresAt := must(time.Parse(time.RFC3339, current.getField("expiresAt")))
		if inFlight != "1" && time.Until(expiresAt) > 0 {
			t.Fatalf("inFlight is %s before the command has expired, expected 1", inFlight)
		}
		if current.getField("state") != "running" {
			current.assertStatus(http.StatusOK, "code", "timeout", "delivery", "acknowledged", "attempts", "1")
			break
		}
	}
	g.waitUntilIdle()
}

func TestProgressIsStoredAcrossACrash(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "persistent: {replyGrace: 5m}")
	pump := g.addDevice("pump", 0)
	id := g.postPersistent("pump", "update", `,"retries":3`)
	command := pump.nextMessage()
	pump.reportProgress(command, "1")
	g.waitForField("/calls/"+id, "progress", "1")
	g.kill()
	g = g.restart()
	g.get("/calls/"+id).assertStatus(http.StatusOK, "state", "running", "delivery", "acknowledged", "progress", "1")
	events := g.openEventStream("")
	pump = g.connectDevice("pump", 0)
	pump.reportProgress(command, "2")
	if data := events.skipTo("progress"); gjson.Get(data, "[transactionId,progress]").Raw != `["`+id+`",2]` {
		t.Errorf("the progress event after the restart is %s", data)
	}
	pump.reply(command, "3")
	g.waitForCompletion(id).assertStatus(http.StatusOK, "reply", "3", "progress", "2", "attempts", "1")
}

func TestStreamedCallKeepsRejectionsCancellationAndTimeouts(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	valve := g.addDevice("valve", 1)
	g.post("/twoway/valve", `{}`, acceptEventStream...).assertError(http.StatusBadRequest, "invalid_request", "not_sent")
	g.withAPIKey("wrong").post("/twoway/valve", `{"method":"m"}`, acceptEventStream...).
		assertStatus(http.StatusUnauthorized)

	release := g.holdPermit("valve", valve)
	queued := g.openCallStream("valve", newSlowCallBody("unsent"))
	g.waitForField("/calls/"+queued.header.Get("X-Transaction-Id"), "state", "queued")
	queued.disconnect()
	g.waitForField("/calls/"+queued.header.Get("X-Transaction-Id"), "state", "cancelled")
	release()

	stream := g.openCallStream("valve", `{"method":"flood","timeout":"2s"}`)
	command := valve.nextCommand("flood")
	const messageCount = 2000
	for index := range messageCount {
		valve.publishQoS0(newMessage(getProgressTopic(command), strconv.Itoa(index)))
	}
	eventCount := 0
	name, data := stream.next()
	for ; name == "progress"; name, data = stream.next() {
		eventCount++
	}
	if gjson.Get(data, "[code,status]").Raw != `["timeout",504]` || eventCount > 200 {
		t.Errorf("%d progress events precede %s %s, expected at most 200 and a timeout", eventCount, name, data)
	}
}

func TestBrokerThatDeniesProgressTopicsStillCarriesCalls(t *testing.T) {
	t.Parallel()
	m := startMosquitto(t, "")
	f := startProxiedFixture(t, m, formatBrokerVersion("3.1.1"), func(client, broker net.Conn) {
		go relayPackets(client, broker, func(pahopackets.ControlPacket) bool { return true })
		relayPackets(broker, client, func(packet pahopackets.ControlPacket) bool {
			subscribe, ok := packet.(*pahopackets.SubscribePacket)
			isDenied := ok && slices.Contains(subscribe.Topics, "devices/+/rpc/progress/+")
			if isDenied {
				_ = client.Close()
			}
			return !isDenied
		})
	})
	f.waitForOutput("subscription to progress messages")
	f.waitUntilReady()
	f.addOnlineDevice("lamp").serveCommands(echoPayload)
	f.post("/twoway/lamp", `{"method":"m"}`).assertStatus(http.StatusOK)
}

func TestCallCommandPrintsProgressOnStandardError(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	valve := g.addDevice("valve", 0)
	for reply, exitCode := range map[string]int{"{ \"open\":\ttrue }": 0, "\xff text": 0, `{"error":"jammed"}`: 5} {
		run := g.newCommand("call", "valve", "open", "--timeout", "5m").start()
		command := valve.nextMessage()
		valve.reportProgress(command, "half\x1b[2J")
		valve.reply(command, reply)
		run.assertExitCode(exitCode).assertStderr(fmt.Sprintln(`progress: half\u001b[2J`))
		if exitCode == 0 {
			run.assertTrue(run.stdout.String() == reply, "standard output differs from the reply %q", reply)
		}
	}
}
