package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestConsoleFilesArePublicAndShadowNoRoutes(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	anonymous := g.withAPIKey("")
	for path, contentType := range map[string]string{
		"/":                        "text/html",
		"/console/main.js":         "javascript",
		"/console/styles/base.css": "text/css",
	} {
		header := anonymous.get(path).assertStatus(http.StatusOK).header
		if !strings.Contains(header.Get("Content-Type"), contentType) {
			t.Errorf("Content-Type of %s is %s", path, header.Get("Content-Type"))
		}
		for _, directive := range []string{
			"default-src 'none'",
			"script-src 'self';",
			"style-src 'self';",
			"frame-ancestors 'none'",
			"require-trusted-types-for 'script'",
		} {
			if !strings.Contains(header.Get("Content-Security-Policy"), directive) {
				t.Errorf("Content-Security-Policy of %s lacks %s", path, directive)
			}
		}
		anonymous.get(path, "If-None-Match", header.Get("ETag")).assertStatus(http.StatusNotModified)
	}
	for _, path := range []string{"/device", "/console/", "/console/lib", "/console/none.js"} {
		g.get(path).assertStatus(http.StatusNotFound, "code", "not_found")
	}
	g.post("/", "{}").assertStatus(http.StatusNotFound, "code", "not_found")
	anonymous.get("/console/whoami").assertReply("null\n")
	g.withNewKey(`{"name":"app","role":"caller","devices":["a*"]}`).get("/console/whoami").
		assertReply(`{"name":"app","role":"caller","devices":["a*"]}` + "\n")
}

func TestConsoleInDemoNeedsNoKeyAndFitsNarrowViewport(t *testing.T) {
	g := startDemo(t, "TMPDIR="+t.TempDir())
	tab := openConsole(t, g.url).waitForText(".tile strong", "43").runActions(chromedp.EmulateViewport(360, 740))
	const fitsViewport = "() => document.documentElement.scrollWidth <= 360"
	tab.waitUntil(fitsViewport).activateControl("Devices").activateControl("lamp-1").fillField("[name=method]", "toggle").
		pressKeys(kb.Enter).waitForText(".outcome", "The device replied", `"on": true`).waitUntil(fitsViewport)
	if curl := tab.getText(".curl pre"); strings.Contains(curl, "Authorization") {
		t.Errorf("the demo's curl command has an Authorization header: %s", curl)
	}
	tab.activateControl("Calls").waitForText("td", "toggle").waitUntil(fitsViewport).activateControl("More").
		activateControl("Limits").waitForCount(".limit", 7).waitUntil(fitsViewport).
		activateControl("Devices").waitForCount("tbody tr", 44).
		waitUntil(fitsViewport)
}

func TestConsoleReflectsKeyPermissionsAndRevocation(t *testing.T) {
	g := startGateway(t, "")
	g.registerDevices("pump-1", "door-1")
	viewer := g.withNewKey(`{"name":"wall","role":"viewer"}`)
	caller := g.withNewKey(`{"name":"app","role":"caller","devices":["pump-*"]}`)
	tab := openConsole(t, g.url, "401", "403")
	tab.fillField("input", "not a kéy ✓").pressKeys(kb.Enter).waitForText(".error-text", "not valid")

	tab.signIn(viewer.key).waitForCount(".plot", 4).navigateTo("#/limits").waitForCount("input[readonly]", 7).
		waitForCount("main button", 0)
	tab.navigateTo("#/devices").waitForCount("tbody tr", 2).waitForCount("a[href='#/import']", 0).
		activateControl("door-1").waitForText(".notice", "It has not connected").waitForCount("form", 0)
	tab.runActions(chromedp.Reload()).waitForText(".account", "wall")
	exposedText := tab.evaluateScript(
		"() => location.href + document.cookie + JSON.stringify(localStorage) + document.body.outerHTML")
	if strings.Contains(exposedText, viewer.key) {
		t.Errorf("the API key leaked into the URL, cookies, localStorage or DOM: %s", exposedText)
	}

	tab.activateControl("Sign out").waitUntil("() => sessionStorage.length === 0").signIn(caller.key).
		waitForText(".notice", "No diagnosis")
	tab.navigateTo("#/overview").waitForText(".notice", "only some devices").waitForCount(".plot", 1)
	tab.navigateTo("#/devices").waitForCount("tbody tr", 1).activateControl("pump-1").waitForCount("form", 1)
	g.delete("/keys/app").assertStatus(http.StatusNoContent)
	tab.waitForText(".signin", "no longer valid").waitUntil("() => sessionStorage.length === 0")
}

