package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

func TestReplyMayPrecedeItsPuback(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)

	call := g.postAsync("/twoway/lamp", newSlowCallBody("first"))
	command := lamp.nextMessage()
	lamp.reply(command, `1`)
	call.wait().assertReply(`1`)

	// The late PUBACK of the first command must not acknowledge the second.
	oneWay := g.postAsync("/oneway/lamp", `{"method":"second","timeout":"1s"}`)
	lamp.nextCommand("second")
	lamp.ack(command)
	oneWay.wait().assertError(http.StatusGatewayTimeout, "timeout", "sent")
}

func TestDevicePublishWithSamePacketIDDoesNotAcknowledgeACommand(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)

	call := g.postAsync("/oneway/lamp", `{"method":"set","timeout":"1s"}`)
	report := newMessage("devices/lamp/state", "on")
	report.FixedHeader.Qos = 1
	report.PacketID = lamp.nextMessage().PacketID
	lamp.publishQoS0(report)
	lamp.nextControlPacket(packets.Puback)
	call.wait().assertError(http.StatusGatewayTimeout, "timeout", "sent")
}

func TestReplyRacingTheTimeoutCompletesOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 16}")
	lamp := g.addDevice("lamp", 1)
	go func() {
		for command := range lamp.messages {
			delay := time.Duration(gjson.GetBytes(lamp.ack(command).Payload, "params").Int()) * 200 * time.Microsecond
			time.AfterFunc(delay, func() { lamp.reply(command, echoPayload(command)) })
		}
	}()

	var callers sync.WaitGroup
	for caller := range 16 {
		callers.Go(func() {
			for n := caller; n < 320; n += 16 { // the replies take from 0 to 64 ms
				response := g.post("/twoway/lamp", fmt.Sprintf(`{"method":"m","params":%d,"timeout":"32ms"}`, n))
				if response.body != fmt.Sprintf(`{"method":"m","params":%d}`, n) && response.getField("code") != "timeout" {
					t.Errorf("call %d got %d %s", n, response.status, response.body)
				}
			}
		})
	}
	callers.Wait()
	g.waitForField("/devices/lamp", "[inFlight,waiting]", "[0,0]")
}

func TestLateDuplicateAndForeignRepliesCompleteNoCall(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	fan := g.addDevice("fan", 1, withMQTT5)

	timedOut := g.postAsync("/twoway/lamp", `{"method":"late","timeout":"1s"}`)
	late := lamp.ack(lamp.nextMessage())
	timedOut.wait().assertError(http.StatusGatewayTimeout, "timeout", "acknowledged")
	completed := g.postAsync("/twoway/lamp", newSlowCallBody("repeated"))
	repeated := lamp.ack(lamp.nextMessage())
	lamp.assertPuback(newRetainedMessage(getReplyTopic(repeated), `"once"`), 0)
	completed.wait().assertReply(`"once"`)

	call := g.postAsync("/twoway/lamp", newSlowCallBody("open"))
	open := lamp.ack(lamp.nextMessage())
	lamp.assertPuback(newMessage(getReplyTopic(late), `"late"`), 0)
	lamp.assertPuback(newMessage(getReplyTopic(repeated), `"twice"`), 0)
	fan.assertPuback(newMessage(getReplyTopic(open), `"on the lamp's topic"`), 0x87)
	fan.assertPuback(newMessage(strings.Replace(getReplyTopic(open), "lamp", "fan", 1), `"with the lamp's id"`), 0)
	g.connectApplication("", withMQTT5).assertPuback(newMessage(getReplyTopic(open), `"from an application"`), 0x87)
	lamp.reply(open, `"right"`)
	call.wait().assertReply(`"right"`)

	g.get("/devices/lamp").assertStatus(http.StatusOK, "unmatchedReplies.@reverse.0.topic", getReplyTopic(repeated))
	g.get("/devices/fan").
		assertStatus(http.StatusOK, "unmatchedReplies.#", "1", "refusedPublishes.0.topic", getReplyTopic(open))
}

func TestCommandFromBeforeACrashIsNotResentAndItsReplyIsIgnored(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, withClientID("lamp"), withPersistentSession)
	g.postAsync("/twoway/lamp", newSlowCallBody("before"))
	before := lamp.nextMessage()
	g.kill()

	g = g.restart()
	lamp = g.connectDevice("lamp", 1, withClientID("lamp"), withPersistentSession)
	call := g.postAsync("/twoway/lamp", newSlowCallBody("after"))
	after := lamp.nextCommand("after")
	lamp.assertPuback(newMessage(getReplyTopic(before), `"before"`), 0)
	lamp.reply(after, `"after"`)
	call.wait().assertReply(`"after"`)
}

