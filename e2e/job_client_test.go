package e2e

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twoway/twoway/client"
)

func TestClientRunsAJobAndReceivesItsEvents(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	ctx := t.Context()
	api := must(client.New(g.url, client.Options{Key: g.key, Timeout: testTimeout}))
	defer api.Close()
	g.registerDevices("b", "c")
	device := g.addDevice("a", 1)
	const params = `{ "text": "<\u00e9>", "n": 1.50 }`
	spec := client.JobSpec{
		Name: "rollout", Devices: []string{"a", "b", "c"}, Method: "set", Params: []byte(params),
		Timeout: client.Duration(5 * time.Minute), Stages: []client.JobStage{{Count: 1, Pause: client.ManualPause}},
	}
	if plan := must(api.PlanJob(ctx, spec)); plan.Online != 1 || !slices.Equal(plan.StageSizes, []int{1, 2}) {
		t.Errorf("the plan is %+v, expected one online device and stages of 1 and 2", plan)
	}
	job := must(api.CreateJob(ctx, spec, "k"))
	repeated := must(api.CreateJob(ctx, spec, "k"))
	if job.Replayed || !repeated.Replayed || repeated.ID != job.ID || !slices.Equal(job.Stages, spec.Stages) {
		t.Errorf("the job is %+v, and its repeat %+v", job, repeated)
	}
	command := device.ack(device.nextMessage())
	if !strings.Contains(string(command.Payload), params) {
		t.Errorf("the command is %s, expected the params %s", command.Payload, params)
	}
	device.reply(command, "1")

	events := must(api.WatchAfter(ctx, "", "0"))
	defer events.Close()
	for isPaused := false; !isPaused; {
		event := must(events.Next())
		isPaused = event.Job != nil && event.Job.State == client.JobPaused
		if isPaused && (event.ID == "" || event.Job.ID != job.ID || event.Job.Name != "rollout" || event.Job.At.IsZero()) {
			t.Errorf("the event %q is %+v", event.ID, event.Job)
		}
	}
	if resumed := must(api.ResumeJob(ctx, job.ID)); resumed.Stage != 2 {
		t.Errorf("the resumed job is %+v, expected stage 2", resumed)
	}
	must(api.CancelJob(ctx, job.ID))
	expectedCounts := client.JobCounts{Total: 3, Succeeded: 1, Skipped: 2}
	if ended := must(api.AwaitJob(ctx, job.ID)); ended.State != client.JobCancelled || ended.Counts != expectedCounts {
		t.Errorf("the job is %+v, expected cancelled with %+v", ended, expectedCounts)
	}
	if _, err := api.PauseJob(ctx, job.ID); !errors.Is(err, client.NotCancellable) {
		t.Errorf("PauseJob returned %v, expected not_cancellable", err)
	}
	listedCalls := g.get("/calls?job="+job.ID).assertStatus(http.StatusOK, "calls.0.job", job.ID)
	if record := must(api.Record(ctx, listedCalls.getField("calls.0.transactionId"), 0)); record.Job != job.ID {
		t.Errorf("the record is %+v, expected the job %s", record, job.ID)
	}
	retry := must(api.RetryJob(ctx, job.ID, client.RetryOptions{}))

	var listed []string
	for job, err := range api.Jobs(ctx, client.JobFilter{PageSize: 1}) {
		listed = append(listed, must(job, err).ID+" "+job.RetryOf)
	}
	for result, err := range api.JobResults(ctx, job.ID, client.JobResultFilter{PageSize: 2}) {
		listed = append(listed, must(result, err).Device+" "+string(result.State))
	}
	expected := []string{retry.ID + " " + job.ID, job.ID + " ", "a succeeded", "b skipped", "c skipped"}
	if !slices.Equal(listed, expected) {
		t.Errorf("the lists are %q, expected %q", listed, expected)
	}
	spec.Devices = []string{"\xff"}
	if _, err := api.CreateJob(ctx, spec, ""); !errors.Is(err, client.InvalidRequest) || client.MayHaveRun(err) {
		t.Errorf("CreateJob returned %v for an id that is not UTF-8, expected invalid_request", err)
	}
}
