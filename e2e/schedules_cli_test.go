package e2e

import "testing"

func TestCLIManagesSchedules(t *testing.T) {
	t.Parallel()
	g := startGateway(t, allRunsConfig)
	pump := g.addDevice("pump", 0)
	create := func(cron string) *cliRun {
		return g.newCommand("schedules", "create", "flush", "open", `{"litres": 1.50}`, "--cron", cron,
			"--time-zone", "Europe/Berlin", "--starting-deadline", "2d", "--device", "pump", "--timeout", "5m", "--paused")
	}
	create("0 0 30 2 *").assertExitCode(2).assertStderr("cron", "never fires")
	create(everySecond).assertExitCode(0).
		assertStdoutMatches(`next run +paused`, `starting deadline +48h0m0s`, `time zone +Europe/Berlin`, `method +open`)

	g.newCommand("schedules", "resume", "flush").assertExitCode(0).assertStdoutMatches(`next run +\d{4}-.*`)
	command := pump.nextMessage()
	if expected := `{"method":"open","params":{"litres": 1.50}}`; string(command.Payload) != expected {
		t.Errorf("the command is %s, expected %s", command.Payload, expected)
	}
	g.waitForRuns("skipped", 1)
	g.newCommand("schedules", "pause", "flush", "--json").assertExitCode(0).assertStdoutJSON("paused", "true")
	g.newCommand("schedules", "show", "flush").assertExitCode(0).
		assertStdoutMatches(`run +\S+ \S+ started [0-9a-f-]{36}`, `run +\S+ \S+ skipped the previous.*`)
	g.newCommand("schedules").assertExitCode(0).
		assertStdoutMatches(`flush +@every 1s +Europe/Berlin +open +paused +\S+ \S+ skipped`)
	pump.reply(command, "true")

	g.newCommand("schedules", "delete", "flush").assertExitCode(0)
	g.newCommand("schedules", "list", "--json").assertExitCode(0).assertStdout(`{"schedules":[]}` + "\n")
}
