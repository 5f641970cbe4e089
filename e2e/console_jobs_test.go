package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
)

const (
	jobStateBadge = ".heading .badge"
	jobButtons    = ".heading button:not([hidden])"
	// isPageNarrowEnough is false if the page scrolls sideways.
	isPageNarrowEnough = "() => document.documentElement.scrollWidth <= document.documentElement.clientWidth"
)

// waitForJobPath waits for the page of a job, and returns the job's path in the API.
func (tab *browserTab) waitForJobPath() string {
	tab.t.Helper()
	tab.waitUntil("() => location.hash.startsWith('#/job?')").waitForCount(jobStateBadge, 1)
	return "/jobs/" + tab.evaluateScript("() => new URLSearchParams(location.hash.slice(6)).get('id')")
}

func (tab *browserTab) openJob(jobPath string) *browserTab {
	tab.t.Helper()
	return tab.navigateTo("#/job?id="+strings.TrimPrefix(jobPath, "/jobs/")).waitForCount(jobStateBadge, 1)
}

// assertFitsEveryWidth also saves the screenshots called name.
func (tab *browserTab) assertFitsEveryWidth(name string) *browserTab {
	tab.t.Helper()
	for _, width := range []int{390, 900, 1920, 1280} {
		tab.setViewport(width).waitUntil(isPageNarrowEnough)
	}
	return tab.saveScreenshots(name)
}

func TestConsoleRunsStagedJob(t *testing.T) {
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		fleet := f.registerJobFleet("hall", 60)
		fleet.setReply("hall-20", `{"error":"jammed"}`)
		fleet.connectDevices(f.gateway, "hall-0", "hall-1", "hall-20", "hall-3", "hall-4", "hall-5")
		f.waitForField("/devices?online=true", "devices.#", "6")
		tab := f.signInToConsole("400").navigateTo("#/new-job?label=site:hal").fillField("[name=method]", "set").
			fillField("[name=params]", `{"target": 12345678901234567890.10}`).fillField("[name=timeout]", "300").
			activateControl("Add a stage").fillField("[name=size0]", "2").
			activateControl("Add a stage").fillField("[name=size1]", "4").fillField("[name=name]", "setpoint")
		tab.activateControl("Preview").waitForText(".field-error", "its unit").fillField("[name=timeout]", "5m")
		tab.activateControl("Preview").waitForText(".field-error", "No device has all of these labels").
			assertFitsEveryWidth("new-job").fillField("[name=labels]", "site: hall")
		tab.activateControl("Preview").waitForText("dialog", "60 devices, 6 online now", "12345678901234567890.10",
			"Stage 1: 2 devices, then waits to be resumed", "hall-0, hall-1", "Stage 3: 54 devices").
			assertFitsEveryWidth("job-preview")
		f.get("/jobs").assertStatus(http.StatusOK, "jobs", "[]")

		job := tab.activateControl("Start the job for 60 devices").waitForJobPath()
		tab.waitForText(".notice", "Stage 1 has finished").waitForText(".job-stages li", "2 of 2 succeeded").
			activateControl("Resume").waitForText("dialog", "Start stage 2?", "waits again after stage 2")
		fleet.waitForDeviceCount(2)
		tab.activateControl("Resume for 4 devices").waitForText(".notice", "Stage 2 has finished").
			waitForText(".job-stages li", "3 of 4 succeeded, 1 failed").assertFitsEveryWidth("job-paused")
		tab.activateControl("Resume").activateControl("Resume for 54 devices").waitForText(jobStateBadge, "Running").
			activateControl("Pause").waitForText(".notice", "paused by key")
		tab.activateControl("Cancel").waitForText("dialog", "54 devices will be skipped").
			activateControl("Cancel the job").waitForText(jobStateBadge, "Cancelled").
			waitForText(".job-causes li", "54\nThe job stopped first", "1\nDevice error")
		fleet.assertMatchesResults(f.gateway, job)

		tab.activateControl("Next").waitForText("footer", "Results 51 to 60").
			reload().waitForText("footer", "Results 51 to 60")
		tab.activateControl("CSV report")
		report := tab.waitForDownload("job-" + strings.TrimPrefix(job, "/jobs/") + ".csv")
		if lineCount := strings.Count(report, "\n"); lineCount != 61 {
			t.Errorf("the report has %d lines, expected 61", lineCount)
		}
		tab.activateControl("Device error").waitForCount("tbody tr", 1).activateControl("Open the record of hall-20").
			waitForText("main", "jammed").goBack().waitForCount("tbody tr", 1)
		tab.activateControl("← Jobs").waitForText("td", "setpoint", "5 of 60 succeeded, 1 failed, 54 skipped").
			assertFitsEveryWidth("jobs").setOption("select", "running").waitForText(".empty", "No job matches")
	})
}

