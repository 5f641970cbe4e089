package e2e

import (
	"bufio"
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// An eventStream reads GET /events only when next is called, so that a test can simulate a slow consumer.
type eventStream struct {
	t      testing.TB
	reader *bufio.Reader
}

func (g *gateway) openEventStream(query string) *eventStream {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), testTimeout)
	g.t.Cleanup(cancel)
	//nolint:bodyclose // closed when ctx is canceled
	response, err := g.openRequest(ctx, http.MethodGet, "/events"+query, "")
	if err != nil || response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" {
		g.t.Fatalf("GET /events returned no event stream: %v, %v", response, err)
	}
	return &eventStream{g.t, bufio.NewReader(response.Body)}
}

// next returns the next event, or empty strings at the end of the stream.
func (s *eventStream) next() (name, data string) {
	for {
		line, err := s.reader.ReadString('\n')
		if err != nil {
			return "", ""
		}
		if text, ok := strings.CutPrefix(line, "event: "); ok {
			name = strings.TrimSpace(text)
		} else if text, ok := strings.CutPrefix(line, "data: "); ok {
			return name, text
		}
	}
}

// assertEvent checks the name of the next event, and the value at a gjson path in its data.
func (s *eventStream) assertEvent(name, path, value string) {
	s.t.Helper()
	actual, data := s.next()
	if actual != name || gjson.Get(data, path).String() != value {
		s.t.Fatalf("event is %s %s, expected %s with %s = %s", actual, data, name, path, value)
	}
}

func TestEventStreamReportsPresenceAndCallsWithinScope(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	viewer := g.withNewKey(`{"name":"eyes","role":"viewer","devices":["lamp"]}`)
	all, scoped := g.openEventStream(""), viewer.openEventStream("")
	viewer.get("/events?device=door").assertStatus(http.StatusForbidden)

	g.addDevice("door", 1).serveCommands(echoPayload)
	g.post("/twoway/door", `{"method":"m"}`).assertStatus(http.StatusOK)
	lamp := g.addDevice("lamp", 1)
	id := g.postPersistent("lamp", "m", "")
	lamp.reply(lamp.ack(lamp.nextMessage()), "one\n\ndata: two")
	g.waitForCompletion(id)
	all.assertEvent("presence", "[device,online]", `["door",true]`)
	all.assertEvent("call", "[device,state,reply.method]", `["door","succeeded","m"]`)
	all.assertEvent("presence", "[device,online]", `["lamp",true]`)
	all.assertEvent("call", "replyText", "one\n\ndata: two")
	lamp.close()
	all.assertEvent("presence", "[device,online]", `["lamp",false]`)

	scoped.assertEvent("presence", "[device,online]", `["lamp",true]`)
	scoped.assertEvent("call", "[transactionId,replyText,params]", `["`+id+`"]`)
	scoped.assertEvent("presence", "online", "false")
	g.delete("/keys/eyes").assertStatus(http.StatusNoContent)
	scoped.assertEvent("end", "reason", "the API key was deleted")
	scoped.assertEvent("", "", "")
}

func TestDeviceEventStreamIncludesPackets(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	full := g.openEventStream("?device=lamp")
	redacted := g.withNewKey(`{"name":"eyes","role":"viewer"}`).openEventStream("?device=lamp")
	g.addDevice("door", 1).publish(newMessage("devices/door/state", "not this one"))

	call := g.postAsync("/twoway/lamp", `{"method":"m"}`)
	lamp.reply(lamp.ack(lamp.nextMessage()), "secret")
	call.wait().assertReply("secret")
	const fields = "[direction,type,size,payload]"
	full.assertEvent("packet", fields, `["out","PUBLISH",28,"{\"method\":\"m\",\"params\":null}"]`)
	full.assertEvent("packet", fields, `["in","PUBACK"]`)
	full.assertEvent("packet", fields, `["in","PUBLISH",6,"secret"]`)
	full.assertEvent("call", "state", "succeeded")
	redacted.assertEvent("packet", fields, `["out","PUBLISH",28]`)
	redacted.assertEvent("packet", fields, `["in","PUBACK"]`)
	redacted.assertEvent("packet", fields, `["in","PUBLISH",6]`)
}

func TestSlowEventConsumerIsDroppedWithoutBlockingCalls(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "events: {maxUnread: 1MiB, maxStreams: 1}\nhttp: {writeTimeout: 1h}")
	g.addDevice("lamp", 0).serveCommands(echoPayload)
	g.openEventStream("")
	g.get("/events").assertStatus(http.StatusTooManyRequests).assertDetailContains("events.maxStreams")
	body := `{"method":"m","params":"` + strings.Repeat("x", 256<<10) + `"}`
	waitUntil(t, "the stalled stream is closed and a new one is accepted", func() bool {
		g.post("/twoway/lamp", body).assertStatus(http.StatusOK)
		//nolint:bodyclose // closed below; the linter does not follow must
		response := must(g.openRequest(t.Context(), http.MethodGet, "/events", ""))
		defer func() { _ = response.Body.Close() }()
		return response.StatusCode == http.StatusOK
	})
}
