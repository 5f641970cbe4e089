package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// postPersistent posts a persistent command, and returns its transaction id. Each of extraFields follows a comma.
func (g *gateway) postPersistent(device, method, extraFields string) string {
	g.t.Helper()
	body := fmt.Sprintf(`{"method":%q,"persistent":true%s}`, method, extraFields)
	return g.post("/twoway/"+device, body).assertStatus(http.StatusAccepted).getTransactionID()
}

func TestPersistentCommandsSurviveACrashAndRunOnceInOrder(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve")
	const body = `{"method":"m0","params":{"n":123456789012345678},"persistent":true,"additionalInfo":{"ticket":7}}`
	accepted := g.post("/twoway/valve", body).assertStatus(http.StatusAccepted,
		"state", "queued", "delivery", "not_sent", "persistent", "true", "additionalInfo.ticket", "7")
	if location := accepted.header.Get("Location"); location != "/calls/"+accepted.getTransactionID() {
		t.Errorf("Location is %q", location)
	}
	ids := []string{accepted.getTransactionID()}
	for i := 1; i < 20; i++ {
		ids = append(ids, g.postPersistent("valve", fmt.Sprint("m", i), ""))
	}
	oneWay := g.post("/oneway/valve", `{"method":"beep","persistent":true}`).
		assertStatus(http.StatusAccepted).getTransactionID()
	g.kill()

	g = g.restart()
	valve := g.connectDevice("valve", 1)
	for i := range ids {
		valve.reply(valve.ack(valve.nextCommand(fmt.Sprint("m", i))), fmt.Sprint(i))
	}
	valve.ack(valve.nextCommand("beep"))
	for i, id := range ids {
		g.waitForCompletion(id).
			assertStatus(http.StatusOK, "state", "succeeded", "reply", fmt.Sprint(i), "attempts", "1", "late", "")
	}
	g.waitForCompletion(oneWay).assertStatus(http.StatusOK, "state", "succeeded", "delivery", "acknowledged")
	g.kill()

	g = g.restart()
	g.assertNoOtherCommand("valve", g.connectDevice("valve", 1))
	g.get("/calls/"+ids[0]).assertStatus(http.StatusOK, "params", `{"n":123456789012345678}`, "additionalInfo.ticket", "7")
}

func TestExpiredCancelledAndOrphanedCommandsAreNeverSent(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve", "replaced")
	byTimeout := g.postPersistent("valve", "a", `,"timeout":"200ms"`)
	expirationTime := time.Now().Add(3 * time.Second).UnixMilli()
	byTime := g.postPersistent("valve", "b", fmt.Sprint(`,"timeout":"1h","expirationTime":`, expirationTime))
	cancelled := g.postPersistent("valve", "c", "")
	orphan := g.postPersistent("replaced", "d", "")

	g.cancelCall(cancelled).assertStatus(http.StatusOK, "state", "cancelled", "delivery", "not_sent")
	g.delete("/devices/replaced").assertStatus(http.StatusNoContent)
	g.get("/calls/"+orphan).
		assertStatus(http.StatusOK, "state", "failed", "code", "unknown_device", "delivery", "not_sent")
	for _, id := range []string{byTimeout, byTime} {
		g.waitForCompletion(id).assertStatus(http.StatusOK, "state", "failed", "code", "timeout", "delivery", "not_sent")
	}
	g.assertNoOtherCommand("valve", g.connectDevice("valve", 1))
	g.assertNoOtherCommand("replaced", g.addDevice("replaced", 1))
}

