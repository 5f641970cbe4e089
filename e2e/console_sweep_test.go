package e2e

import (
	_ "embed"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/mochi-mqtt/server/v2/packets"
)

//go:embed testdata/console_audit.js
var auditScript string

//go:embed testdata/console_tab_order.js
var tabOrderScript string

// sweepWidths include the narrowest width of each layout, of which the stylesheets have three.
var sweepWidths = []int{390, 832, 1024, 1920}

// A screen is a page of the console with data on it.
type screen struct {
	hash        string
	loadedTexts []string // what the page shows once it has loaded
	isAdminOnly bool
	// The labels of the controls that change something, by the lowest role that sees them.
	callerControls, adminControls []string
	// dialogControls open a dialog.
	dialogControls []string
}

func (s screen) getPath() string {
	path, _, _ := strings.Cut(s.hash, "?")
	return path
}

// createScreens gives every page data with long text. The calls and jobs belong to caller.
func createScreens(g, caller *gateway) []screen {
	g.t.Helper()
	const offlineID = "shellyplus1pm-a8032ab10001"
	longID := "pump-" + strings.Repeat("0123456789abcdef", 7)
	longName := "name_" + strings.Repeat("x", 100)
	g.post("/devices", fmt.Sprintf(`[{"id":%q,"token":%q,"name":%q,"labels":{"site":"berlin",%[3]q:%[3]q}},
		{"id":%q,"name":"Hall light","labels":{"site":"berlin"}}]`, longID, getToken(longID), longName, offlineID)).
		assertStatus(http.StatusOK)
	g.connectDevice(longID, 1).serveCommands(func(*packets.Packet) string { return `{"error":"` + longName + `"}` })
	callID := caller.post("/twoway/"+longID, fmt.Sprintf(`{"method":%q}`, longName)).
		assertStatus(http.StatusBadGateway).getTransactionID()
	caller.postPersistent(offlineID, "switchOn", "")
	job := fmt.Sprintf(`"labels":{"site":"berlin"},"method":%q,"timeout":"5m"`, longName)
	jobID := caller.post("/jobs", fmt.Sprintf(`{"name":%q,%s,"maxFailurePercent":100}`, longName, job)).
		assertStatus(http.StatusCreated).getField("id")
	g.waitForField("/jobs/"+jobID, "counts.failed", "1")
	caller.post("/schedules", fmt.Sprintf(`{"name":%q,"cron":%q,"job":{%s}}`, longName, onLeapDay, job)).
		assertStatus(http.StatusCreated)
	g.withNewKey(fmt.Sprintf(`{"name":%q,"role":"caller","devices":[%q],"labels":{"site":%[1]q},"methods":["get*"],
		"rate":50,"expiresAt":"2999-01-01T00:00:00Z"}`, longName, longID))
	endpoint := fmt.Sprintf(`"name":%q,"url":"http://127.0.0.1:1/%[1]s"`, longName)
	g.post("/webhooks", fmt.Sprintf(`{%s,"devices":[%q]}`, endpoint, longID)).assertStatus(http.StatusCreated)
	g.post("/handlers", fmt.Sprintf(`{%s,"methods":[%q]}`, endpoint, longName)).assertStatus(http.StatusCreated)

	rowControls := []string{"Edit " + longName, "Rotate " + longName, "Delete " + longName}
	deviceControls := []string{"Edit", "Rotate token", "Delete"}
	return []screen{
		{hash: "#/overview", loadedTexts: []string{offlineID, longID}},
		{
			hash: "#/devices", loadedTexts: []string{longID},
			adminControls: []string{"Add device", "Import"}, dialogControls: []string{"Add device"},
		},
		{
			hash: "#/device?id=" + longID, loadedTexts: []string{"Online", "Device error"},
			callerControls: []string{"Send command"}, adminControls: deviceControls, dialogControls: deviceControls,
		},
		{
			hash: "#/device?id=" + offlineID, loadedTexts: []string{"Never connected", "switchOn"},
			callerControls: []string{"Cancel all"}, dialogControls: []string{"Cancel all"},
		},
		{hash: "#/import", loadedTexts: []string{"Import devices"}},
		{hash: "#/calls", loadedTexts: []string{longID, "switchOn"}},
		{hash: "#/call?id=" + callID, loadedTexts: []string{longID}},
		{hash: "#/jobs", loadedTexts: []string{longName}, callerControls: []string{"New job"}},
		{hash: "#/job?id=" + jobID, loadedTexts: []string{longID}, callerControls: []string{"Pause"}},
		{hash: "#/new-job", loadedTexts: []string{"New job"}, callerControls: []string{"Preview"}},
		{hash: "#/schedules", loadedTexts: []string{longName}, callerControls: []string{"New schedule"}},
		{
			hash: "#/schedule?name=" + longName, loadedTexts: []string{onLeapDay},
			callerControls: []string{"Edit", "Pause", "Delete"}, dialogControls: []string{"Delete"},
		},
		{hash: "#/edit-schedule", loadedTexts: []string{"New schedule"}, callerControls: []string{"Preview"}},
		{hash: "#/limits", loadedTexts: []string{"deviceQueue"}, adminControls: []string{"Save changes"}},
		{
			hash: "#/keys", loadedTexts: []string{longName}, isAdminOnly: true,
			adminControls: []string{"New key"}, dialogControls: append([]string{"New key"}, rowControls...),
		},
		{
			hash: "#/webhooks", loadedTexts: []string{longName}, isAdminOnly: true,
			adminControls: []string{"New webhook"}, dialogControls: []string{"New webhook"},
		},
		{
			hash: "#/handlers", loadedTexts: []string{longName}, isAdminOnly: true,
			adminControls: []string{"New handler"}, dialogControls: []string{"New handler", "Test " + longName},
		},
	}
}

