package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

// saveShownToken returns the token in the dialog for a secret, and closes the dialog.
func (tab *browserTab) saveShownToken() string {
	tab.t.Helper()
	token := tab.waitForCount(".secret code", 1).getText(".secret code")
	tab.toggleCheckbox("[name=isSaved]").activateControl("Done").waitForCount("dialog", 0)
	return token
}

func TestConsoleAddsEditsRotatesAndDeletesDevice(t *testing.T) {
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		f.registerDevices("taken")
		tab := f.signInToConsole("400", "404").activateControl("Devices").activateControl("Add device")
		tab.fillField("[name=id]", "taken").pressKeys(kb.Enter).waitForText(".field-error", "exists")
		tab.fillField("[name=id]", "door-1").fillField("[name=profile]", "nativ").pressKeys(kb.Enter).
			waitForCount("[name=profile][aria-invalid]", 1).saveScreenshots("device-add")
		tab.fillField("[name=profile]", "native").fillField("[name=labels]", "site: berlin\nfloor: 2").
			activateControl("Add the device")
		oldToken := tab.saveShownToken()
		tab.waitForText("h1", "door-1").waitForText(".label", "berlin")

		tab.activateControl("Edit").fillField("[name=name]", "Mine").fillField("[name=labels]", "site: bonn")
		f.patch("/devices/door-1", `{"name":"Theirs","maxInFlight":2,"labels":{"row":"7"}}`).assertStatus(http.StatusOK)
		tab.activateControl("Save changes").waitForText(".field-error", "changed to “Theirs”")
		f.get("/devices/door-1").assertStatus(http.StatusOK, "name", "Theirs", "labels.site", "berlin")
		tab.activateControl("Save changes").waitForText(".about", "Mine")
		f.get("/devices/door-1").assertStatus(http.StatusOK, "maxInFlight", "2", "labels", `{"row":"7","site":"bonn"}`)

		tab.activateControl("Rotate token").waitForText("dialog", "1 device").saveScreenshots("device-rotate").
			activateControl("Replace the token")
		newToken := tab.saveShownToken()
		tab.waitForText(".facts", "works until")
		for _, token := range []string{oldToken, newToken} {
			connectMQTT(t, f.mqtt, withUsername(token))
		}

		tab.activateControl("Edit").toggleCheckbox("[name=disabled]").activateControl("Save changes").
			waitForText(".notice", "Disabled")
		tab.activateControl("Delete").waitForText("dialog", "1 device").activateControl("Delete the device").
			waitForText("h1", "Devices").waitForCount("tbody tr", 1)
		tab.navigateTo("#/device?id=door-1").waitForText(".notice", "No device has this id")
	})
}

func TestConsoleSetsAndRemovesSASKeys(t *testing.T) {
	g := startGateway(t, "")
	tab := g.signInToConsole("400").activateControl("Devices").activateControl("Add device").fillField("[name=id]", "hub")
	tab.activateControl("Azure IoT Hub").fillField("[name=sasKeys]", "not base64").activateControl("Add the device").
		waitForCount("[name=sasKeys][aria-invalid]", 1)
	tab.fillField("[name=sasKeys]", "YWJj\nZGVm").activateControl("Add the device").waitForText("h1", "hub")
	tab.activateControl("Edit").fillField("[name=name]", "Hub").pressKeys(kb.Enter).waitForText(".about", "Hub")
	g.get("/devices/hub").assertStatus(http.StatusOK, "profile", "azure", "sasKeyCount", "2")
	tab.activateControl("Edit").activateControl("Azure IoT Hub").toggleCheckbox("[name=removeSASKeys]").
		saveScreenshots("device-edit").activateControl("Save changes").waitForCount("dialog", 0)
	g.get("/devices/hub").assertStatus(http.StatusOK, "sasKeyCount", "")
}