func TestPersistentCommandIsResentOnlyIfUnacknowledgedWithRetries(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 8}")
	valve := g.addDevice("valve", 1)
	acknowledged := g.postPersistent("valve", "acknowledged", `,"retries":5`)
	slow := valve.ack(valve.nextCommand("acknowledged"))
	once := g.postPersistent("valve", "once", "")
	twice := g.postPersistent("valve", "twice", `,"retries":1`)
	last := g.postPersistent("valve", "last", "")
	onceCommand := valve.nextCommand("once")

	valve = g.connectDevice("valve", 1)
	first := valve.nextCommand("twice")
	valve = g.connectDevice("valve", 1)
	retry := valve.nextCommand("twice")
	if retry.TopicName != first.TopicName {
		t.Errorf("the retry has the topic %s, expected %s", retry.TopicName, first.TopicName)
	}
	valve = g.connectDevice("valve", 1)
	valve.reply(valve.ack(valve.nextCommand("last")), "4")
	g.waitForCompletion(last).assertStatus(http.StatusOK, "reply", "4")
	g.get("/calls/"+once).assertStatus(http.StatusOK, "state", "running", "delivery", "sent", "attempts", "1")
	g.get("/calls/"+twice).assertStatus(http.StatusOK, "state", "running", "delivery", "sent", "attempts", "2")
	g.cancelCall(once).assertStatus(http.StatusConflict, "code", "not_cancellable", "delivery", "sent")

	for id, command := range map[string]*packets.Packet{acknowledged: slow, once: onceCommand, twice: first} {
		valve.reply(command, "1")
		g.waitForCompletion(id).assertStatus(http.StatusOK, "state", "succeeded", "late", "")
	}
	g.assertNoOtherCommand("valve", valve)
}

func TestAttemptTimeoutReleasesPermitsAndKeepsTheCommand(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}\npersistent: {attempt: 1s}")
	valve := g.addDevice("valve", 1)
	slow := g.postPersistent("valve", "slow", "")
	next := g.postPersistent("valve", "next", "")
	command := valve.ack(valve.nextCommand("slow"))
	valve.reply(valve.ack(valve.nextCommand("next")), "2")
	g.waitForCompletion(next).assertStatus(http.StatusOK, "reply", "2")
	g.get("/calls/"+slow).assertStatus(http.StatusOK, "state", "running", "delivery", "acknowledged")
	g.stop()

	g = g.restart()
	g.connectDevice("valve", 1).reply(command, `{"error":"jammed"}`)
	g.waitForCompletion(slow).
		assertStatus(http.StatusOK, "state", "failed", "code", "device_error", "reply.error", "jammed", "late", "")
}

func TestReplyWithoutPubackDoesNotBlockThePersistentQueue(t *testing.T) {
	t.Parallel()
	// With timeouts of one hour, a blocked queue would outlast the test.
	g := startGateway(t, "limits: {device: 1}\npersistent: {attempt: 1h}\nmqtt: {ackTimeout: 1h}")
	g.registerDevices("valve")
	var ids []string
	for i := range 5 {
		ids = append(ids, g.postPersistent("valve", fmt.Sprint("m", i), ""))
	}
	valve := g.connectDevice("valve", 1)
	for i, id := range ids {
		valve.reply(valve.nextCommand(fmt.Sprint("m", i)), "true")
		g.waitForCompletion(id).assertStatus(http.StatusOK, "state", "succeeded")
	}
}

func TestCommandInterruptedByACrashFailsAsSentUnlessItHasRetries(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "persistent: {replyGrace: 100ms}")
	door := g.addDevice("door", 1)
	valve := g.addDevice("valve", 1)
	once := g.postPersistent("door", "once", "")
	twice := g.postPersistent("valve", "twice", `,"retries":1`)
	command := door.nextCommand("once")
	valve.nextCommand("twice")
	g.kill()

	g = g.restart()
	g.waitForCompletion(once).assertStatus(http.StatusOK, "state", "failed", "code", "unavailable", "delivery", "sent")
	door = g.connectDevice("door", 1)
	valve = g.connectDevice("valve", 1)
	valve.reply(valve.ack(valve.nextCommand("twice")), "2")
	g.waitForCompletion(twice).assertStatus(http.StatusOK, "state", "succeeded", "attempts", "2")
	g.assertNoOtherCommand("door", door)
	door.reply(command, "1")
	g.waitForField("/calls/"+once, "[state,late,reply]", `["succeeded",true,1]`)
}

