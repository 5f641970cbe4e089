package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func formatNotBefore(notBefore time.Time) string {
	return fmt.Sprintf(`,"notBefore":%q`, notBefore.Format(time.RFC3339Nano))
}

func (r *apiResponse) getTime(path string) time.Time {
	r.t.Helper()
	parsed, err := time.Parse(time.RFC3339, r.getField(path))
	if err != nil {
		r.t.Fatalf("%s of %s: %v", path, r.body, err)
	}
	return parsed
}

func (c *mqttClient) completeCommandNotBefore(method string, notBefore time.Time) {
	c.t.Helper()
	command := c.ack(c.nextCommand(method))
	if early := time.Until(notBefore); early > 0 {
		c.t.Errorf("%s arrived %v before its notBefore", method, early)
	}
	c.reply(command, "true")
}

func TestDeferredCommandIsSentWhenDueAndBlocksNoOther(t *testing.T) {
	t.Parallel()
	test := func(_ *testing.T, f *brokerFixture) {
		f.registerDevices("valve")
		valve := f.connectAndSubscribe("valve", "devices/valve/rpc/request/+")
		f.waitForField("/devices/valve", "online", "true")
		const retries = `,"retries":1` // for an external broker, where the device's presence is unknown
		tomorrow := f.postPersistent("valve", "tomorrow", retries+formatNotBefore(time.Now().Add(24*time.Hour)))
		f.postPersistent("valve", "now", retries)
		valve.completeCommandNotBefore("now", time.Time{})
		notBefore := time.Now().Add(1200 * time.Millisecond)
		soon := f.postPersistent("valve", "soon", retries+formatNotBefore(notBefore))
		valve.completeCommandNotBefore("soon", notBefore)
		f.waitForCompletion(soon).assertStatus(http.StatusOK, "state", "succeeded")
		f.get("/calls/"+tomorrow).assertStatus(http.StatusOK, "state", "queued", "attempts", "0")
		f.assertNoOtherMessage("valve", valve)
	}
	const config = "persistent: {backoff: 1h}\n"
	runOnNodeAndCluster(t, config, test)
	runOnExternalCluster(t, config, test)
}

func TestDeferredCommandsSurviveACrashInOrderOfNotBefore(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve")
	g.postPersistent("valve", "first", "")
	g.postPersistent("valve", "second", `,"notBefore":"2020-01-01T00:00:00+02:00","timeout":"1h"`)
	notBefore := time.Now().Add(2 * time.Second)
	late := g.postPersistent("valve", "late", `,"timeout":"1h"`+formatNotBefore(notBefore.Add(time.Millisecond)))
	g.postPersistent("valve", "early-1", formatNotBefore(notBefore))
	lastAccepted := g.get("/calls/" + g.postPersistent("valve", "early-2", formatNotBefore(notBefore)))
	expected := []string{"early-1", "early-2", "late"}
	if lastAccepted.getTime("createdAt").After(notBefore) { // on a slow machine, their acceptance orders them
		expected = []string{"", "", ""}
	}
	g.kill()

	g = g.restart()
	valve := g.connectDevice("valve", 1)
	valve.completeCommandNotBefore("first", time.Time{})
	valve.completeCommandNotBefore("second", time.Time{})
	for _, method := range expected {
		command := valve.ack(valve.nextMessage())
		if !strings.Contains(string(command.Payload), method) || time.Now().Before(notBefore) {
			t.Errorf("received %s at %v, expected %s from %v", command.Payload, time.Now(), method, notBefore)
		}
		valve.reply(command, "true")
	}
	completed := g.waitForCompletion(late)
	if completed.getTime("expiresAt").Before(completed.getTime("notBefore").Add(time.Hour)) {
		t.Errorf("timeout does not count from notBefore: %s", completed.body)
	}
}

