package e2e

import (
	"net/http"
	"testing"
)

func TestCLIManagesWebhooks(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	g := startGateway(t, "")
	r.registerEndpoint("billing", func(url string) string {
		return g.newCommand("webhooks", "add", "billing", url, "--devices", "valve-*,pump-1").
			assertExitCode(0).assertStderr("only once").getStdout()
	})
	g.newCommand("webhooks").assertExitCode(0).assertStdoutMatches(`billing +http://\S+ +call +valve-\*,pump-1 +0`)
	g.newCommand("webhooks", "set", "billing", "--events", "call,job").assertExitCode(0).
		assertStdoutMatches(`events +call,job`, `devices +valve-\*,pump-1`)
	g.newCommand("webhooks", "set", "billing").assertExitCode(2).assertStderr("nothing to change")
	g.newCommand("webhooks", "set", "billing", "--devices", "").assertExitCode(2).assertStderr("devices is empty")
	g.newCommand("webhooks", "show", "billing", "--json").assertExitCode(0).
		assertStdoutJSON("events", `["call","job"]`, "backlog", "0", "secret", "")

	g.newCommand("webhooks", "test", "billing").assertExitCode(0).assertStdoutMatches(`status +204`)
	r.respondWith(http.StatusBadGateway, "")
	g.newCommand("webhooks", "test", "billing", "--json").assertExitCode(1).
		assertStdoutJSON("ok", "false", "status", "502").assertStderr("HTTP 502")

	g.newCommand("webhooks", "remove", "billing").assertExitCode(0)
	g.newCommand("webhooks", "list", "--json").assertExitCode(0).assertStdout(`{"webhooks":[]}` + "\n")
}

func TestCLIManagesHandlers(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	g := startGateway(t, "")
	g.newCommand("handlers", "add", "pins", r.server.URL).assertExitCode(2).assertStderr("methods is required")
	r.registerEndpoint("pins", func(url string) string {
		return g.newCommand("handlers", "add", "pins", url, "--methods", "check*").assertExitCode(0).getStdout()
	})
	g.newCommand("handlers", "set", "pins", "--timeout", "1m").assertExitCode(0).assertStdoutMatches(`timeout +1m0s`)
	g.newCommand("handlers", "list").assertExitCode(0).assertStdoutMatches(`pins +http://\S+ +check\* +1m0s`)

	r.respondWith(http.StatusOK, `{"valid":true}`)
	g.newCommand("handlers", "test", "pins", "checkPin", `{"pin":"1234"}`, "--device", "locker-1").
		assertExitCode(0).assertStdoutMatches(`body +\{"valid":true\}`)
	if request := r.nextRequest(); request.getField("[device,method,params.pin]") != `["locker-1","checkPin","1234"]` {
		t.Errorf("the test call is %s", request.body)
	}

	g.newCommand("handlers", "show", "pins", "--json").assertExitCode(0).assertStdoutJSON("timeout", "1m0s")
	g.newCommand("handlers", "remove", "pins").assertExitCode(0)
	g.get("/handlers/pins").assertStatus(http.StatusNotFound)
}
