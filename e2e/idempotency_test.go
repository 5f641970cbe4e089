package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const (
	unlockCallBody       = `{"method":"unlock","params":{"door":1},"timeout":"1m"}`
	idempotencyKeyHeader = "Idempotency-Key"
)

func (r *apiResponse) assertReplayed(replayed bool) *apiResponse {
	r.t.Helper()
	if actual := r.header.Get("Idempotent-Replayed") == "true"; actual != replayed {
		r.t.Fatalf("Idempotent-Replayed is %v, expected %v; body: %s", actual, replayed, r.body)
	}
	return r
}

// assertNoOtherCommand makes a marker call, and checks that it is the next command that device receives.
func (g *gateway) assertNoOtherCommand(id string, device *mqttClient) {
	g.t.Helper()
	call := g.postAsync("/twoway/"+id, `{"method":"marker","timeout":"1m"}`)
	command := device.ack(device.nextMessage())
	if gjson.GetBytes(command.Payload, "method").Str != "marker" {
		g.t.Fatalf("the device received %s, expected the marker command", command.Payload)
	}
	device.reply(command, "0")
	call.wait().assertReply("0")
}

func TestIdempotentRetriesJoinRunningCallAndReplayResult(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	door := g.addDevice("door", 1)
	first := g.postAsync("/twoway/door", unlockCallBody, idempotencyKeyHeader, "k")
	command := door.ack(door.nextMessage())
	var retries []*pendingResponse
	for range 10 {
		retries = append(retries, g.postAsync("/twoway/door", unlockCallBody, idempotencyKeyHeader, "k"))
	}
	g.waitForField("/status", "waiting", "10")
	g.post("/twoway/door", `{"method":"lock"}`, idempotencyKeyHeader, "k").
		assertError(http.StatusUnprocessableEntity, "idempotency_conflict", "not_sent")
	door.reply(command, `"open"`)

	id := first.wait().assertReply(`"open"`).assertReplayed(false).getTransactionID()
	for _, retry := range retries {
		actual := retry.wait().assertReply(`"open"`).assertReplayed(true).getTransactionID()
		if actual != id {
			t.Errorf("a retry has transaction id %s, expected %s", actual, id)
		}
	}
	g.kill()
	g = g.restart()
	door = g.connectDevice("door", 1)
	g.post("/twoway/door", `{ "params": {"door": 1}, "method":"unlock", "timeout":"5s"}`, idempotencyKeyHeader, "k").
		assertReply(`"open"`).assertReplayed(true)
	g.get("/calls/"+id).assertStatus(http.StatusOK, "state", "succeeded", "reply", "open")
	for path, body := range map[string]string{
		"/oneway/door": unlockCallBody,
		"/twoway/gate": unlockCallBody,
		"/twoway/door": `{"method":"unlock","params":{"door":2}}`,
	} {
		g.post(path, body, idempotencyKeyHeader, "k").
			assertError(http.StatusUnprocessableEntity, "idempotency_conflict", "not_sent")
	}
	g.assertNoOtherCommand("door", door)
}

func TestIdempotencyKeyIsScopedToAPIKey(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.addDevice("door", 1).serveCommands(echoPayload)
	g.post("/twoway/door", unlockCallBody, idempotencyKeyHeader, "k").assertStatus(http.StatusOK).assertReplayed(false)
	g.withNewKey(`{"name":"app","role":"caller"}`).post("/twoway/door", unlockCallBody, idempotencyKeyHeader, "k").
		assertStatus(http.StatusOK).assertReplayed(false)
	for _, key := range []string{"", strings.Repeat("k", 256)} {
		g.post("/twoway/door", unlockCallBody, idempotencyKeyHeader, key).
			assertError(http.StatusBadRequest, "invalid_request", "not_sent").assertDetailContains("Idempotency-Key")
	}
}

