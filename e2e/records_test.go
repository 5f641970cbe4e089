package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func (a *apiResponse) getTransactionID() string { return a.header.Get("X-Transaction-Id") }

func (g *gateway) cancelCall(id string) *apiResponse { return g.delete("/calls/" + id) }

// waitForCompletion waits until a call has a final state, and returns its record.
func (g *gateway) waitForCompletion(id string) *apiResponse {
	g.t.Helper()
	return g.get("/calls/" + id + "?wait=60s").assertStatus(http.StatusOK)
}

func TestRecordEncodesReplyAsJSONTextOrBase64(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	for _, c := range []struct{ reply, field, expected string }{
		{`{"n":123456789012345678901}`, "reply", `{"n":123456789012345678901}`},
		{"plain <b>text</b>", "replyText", "plain <b>text</b>"},
		{"\xff\x00", "replyBase64", "/wA="},
	} {
		call := g.postAsync("/twoway/lamp", `{"method":"get"}`)
		lamp.reply(lamp.ack(lamp.nextMessage()), c.reply)
		id := call.wait().assertReply(c.reply).getTransactionID()
		g.get("/calls/"+id).assertStatus(http.StatusOK, "transactionId", id, "device", "lamp", "method", "get",
			"state", "succeeded", "delivery", "acknowledged", "key", "admin", "late", "", c.field, c.expected)
	}
	g.get("/calls/00000000-0000-4000-8000-000000000000").assertStatus(http.StatusNotFound, "code", "not_found")
	g.get("/calls/nonsense").assertStatus(http.StatusNotFound, "code", "not_found")
}

func TestLateReplyIsRecordedAfterTimeoutOrDisconnect(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)

	timedOut := g.postAsync("/twoway/lamp", `{"method":"slow","timeout":"1s"}`)
	command := lamp.ack(lamp.nextMessage())
	id := timedOut.wait().assertStatus(http.StatusGatewayTimeout).getTransactionID()
	g.get("/calls/"+id).assertStatus(http.StatusOK, "state", "failed", "code", "timeout")
	g.addDevice("other", 1).publish(newMessage("devices/other/rpc/response/"+id, `"not mine"`))
	lamp.publish(newMessage(getReplyTopic(command), `"first"`))
	lamp.publish(newMessage(getReplyTopic(command), `"again"`))
	g.get("/calls/"+id).assertStatus(http.StatusOK, "state", "succeeded", "late", "true", "code", "", "reply", "first")

	// The second call is queued behind the first, so its cancellation shows that the gateway has seen both disconnects.
	g.patch("/limits", `{"device":1}`).assertStatus(http.StatusOK)
	sent := g.postAsync("/twoway/lamp", `{"method":"sent","timeout":"1m"}`)
	command = lamp.ack(lamp.nextMessage())
	sent.disconnect()
	queued := g.postAsync("/twoway/lamp", `{"method":"queued","timeout":"1m"}`)
	g.waitForField("/status", "waiting", "1")
	queued.disconnect()
	g.waitForField("/calls?state=cancelled", "calls.#.[method,delivery]", `[["queued","not_sent"]]`)
	lamp.reply(command, `"done"`)
	_, sentID, _ := strings.CutLast(command.TopicName, "/")
	g.waitForCompletion(sentID).assertStatus(http.StatusOK, "state", "succeeded", "late", "true", "reply", "done")
}

func TestCancellationSucceedsOnlyForQueuedCalls(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	lamp := g.addDevice("lamp", 1)
	first := g.postAsync("/twoway/lamp", `{"method":"first","timeout":"1m"}`)
	command := lamp.ack(lamp.nextMessage())
	second := g.postAsync("/twoway/lamp", `{"method":"second","timeout":"1m"}`)
	g.waitForField("/calls", "calls.#.[method,state]", `[["second","queued"],["first","running"]]`)
	calls := g.get("/calls")

	g.withNewKey(`{"name":"viewer","role":"viewer"}`).cancelCall(calls.getField("calls.0.transactionId")).
		assertStatus(http.StatusForbidden)
	g.cancelCall(calls.getField("calls.0.transactionId")).
		assertStatus(http.StatusOK, "state", "cancelled", "delivery", "not_sent")
	second.wait().assertError(http.StatusConflict, "cancelled", "not_sent")
	g.cancelCall(calls.getField("calls.1.transactionId")).assertStatus(http.StatusConflict, "code", "not_cancellable")

	lamp.reply(command, "1")
	first.wait().assertReply("1")
	lamp.serveCommands(echoPayload)
	g.post("/twoway/lamp", `{"method":"third"}`).assertStatus(http.StatusOK, "method", "third")
	g.get("/devices/lamp").assertStatus(http.StatusOK, "unmatchedReplies.#", "0")
}