func TestConsoleEscapesMarkup(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)><b>'&amp;%41?`
	g := startGateway(t, "")
	const definition = `{"id":%[1]q,"token":%[2]q,"name":"name %[1]s","labels":{%[1]q:"label %[1]s"}}`
	g.post("/devices", fmt.Sprintf(definition, markup, getToken(markup))).assertStatus(http.StatusOK)
	device := g.connectDevice(markup, 1)
	device.subscribe("refused/"+markup, 0)
	const injected = "main img, main b:not(.legend b)"

	tab := g.signInToConsole("502").navigateTo("#/devices").waitForText("td", "name "+markup, "label "+markup).
		waitForCount(injected, 0)
	tab.activateControl(markup).waitForText("h1", markup).waitForText(".diagnostics", "refused/"+markup).
		waitForText(".badge", "Live")
	device.publish(newMessage("devices/"+markup+"/topic "+markup, "payload "+markup))
	tab.waitForText(".packets", "topic "+markup, "payload "+markup)
	for _, reply := range []string{"reply " + markup, fmt.Sprintf(`{"error":"error %s"}`, markup)} {
		tab.fillField("[name=method]", "method "+markup).activateControl("Send command")
		device.reply(device.ack(device.nextMessage()), reply)
		tab.waitForText(".outcome pre", strings.TrimSuffix(strings.TrimPrefix(reply, `{"error":`), "}")).
			waitForCount(injected, 0)
	}
	tab.navigateTo("#/calls").activateControl("method "+markup).waitForText(".record pre", "error "+markup).
		waitForCount(injected, 0)
	tab.navigateTo("#/overview").waitForText(".shortlist", "method "+markup).waitForCount(injected, 0)
}

func TestConsoleFindsAndDiagnosesUnsubscribedDevice(t *testing.T) {
	g := startGateway(t, "")
	var devices []string
	for i := range 120 {
		id := fmt.Sprintf("pump-%03d", i)
		devices = append(devices,
			fmt.Sprintf(`{"id":%q,"token":%q,"labels":{"site":"site-%d","row":"%d"}}`, id, getToken(id), i%3, i%2))
	}
	g.post("/devices", "["+strings.Join(devices, ",")+"]").assertStatus(http.StatusOK)
	unsubscribed := connectMQTT(t, g.mqtt, withUsername(getToken("pump-077")))
	unsubscribed.subscribe("devices/pump-77/rpc/request/+", 1)

	tab := g.signInToConsole().activateControl("Devices").waitForCount("tbody tr", 50).activateControl("Next").
		waitForText("footer", "51 to 100").activateControl("Next").waitForCount("tbody tr", 20).activateControl("Previous").
		waitForText("td", "pump-050")
	// pressKeys sends the text as a separate event from keydown, so the page cannot suppress it.
	must(chromedp.Call(tab.ctx, input.DispatchKeyEvent,
		input.DispatchKeyEventParams{Type: kb.KeyDown, Key: "/", Text: "/"}))
	tab.pressKeys("pump-11").waitForCount("tbody tr", 10).fillField("[name=label]", "site:site-0, row:1").
		waitForCount("tbody tr", 2).waitForText("td", "pump-111", "pump-117")
	tab.runActions(chromedp.Reload()).waitForCount("tbody tr", 2).fillField("[name=label]", "site").
		waitForText(".empty", "name:value")
	tab.activateControl("Devices").waitForCount("tbody tr", 50).setOption("select", "not_subscribed").
		waitForCount("tbody tr", 1).waitForText("td", "Not subscribed").activateControl("pump-077")
	tab.waitForText(".notice", "not listening", "devices/pump-077/rpc/request/").
		waitForText(".diagnostics", "devices/pump-77/rpc/request/+").waitForText(".badge", "Live")
	unsubscribed.mustSubscribe("devices/pump-077/rpc/request/+", 1)
	tab.waitForText(".notice", "Reachable").waitForText(".packets", "SUBSCRIBE")
	unsubscribed.close()
	tab.waitForText(".badge", "Disconnected")
	tab.navigateTo("#/device?id="+url.QueryEscape("..")).waitForText(".notice", "cannot put this id")
}