func TestIdempotentRetryIsSentOnlyAfterNotSent(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("door")
	const shortTimeoutCall = `{"method":"unlock","timeout":"1s"}`
	g.post("/twoway/door", shortTimeoutCall, idempotencyKeyHeader, "k").
		assertError(http.StatusConflict, "device_offline", "not_sent")

	door := g.connectDevice("door", 1)
	second := g.postAsync("/twoway/door", shortTimeoutCall, idempotencyKeyHeader, "k")
	command := door.nextMessage()
	id := second.wait().assertError(http.StatusGatewayTimeout, "timeout", "sent").assertReplayed(false).getTransactionID()
	g.post("/twoway/door", shortTimeoutCall, idempotencyKeyHeader, "k").
		assertError(http.StatusGatewayTimeout, "timeout", "sent").assertReplayed(true)

	door.reply(door.ack(command), `"late"`)
	waitUntil(t, "the late reply is replayed", func() bool {
		return g.post("/twoway/door", shortTimeoutCall, idempotencyKeyHeader, "k").body == `"late"`
	})
	g.get("/calls/"+id).assertStatus(http.StatusOK, "late", "true")
	g.assertNoOtherCommand("door", door)
}

func TestCrashPreservesDeliveryStatusOfKeyedCalls(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	door := g.addDevice("door", 1)
	g.postAsync("/twoway/door", unlockCallBody, idempotencyKeyHeader, "sent")
	command := door.nextMessage()
	g.postAsync("/twoway/door", `{"method":"lock","timeout":"1m"}`, idempotencyKeyHeader, "queued")
	g.waitForField("/status", "waiting", "1")
	g.kill()

	g = g.restart()
	door = g.connectDevice("door", 1)
	g.post("/twoway/door", unlockCallBody, idempotencyKeyHeader, "sent").
		assertError(http.StatusServiceUnavailable, "unavailable", "sent").assertReplayed(true)
	queued := g.postAsync("/twoway/door", `{"method":"lock","timeout":"1m"}`, idempotencyKeyHeader, "queued")
	door.reply(door.ack(door.nextMessage()), `"locked"`)
	queued.wait().assertReply(`"locked"`).assertReplayed(false)

	door.reply(command, `"open"`)
	waitUntil(t, "the reply from before the crash is replayed", func() bool {
		return g.post("/twoway/door", unlockCallBody, idempotencyKeyHeader, "sent").body == `"open"`
	})
	g.assertNoOtherCommand("door", door)
}

func TestKeyedCallIsCanceledOnlyAfterAllCallersDisconnect(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("door")
	const waitingCall = `{"method":"unlock","waitForDevice":true,"timeout":"1m"}`
	first := g.postAsync("/twoway/door", waitingCall, idempotencyKeyHeader, "kept")
	g.waitForField("/status", "waiting", "1")
	retry := g.postAsync("/twoway/door", waitingCall, idempotencyKeyHeader, "kept")
	g.waitForField("/status", "waiting", "2")
	first.disconnect()
	singleCall := g.postAsync("/twoway/door", `{"method":"lock","waitForDevice":true,"timeout":"1m"}`,
		idempotencyKeyHeader,
		"dropped")
	g.waitForField("/status", "waiting", "3")
	singleCall.disconnect()
	g.waitForField("/status", "waiting", "2")

	door := g.connectDevice("door", 1)
	door.reply(door.ack(door.nextMessage()), `"open"`)
	retry.wait().assertReply(`"open"`)
	g.assertNoOtherCommand("door", door)
}

func TestIdempotencyKeyExpiresAfterRetention(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "records: {keepKeyed: 200ms}")
	g.addDevice("door", 1).serveCommands(echoPayload)
	first := g.post("/twoway/door", unlockCallBody, idempotencyKeyHeader, "k").assertStatus(http.StatusOK).
		getTransactionID()
	waitUntil(t, "the key starts a new call", func() bool {
		return g.post("/twoway/door", unlockCallBody, idempotencyKeyHeader, "k").assertStatus(http.StatusOK).
			getTransactionID() != first
	})
}
