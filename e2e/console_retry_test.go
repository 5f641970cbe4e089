package e2e

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

// assertPrimaryAction waits until label is the call form's only prominent button.
func (tab *browserTab) assertPrimaryAction(label string) *browserTab {
	tab.t.Helper()
	return tab.waitUntil(`(label) => [...document.querySelectorAll('form.call .primary')]
		.filter((button) => button.checkVisibility()).map((button) => button.textContent).join() === label`, label)
}

func checkSafeRetryAfterTimeout(g *gateway) {
	door := g.addDevice("door", 1)
	g.waitForField("/devices/door", "online", "true")
	proxy := g.startLossyProxy()
	tab := proxy.signInToConsole("504").navigateTo("#/device?id=door").fillField("[name=method]", "unlock").
		fillField("[name=timeout]", "2s").activateControl("Send command")
	unlock := door.ack(door.nextMessage())
	tab.waitForText(".outcome", "It may have run", "HTTP 504").assertPrimaryAction("Retry safely").
		saveScreenshots("call-form-doubt")

	proxy.dropRequests(http.MethodPost, "/twoway")
	tab.activateControl("Retry safely").waitForText(".outcome", "The retry brought no answer").
		assertPrimaryAction("Retry safely")
	proxy.restore()
	tab.reload().assertPrimaryAction("Retry safely").activateControl("Retry safely").
		waitForText(".outcome", "It may have run", "earlier request").assertPrimaryAction("Retry safely")

	// Enter in a field asks first, and a second Enter declines.
	tab.fillField("[name=timeout]", "5m").pressKeys(kb.Enter).waitForText("dialog", "could run it twice").
		pressKeys(kb.Enter).waitForCount("dialog", 0)
	tab.fillField("[name=method]", "status").activateControl("Send command")
	status := door.ack(door.nextMessage())
	if string(status.Payload) == string(unlock.Payload) {
		g.t.Fatalf("the device received %s twice", unlock.Payload)
	}
	door.reply(status, `"locked"`)
	tab.waitForText(".attempt", "locked", "It may have run").assertPrimaryAction("Retry safely")
	door.reply(unlock, `"open"`)
	tab.waitForText(".attempt", "The reply came late", `"open"`).assertPrimaryAction("Send command").
		waitForText(".calls td", "Late reply")
	g.get("/calls").assertStatus(http.StatusOK, "calls.#.method", `["status","unlock"]`)
}

func TestConsoleKeepsSafeRetryUntilLateReply(t *testing.T) {
	t.Run("one node", func(t *testing.T) { checkSafeRetryAfterTimeout(startGateway(t, "")) })
	t.Run("cluster", func(t *testing.T) { checkSafeRetryAfterTimeout(startTwoNodeFixture(t, "").gateway) })
}

func TestConsoleRetrySendsLostRequestUnlessKeyHasExpired(t *testing.T) {
	g := startGateway(t, "records: {keepKeyed: 1h}")
	g.addDevice("door", 1).serveCommands(echoPayload)
	proxy := g.startLossyProxy()
	proxy.dropRequests(http.MethodPost, "/twoway")
	tab := proxy.signInToConsole().navigateTo("#/device?id=door").fillField("[name=method]", "unlock").
		activateControl("Send command").waitForText(".outcome", "the answer was lost")
	tab.activateControl("Sign out").waitForText("dialog", "may have run").activateControl("Stay")
	proxy.restore()

	const shiftClock = "(hours) => { const now = Date.now; Date.now = () => now() + hours * 3_600_000; }"
	tab.evaluateScript(shiftClock, "2")
	tab.waitForText(".outcome", "A safe retry is no longer possible").assertPrimaryAction("")
	tab.evaluateScript(shiftClock, "-2")
	tab.activateControl("Retry safely").waitForText(".outcome", "The device replied")
	g.get("/calls").assertStatus(http.StatusOK, "calls.#", "1")
}