func TestConsoleCreatesJobOnceDespiteLostMessages(t *testing.T) {
	g := startGateway(t, "")
	g.registerSite("hall", 2)
	proxy := g.startLossyProxy()
	tab := proxy.signInToConsole("400")
	preview := func(method string) {
		tab.navigateTo("#/new-job?label=site:hall").fillField("[name=method]", method).activateControl("Preview").
			waitForCount("dialog", 1)
	}
	preview("first")
	g.registerSite("hall", 3)
	tab.activateControl("Start the job for 2 devices").waitForText("dialog", "More than 2 devices match now").
		activateControl("Back").activateControl("Preview").waitForText("dialog", "3 devices")

	proxy.dropResponses("POST", "/jobs")
	const doubt = "A job for 3 devices may have been created"
	tab.activateControl("Start the job for 3 devices").waitForText(".notice", doubt).
		waitUntil("() => document.activeElement.textContent === 'Retry safely'").assertFitsEveryWidth("job-in-doubt")
	tab.evaluateScript("() => { BeforeUnloadEvent.prototype.preventDefault = () => {}; }") // skips the browser's prompt
	tab.reload().waitForText(".notice", doubt).waitForCount("form:not([hidden])", 0).
		activateControl("Retry safely").waitForText(".error-text", "still unknown")
	proxy.restore()
	tab.activateControl("Retry safely").waitForJobPath()
	g.get("/jobs").assertStatus(http.StatusOK, "jobs.#.method", `["first"]`)

	preview("second")
	proxy.dropRequests("POST", "/jobs")
	tab.activateControl("Start the job for 3 devices").waitForText(".notice", doubt)
	proxy.restore()
	tab.activateControl("Sign out").waitForText("dialog", "A job may have been created").activateControl("Stay").
		activateControl("← Jobs").waitForText(".notice", doubt).activateControl("Retry safely").waitForJobPath()
	g.get("/jobs").assertStatus(http.StatusOK, "jobs.#.method", `["second","first"]`)
}

func TestConsoleResumesOneStageDespiteLostResponse(t *testing.T) {
	g := startGateway(t, "")
	fleet := g.registerJobFleet("hall", 3)
	fleet.connectDevices(g, fleet.ids...)
	job := g.startSiteJob("hall", `"timeout":"5m","stages":[{"count":1,"pause":"manual"},{"count":1,"pause":"manual"}]`)
	proxy := g.startLossyProxy()
	tab := proxy.signInToConsole("409").openJob(job).waitForText(".notice", "Stage 1 has finished").
		activateControl("Resume").waitForText("dialog", "Start stage 2?")
	proxy.dropResponses("POST", job)
	tab.activateControl("Resume for 1 device").waitForCount("dialog", 0).waitForText(".notice", "Stage 2 has finished")
	proxy.restore()
	fleet.waitForDeviceCount(2)

	proxy.dropRequests("GET", job)
	tab.waitForText(".notice", "Not updated since").waitUntil("() => document.querySelector('.stale .job-stages') != null")
	proxy.restore()
	tab.waitForCount(".stale", 0)
}