func TestKeyedPersistentCommandIsStoredOnce(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("door")
	const body = `{"method":"unlock","persistent":true}`
	var calls []*pendingResponse
	for range 10 {
		calls = append(calls, g.postAsync("/twoway/door", body, idempotencyKeyHeader, "k"))
	}
	ids := map[string]bool{}
	for _, call := range calls {
		ids[call.wait().assertStatus(http.StatusAccepted).getTransactionID()] = true
	}
	if len(ids) != 1 {
		t.Fatalf("got the transaction ids %v, expected exactly one", ids)
	}
	door := g.connectDevice("door", 1)
	door.reply(door.ack(door.nextCommand("unlock")), "1")
	g.waitForField("/calls", "calls.#.state", `["succeeded"]`)
	g.post("/twoway/door", body, idempotencyKeyHeader, "k").
		assertStatus(http.StatusAccepted, "state", "succeeded", "reply", "1").assertReplayed(true)
	g.assertNoOtherCommand("door", door)
}

func TestPersistentCommandRejectionsNameTheirCause(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "persistent: {maxQueued: 2}")
	g.registerDevices("valve")
	g.post("/devices", `{"id":"plug","profile":"tasmota"}`).assertStatus(http.StatusOK)
	for body, cause := range map[string]string{
		`{"method":"m","persistent":true,"timeout":"31d"}`:                   "persistent.maxTimeout",
		`{"method":"m","persistent":true,"expirationTime":1700000000}`:       "past",
		`{"method":"m","persistent":true,"expirationTime":1700000000000000}`: "persistent.maxTimeout",
		`{"method":"m","persistent":true,"retries":101}`:                     "persistent.maxRetries",
		`{"method":"m","persistent":"yes"}`:                                  "persistent",
		`{"method":"m","retries":1}`:                                         `"persistent":true`,
	} {
		g.post("/twoway/valve", body).
			assertError(http.StatusBadRequest, "invalid_request", "not_sent").assertDetailContains(cause)
	}
	g.post("/twoway/plug", `{"method":"a/#","persistent":true}`).
		assertError(http.StatusBadRequest, "invalid_request", "not_sent")
	g.post("/twoway/nobody", `{"method":"m","persistent":true}`).
		assertError(http.StatusNotFound, "unknown_device", "not_sent")
	slow := g.withNewKey(`{"name":"slow","role":"caller","rate":0.001}`)
	first := slow.postPersistent("valve", "m", "")
	slow.post("/twoway/valve", `{"method":"m","persistent":true}`).
		assertError(http.StatusTooManyRequests, "rate_limited", "not_sent")
	g.postPersistent("valve", "m", "")
	g.post("/twoway/valve", `{"method":"m","persistent":true}`).
		assertError(http.StatusTooManyRequests, "device_busy", "not_sent").assertDetailContains("persistent.maxQueued")
	g.cancelCall(first).assertStatus(http.StatusOK)
	g.postPersistent("valve", "m", "")
}

func TestCompletedCommandsExpireAndFreeStorage(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "records: {keepPersistent: 100ms, maxStored: 1MiB}")
	g.registerDevices("valve")
	body := `{"method":"m","persistent":true,"params":"` + strings.Repeat("x", 100<<10) + `"}`
	var last *apiResponse
	waitUntil(t, "the store is full", func() bool {
		last = g.post("/twoway/valve", body)
		return last.status != http.StatusAccepted
	})
	last.assertError(http.StatusServiceUnavailable, "unavailable", "not_sent").assertDetailContains("records.maxStored")
	g.connectDevice("valve", 1).serveCommands(func(*packets.Packet) string { return "1" })
	g.waitForField("/calls", "calls.#", "0")
	g.post("/twoway/valve", body).assertStatus(http.StatusAccepted)
	g.waitForField("/calls", "calls.#", "0")
}

