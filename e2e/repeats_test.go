package e2e

import (
	"bufio"
	"context"
	"database/sql"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestRepeatedBatchReplaysTheCallsAfterItsFailureBudget(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		ids := g.registerSite("berlin", 8)
		devices := make([]*mqttClient, len(ids))
		for i, id := range ids {
			devices[i] = g.connectDevice(id, 0)
		}
		const path, body = "/batch?maxFailures=2", `{"labels":{"site":"berlin"},"method":"toggle","timeout":"5m"}`
		ctx, cancel := context.WithTimeout(t.Context(), 2*testTimeout)
		defer cancel()
		//nolint:bodyclose // closed below; the linter does not follow must
		first := must(g.openRequest(ctx, http.MethodPost, path+"&concurrency=6", body, "Idempotency-Key", "rollout"))
		defer func() { _ = first.Body.Close() }()
		lines := bufio.NewScanner(first.Body)
		waitForLine := func(substring string) {
			for lines.Scan() {
				if strings.Contains(lines.Text(), substring) {
					return
				}
			}
			g.t.Fatalf("the response has no line with %s: %v", substring, lines.Err())
		}
		var commands []*packets.Packet
		for _, device := range devices[:6] {
			commands = append(commands, device.nextMessage())
		}
		devices[0].reply(commands[0], `{"error":"jammed"}`)
		commands = append(commands, devices[6].nextMessage())
		devices[1].reply(commands[1], `{"error":"jammed"}`)
		waitForLine(`"skipped":true`)
		for i := 2; i < len(commands); i++ {
			devices[i].reply(commands[i], `true`)
		}
		const summary = `{"total":8,"succeeded":5,"failed":2,"skipped":1}`
		waitForLine(summary)

		for _, query := range []string{"", "&concurrency=1", "&concurrency=8"} {
			g.post(path+query, body, "Idempotency-Key", "rollout").
				assertLines("replayed", map[string]int{"true": 7, "": 1}, summary)
		}
		g.assertNoOtherCommand(ids[7], devices[7])
	})
}

func TestRepeatedBatchCountsStoredFailuresBeforeItSendsACommand(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		g.registerDevices("door")
		g.addDevice("pump", 1).serveCommands(func(*packets.Packet) string { return `{"error":"jammed"}` })
		const body = `{"device":"door","method":"upgrade"} {"device":"pump","method":"upgrade"}`
		const fields = "[device,status,skipped,replayed]"
		g.post("/batch?maxFailures=1", body, "Idempotency-Key", "rollout").
			assertLines(fields, map[string]int{`["door",409]`: 1, `["pump",502]`: 1},
				`{"total":2,"succeeded":0,"failed":2,"skipped":0}`)

		door := g.connectDevice("door", 1)
		for _, path := range []string{"/batch?maxFailures=1", "/batch?maxFailures=1&concurrency=2"} {
			g.post(path, body, "Idempotency-Key", "rollout").
				assertLines(fields, map[string]int{`["door",true]`: 1, `["pump",502,true]`: 1},
					`{"total":2,"succeeded":0,"failed":1,"skipped":1}`)
		}
		g.assertNoOtherCommand("door", door)

		withinBudget := g.postAsync("/batch?maxFailures=2", body, "Idempotency-Key", "rollout")
		door.reply(door.ack(door.nextCommand("upgrade")), "true")
		withinBudget.wait().assertLines(fields, map[string]int{`["door",200]`: 1, `["pump",502,true]`: 1},
			`{"total":2,"succeeded":1,"failed":1,"skipped":0}`)
	})
}

func TestRepeatedBatchWaitsForAnOpenCallThatMaySpendItsBudget(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	pump := g.addDevice("pump", 1)
	door := g.addDevice("door", 1)
	const body = `{"device":"pump","method":"upgrade","timeout":"5m"} {"device":"door","method":"upgrade"}`
	first := g.postAsync("/batch?maxFailures=1", body, "Idempotency-Key", "rollout")
	command := pump.ack(pump.nextCommand("upgrade"))
	repeat := g.postAsync("/batch?maxFailures=1&concurrency=2", body, "Idempotency-Key", "rollout")
	g.waitForField("/status", "waiting", "1")
	pump.reply(command, `{"error":"jammed"}`)

	const summary = `{"total":2,"succeeded":0,"failed":1,"skipped":1}`
	first.wait().assertLines("replayed", map[string]int{"": 2}, summary)
	repeat.wait().assertLines("replayed", map[string]int{"true": 1, "": 1}, summary)
	g.assertNoOtherCommand("door", door)
}

