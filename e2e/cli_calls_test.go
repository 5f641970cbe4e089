package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
)

func TestCLICallPrintsOnlyTheReply(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	for _, reply := range []string{`{ "n": 123456789012345678 }`, "plain text\r\n", "\x00\xff\x1b[2J"} {
		call := g.newCommand("call", "lamp", "get").start()
		lamp.reply(lamp.ack(lamp.nextMessage()), reply)
		call.assertExitCode(0).assertStdout(reply).assertTrue(call.stderr.Len() == 0, "stderr is not empty")
	}

	lamp.serveCommands(echoPayload)
	const params = `{"n":123456789012345678,"s":"<é>"}`
	for _, call := range []*cliRun{
		g.newCommand("call", "lamp", "set", params),
		g.newCommand("call", "lamp", "set", "@"+writeFile(t, "params.json", "\uFEFF"+params+"\r\n")),
		g.newCommand("call", "lamp", "set", "-", "--json").withStdin(params),
	} {
		call.assertExitCode(0).assertStdout(`{"method":"set","params":` + params + `}`)
	}
	g.newCommand("call", "lamp", "set", "--", "-5").assertExitCode(0).assertStdoutJSON("params", "-5")
	keyed := []string{"call", "lamp", "unlock", "--idempotency-key", "order-1"}
	g.newCommand(keyed...).assertExitCode(0).assertStdout(g.newCommand(keyed...).assertExitCode(0).getStdout())
	g.newCommand(keyed...).assertExitCode(0).assertStderr("Nothing was sent again")
}

func TestCLIExitCodeReflectsDeliveryStatus(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("away")
	lamp := g.addDevice("lamp", 1)

	g.newCommand("call", "lamp").assertExitCode(2).assertStdout("")
	g.newCommand("call", "lamp", "set", "{on:true}").assertExitCode(2).assertStderr("not JSON")
	g.newCommand("call", "lamp", "set", "-").withStdin("\"K\xf6ln\"").assertExitCode(2).assertStderr("not UTF-8")
	g.newCommand("call", "lamp", "get", "--timeout", "5").assertExitCode(2).assertStderr(`"5s"`)
	g.newCommand("call", "lamp", "get", "--idempotency-key", "").assertExitCode(2).assertStderr("empty")
	g.newCommand("call", "away", "get").assertExitCode(3).assertStdout("").
		assertStderr("device_offline", "Nothing was sent")
	g.newCommand("call", "nobody", "get", "--json").
		assertExitCode(3).assertStdoutJSON("code", "unknown_device", "delivery", "not_sent")
	g.withAPIKey("wrong").newCommand("call", "lamp", "get").assertExitCode(3).assertStderr("--key")

	failed := g.newCommand("call", "lamp", "jam").start()
	lamp.reply(lamp.ack(lamp.nextCommand("jam")), `{"error":"jammed"}`)
	failed.assertExitCode(5).assertStdout("").assertStderr("jammed")

	g.newCommand("call", "lamp", "slow", "--timeout", "1s").
		assertExitCode(4).assertStdout("").assertStderr("timeout", "gateway calls show ")
	lamp.ack(lamp.nextCommand("slow"))

	interrupted := g.newCommand("call", "lamp", "interrupted", "--timeout", "5m").start()
	command := lamp.ack(lamp.nextCommand("interrupted"))
	interrupted.interrupt().assertExitCode(4).assertStderr("may have run")
	lamp.reply(command, "true")

	disconnected := g.newCommand("call", "lamp", "cut", "--timeout", "5m").start()
	lamp.nextCommand("cut")
	g.kill()
	disconnected.assertExitCode(4).assertStderr("cut_off")
}

func TestCLIReportsNotSentWhenGatewayIsUnreachable(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.stop()
	g.newCommand("call", "lamp", "get").assertExitCode(3).assertStderr("unreachable", "Nothing was sent")
	g.newCommand("batch", "--device", "lamp", "get").assertExitCode(3)
	g.newCommand("status").assertExitCode(1)
}

func TestCLIWaitsForAndCancelsPersistentCommands(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve")
	deliveredID := g.newCommand("call", "valve", "close", "--persistent", "--timeout", "7d").assertExitCode(0).getStdout()
	canceledID := g.newCommand("call", "valve", "open", "--persistent").assertExitCode(0).getStdout()
	g.newCommand("calls", "cancel", canceledID).assertExitCode(0).assertStdoutMatches(`state +cancelled`)
	g.newCommand("calls", "--state", "queued", "--json").assertExitCode(0).assertStdoutJSON("calls.#.method", `["close"]`)

	waiting := g.newCommand("calls", "show", deliveredID, "--wait", "50s").start()
	valve := g.connectDevice("valve", 1)
	valve.reply(valve.ack(valve.nextCommand("close")), `"closed"`)
	waiting.assertExitCode(0).assertStdoutMatches(`state +succeeded`, `reply +"closed"`)
	g.newCommand("calls", "cancel", deliveredID).assertExitCode(4).assertStderr("not_cancellable")
	g.newCommand("calls").assertExitCode(0).
		assertStdoutMatches(`TRANSACTION +CREATED +DEVICE +METHOD +STATE +DELIVERY +CODE`,
			deliveredID+` .* valve +close +succeeded +acknowledged`)
}