func TestConsolePreservesFocusWhenListUpdates(t *testing.T) {
	g := startGateway(t, "")
	g.post("/devices", `{"id":"door","labels":{"site":"berlin"}}`).assertStatus(http.StatusOK)
	g.registerDevices("pump")
	tab := g.signInToConsole().activateControl("Devices").waitForCount("tbody tr", 2).
		runActions(chromedp.Focus(chromedp.CSS("select"))).pressKeys(kb.Tab+kb.Tab).waitForText("a:focus", "pump")
	g.registerDevices("fan")
	g.connectDevice("pump", 1).serveCommands(echoPayload)
	tab.waitForText("td", "fan", "Online").pressKeys(kb.Enter).waitForText("h1", "pump").
		fillField("[name=method]", "start").fillField("[name=params]", "42")
	tab.runActions(chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(kb.ModifierCtrl))).
		waitForText(".outcome", "The device replied", "42")
}

func TestConsoleReportsUnavailableBroker(t *testing.T) {
	g := launchGateway(t, "", "--broker", "mqtt://"+findFreeAddress())
	g.registerDevices("pump")
	g.signInToConsole().activateControl("Devices").waitForText("td", "Unavailable").activateControl("pump").
		waitForText(".notice", "cannot tell how it is", "broker")
}

func TestConsoleImportsWithPreviewAndExports(t *testing.T) {
	g := startGateway(t, "")
	g.registerDevices("old")
	tab := g.signInToConsole("400").activateControl("Devices").activateControl("Import")
	tab.uploadFile("twice.csv", "id\nsame\nsame\n")
	tab.waitForText(".notice", "twice.csv cannot be imported", "row")
	tab.uploadFile("site.csv",
		"Device ID,Access Token,Name,Colour\n007,,Bond,red\n'=1*2,,Sum,red\na;'@b,,Inner,red\nold,,Renamed,red\n")
	tab.waitForText(".notice", "ready to import").waitForText("dd", "3", "1", "Colour")
	g.get("/devices").assertStatus(http.StatusOK, "devices.#", "1")

	tab.activateControl("Import 4 devices").waitForText(".notice", "3 tokens generated").navigateTo("#/limits").
		navigateTo("#/import").activateControl("Download tokens")
	tokens := tab.waitForDownload("tokens.csv")
	for _, cell := range []string{`"007"`, `"'=1*2"`, `"a;'@b"`} {
		_, rest, found := strings.Cut(tokens, "\n"+cell+`,"`)
		if !found {
			t.Fatalf("%s is not in %s", cell, tokens)
		}
		token, _, _ := strings.Cut(rest, `"`)
		connectMQTT(t, g.mqtt, withUsername(token))
	}
	g.post("/devices?dryRun=true", tokens, "Content-Type", "text/csv").
		assertStatus(http.StatusOK, "created", "0", "unchanged", "3")
	tab.activateControl("Done").waitForCount("tbody tr", 4).navigateTo("#/import").waitForCount(".notice", 0)

	tab.navigateTo("#/devices?q=renamed").activateControl("Export")
	file := tab.waitForDownload("devices.csv")
	if !strings.Contains(file, "Renamed") || strings.Contains(file, "Bond") {
		t.Errorf("the export does not match the filter: %s", file)
	}
}

func TestConsolePatchesOnlyEditedLimits(t *testing.T) {
	g := startGateway(t, "")
	tab := g.signInToConsole("400").activateControl("Limits").fillField("[name=device]", "0").pressKeys(kb.Enter).
		waitForText(".field-error", "device")
	g.patch("/limits", `{"global":77}`).assertStatus(http.StatusOK)
	tab.fillField("[name=device]", "2").fillField("[name=bytes]", "64MiB").
		activateAndWaitForText("Save changes", ".toast", "Saved")
	g.get("/limits").
		assertStatus(http.StatusOK, "[device,global,bytes]", "[2,77,67108864]", "overrides", `["bytes","device","global"]`)
	tab.activateControl("Reset device").waitForCount(".limit .badge", 2)
	g.get("/limits").assertStatus(http.StatusOK, "bytes", "67108864", "device", "4")
}