func TestPersistentBatchHasNoFailureBudgetAndReportsWhatItStored(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerSite("berlin", 3)
	g.post("/batch?maxFailures=5", `{"labels":{"site":"berlin"},"method":"m","persistent":true}`).
		assertStatus(http.StatusBadRequest).assertDetailContains("maxFailures", "persistent", "job")
	g.get("/calls").assertStatus(http.StatusOK, "calls.#", "0")
	g.newCommand("batch", "--label", "site:berlin", "m", "--persistent").assertExitCode(0).assertStderr("3 of 3 stored")
}

func TestRejectedRepeatDoesNotReportNotSent(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "limits: {bytes: 64KiB}", func(g *gateway) {
		g.addDevice("door", 1).serveCommands(func(*packets.Packet) string { return `true` })
		app := g.withNewKey(`{"name":"app","role":"caller","rate":0.001}`)
		const body = `{"method":"unlock"}`
		app.post("/twoway/door", body, "Idempotency-Key", "first").assertReply(`true`)

		app.post("/twoway/door", body, "Idempotency-Key", "first").assertReply(`true`)
		app.post("/twoway/door", body, "Idempotency-Key", "second").
			assertError(http.StatusTooManyRequests, "rate_limited", "not_sent")
		padded := body + strings.Repeat(" ", 70<<10)
		app.post("/twoway/door", padded, "Idempotency-Key", "first").
			assertError(http.StatusTooManyRequests, "gateway_busy", "sent")
		app.post("/twoway/door", padded, "Idempotency-Key", "third").
			assertError(http.StatusTooManyRequests, "gateway_busy", "not_sent")

		g.delete("/devices/door").assertStatus(http.StatusNoContent)
		app.post("/twoway/door", body, "Idempotency-Key", "first").assertReply(`true`)
		g.delete("/keys/app").assertStatus(http.StatusNoContent)
		app.post("/twoway/door", body, "Idempotency-Key", "first").
			assertError(http.StatusUnauthorized, "unauthorized", "sent")
	})
}

func TestRepeatOfACancelledPersistentCommandReturnsItsRecord(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve")
	const body = `{"method":"open","persistent":true}`
	id := g.post("/twoway/valve", body, "Idempotency-Key", "k").assertStatus(http.StatusAccepted).getField("transactionId")
	g.delete("/calls/" + id).assertStatus(http.StatusOK)
	g.post("/twoway/valve", body, "Idempotency-Key", "k").
		assertStatus(http.StatusAccepted, "transactionId", id, "state", "cancelled")
	g.assertRoundTrip("valve", g.connectDevice("valve", 1))
}

// executeSQL changes the database of a gateway that is not running.
func executeSQL(t *testing.T, dataDirectory string, statements ...string) {
	t.Helper()
	db := must(sql.Open("sqlite", filepath.Join(dataDirectory, "gateway.db")))
	for _, statement := range statements {
		must(db.ExecContext(t.Context(), statement))
	}
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestSmallIDIsNotReusedWhileACallAwaitsItsReply(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.post("/devices", `{"id":"safe","token":"safe-token","profile":"thingsboard"}`).assertStatus(http.StatusOK)
	connect := func() *mqttClient {
		device := connectMQTT(t, g.mqtt, withUsername("safe-token"))
		device.mustSubscribe("v1/devices/me/rpc/request/+", 0)
		return device
	}
	const unlock = `{"method":"unlock","timeout":"1s"}`
	safe := connect()
	g.post("/twoway/safe", unlock, "Idempotency-Key", "k").assertError(http.StatusGatewayTimeout, "timeout", "sent")
	unlockCommand := safe.nextMessage()
	g.stop()
	executeSQL(t, g.data, "UPDATE wire_ids SET reserved = 32767") // advance the id counter by one full cycle
	g = g.restart()

	safe = connect()
	g.post("/oneway/safe", `{"method":"getSecret"}`).assertStatus(http.StatusAccepted)
	secretCommand := safe.nextMessage()
	if secretCommand.TopicName == unlockCommand.TopicName {
		t.Errorf("%s was used again", secretCommand.TopicName)
	}
	safe.reply(secretCommand, `"secret"`)
	safe.ping()
	g.post("/twoway/safe", unlock, "Idempotency-Key", "k").assertError(http.StatusGatewayTimeout, "timeout", "sent")

	safe.reply(unlockCommand, `"unlocked"`)
	waitUntil(t, "the repeat gets the late reply", func() bool {
		return g.post("/twoway/safe", unlock, "Idempotency-Key", "k").body == `"unlocked"`
	})
}