func TestCLIBatchExitCodeReflectsWorstResult(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.addDevice("good", 1).serveCommands(echoPayload)
	broken := g.addDevice("broken", 1)
	g.addDevice("mute", 0)
	g.registerDevices("away")
	for _, id := range []string{"good", "away"} {
		g.patch("/devices/"+id, `{"labels":{"site":"berlin"}}`).assertStatus(http.StatusOK)
	}

	g.newCommand("batch", "--label", "site:berlin", "get", "--dry-run").
		assertExitCode(0).assertStdoutMatches(`good +online`, `away +offline`).assertStderr("2 calls would be made")
	g.newCommand("batch").withStdin(`{"device":"good","method":"get"}` + "\n{oops").
		assertExitCode(2).assertStdout("").assertStderr("line 2")
	g.newCommand("batch", "toggle").assertExitCode(2).assertStderr("--label")
	g.get("/calls").assertStatus(http.StatusOK, "calls.#", "0")

	file := writeFile(t, "calls.ndjson", `{"device":"good","method":"a"}`+"\r\n"+`{"device":"good","method":"b"}`)
	g.newCommand("batch", file, "--json").
		assertExitCode(0).assertStdoutJSON("..#.status", "[200,200]", "..2.summary.succeeded", "2")
	g.newCommand("batch", "--device", "away", "get").assertExitCode(3).assertStderr("nothing was sent")
	partial := g.newCommand("batch", "--label", "site:berlin", "get").
		assertExitCode(6).assertStdoutMatches(`good +ok +\{"method":"get".*`, `away +device_offline +\(not_sent\).*`)
	stderr := partial.stderr.String()
	partial.assertTrue(strings.Count(stderr, "\n") == 1 && !strings.Contains(stderr, "\r"),
		"stderr has a progress bar without a terminal")
	g.newCommand("batch", "--device", "good", "--device", "mute", "get", "--timeout", "1s").
		assertExitCode(4).assertStderr("may have run")

	stopped := g.newCommand("batch", "--device", "broken", "--device", "good", "get", "--max-failures", "1").start()
	broken.reply(broken.ack(broken.nextMessage()), `{"error":"jammed"}`)
	stopped.assertExitCode(5).assertStdoutMatches(`broken +device_error .*jammed.*`, `good +skipped .*`)
}

func TestCLIBatchResumesAfterInterrupt(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	first, second := g.addDevice("first", 1), g.addDevice("second", 1)
	args := strings.Fields("batch --device first --device second open --timeout 5m " +
		"--concurrency 1 --idempotency-key rollout-1")
	batch := g.newCommand(args...).start()
	command := first.ack(first.nextMessage())
	batch.interrupt().assertExitCode(4).assertStderr("with the same key")
	first.reply(command, "1")

	second.serveCommands(echoPayload)
	g.newCommand(args...).assertExitCode(0).assertStdoutMatches(`first +ok +\(replayed\) 1`, `second +ok .*`)
	g.get("/calls?state=succeeded").assertStatus(http.StatusOK, "calls.#.device", `["second","first"]`)
}

func TestCLIWatchesUntilInterrupted(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	table := startProcess(t, g.buildCLIEnv(), gatewayBinary, "watch", "lamp")
	lines := startProcess(t, g.buildCLIEnv(), gatewayBinary, "watch", "--json")
	table.waitForOutput(`No device has the id "lamp" yet.\nWatching lamp`)
	lines.waitForOutput(`Watching all devices`)

	g.addDevice("lamp", 1).serveCommands(echoPayload)
	g.post("/twoway/lamp", `{"method":"get"}`).assertStatus(http.StatusOK)
	for _, row := range []string{`lamp +online`, `lamp +out .*devices/lamp/rpc/request/`, `lamp +call +get succeeded`} {
		table.waitForOutput(row)
	}
	lines.waitForOutput(`(?m)^\{"call":\{.*"state":"succeeded".*\}$`)
	table.signal(syscall.SIGINT)
	if code := table.waitForExit(); code != 0 {
		t.Errorf("exit code after SIGINT is %d, expected 0", code)
	}
	g.stop()
	if code := lines.waitForExit(); code != 1 {
		t.Errorf("exit code after the gateway stopped is %d, expected 1", code)
	}
}