func TestConsolePlotsCallMetrics(t *testing.T) {
	g := startGateway(t, "")
	device := g.addDevice("pump", 1)
	tab := g.signInToConsole().setOption("select", "15").waitForText(".tile", "0 calls in") // of the last 15 minutes
	slow := g.postAsync("/twoway/pump", `{"method":"slow","timeout":"5m"}`)
	command := device.ack(device.nextMessage())
	tab.waitForText("[aria-label='Permits in use'] .key", "In flight\n1")
	device.reply(command, "{}")
	slow.wait().assertStatus(http.StatusOK)
	tab.waitForText(".tile", "1 call in") // if both calls shared a sample, the median would be plotted at 0
	g.post("/twoway/pump", `{"method":"lost","timeout":"1ms"}`).assertStatus(http.StatusGatewayTimeout)
	tab.waitForText(".tile", "2 calls in", "50%").waitForText(".shortlist", "lost")
	tab.waitUntil(`() => [...document.querySelectorAll('.plot .first .line, .plot .failure .line')]
		.filter((line) => /\d,\d{1,3}\b/.test(line.getAttribute('d'))).length === 4`)

	actual := tab.evaluateScript(`async () => {
		const { estimateQuantile, computeDelta } = await import('./console/lib/monitor.js');
		const status = (calls, ...nodes) => ({
			nodes: nodes.map((node) => ({ node })),
			totals: { calls, failed: 0, latency: { counts: [calls] } },
		});
		return JSON.stringify([
			estimateQuantile(0.5, [1, 2, 4], [1, 0, 3]), estimateQuantile(0.5, [1], [0]),
			computeDelta(status(5, 'a'), status(9, 'a'), 1).calls,
			computeDelta(status(5, 'a'), status(2, 'a'), 1),
			computeDelta(status(5, 'a'), status(900, 'a', 'b'), 1),
		].map((value) => value && Math.round(value)));
	}`)
	if expected := "[3000,null,4,null,null]"; actual != expected {
		t.Errorf("result is %s, expected %s: a restart or a new node must produce a gap", actual, expected)
	}
}

func TestConsoleUsesOneEventStreamAndReconnects(t *testing.T) {
	address := findFreeAddress()
	g := startGateway(t, "events: {maxStreams: 1}", "--http", address)
	g.registerDevices("pump")
	waitForStreamRelease := func() {
		waitUntil(t, "the console has released the only event stream", func() bool {
			response, err := g.openRequest(t.Context(), http.MethodGet, "/events", "")
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = response.Body.Close() }()
			return response.StatusCode == http.StatusOK
		})
	}
	const setHidden = `(hidden) => {
		Object.defineProperty(document, 'hidden', { value: hidden === 'true', configurable: true });
		document.dispatchEvent(new Event('visibilitychange'));
	}`
	tab := g.signInToConsole("429", "net::ERR_", "503")
	for range 4 { // more navigations than the browser's connection limit
		tab.navigateTo("#/device?id=pump").waitForText(".badge", "Live").navigateTo("#/calls").waitForText(".badge", "Live")
	}
	tab.evaluateScript(setHidden, "true")
	waitForStreamRelease()
	g.post("/twoway/pump", `{"method":"unseen"}`).assertStatus(http.StatusConflict)
	tab.evaluateScript(setHidden, "false")
	tab.waitForText("td", "unseen", "Not sent")

	g.kill()
	tab.waitForText(".badge", "Reconnecting").waitForText(".outage", "does not answer")
	g = g.restart()
	tab.waitForText(".badge", "Live").waitForCount(".outage:empty", 1)
	g.post("/twoway/pump", `{"method":"afterwards"}`).assertStatus(http.StatusConflict)
	tab.waitForText("td", "afterwards").activateControl("Sign out")
	waitForStreamRelease()
}

func TestConsoleShowsLatestCallsUnderLoad(t *testing.T) {
	g := startGateway(t, "")
	g.addDevice("pump", 0).serveCommands(echoPayload)
	tab := g.signInToConsole().activateControl("Calls").waitForText(".badge", "Live")
	var batch strings.Builder
	for i := range 3000 {
		batch.WriteString(`{"device":"pump","method":"call-` + strconv.Itoa(i) + `"}`)
	}
	g.post("/batch", batch.String()).assertStatus(http.StatusOK)
	tab.waitForText("td", "call-2999").waitForCount("tbody tr", 50).activateControl("Pause").
		waitForText(".badge", "Paused")
	g.post("/twoway/pump", `{"method":"meanwhile","params":12345678901234567890}`).assertStatus(http.StatusOK)
	tab.activateControl("Resume").activateControl("meanwhile").waitForText(".record pre", "12345678901234567890").
		goBack()
	g.post("/twoway/nobody", `{"method":"astray"}`).assertStatus(http.StatusNotFound)
	tab.selectOption("F").waitForCount("tbody tr", 1).waitForText("td", "astray", "Unknown device")
}