func TestCallListIsNewestFirstAndScoped(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.addDevice("pump-1", 1).serveCommands(echoPayload)
	g.registerDevices("pump-2", "door")
	var expected []string
	for i := range 12 {
		// Cycle through records that are only cached, both cached and stored (keyed), and persistent.
		body := fmt.Sprintf(`{"method":"get%d","params":"secret"}`, i)
		var response *apiResponse
		switch i % 3 {
		case 0:
			response = g.post("/twoway/pump-1", body).assertStatus(http.StatusOK)
		case 1:
			response = g.post("/twoway/pump-1", body, idempotencyKeyHeader, fmt.Sprint(i)).assertStatus(http.StatusOK)
		default:
			body = `{"method":"get","params":"secret","persistent":true,"additionalInfo":"secret"}`
			response = g.post("/twoway/pump-2", body).assertStatus(http.StatusAccepted)
		}
		expected = append(expected, response.getTransactionID())
	}
	slices.Reverse(expected)
	doorCallID := g.post("/twoway/door", `{"method":"get"}`).assertStatus(http.StatusConflict).getTransactionID()
	setCallID := g.post("/twoway/pump-1", `{"method":"set"}`).assertStatus(http.StatusOK).getTransactionID()

	viewer := g.withNewKey(`{"name":"viewer","role":"viewer","devices":["pump-*"],"methods":["get*"]}`)
	var actual []string
	for after := ""; ; {
		page := viewer.get("/calls?limit=5&after=" + after).assertStatus(http.StatusOK)
		if strings.Contains(page.body, "secret") {
			t.Fatalf("a viewer received params or a reply: %s", page.body)
		}
		for _, id := range gjson.Get(page.body, "calls.#.transactionId").Array() {
			actual = append(actual, id.Str)
		}
		after = page.getField("next")
		if after == "" {
			break
		}
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("listed %v, expected %v", actual, expected)
	}
	viewer.get("/calls/" + doorCallID).assertStatus(http.StatusNotFound)
	viewer.get("/calls/" + setCallID).assertStatus(http.StatusNotFound)
	viewer.get("/calls?device=door").assertStatus(http.StatusForbidden)
	g.get("/calls?device=pump-2&state=queued").assertStatus(http.StatusOK, "calls.#", "4", "calls.0.params", "secret")
	g.get("/calls?state=failed").assertStatus(http.StatusOK, "calls.#.code", `["device_offline"]`)
	g.get("/calls?state=done").assertStatus(http.StatusBadRequest).assertDetailContains("succeeded")
	g.get("/calls/" + expected[0] + "?wait=30").assertStatus(http.StatusBadRequest).assertDetailContains("30s")
	g.get("/calls/"+expected[0]+"?wait=10ms").assertStatus(http.StatusOK, "state", "queued")
}

func TestRecordCacheIsBoundedAndSuccessesEvictNoFailure(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "records: {count: 5, bytes: 100KiB}")
	g.addDevice("lamp", 0).serveCommands(echoPayload)
	g.registerDevices("away")
	failedCallID := g.post("/twoway/away", `{"method":"m"}`).assertStatus(http.StatusConflict).getTransactionID()
	for range 20 {
		g.post("/twoway/lamp", `{"method":"m"}`).assertStatus(http.StatusOK)
	}
	g.get("/calls?state=succeeded").assertStatus(http.StatusOK, "calls.#", "5")
	for range 4 {
		g.post("/twoway/lamp", `{"method":"m","params":"`+strings.Repeat("x", 20<<10)+`"}`).assertStatus(http.StatusOK)
	}
	g.get("/calls?state=succeeded").assertStatus(http.StatusOK, "calls.#", "2")
	g.get("/calls/"+failedCallID).assertStatus(http.StatusOK, "code", "device_offline")
}