func TestThingsBoardPersistentRoutesReturnTheSameRecords(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve")
	uuid := g.get("/devices/valve").getField("uuid")
	const requestUUID = "7f2c1a52-5f1e-4b0a-9d53-0a4c7a1e9b11"
	first := `{"method":"open","params":{"pin":7},"persistent":"true","timeout":60000,"retries":2,` +
		`"additionalInfo":{"by":"cron"},"requestUUID":"` + requestUUID + `"}`
	g.post("/api/rpc/twoway/"+uuid, first).assertStatus(http.StatusOK, "rpcId", requestUUID)
	g.post("/api/rpc/twoway/"+uuid, first).assertStatus(http.StatusBadRequest, "errorCode", "31")
	deleted := g.post("/api/plugins/rpc/oneway/"+uuid, `{"method":"beep","persistent":true,"timeout":60000}`).
		assertStatus(http.StatusOK).getField("rpcId")
	expired := g.postPersistent("valve", "stale", `,"timeout":"100ms"`)
	g.get("/api/rpc/persistent/"+requestUUID).
		assertStatus(http.StatusOK, "status", "QUEUED", "id", `{"entityType":"RPC","id":"`+requestUUID+`"}`,
			"deviceId.id", uuid, "request.body.params", `{"pin":7}`, "request.persisted", "true",
			"request.retries", "2", "additionalInfo.by", "cron", "response", "")
	g.delete("/api/rpc/persistent/" + deleted).assertStatus(http.StatusOK)
	g.get("/api/rpc/persistent/"+deleted).assertStatus(http.StatusNotFound, "errorCode", "32")
	g.waitForCompletion(expired)

	valve := connectMQTT(t, g.mqtt, withUsername(getToken("valve")))
	valve.mustSubscribe("v1/devices/me/rpc/request/+", 1)
	command := valve.nextCommand("open")
	g.get("/api/rpc/persistent/"+requestUUID).assertStatus(http.StatusOK, "status", "SENT")
	valve.ack(command)
	g.waitForField("/api/rpc/persistent/"+requestUUID, "status", "DELIVERED")
	valve.reply(command, "ok")
	g.waitForField("/api/rpc/persistent/"+requestUUID, "[status,response]", `["SUCCESSFUL",{"error":"ok"}]`)
	g.get("/calls/"+requestUUID).assertStatus(http.StatusOK, "replyText", "ok")
	g.assertNoOtherCommand("valve", valve)

	list := "/api/rpc/persistent/device/" + uuid + "?sortProperty=createdTime&sortOrder=desc&"
	g.get(list+"pageSize=1&page=0").
		assertStatus(http.StatusOK, "data.#.status", `["EXPIRED"]`, "totalElements", "2", "totalPages", "2",
			"hasNext", "true")
	g.get(list+"pageSize=2147483647&page=0&rpcStatus=SUCCESSFUL").
		assertStatus(http.StatusOK, "data.#.id.id", `["`+requestUUID+`"]`, "hasNext", "false")
	g.get(list+"pageSize=2&page=5").assertStatus(http.StatusOK, "data.#", "0")
	g.get(list+"page=0").assertStatus(http.StatusBadRequest, "errorCode", "31")
	g.withNewKey(`{"name":"viewer","role":"viewer"}`).get("/api/rpc/persistent/"+requestUUID).
		assertStatus(http.StatusOK, "request.body.params", "", "response", "", "additionalInfo", "")
	g.withNewKey(`{"name":"other","role":"caller","devices":["x"]}`).get("/api/rpc/persistent/" + requestUUID).
		assertStatus(http.StatusNotFound)
}

func TestPersistentCommandRequiresRetriesIfPresenceIsUnknown(t *testing.T) {
	t.Parallel()
	runOnMosquitto(t, "persistent: {backoff: 100ms}", func(t *testing.T, f *brokerFixture) {
		valve := f.addDevice("valve", 1)
		f.post("/twoway/valve", `{"method":"close","persistent":true}`).
			assertError(http.StatusBadRequest, "invalid_request", "not_sent").assertDetailContains("retries")
		id := f.postPersistent("valve", "close", `,"retries":1`)
		first := valve.nextCommand("close")
		retry := valve.nextCommand("close")
		if retry.TopicName != first.TopicName {
			t.Errorf("the retry has the topic %s, expected %s", retry.TopicName, first.TopicName)
		}
		valve.reply(retry, "true")
		f.waitForCompletion(id).assertStatus(http.StatusOK, "state", "succeeded", "attempts", "2")
		f.assertNoOtherMessage("valve", valve)
	})
}
