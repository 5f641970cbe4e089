package e2e

import (
	"net/http"
	"testing"
)

func TestConsoleManagesSchedules(t *testing.T) {
	runOnNodeAndCluster(t, allRunsConfig, func(_ *testing.T, f *brokerFixture) {
		f.registerSite("hall", 3)
		proxy := f.startLossyProxy()
		tab := proxy.signInToConsole("400", "404").navigateTo("#/schedules").waitForText(".empty", "no schedules").
			activateControl("New schedule").fillField("[name=name]", "flush").fillField("[name=cron]", "0 0 30 2 *").
			fillField("[name=timeZone]", "Asia/Tokyo").fillField("[name=labels]", "site: hall").
			fillField("[name=method]", "open").fillField("[name=params]", "1.50").
			activateControl("Add a stage").fillField("[name=size0]", "50").setOption("[name=unit0]", "percent").
			setOption("[name=next0]", "timed").fillField("[name=pause0]", "2d")
		tab.activateControl("Preview").waitForText(".field-error", "never fires").fillField("[name=cron]", onLeapDay).
			activateControl("Preview").waitForText(".field-error", "set a longer deadline").
			assertFitsEveryWidth("new-schedule").fillField("[name=pause0]", "10m")
		tab.activateControl("Preview").waitForText("dialog", "3 devices now", "04:17 GMT+9", "then waits 10m").
			assertFitsEveryWidth("schedule-preview")
		proxy.dropResponses("POST", "/schedules")
		tab.activateControl("Create the schedule for 3 devices").waitForText(jobStateBadge, "Active").
			waitForCount(".next-runs li", 5)
		proxy.restore()
		job := f.get("/schedules/flush").assertStatus(http.StatusOK, "job.stages", `[{"percent":50,"pause":"10m0s"}]`).
			getField("job")

		tab.activateControl("Edit").activateControl("Preview").waitForText(".notice", "Nothing has been changed").
			fillField("[name=cron]", everySecond).activateControl("Preview").waitForText("dialog", "skip runs").
			activateControl("Save the schedule for 3 devices").
			waitForText("td", "Job started", "0 of 3 succeeded", "The previous job had not ended")
		f.get("/schedules/flush").assertStatus(http.StatusOK, "job", job, "cron", everySecond)
		tab.assertFitsEveryWidth("schedule").activateControl("← Schedules").waitForCount(".next-runs li", 3).
			waitForText("td", "The previous job had not ended").assertFitsEveryWidth("schedules").activateControl("flush")

		proxy.dropResponses("PATCH", "/schedules")
		tab.activateControl("Pause").waitForText(".notice", "may have happened", "The schedule is paused")
		proxy.restore()
		tab.activateControl("Resume").waitForText("dialog", "3 devices now").activateControl("Resume the schedule").
			waitForText(jobStateBadge, "Active")
		tab.activateControl("Delete").waitForText("dialog", "3 devices will no longer")
		proxy.dropResponses("DELETE", "/schedules")
		tab.activateControl("Delete the schedule").waitForText("dialog", "may have happened")
		proxy.restore()
		tab.activateControl("Delete the schedule").waitForText(".empty", "no schedules")
	})
}