func TestConsoleDeviceChangesSurviveLostResponses(t *testing.T) {
	g := startGateway(t, "")
	proxy := g.startLossyProxy()
	tab := proxy.signInToConsole("404").activateControl("Devices").activateControl("Add device")
	loseResponse := func(method, label string) {
		proxy.dropResponses(method, "/devices")
		tab.activateControl(label).waitForText("dialog .notice", "may have happened")
		proxy.restore()
	}
	tab.fillField("[name=id]", "door")
	loseResponse(http.MethodPost, "Add the device")
	connectMQTT(t, g.mqtt, withUsername(tab.activateControl("Add the device").saveShownToken()))

	tab.activateControl("Edit").fillField("[name=name]", "Gate")
	loseResponse(http.MethodPatch, "Save changes")
	tab.activateControl("Save changes").waitForCount("dialog", 0).waitForText(".about", "Gate")

	tab.activateControl("Rotate token").setOption("[name=grace]", "")
	loseResponse(http.MethodPost, "Replace the token")
	tab.activateControl("Cancel").waitForText("dialog", "may have this token")
	connectMQTT(t, g.mqtt, withUsername(tab.saveShownToken()))

	proxy.dropResponses(http.MethodDelete, "/devices")
	tab.activateControl("Delete").activateControl("Delete the device").waitForText(".empty", "no devices yet")
}

func TestConsoleCancelsQueuedCommands(t *testing.T) {
	runOnNodeAndCluster(t, "", func(_ *testing.T, f *brokerFixture) {
		f.registerDevices("door")
		for _, method := range []string{"first", "second", "third"} {
			f.post("/twoway/door", fmt.Sprintf(`{"method":%q,"persistent":true}`, method)).assertStatus(http.StatusAccepted)
		}
		tab := f.signInToConsole().navigateTo("#/device?id=door").waitForCount(".queue tbody tr", 3).
			waitForText(".facts", "3 open commands").saveScreenshots("device-queue")
		tab.evaluateScript("() => document.querySelector('.queue button').click()")
		tab.waitForText("dialog", "third").evaluateScript("() => document.querySelector('dialog .danger').click()")
		tab.waitForCount(".queue tbody tr", 2).waitForCount("dialog", 0)
		f.get("/calls?state=cancelled").assertStatus(http.StatusOK, "calls.#.method", `["third"]`)

		tab.activateControl("Cancel all").waitForText("dialog", "2 queued commands", "1 device").
			activateControl("Cancel the commands").waitForCount(".queue tbody tr", 0)
		f.get("/calls?state=cancelled").assertStatus(http.StatusOK, "calls.#", "3")
	})
}

func TestConsoleHidesDeviceControlsFromViewer(t *testing.T) {
	g := startGateway(t, "")
	g.post("/devices", `{"id":"door","labels":{"site":"berlin"}}`).assertStatus(http.StatusOK)
	g.post("/twoway/door", `{"method":"unlock","persistent":true}`).assertStatus(http.StatusAccepted)
	const hasNoControl = `() => ![...document.querySelectorAll('main :is(a, button)')]
		.some((e) => e.checkVisibility() && /Add|Import|Run a job|Edit|Rotate|Delete|Cancel/.test(e.textContent))`
	g.withNewKey(`{"name":"wall","role":"viewer"}`).signInToConsole().navigateTo("#/devices?label=site:berlin").
		waitForCount("tbody tr", 1).waitUntil(hasNoControl).activateControl("door").waitForText(".queue", "unlock").
		waitForText(".notice", "not connected").waitUntil(hasNoControl)
}

func TestConsoleShowsHistoryWithOmissionsAcrossRestart(t *testing.T) {
	g := startGateway(t, "history: {maxRate: 0}", "--http", findFreeAddress())
	device := g.addDevice("door", 1)
	device.serveCommands(echoPayload)
	g.post("/twoway/door", `{"method":"omitted"}`).assertStatus(http.StatusOK)
	g.post("/twoway/door", `{"method":"<b>keyed"}`, "Idempotency-Key", "1").assertStatus(http.StatusOK)
	tryMQTT(t, g.mqtt, withUsername("door"), withPassword("wrong"))
	device.close()
	tab := g.signInToConsole("net::ERR_", "503").navigateTo("#/device?id=door").
		waitForText(".notice", "Left out of this page: 1 call").
		waitForText(".timeline li", "Connected", "<b>keyed", "Login failed", "without a DISCONNECT").
		waitForText(".notice", "Check its power").saveScreenshots("device-history")
	for range 13 {
		g.connectDevice("door", 1).close()
	}
	// The history is written asynchronously, and the cursor of a partial one would start the second page too late.
	g.waitForField("/devices/door/history", "entries.#", "30")
	tab.reload().activateControl("Next").waitForText("footer", "Page 2").reload().waitForText("footer", "Page 2").
		waitForText(".timeline li", "<b>keyed")

	g.stop()
	tab.waitForText(".notice", "No diagnosis").waitForText("[aria-label='Queued commands']", "Unknown").
		waitForCount(".timeline li", 0)
	g.restart()
	tab.waitForText(".timeline li", "<b>keyed").waitForText(".badge", "Disconnected")
}