func TestInvalidNotBeforeAndReplaceKeyAreRejected(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "persistent: {maxDelay: 48h, maxTimeout: 24h}")
	g.registerDevices("valve")
	tomorrow := time.Now().Add(24 * time.Hour)
	expireAfter := func(delay time.Duration) string {
		return fmt.Sprint(formatNotBefore(tomorrow), `,"expirationTime":`, tomorrow.Add(delay).UnixMilli())
	}
	for fields, expectedDetail := range map[string]string{
		formatNotBefore(tomorrow):                                            "notBefore needs",
		`,"replaceKey":"a"`:                                                  "replaceKey needs",
		`,"persistent":true,"notBefore":"2027-03-01"`:                        "notBefore",
		`,"persistent":true,"notBefore":1800000000000`:                       "notBefore",
		`,"persistent":true,"notBefore":"9999-12-31T23:59:59Z"`:              "persistent.maxDelay",
		`,"persistent":true` + expireAfter(-time.Second):                     "after notBefore",
		`,"persistent":true` + expireAfter(25*time.Hour):                     "persistent.maxTimeout",
		`,"persistent":true,"replaceKey":""`:                                 "replaceKey",
		`,"persistent":true,"replaceKey":7`:                                  "replaceKey",
		`,"persistent":true,"replaceKey":"a\u0000"`:                          "replaceKey",
		`,"persistent":true,"replaceKey":"` + strings.Repeat("a", 256) + `"`: "replaceKey",
	} {
		g.post("/twoway/valve", `{"method":"set"`+fields+`}`).
			assertError(http.StatusBadRequest, "invalid_request", "not_sent").assertDetailContains(expectedDetail)
	}
	g.get("/calls").assertStatus(http.StatusOK, "calls.#", "0")
	g.postPersistent("valve", "set", expireAfter(23*time.Hour))
}

func TestReplaceKeyLeavesOnlyTheNewestUnsentCommand(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "persistent: {maxQueued: 3}\n", func(_ *testing.T, f *brokerFixture) {
		f.registerDevices("valve", "pump")
		const setpoint = `,"replaceKey":"setpoint"`
		postKeyed := func(fields string) *apiResponse {
			return f.post("/twoway/valve", `{"method":"stale","persistent":true`+fields+`}`, idempotencyKeyHeader, "one")
		}
		stale := postKeyed(setpoint).assertStatus(http.StatusAccepted, "replaceKey", "setpoint").getTransactionID()
		otherDevice := f.postPersistent("pump", "set", setpoint)
		f.withNewKey(`{"name":"app","role":"caller"}`).postPersistent("valve", "other-key", setpoint)
		f.postPersistent("valve", "other-replace-key", `,"replaceKey":"mode"`)
		f.post("/twoway/valve", `{"method":"set","persistent":true,"replaceKey":"new"}`).
			assertError(http.StatusTooManyRequests, "device_busy", "not_sent")

		successor := f.postPersistent("valve", "deferred", setpoint+formatNotBefore(time.Now().Add(time.Hour)))
		f.get("/calls/"+stale).assertStatus(http.StatusOK,
			"state", "cancelled", "code", "cancelled", "delivery", "not_sent", "replacedBy", successor)
		const line = `{"device":"valve","method":%q,"persistent":true,"replaceKey":"setpoint"}`
		f.post("/batch", fmt.Sprintf(line+line, "older", "newest")).assertStatus(http.StatusOK)
		postKeyed(setpoint).assertStatus(http.StatusAccepted, "transactionId", stale, "replacedBy", successor)
		postKeyed("").assertStatus(http.StatusUnprocessableEntity)
		postKeyed(setpoint + formatNotBefore(time.Now())).assertStatus(http.StatusUnprocessableEntity)
		f.get("/calls/"+successor).assertStatus(http.StatusOK, "state", "cancelled")
		f.get("/calls/"+otherDevice).assertStatus(http.StatusOK, "state", "queued")

		valve := f.connectDevice("valve", 1)
		for _, method := range []string{"other-key", "other-replace-key", "newest"} {
			valve.completeCommandNotBefore(method, time.Time{})
		}
		f.assertNoOtherMessage("valve", valve)
	})
}

