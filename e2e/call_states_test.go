package e2e

import (
	"net/http"
	"testing"

	"github.com/tidwall/gjson"
)

// waitForState skips events until a state event has the method, state and delivery in the JSON array expected.
func (s *eventStream) waitForState(expected string) {
	s.t.Helper()
	for {
		name, data := s.next()
		if name == "" {
			s.t.Fatalf("the stream ended without the state %s", expected)
		}
		if name == "state" && gjson.Get(data, "[method,state,delivery]").String() == expected {
			return
		}
	}
}

func checkStateEvents(t *testing.T, g *gateway) {
	g.registerDevices("door", "lamp")
	scoped := g.withNewKey(`{"name":"eyes","role":"viewer","devices":["lamp"]}`).openEventStream("?states=true")
	plain := g.openEventStream("")
	states := g.openEventStream("?states=true")
	g.get("/events?states=maybe").assertStatus(http.StatusBadRequest).assertDetailContains("states")

	id := g.postPersistent("door", "stored", "")
	states.waitForState(`["stored","queued","not_sent"]`)
	door := g.connectDevice("door", 1)
	command := door.nextMessage()
	states.waitForState(`["stored","running","sent"]`)
	door.ack(command)
	states.waitForState(`["stored","running","acknowledged"]`)
	door.reply(command, "1")
	g.waitForCompletion(id)

	call := g.postAsync("/twoway/door", `{"method":"plain","timeout":"5m"}`)
	command = door.nextMessage()
	states.waitForState(`["plain","running","sent"]`)
	door.ack(command)
	states.waitForState(`["plain","running","acknowledged"]`)
	door.reply(command, "2")
	call.wait().assertStatus(http.StatusOK)

	for name, data := plain.next(); gjson.Get(data, "reply").Raw != "2"; name, data = plain.next() {
		if name == "state" || name == "" {
			t.Fatalf("a stream without states has the event %q %s", name, data)
		}
	}
	g.post("/twoway/lamp", `{"method":"set","params":"secret","persistent":true}`).assertStatus(http.StatusAccepted)
	scoped.assertEvent("state", "[device,params]", `["lamp"]`)
}

func TestEventStreamReportsStatesOfOpenCallsOnRequest(t *testing.T) {
	t.Parallel()
	t.Run("one node", func(t *testing.T) { checkStateEvents(t, startGateway(t, "")) })
	t.Run("cluster", func(t *testing.T) { checkStateEvents(t, startTwoNodeFixture(t, "").gateway) })
}

func checkListByLatestEnd(g *gateway) {
	door := g.addDevice("door", 1)
	g.waitForField("/devices/door", "online", "true")
	slow := g.postAsync("/twoway/door", `{"method":"slow","timeout":"5m"}`)
	command := door.ack(door.nextMessage())
	g.registerDevices("lamp")
	g.postPersistent("lamp", "open", "")
	stored := g.post("/twoway/lamp", `{"method":"expired","persistent":true,"timeout":"1ms"}`)
	g.waitForCompletion(stored.assertStatus(http.StatusAccepted).getTransactionID())
	door.reply(command, `{"error":"jammed"}`)
	slow.wait().assertStatus(http.StatusBadGateway)

	const latest = "/calls?endedBefore=9999-01-01T00:00:00Z"
	endedAt := g.get(latest).assertStatus(http.StatusOK, "calls.#.method", `["slow","expired"]`).
		getField("calls.0.endedAt")
	next := g.get(latest+"&state=failed&limit=1").assertStatus(http.StatusOK, "calls.0.method", "slow").getField("next")
	g.get(latest+"&state=failed&after="+next).assertStatus(http.StatusOK, "calls.#.method", `["expired"]`)
	g.get("/calls?endedBefore="+endedAt).assertStatus(http.StatusOK, "calls.#.method", `["expired"]`)
	g.get("/calls?after=" + next).assertStatus(http.StatusBadRequest)
	g.get("/calls?endedBefore=soon").assertStatus(http.StatusBadRequest).assertDetailContains("endedBefore")
	g.waitForField("/status", "[totals.calls,totals.failed,queued]", "[2,2,1]")
}

func TestCallsAreListedByLatestEnd(t *testing.T) {
	t.Parallel()
	t.Run("one node", func(t *testing.T) { checkListByLatestEnd(startGateway(t, "")) })
	t.Run("cluster", func(t *testing.T) { checkListByLatestEnd(startTwoNodeFixture(t, "").gateway) })
}

func TestLateReplyThatCompletesItsCallIsNotUnmatched(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	door := g.addDevice("door", 1)
	for _, headers := range [][]string{nil, {"Idempotency-Key", "unlock-1"}} {
		id := g.post("/twoway/door", `{"method":"unlock","timeout":"2s"}`, headers...).
			assertStatus(http.StatusGatewayTimeout).getTransactionID()
		door.reply(door.ack(door.nextMessage()), "1")
		g.waitForField("/calls/"+id, "late", "true")
	}
	door.publish(newMessage("devices/door/rpc/response/stray", "1"))
	g.waitForField("/devices/door", "unmatchedReplies.#.topic", `["devices/door/rpc/response/stray"]`)
}