func TestConsoleStatesWhyACommandWouldNotBeSent(t *testing.T) {
	g := startGateway(t, "shutdownGrace: 5m\nlimits: {device: 1, global: 1}")
	pump := g.addDevice("pump", 1)
	g.addDevice("fan", 1)
	g.registerDevices("typo")
	typo := connectMQTT(t, g.mqtt, withUsername(getToken("typo")))
	typo.subscribe("device/typo/rpc/request/+", 1)
	typo.close()
	tab := g.signInToConsole("net::ERR_", "503").navigateTo("#/device?id=typo").
		waitForText(".notice", "A subscription was refused")
	if text := tab.getText(".notice"); strings.Contains(text, "power") || strings.Contains(text, "waitForDevice") {
		t.Errorf("the notice is %q", text)
	}

	tab.navigateTo("#/device?id=pump").waitForText(".notice", "Reachable").waitForText(".badge", "Live")
	waitUntil(t, "a large packet is marked as truncated", func() bool {
		pump.publish(newMessage("devices/pump/log", strings.Repeat("x", 20_000)))
		return strings.Contains(tab.getText(".packets"), "Truncated, from 19.5 KiB")
	})
	tab.activateControl("devices/pump/log").waitForText("dialog", "Truncated payload").pressKeys(kb.Escape)

	call := g.postAsync("/twoway/pump", `{"method":"slow","timeout":"5m"}`)
	command := pump.ack(pump.nextMessage())
	tab.waitForText(".notice", "All of its permits are in use").navigateTo("#/device?id=fan").
		waitForText(".notice", "1 command in flight, and a limit of 1")
	pump.reply(command, "{}")
	call.wait().assertStatus(http.StatusOK)
	tab.waitForText(".notice", "Reachable")

	endDrain := g.startDrain("pump", pump)
	tab.waitForText(".notice", "Not reachable during the shutdown").waitForText(".badge", "Unavailable")
	endDrain()
}

func TestConsoleDeviceListKeepsItsStateAndFits(t *testing.T) {
	g := startGateway(t, "")
	var file strings.Builder
	file.WriteString("id,name,label.site,label.note\n")
	for i := range 120 {
		fmt.Fprintf(&file, "shellyplus1pm-a8032ab1%04d,Pump %d,berlin,\n", i, i)
	}
	fmt.Fprintf(&file, "%s,%s,\" a, b:c\",%s\n", strings.Repeat("L", 128), strings.Repeat("n", 200),
		strings.Repeat("w", 256))
	g.post("/devices", file.String()).assertStatus(http.StatusOK)
	tab := g.signInToConsole().activateControl("Devices").waitForCount("tbody tr", 50).saveScreenshots("devices-long")
	const isUncut = `() => document.documentElement.scrollWidth <= innerWidth &&
		[...document.querySelectorAll('td')].every((cell) => cell.scrollWidth <= cell.clientWidth + 1)`
	for _, width := range []int{390, 840, 900, 1030, 1920, 1280} {
		tab.setViewport(width).waitUntil(isUncut)
	}
	tab.evaluateScript("() => document.querySelectorAll('a.label')[1].click()")
	tab.waitForCount("tbody tr", 1)

	const secondPage = "Devices 51 to 100"
	tab.fillField("[name=label]", "site: berlin").waitForCount("tbody tr", 50).
		waitForCount("a[href='#/new-job?label=site%3A+berlin']", 1).waitForText(".toolbar", "Run a job on these devices").
		saveScreenshots("devices")
	tab.activateControl("Next").waitForText("footer", secondPage).
		waitUntil("() => document.querySelector('tbody tr').getBoundingClientRect().top > 0")
	tab.reload().waitForText("footer", secondPage)
	const id = "shellyplus1pm-a8032ab10095"
	const isFocusedAndVisible = `(id) => document.activeElement.textContent === id && scrollY > 0 &&
		document.activeElement.getBoundingClientRect().top < innerHeight`
	tab.activateControl(id).waitForText("h1", id).goBack().waitUntil(isFocusedAndVisible, id)
	tab.activateControl(id).activateControl("← Devices").waitUntil(isFocusedAndVisible, id).
		waitUntil("() => document.querySelector('[name=label]').value === 'site: berlin'")
	tab.activateControl("Previous").waitForText("footer", "Devices 1 to 50")
}
