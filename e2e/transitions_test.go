package e2e

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/twoway/twoway/internal/pgtest"
)

// fillReceiveWindow connects a device with one unacknowledged command, which blocks the write of any other.
func (g *gateway) fillReceiveWindow(id string) *mqttClient {
	g.t.Helper()
	device := g.connectDevice(id, 1, setReceiveMaximumToOne)
	g.post("/oneway/"+id, `{"method":"filler","timeout":"1s"}`).assertError(http.StatusGatewayTimeout, "timeout", "sent")
	device.nextCommand("filler")
	return device
}

func TestCrashDuringDeviceDeletionLeavesNoCommandForANewDevice(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve")
	command := `{"device":"valve","method":"open","persistent":true,"params":"` + strings.Repeat("x", 10_000) + `"}`
	g.post("/batch", strings.Repeat(command, 1000)).assertStatus(http.StatusOK)
	go g.delete("/devices/valve")
	waitUntil(t, "the device is deleted", func() bool { return g.get("/devices/valve").status == http.StatusNotFound })
	g.kill()

	g = g.restart()
	g.get("/calls?state=queued").assertStatus(http.StatusOK, "calls.#", "0")
	g.assertRoundTrip("valve", g.addDevice("valve", 1))
}

func TestDeviceDeletionEndsItsOpenCalls(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		valve := g.addDevice("valve", 0)
		call := g.postAsync("/twoway/valve", newSlowCallBody("read"), "Idempotency-Key", "k")
		command := valve.nextMessage()
		g.delete("/devices/valve").assertStatus(http.StatusNoContent)

		successor := g.addDevice("valve", 0)
		successor.reply(command, `"from another device"`)
		g.assertRoundTrip("valve", successor)
		call.wait().assertError(http.StatusNotFound, "unknown_device", "sent")
		g.post("/twoway/valve", newSlowCallBody("read"), "Idempotency-Key", "k").
			assertError(http.StatusNotFound, "unknown_device", "sent")
	})
}

func TestCancellationWithdrawsAnAttemptThatIsRecordedButUnwritten(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		g.registerDevices("valve")
		valve := g.fillReceiveWindow("valve")
		path := g.post("/twoway/valve", `{"method":"open","persistent":true,"retries":3}`).header.Get("Location")
		g.waitForField(path, "attempts", "1")
		g.delete(path).assertStatus(http.StatusOK, "state", "cancelled", "delivery", "not_sent", "attempts", "0")
		valve.close()
		g.assertRoundTrip("valve", g.connectDevice("valve", 1))
	})
}

func TestCancellationWithdrawsARetryThatIsRecordedButUnwritten(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	first := g.addDevice("valve", 1)
	const body = `{"method":"open","persistent":true,"retries":3,"timeout":"1h"}`
	path := g.post("/twoway/valve", body).header.Get("Location")
	first.nextCommand("open")
	first.close()
	g.waitForField("/devices/valve", "online", "false")
	// The waiting call takes the new connection's only slot before the retry has been recorded.
	filler := g.postAsync("/oneway/valve", `{"method":"filler","waitForDevice":true,"timeout":"5m"}`)
	g.waitForField("/status", "waiting", "1")
	second := g.connectDevice("valve", 1, setReceiveMaximumToOne)
	fillerCommand := second.nextCommand("filler")
	g.waitForField(path, "attempts", "2")

	g.delete(path).assertStatus(http.StatusConflict, "code", "not_cancellable", "delivery", "sent")
	second.close()
	third := g.connectDevice("valve", 1)
	third.reply(fillerCommand, `1`)
	filler.wait().assertStatus(http.StatusAccepted)
	g.post("/oneway/valve", `{"method":"next","persistent":true}`).assertStatus(http.StatusAccepted)
	third.ack(third.nextCommand("next"))
	g.get(path).assertStatus(http.StatusOK, "attempts", "1", "retries", "0")
}