// auditScreen checks the page, or the dialog above it, at every width and in both themes.
func (tab *browserTab) auditScreen(name string) *browserTab {
	tab.t.Helper()
	runChecks := func(variant string, checkNames ...string) {
		tab.t.Helper()
		if problems := tab.evaluateScript(auditScript, checkNames...); problems != "" {
			tab.t.Errorf("%s, %s:\n%s", name, variant, problems)
		}
	}
	for _, width := range sweepWidths {
		tab.setViewport(width)
		runChecks(fmt.Sprint(width, " px"), "layout", "controls")
	}
	for _, theme := range []string{"dark", "light"} {
		tab.setTheme(theme)
		runChecks(theme, "contrast", "wording")
	}
	return tab.saveScreenshots(name).assertTabOrder(name)
}

// assertTabOrder presses Tab from the first control to the last, and checks that it stops at each in document order.
func (tab *browserTab) assertTabOrder(name string) *browserTab {
	tab.t.Helper()
	tab.evaluateScript(tabOrderScript)
	waitUntil(tab.t, "Tab has reached the last control of "+name, func() bool {
		return tab.pressKeys(strings.Repeat(kb.Tab, 5)).evaluateScript("() => tabTraversal.isComplete") == "true"
	})
	problems := tab.evaluateScript(`() => { tabTraversal.stop(); return tabTraversal.problems.join("\n"); }`)
	if problems != "" {
		tab.t.Errorf("%s:\n%s", name, problems)
	}
	return tab
}

// waitForControls waits until the page has the controls with the labels, or with isExpected false, none of them.
func (tab *browserTab) waitForControls(labels []string, isExpected bool) {
	tab.t.Helper()
	tab.waitUntil(`(expected, ...labels) => {
		const actual = [...document.querySelectorAll('main :is(a, button)')]
			.filter((control) => control.checkVisibility()).map((control) => control.textContent);
		return labels.every((label) => String(actual.includes(label)) === expected);
	}`, append([]string{fmt.Sprint(isExpected)}, labels...)...)
}

func TestConsoleScreensAreUsableAndFitTheRole(t *testing.T) {
	g := startGateway(t, "")
	caller := g.withNewKey(`{"name":"operator","role":"caller"}`)
	viewer := g.withNewKey(`{"name":"wall","role":"viewer"}`)
	screens := createScreens(g, caller)
	tab := openConsole(t, g.url).waitForText("h1", "Sign in").auditScreen("sign-in").signIn(adminKey)

	paths := tab.evaluateScript("async () => [...(await import('./console/routes.js')).routes.keys()].join(' ')")
	for path := range strings.FieldsSeq(paths) {
		if !slices.ContainsFunc(screens, func(s screen) bool { return s.getPath() == path }) {
			t.Errorf("createScreens has no screen for the route %s", path)
		}
	}
	for i, s := range screens {
		name := fmt.Sprintf("%02d-%s", i, strings.TrimPrefix(s.getPath(), "#/"))
		tab.navigateTo(s.hash).waitForText("main", s.loadedTexts...)
		tab.waitForControls(slices.Concat(s.callerControls, s.adminControls), true)
		tab.auditScreen(name)
		for j, label := range s.dialogControls {
			tab.activateControl(label).waitForCount("dialog[open]", 1).auditScreen(fmt.Sprint(name, "-dialog-", j))
			tab.pressKeys(kb.Escape).waitForCount("dialog", 0)
		}
	}

	// A request that the role does not allow would also fail the test, through the browser's log.
	for _, user := range []*gateway{caller, viewer} {
		tab.activateControl("Sign out").signIn(user.key).waitForCount("nav a", 6)
		for _, s := range screens {
			if s.isAdminOnly {
				s.loadedTexts = []string{"needs an admin key"}
			}
			tab.navigateTo(s.hash).waitForText("main", s.loadedTexts...)
			tab.waitForControls(s.callerControls, user == caller)
			tab.waitForControls(s.adminControls, false)
		}
	}
}
