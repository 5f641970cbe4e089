package e2e

import "testing"

func TestCLIJobShowsProgressOnTerminal(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	first, second := g.addDevice("first", 1), g.addDevice("second", 1)
	id := g.newCommand("jobs", "create", "get", "--device", "first", "--device", "second", "--timeout", "5m").
		assertExitCode(0).getStdout()
	watch := g.startOnTerminal("jobs", "watch", id)
	watch.waitForOutput(`stage 1/1, 0 failed, deadline in \w+ +0%.*\(0/2\)`)
	first.reply(first.ack(first.nextMessage()), `{"error":"jammed"}`)
	watch.waitForOutput(`stage 1/1, 1 failed, (\w+ left|deadline in \w+) +50%.*\(1/2\)`)
	second.reply(second.ack(second.nextMessage()), "2")
	watch.assertScreen(7, `[\d:]+  running, stage 1/1: 0 of 2 succeeded, .*\n`+
		`[\d:]+  failed, stage 1/1: 1 of 2 succeeded, 1 failed; .*\ngateway: error: the job has failed; .*`)
}
