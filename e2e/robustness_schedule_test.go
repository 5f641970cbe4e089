package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

const (
	robustnessSchedulePath   = "/schedules/periodic"
	robustnessSchedulePeriod = 10 * time.Second
)

// createSchedule adds a schedule whose device never connects, so that its jobs stay out of the history.
func (r *robustnessRun) createSchedule() {
	client := r.newClient(0)
	client.sendAdminRequest(http.MethodPost, "/devices", `{"id":"scheduled"}`).assertStatus(http.StatusOK)
	r.nodes[0].Load().waitForField("/devices/scheduled", "id", "scheduled")
	schedule := fmt.Sprintf(`{"name":"periodic","cron":"@every %v","job":`+
		`{"devices":["scheduled"],"method":"tick","oneway":true,"deadline":"1s"}}`, robustnessSchedulePeriod)
	r.nodes[0].Load().post("/schedules", schedule).assertStatus(http.StatusCreated)
}

// checkSchedule requires one run for each occurrence, and one job for each run that has started.
func (r *robustnessRun) checkSchedule() {
	client := r.newClient(0)
	readList := func(path, field string) []gjson.Result {
		response := client.sendAdminRequest(http.MethodGet, path, "").assertStatus(http.StatusOK)
		return gjson.Get(response.body, field).Array()
	}
	waitUntil(r.t, "the schedule has a run", func() bool { return len(readList(robustnessSchedulePath, "runs")) > 0 })
	client.sendAdminRequest(http.MethodPatch, robustnessSchedulePath, `{"paused":true}`).assertStatus(http.StatusOK)
	waitUntil(r.t, "no run is starting", func() bool {
		return len(readList(robustnessSchedulePath, `runs.#(state=="starting")#`)) == 0
	})
	runs := readList(robustnessSchedulePath, "runs")
	var expectedJobIDs, jobIDs []string
	for index, run := range runs {
		expectedTime := runs[0].Get("scheduledAt").Time().Add(-time.Duration(index) * robustnessSchedulePeriod)
		if !run.Get("scheduledAt").Time().Equal(expectedTime) {
			r.t.Errorf("run %d of the schedule is %s, expected the occurrence at %v", index, run.Raw, expectedTime)
		}
		if run.Get("state").Str == "started" {
			expectedJobIDs = append(expectedJobIDs, run.Get("jobId").Str)
		}
	}
	for _, id := range readList("/jobs?limit=1000&schedule=periodic", "jobs.#.id") {
		jobIDs = append(jobIDs, id.Str)
	}
	slices.Sort(expectedJobIDs)
	slices.Sort(jobIDs)
	if len(jobIDs) == 0 || !slices.Equal(jobIDs, expectedJobIDs) {
		r.t.Errorf("the schedule created the jobs %v, expected one for each started run of %v", jobIDs, runs)
	}
}