func TestParamsArriveUnchanged(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.addDevice("lamp", 1).serveCommands(echoPayload)
	for _, params := range []string{
		`123456789012345678`, `-0.10e+400`, `"a&b<c>d=e"`, `"größe 温度 🌡"`,
		`"\u00e9\/\ud800\u0000"`, `"{method} {id}"`,
		"{ \"b\" : 1,\n\"a\":[ ], \"b\":2 }", `"{\"on\":true}"`, `false`, `null`, `""`,
	} {
		body := `{"method":"m","params":` + params + `}`
		g.post("/twoway/lamp", body, "Content-Type", "application/x-www-form-urlencoded").assertReply(body)
	}
	g.post("/twoway/lamp", "\uFEFF"+`{"method":"a\"<é"}`).assertReply(`{"method":"a\"<é","params":null}`)
}

func TestReplyIsReturnedUnchangedWithASafeContentType(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 0)
	for reply, contentType := range map[string]string{
		"{\"n\" : 1.0}\r\n":   "application/json",
		`{"error":null}`:      "application/json",
		`{"error":""}`:        "application/json",
		`{"error":false}`:     "application/json",
		`{"a":{"error":"x"}}`: "application/json",
		`[{"error":"x"}]`:     "application/json",
		"<html><script>":      "application/octet-stream",
		"\x00\xff":            "application/octet-stream",
		"":                    "application/octet-stream",
	} {
		call := g.postAsync("/twoway/lamp", newSlowCallBody("get"))
		lamp.reply(lamp.nextMessage(), reply)
		header := call.wait().assertReply(reply).header
		if header.Get("Content-Type") != contentType || header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("the reply %q has the headers %v", reply, header)
		}
	}
}

func TestDeviceErrorReturns502WithTheReply(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 0)
	deepest := `{"error":"deep","at":` + strings.Repeat("[", 9999) + strings.Repeat("]", 9999) + `}`
	for reply, field := range map[string]string{
		`{"error":"jammed"}`:                    "reply",
		`{"error":{"code":123456789012345678}}`: "reply",
		deepest:                                 "replyText",
	} {
		call := g.postAsync("/twoway/lamp", newSlowCallBody("set"))
		lamp.reply(lamp.nextMessage(), reply)
		call.wait().assertError(http.StatusBadGateway, "device_error", "acknowledged").
			assertStatus(http.StatusBadGateway, field, reply)
	}
}

func TestOneWayCallCompletesWhenWrittenOrAcknowledged(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	fan := g.addDevice("fan", 0)
	response := g.post("/oneway/fan", newSlowCallBody("spin")).
		assertStatus(http.StatusAccepted, "delivery", "sent", "device", "fan", "method", "spin")
	id := response.getTransactionID()
	command := fan.nextMessage()
	if id != response.getField("transactionId") || !strings.HasSuffix(command.TopicName, "/"+id) {
		t.Errorf("the ids differ: %s and %s", id, response.body)
	}

	lamp := g.addDevice("lamp", 1)
	call := g.postAsync("/oneway/lamp", newSlowCallBody("set"))
	lamp.ack(lamp.nextMessage())
	call.wait().assertStatus(http.StatusAccepted, "delivery", "acknowledged")
}

func TestPacketIDWraparoundSkipsIDsInUse(t *testing.T) {
	t.Parallel()
	const calls, callers = 66_000, 30
	g := startGateway(t, "{limits: {device: 64}, mqtt: {ackTimeout: 10m}}")
	lamp := g.addDevice("lamp", 1)
	held := g.postAsync("/oneway/lamp", `{"method":"held","timeout":"10m"}`)
	unacknowledged := lamp.nextMessage()
	lamp.serveCommands(func(command *packets.Packet) string {
		if command.PacketID == 0 || command.PacketID == unacknowledged.PacketID {
			return `"this packet id is not free"`
		}
		return echoPayload(command)
	})

	var workers sync.WaitGroup
	for caller := range callers {
		workers.Go(func() {
			var requests []string
			for n := caller; n < calls; n += callers {
				requests = append(requests, fmt.Sprintf(`{"method":"m","params":%d}`, n))
			}
			g.assertEchoed("/twoway/lamp", requests)
		})
	}
	workers.Wait()
	lamp.ack(unacknowledged)
	held.wait().assertStatus(http.StatusAccepted, "delivery", "acknowledged")
}

// assertEchoed posts bodies on one connection and expects each as its reply. It uses far less CPU than an http.Client.
func (g *gateway) assertEchoed(path string, bodies []string) {
	socket := dialAndWrite(g.t, g.url, "")
	buffer := make([]byte, 4096)
	const format = "POST %s HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s"
	for _, body := range bodies {
		_ = socket.SetDeadline(time.Now().Add(testTimeout))
		_, _ = fmt.Fprintf(socket, format, path, g.key, len(body), body)
		for actual := ""; !strings.HasSuffix(actual, body); {
			n, err := socket.Read(buffer)
			actual += string(buffer[:n])
			if err != nil || (strings.HasSuffix(actual, "\n") && !strings.HasSuffix(actual, "\r\n")) {
				g.t.Errorf("%s got %q (%v)", body, actual, err)
				return
			}
		}
	}
}
