package e2e

import (
	"net/http"
	"testing"
)

// Paths of gjson into a job.
const (
	jobStageCounts = "stageCounts.#.[total,pending,running,succeeded,failed,skipped]"
	jobCauses      = "causes.#.[state,code,inDoubt,count]"
)

func TestJobCountsResultsByStageAndCause(t *testing.T) {
	t.Parallel()
	runOnNodeAndJobFollower(t, "", func(_ *testing.T, g *gateway) {
		fleet := g.registerJobFleet("hall", 8)
		fleet.setReply("hall-1", `{"error":"jammed"}`)
		fleet.setReply("hall-3", `{"error":"jammed"}`)
		fleet.connectDevices(g, fleet.ids[:2]...)
		job := g.startSiteJob("hall", `"timeout":"5m","stages":[{"count":2,"pause":"manual"},{"count":2,"pause":"manual"}]`)
		g.waitForField(job, "resumeStage", "2")
		g.get(job).assertStatus(http.StatusOK, jobStageCounts, "[[2,0,0,1,1,0],[2,2,0,0,0,0],[4,4,0,0,0,0]]")

		fleet.connectDevices(g, fleet.ids[2:4]...)
		g.newCommand("jobs", "resume", job[len("/jobs/"):], "--stage", "2").assertExitCode(0)
		g.waitForField(job, "resumeStage", "3")
		g.post(job+"/resume?stage=2", "").assertStatus(http.StatusConflict).assertDetailContains("stage 3")
		g.post(job+"/resume?stage=0", "").assertStatus(http.StatusBadRequest).assertDetailContains("stage")
		g.post(job+"/cancel", "").assertStatus(http.StatusOK, "resumeStage", "",
			jobStageCounts, "[[2,0,0,1,1,0],[2,0,0,1,1,0],[4,0,0,0,0,4]]",
			jobCauses, `[["skipped","cancelled",false,4],["failed","device_error",false,2]]`)
		for query, expected := range map[string]string{
			"code=device_error":                 `["hall-1","hall-3"]`,
			"code=device_error&state=skipped":   `[]`,
			"code=cancelled&state=skipped":      `["hall-4","hall-5","hall-6","hall-7"]`,
			"code=cancelled&limit=1":            `["hall-4"]`,
			"code=unheard_of%00":                `[]`,
			"code=device_error&state=succeeded": `[]`,
		} {
			g.get(job+"/results?"+query).assertStatus(http.StatusOK, "results.#.device", expected)
		}
		g.newCommand("jobs", "show", job[len("/jobs/"):]).assertExitCode(0).
			assertStdoutMatches(`stage 2 +1 of 2 succeeded, 1 failed`, `failed +2 with device_error`)
		g.newCommand("jobs", "results", job[len("/jobs/"):], "--code", "device_error", "--json").assertExitCode(0).
			assertStdoutJSON("results.#.device", `["hall-1","hall-3"]`)

		retryID := g.post(job+"/retry", "").assertStatus(http.StatusCreated).getField("id")
		g.get(job).assertStatus(http.StatusOK, "retriedBy", retryID)
	})
}

func TestJobIsRejectedBeyondMaxDevices(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerSite("hall", 3)
	create := func(maxDevices string) *cliRun {
		return g.newCommand("jobs", "create", "set", "--label", "site:hall", "--max-devices", maxDevices,
			"--idempotency-key", "rollout")
	}
	create("2").assertExitCode(2).assertStderr("maxDevices", "more than 2")
	g.get("/jobs").assertStatus(http.StatusOK, "jobs", "[]")
	create("3").assertExitCode(0)
	g.registerSite("hall", 4)
	create("3").assertExitCode(0).assertStderr("An earlier request")
}