func TestUnwrittenCallThatWaitsForItsDeviceSurvivesAReconnect(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		g.registerDevices("door")
		door := g.fillReceiveWindow("door")
		first := g.postAsync("/twoway/door", `{"method":"first","waitForDevice":true,"timeout":"5m"}`, "Idempotency-Key", "k")
		g.waitForField("/status", "inFlight", "1")
		second := g.postAsync("/twoway/door", `{"method":"second","waitForDevice":true,"timeout":"5m"}`)
		g.waitForField("/status", "inFlight", "2")
		door.close()
		g.waitForField("/status", "inFlight", "0")

		door = g.connectDevice("door", 1)
		door.reply(door.ack(door.nextCommand("first")), `1`)
		door.reply(door.ack(door.nextCommand("second")), `2`)
		first.wait().assertReply(`1`)
		second.wait().assertReply(`2`)
	})
}

func TestLateReplyIsStoredAfterPostgresRecovers(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, "persistent: {attempt: 1s}")
	g := c.nodes[0]
	valve := g.addDevice("valve", 0)
	path := g.post("/twoway/valve", `{"method":"open","persistent":true}`).header.Get("Location")
	command := valve.nextMessage()
	g.waitUntilIdle()

	c.postgres.Kill()
	valve.reply(command, `"opened"`)
	valve.ping()
	c.postgres.Restart()
	g.waitForField(path, "reply", "opened")
}

func TestAuditLogHasEverySentCommandAfterACrash(t *testing.T) {
	t.Parallel()
	g, file := startAuditedGateway(t)
	door := g.addDevice("door", 0)
	g.postAsync("/twoway/door", newSlowCallBody("unlock"))
	_, id, _ := strings.CutLast(door.nextMessage().TopicName, "/")
	g.kill()
	expected := `"msg":"sending command","key":"admin","transactionId":"` + id + `","device":"door","method":"unlock"`
	if text := string(must(os.ReadFile(file))); !strings.Contains(text, expected) {
		t.Errorf("the audit log lacks %s:\n%s", expected, text)
	}
}

func TestMigrateClosesTheCommandsInItsSource(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve")
	path := g.post("/twoway/valve", `{"method":"open","persistent":true}`).header.Get("Location")
	g.stop()
	c := newCluster(t)
	assertMigrate(t, g.data, c.postgres.URL(), true)

	g = g.restart()
	g.get(path).assertStatus(http.StatusOK, "state", "failed", "delivery", "sent").assertDetailContains("migrate")
	g.assertRoundTrip("valve", g.connectDevice("valve", 1))
	node := c.launchNode("", "--mqtt", "127.0.0.1:0").waitUntilReady()
	valve := node.connectDevice("valve", 1)
	valve.reply(valve.nextCommand("open"), `1`)
	node.waitForField(path, "state", "succeeded")
}

func TestInterruptedMigrateKeepsItsSourceFromStartingUntilItIsResumed(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve")
	path := g.post("/twoway/valve", `{"method":"open","persistent":true}`).header.Get("Location")
	g.stop()
	executeSQL(t, g.data, "CREATE TRIGGER interrupt BEFORE UPDATE ON calls BEGIN SELECT raise(FAIL, 'interrupted'); END")
	url := pgtest.Start(t).URL()
	assertMigrate(t, g.data, url, false, "run this again")
	assertStartFails(t, nil, buildServeArgs(g.data), "gateway migrate has not finished")

	executeSQL(t, g.data, "DROP TRIGGER interrupt")
	assertMigrate(t, g.data, url, true, "Open persistent commands: 1")
	g.restart().get(path).assertStatus(http.StatusOK, "state", "failed")
}

func TestCallListIsUnavailableWhileANodeDoesNotRespond(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "")
	c.nodes[1].signal(syscall.SIGSTOP)
	defer c.nodes[1].signal(syscall.SIGCONT)
	c.nodes[0].get("/calls").assertStatus(http.StatusServiceUnavailable).assertDetailContains("node")
}
