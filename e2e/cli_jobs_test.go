package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestCLIRejectsInvalidJobs(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lamp")
	for flags, expected := range map[string]string{
		"":                                                   "select the devices",
		"--device lamp --label site:x":                       "select the devices",
		"--label site:x":                                     "no device has",
		"--devices-file -":                                   "row 2: id may not contain",
		"--device lamp --stage 0":                            `--stage "0"`,
		"--device lamp --stage 1,5%":                         `--stage "1,5%"`,
		"--device lamp --stage 1:10":                         "probably meant as seconds",
		"--device lamp --max-failures 0":                     "--max-failures must be more than 0",
		"--device lamp --dry-run --watch":                    "can't be used together",
		"--device lamp --stage 101% --json":                  "stages[0]",
		"--device lamp --not-before +1h --idempotency-key k": "RFC 3339",
	} {
		g.newCommand(strings.Fields("jobs create get " + flags)...).withStdin("lamp\na/b\n").
			assertExitCode(2).assertStderr(expected)
	}
	g.newCommand("jobs", "cancel", "").assertExitCode(2)
	g.newCommand("jobs", "watch", "unknown").assertExitCode(1).assertStderr("not_found")
	g.get("/jobs").assertStatus(http.StatusOK, "jobs", "[]")
}

func TestCLIControlsAJob(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("c")
	g.addDevice("a", 1).serveCommands(echoPayload)
	g.addDevice("b", 1).serveCommands(func(*packets.Packet) string { return `{"error":"jammed"}` })
	events := startProcess(t, g.buildCLIEnv(), gatewayBinary, "watch", "--after", "0")
	runJobs := func(arguments string) *cliRun { return g.newCommand(strings.Fields("jobs " + arguments)...) }
	const create = "create set 20 --devices-file - --name rollout --stage 2:manual --timeout 5m --idempotency-key k"
	const file = "\uFEFFName;ID\r\nNorth;a\r\nSouth;b\r\nWest;c\r\n"
	runJobs(create+" --dry-run").withStdin(file).assertExitCode(0).assertStdoutMatches(`a +1 +online`, `c +2 +offline`).
		assertStderr("3 devices in stages of 2 and 1, with 2 online")
	id := runJobs(create).withStdin(file).assertExitCode(0).getStdout()
	runJobs(create).withStdin(file).assertExitCode(0).assertStdout(id + "\n").assertStderr("earlier request")
	events.waitForOutput(`rollout +job +` + id + ` paused, stage 1: 1 of 3 succeeded, 1 failed, 1 pending; stage 1 has`)

	runJobs("show "+id).assertExitCode(0).assertStdoutMatches(`state +paused`, `params +20`, `stages +2:manual`)
	runJobs("list --state paused").assertExitCode(0).assertStdoutMatches(id + ` .* rollout +set +paused +1/2 .*`)
	runJobs("retry " + id).assertExitCode(3)
	runJobs("resume " + id).assertExitCode(0).assertStdoutMatches(`running, stage 2/2: .*`)
	runJobs("pause --json "+id).assertExitCode(0).assertStdoutJSON("state", "paused", "stages.0.pause", "manual")
	runJobs("cancel " + id).assertExitCode(0)
	runJobs("resume " + id).assertExitCode(4).assertStderr("not_cancellable")
	runJobs("watch " + id).assertExitCode(8).
		assertStdoutMatches(`[\d:]+  cancelled, stage 2/2: 1 of 3 succeeded, 1 failed, 1 skipped; .*`)
	runJobs("results "+id).assertExitCode(0).
		assertStdoutMatches(`b +1 +failed +acknowledged +device_error +\S+`, `c +- +skipped +not_sent +cancelled +-`)
	runJobs("results --state failed --json "+id).assertExitCode(0).assertStdoutJSON("results.#.device", `["b"]`)
	runJobs("results --csv " + id).assertExitCode(0).assertStdout(g.get("/jobs/" + id + "/results?format=csv").body)

	g.connectDevice("c", 1).serveCommands(echoPayload)
	runJobs("retry --watch --json "+id).assertExitCode(7).
		assertStdoutJSON("retryOf", id, `..#(state=="failed").counts.succeeded`, "1")
}

func TestCLIWatchesAJobThroughARestart(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "", "--http", findFreeAddress())
	g.registerDevices("lamp")
	watch := startProcess(t, g.buildCLIEnv(), gatewayBinary,
		"jobs", "create", "get", "--device", "lamp", "--timeout", "5m", "--watch")
	id := watch.waitForOutput(`(?m)^([\da-f-]{36})$`)[1]
	interrupted := startProcess(t, g.buildCLIEnv(), gatewayBinary, "jobs", "watch", id)
	interrupted.waitForOutput(`running, stage 1/1: 0 of 1 succeeded, 1 pending; deadline in`)

	g.kill()
	watch.waitForOutput(`retrying until Ctrl-C`)
	interrupted.signal(syscall.SIGINT)
	interrupted.waitForOutput(`the job continues`)
	g.restart().connectDevice("lamp", 1).serveCommands(echoPayload)
	watch.waitForOutput(`(?s)Reconnected.*succeeded, stage 1/1: 1 of 1 succeeded\n`)
	if codes := [2]int{watch.waitForExit(), interrupted.waitForExit()}; codes != [2]int{0, 1} {
		t.Errorf("the exit codes are %v, expected 0 at the job's end and 1 after SIGINT", codes)
	}
	if strings.Contains(watch.getOutput(), "\r") {
		t.Errorf("a progress bar was written to a pipe: %q", watch.getOutput())
	}
}