func TestConsoleRetryLeavesOutDevicesInDoubt(t *testing.T) {
	g := startGateway(t, "persistent: {replyGrace: 1ms}", "--http", findFreeAddress())
	fleet := g.registerJobFleet("hall", 3)
	fleet.setReply("hall-1", `{"error":"jammed"}`)
	fleet.setReply("hall-2", "")
	fleet.connectDevices(g, fleet.ids...)
	job := g.startSiteJob("hall", `"timeout":"5m"`)
	proxy := g.startLossyProxy()
	tab := proxy.signInToConsole("400", "503").openJob(job).
		waitForText(".job-stages", "1 of 3 succeeded, 1 failed, 1 running")
	fleet.waitForDeviceCount(3)
	g.signal(syscall.SIGKILL)
	g.waitForExit()
	tab.waitForText(".notice", "Not updated since")
	g = g.restart()
	tab.waitForText(jobStateBadge, "Failed").waitForText(".job-causes li", "May have run").
		waitForText("td", "May have run").assertFitsEveryWidth("job-failed")

	tab.activateControl("Retry").waitForText("dialog", "may have run on 1 device", "1 device, 0 online now").
		assertFitsEveryWidth("job-retry")
	proxy.dropResponses("POST", job)
	tab.activateControl("Start the retry").waitForText(".facts", "The earlier job")
	proxy.restore()
	g.get(tab.waitForJobPath()+"/results").assertStatus(http.StatusOK, "results.#.device", `["hall-1"]`)

	tab.activateControl("The earlier job").waitForText(".notice", "has been retried").activateControl("Retry the rest").
		waitForText("dialog", "No other device is left").toggleCheckbox("[name=includeInDoubt]").
		waitForText("dialog", "hall-2").activateControl("Start the retry").waitForText(".facts", "The earlier job")
	g.get(tab.waitForJobPath()+"/results").assertStatus(http.StatusOK, "results.#.device", `["hall-2"]`)
	g.get("/jobs").assertStatus(http.StatusOK, "jobs.#.counts.total", "[1,1,3]")
}

func TestConsoleJobsKeepTextAndFollowTheRole(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>'&amp;%41?`
	longText := markup + strings.Repeat("w", 80)
	g := startGateway(t, "")
	g.post("/devices", fmt.Sprintf(`{"id":%[1]q,"labels":{"site":%[1]q}}`, longText)).assertStatus(http.StatusOK)
	tab := g.signInToConsole("404").navigateTo("#/new-job?device="+url.QueryEscape(longText)).
		fillField("[name=method]", longText).fillField("[name=name]", longText).
		fillField("[name=params]", fmt.Sprintf("%q", longText)).activateControl("Preview").
		waitForText(".job-plan", longText).waitForCount("main img", 0).activateControl("Start the job for 1 device")
	job := tab.waitForJobPath()
	schedule := fmt.Sprintf(`{"name":%q,"cron":%q,"job":{"labels":{"site":%[3]q},"method":%[3]q}}`,
		strings.Repeat("w", 128), onLeapDay, longText)
	g.post("/schedules", schedule).assertStatus(http.StatusCreated)

	tab.activateControl("Sign out").signIn(g.withNewKey(`{"name":"wall","role":"viewer"}`).key).
		navigateTo("#/jobs").waitForText("td", longText).waitForCount(".heading a, main img", 0).
		assertFitsEveryWidth("jobs-long")
	tab.openJob(job).waitForText("h1", longText).waitForText("td", longText).waitForCount(jobButtons, 1).
		waitForCount("pre, main img", 0).assertFitsEveryWidth("job-long")
	tab.navigateTo("#/schedules").waitForText("td", longText).waitForCount(".heading a, main img", 0).
		assertFitsEveryWidth("schedules-long").activateControl(strings.Repeat("w", 128)).waitForText(".facts", longText).
		waitForCount(".heading .button:not([hidden]), main img", 0).assertFitsEveryWidth("schedule-long")
	tab.navigateTo("#/new-job").waitForText(".notice", "cannot create jobs").
		navigateTo("#/job?id=unknown").waitForText(".notice", "No job has this id")
}