func TestConsoleShowsNoCallAsRunningAfterCrash(t *testing.T) {
	g := startGateway(t, "", "--http", findFreeAddress())
	door := g.addDevice("door", 1)
	tab := g.signInToConsole("net::ERR_", "404", "503").navigateTo("#/device?id=door").waitForText(".badge", "Live")
	go func(g *gateway) {
		//nolint:bodyclose // the gateway is killed before it responds
		_, _ = g.openRequest(t.Context(), http.MethodPost, "/twoway/door", `{"method":"plain","timeout":"5m"}`)
	}(g)
	door.ack(door.nextMessage())
	tab.fillField("[name=method]", "unlock").fillField("[name=timeout]", "5m").activateControl("Send command")
	door.reportProgress(door.ack(door.nextMessage()), `{"turned":40}`)
	tab.waitForText(".outcome", "The device has the command", `"turned": 40`).saveScreenshots("call-form-progress").
		waitUntil("() => document.querySelector('.calls').innerText.match(/Running/g)?.length === 2")

	g.kill()
	tab.waitForText(".outcome", "It may have run").assertPrimaryAction("Retry safely").
		waitForText(".feed", "These rows may be out of date").saveScreenshots("call-form-outage")
	g = g.restart()
	tab.waitForText(".calls td", "Record lost", "Gateway unavailable").
		waitUntil("() => !document.querySelector('.calls').innerText.includes('Running')")
	tab.activateControl("Retry safely").waitForText(".outcome", "It may have run", "HTTP 503").
		assertPrimaryAction("Retry safely")
	g.get("/calls").assertStatus(http.StatusOK, "calls.#.method", `["unlock"]`)
}

func TestConsoleFollowsPersistentCommands(t *testing.T) {
	g := startGateway(t, "")
	g.registerDevices("valve")
	proxy := g.startLossyProxy()
	tab := proxy.signInToConsole().navigateTo("#/device?id=valve").fillField("[name=method]", "open").
		toggleCheckbox("[name=persistent]").setOption("[name=notBefore]", "2020-01-01T00:00").
		activateControl("Send command").waitForCount("[name=notBefore]:invalid", 1)
	notBefore := tab.evaluateScript("() => new Date(Date.now() + 48 * 3_600_000).toISOString().slice(0, 16)")
	tab.setOption("[name=notBefore]", notBefore).activateControl("Send command").
		waitForText(".outcome", "Queued", "deferred until", "HTTP 202").waitForText(".calls td", "Deferred").
		saveScreenshots("call-form-deferred").reload().waitForText(".outcome", "deferred until")
	g.get("/calls").assertStatus(http.StatusOK, "calls.#", "1")
	g.delete("/calls?device=valve").assertStatus(http.StatusOK, "cancelled", "1")
	tab.waitForText(".outcome", "Not sent", "cancelled")

	// The command has failed by the time that the form learns of it.
	proxy.dropResponses("", "")
	tab.setOption("[name=notBefore]", "").fillField("[name=timeout]", "1ms").activateControl("Send command").
		waitForText(".outcome", "the answer was lost")
	g.waitForField("/calls?state=failed", "calls.#", "1")
	proxy.dropResponses(http.MethodGet, "/calls")
	tab.activateControl("Retry safely").waitForText(".outcome", "Not sent", "expired before it could be sent")
	proxy.restore()

	tab.fillField("[name=timeout]", "1h").activateControl("Send command").waitForText(".outcome", "Queued").
		waitForText(".calls td", "Not sent yet")
	valve := g.connectDevice("valve", 1)
	command := valve.ack(valve.nextMessage())
	tab.waitForText(".outcome", "The device has the command").waitForText(".calls td", "Running", "Acknowledged")
	valve.reply(command, `{"error":"stuck"}`)
	tab.waitForText(".outcome", "answered with an error", "stuck")
}

func TestConsoleSendsBinaryParamsAndOffersRecentMethods(t *testing.T) {
	f := startBundledFixture(t, "")
	meter := f.addRawDevice("meter")
	earlier := f.postAsync("/twoway/meter?method=calibrate", "x")
	meter.replyRaw(meter.nextRawCommand("calibrate", "x"), "")
	earlier.wait().assertStatus(http.StatusOK)
	tab := f.signInToConsole().navigateTo("#/device?id=meter").waitForCount("datalist [value=calibrate]", 1).
		activateControl("calibrate").setOption("[name=paramsFormat]", "hex").fillField("[name=params]", "1 ff").
		activateControl("Send command").waitForText(".error-text", "Not hex")
	tab.fillField("[name=params]", "0x00, ff:20").activateControl("Send command")
	meter.replyRaw(meter.nextRawCommand("calibrate", "\x00\xff "), "\x01\x02")
	tab.waitForText(".outcome pre", "01 02").waitForText(".curl pre", `"paramsBase64":"AP8g"`)
}
