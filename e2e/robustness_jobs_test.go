package e2e

import (
	"encoding/json/v2"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/e2e/checker"
)

const (
	jobCommandTimeout = 4 * time.Second
	jobDeadline       = 8 * time.Second // shorter than some devices sleep
	// maxJobCreations bounds the wait of a creation, since a node stores two of a key's jobs at a time.
	maxJobCreations = 4
)

var jobNamePattern = regexp.MustCompile(`job-\d+`)

// runJob creates a job for the devices that take JSON and have correlation ids, and may pause it, or cancel and
// retry it.
func runJob(c *recordingClient) {
	var deviceIDs []string
	for _, d := range c.devices {
		if !d.firmware.bestEffort && !d.firmware.isBinary && !d.deletable {
			deviceIDs = append(deviceIDs, d.id)
		}
	}
	job := checker.Job{
		Name: fmt.Sprint("job-", c.number), Start: c.now(), Timeout: jobCommandTimeout, Concurrency: 1 + c.random.IntN(2),
	}
	body := fmt.Sprintf(`{"name":%q,"method":%[1]q,"devices":%s,"stages":[{"count":2}],`+
		`"concurrency":%d,"maxFailures":3,"timeout":"%v","deadline":"%v"}`,
		job.Name, must(json.Marshal(deviceIDs)), job.Concurrency, job.Timeout, jobDeadline)
	acquired := c.jobCreations.TryAcquire(1)
	if !acquired {
		return
	}
	response := c.sendAdminRequest(http.MethodPost, "/jobs", body, idempotencyKeyHeader, job.Name)
	c.jobCreations.Release(1)
	if response.status/100 != 2 {
		c.t.Errorf("creating %s got status %d: %s (%v)", job.Name, response.status, response.body, response.err)
		return
	}
	jobPath := "/jobs/" + response.getField("id")
	action := chooseElement(c.random, []string{"", "pause", "cancel"})
	if action != "" {
		time.Sleep(chooseDuration(c.random, 0, 200*time.Millisecond))
		c.stopJob(job.Name, jobPath, action)
	}
	if action == "cancel" {
		job.RetriedAt = c.retryJob(jobPath)
	}
	appendEvent(c.robustnessRun, &c.history.Jobs, job)
}

// retryJob requests two concurrent retries once the job has ended. It returns 0 if the job is still open.
func (c *recordingClient) retryJob(jobPath string) (startedAt checker.Time) {
	if c.sendAdminRequest(http.MethodGet, jobPath+"?wait=5s", "").getField("endedAt") == "" {
		return 0
	}
	startedAt = c.now()
	var requests sync.WaitGroup
	for _, client := range []*recordingClient{c.fork(), c.fork()} {
		requests.Go(func() { client.sendAdminRequest(http.MethodPost, jobPath+"/retry", "") })
	}
	requests.Wait()
	return startedAt
}

// stopJob resumes a paused job after longer than a command may be in transit.
func (c *recordingClient) stopJob(name, jobPath, action string) {
	response := c.sendAdminRequest(http.MethodPost, jobPath+"/"+action, "")
	if response.status != http.StatusOK {
		return // the job has ended
	}
	stop := checker.JobStop{Job: name, Start: c.now()}
	if action == "pause" {
		time.Sleep(chooseDuration(c.random, time.Second, 4*time.Second))
		stop.End = c.now()
		c.sendAdminRequest(http.MethodPost, jobPath+"/resume", "")
	}
	appendEvent(c.robustnessRun, &c.history.JobStops, stop)
}

// handleJobCommand replies after a delay, so that a job's commands can overlap.
func (d *simulatedDevice) handleJobCommand(c *mqttClient, command *packets.Packet, receipt checker.Receipt) {
	c.ack(command)
	delay := chooseDuration(d.random, 10*time.Millisecond, 80*time.Millisecond)
	appendEvent(d.run, &d.run.history.JobReceipts, checker.JobReceipt{Receipt: receipt, RepliedAt: receipt.At + delay})
	reply := d.firmware.buildReplies(command, d.newTag(receipt.Command), choosePercent(d.random, 10))[0]
	reply.delay = delay
	go d.publishMessages(receipt.Command, d.idRound.Load(), reply)
}

// readFinalJobs waits until each job has ended, and adds its state to the history.
func (r *robustnessRun) readFinalJobs() {
	client := r.newClient(0)
	idsByName := map[string]string{}
	retryIDsByID := map[string][]string{}
	list := client.sendAdminRequest(http.MethodGet, "/jobs?limit=1000", "").assertStatus(http.StatusOK)
	for _, job := range gjson.Get(list.body, `jobs.#(name%"job-*")#`).Array() {
		if originalID := job.Get("retryOf").Str; originalID != "" {
			retryIDsByID[originalID] = append(retryIDsByID[originalID], job.Get("id").Str)
			continue
		}
		if name := job.Get("name").Str; idsByName[name] != "" {
			r.t.Errorf("%s was created twice with one Idempotency-Key", name)
		}
		idsByName[job.Get("name").Str] = job.Get("id").Str
	}
	jobs := r.copyHistory().Jobs
	deadline := time.Now().Add(testTimeout)
	for index := range jobs { // the traffic has stopped, so no other goroutine uses the elements
		job := &jobs[index]
		client.readFinalJob(job, "/jobs/"+idsByName[job.Name], deadline)
		for _, retryID := range retryIDsByID[idsByName[job.Name]] {
			var retry checker.Job
			client.readFinalJob(&retry, "/jobs/"+retryID, deadline)
			job.HasEnded = job.HasEnded && retry.HasEnded
			job.RetryResults = append(job.RetryResults, retry.Results...)
		}
	}
}

func (c *recordingClient) readFinalJob(job *checker.Job, jobPath string, deadline time.Time) {
	var view gjson.Result
	for isLast := false; !isLast; isLast = job.HasEnded || time.Now().After(deadline) {
		view = gjson.Parse(c.sendAdminRequest(http.MethodGet, jobPath+"?wait=1s", "").assertStatus(http.StatusOK).body)
		job.HasEnded = view.Get("endedAt").Exists()
	}
	job.State = view.Get("state").Str
	job.Counts = map[string]int{}
	for state, count := range view.Get("counts").Map() {
		if state != "total" && count.Int() > 0 {
			job.Counts[state] = int(count.Int())
		}
	}
	page := c.sendAdminRequest(http.MethodGet, jobPath+"/results", "").assertStatus(http.StatusOK)
	for _, result := range gjson.Get(page.body, "results").Array() {
		job.Results = append(job.Results, checker.JobResult{
			Device: result.Get("device").Str, State: result.Get("state").Str, Delivery: result.Get("delivery").Str,
			Stage: int(result.Get("stage").Int()), Code: result.Get("code").Str,
		})
	}
}