func TestReplacedCommandIsNeitherSentFromTheDeviceQueueNorRetried(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "limits: {device: 1}\npersistent: {attempt: 1h}\n", func(_ *testing.T, f *brokerFixture) {
		const setpoint = `,"replaceKey":"setpoint","retries":3`
		valve := f.addDevice("valve", 1)
		f.waitForField("/devices/valve", "online", "true")
		release := f.holdPermit("valve", valve)
		waiting := f.postPersistent("valve", "waiting", setpoint)
		f.waitForField("/devices/valve", "waiting", "1")
		unacknowledged := f.postPersistent("valve", "unacknowledged", setpoint)
		release()
		command := valve.nextCommand("unacknowledged")
		f.get("/calls/"+waiting).assertStatus(http.StatusOK, "state", "cancelled", "replacedBy", unacknowledged)

		f.postPersistent("valve", "deferred", setpoint+formatNotBefore(time.Now().Add(time.Hour)))
		f.get("/calls/"+unacknowledged).assertStatus(http.StatusOK, "state", "running", "retries", "0", "replacedBy", "")
		valve.reply(command, "1")
		f.waitForCompletion(unacknowledged).assertStatus(http.StatusOK, "state", "succeeded", "replacedBy", "")
		f.assertNoOtherMessage("valve", valve)
	})
}

func TestCancellationByDeviceEndsTheUnsentCallsInScope(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "limits: {device: 1}\npersistent: {attempt: 1h}\n", func(t *testing.T, f *brokerFixture) {
		valve := f.addDevice("valve", 1)
		f.registerDevices("pump")
		f.waitForField("/devices/valve", "online", "true")
		release := f.holdPermit("valve", valve)
		ordinary := f.postAsync("/twoway/valve", newSlowCallBody("open"))
		f.waitForField("/calls?state=queued&persistent=false", "calls.#", "1")
		f.post("/batch", strings.Repeat(`{"device":"valve","method":"open","persistent":true}`, 3)).
			assertStatus(http.StatusOK)
		f.postPersistent("valve", "close", formatNotBefore(time.Now().Add(time.Hour)))
		f.postPersistent("pump", "open", "")

		pumps := f.withNewKey(`{"name":"pumps","role":"caller","devices":["pump*"]}`)
		f.waitForField("/status", "queued", "5")
		pumps.waitForField("/status", "queued", "1")
		f.waitForField("/devices/valve", "queued", "4")
		if metrics := f.get("/metrics").body; !strings.Contains(metrics, "\ntwoway_queued 5\n") {
			t.Errorf("twoway_queued is not 5:\n%s", metrics)
		}

		const path = "/calls?device=valve"
		pumps.delete(path).assertStatus(http.StatusForbidden)
		f.withNewKey(`{"name":"viewer","role":"viewer"}`).delete(path).assertStatus(http.StatusForbidden)
		f.delete("/calls").assertStatus(http.StatusBadRequest).assertDetailContains("device")
		f.delete(path + "&method=open").assertStatus(http.StatusBadRequest)
		f.withNewKey(`{"name":"closer","role":"caller","methods":["close"]}`).delete(path).
			assertStatus(http.StatusOK, "cancelled", "1")
		f.delete(path).assertStatus(http.StatusOK, "cancelled", "4")
		f.delete(path).assertStatus(http.StatusOK, "cancelled", "0")
		ordinary.wait().assertError(http.StatusConflict, "cancelled", "not_sent")
		f.waitForField("/status", "queued", "1")
		release()
		f.assertNoOtherMessage("valve", valve)
	})
}

func TestCLIDefersReplacesFiltersAndCancels(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve")
	submit := func() string {
		return g.newCommand("call", "valve", "set", "--persistent", "--not-before", "+1h", "--replace-key", "target").
			assertExitCode(0).getStdout()
	}
	stale := submit()
	newest := submit()
	g.newCommand("calls", "show", stale).assertExitCode(0).assertStdoutMatches("not before .+", "replaced by +"+newest)
	g.newCommand("call", "valve", "set", "--persistent", "--not-before", "soon").assertExitCode(2).assertStderr("RFC 3339")
	g.newCommand("call", "valve", "set", "--persistent", "--not-before", "+1h", "--idempotency-key", "one").
		assertExitCode(2).assertStderr("a repeat")
	g.newCommand("calls", "list", "--method", "set", "--persistent", "--ended-after", "-1h", "--json").
		assertExitCode(0).assertStdoutJSON("calls.#", "1", "calls.0.replacedBy", newest)
	g.newCommand("calls", "list", "--no-persistent", "--json").assertExitCode(0).assertStdoutJSON("calls.#", "0")
	g.newCommand("calls", "cancel").assertExitCode(2)
	g.newCommand("calls", "cancel", "--device", "valve", "--json").assertExitCode(0).assertStdoutJSON("cancelled", "1")
}
