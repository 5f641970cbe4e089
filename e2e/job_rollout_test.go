package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

const failingReply = `{"error":"jammed"}`

func TestJobStagesAndConcurrencyHoldWhenAFleetWakes(t *testing.T) {
	t.Parallel()
	runOnNodeAndJobFollower(t, "", func(t *testing.T, g *gateway) {
		fleet := g.registerJobFleet("field", 20)
		fleet.setHolding(true)
		fleet.connectDevices(g, "field-7")
		job := g.startSiteJob("field",
			`"timeout":"5m","concurrency":3,"stages":[{"count":2,"pause":"manual"},{"percent":15,"pause":"300ms"}]`)
		fleet.waitForDeviceCount(1)
		fleet.connectDevices(g, fleet.ids[:7]...)
		fleet.connectDevices(g, fleet.ids[8:]...)
		fleet.waitForDeviceCount(2)
		fleet.setHolding(true)
		g.waitForField(job, jobSummary, `["paused",18,0,2,0,0]`)
		fleet.waitForDeviceCount(2)

		g.post(job+"/resume", "").assertStatus(http.StatusOK, "state", "running", "stage", "2")
		fleet.waitForDeviceCount(5)
		releasedAt := time.Now()
		for expected := 8; expected <= 20; expected += 3 {
			fleet.setHolding(true)
			fleet.waitForDeviceCount(expected)
			if elapsed := time.Since(releasedAt); elapsed < 300*time.Millisecond {
				t.Errorf("the last stage started after %v, expected a pause of 300ms", elapsed)
			}
		}
		fleet.setHolding(false)
		g.get(job+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["succeeded",0,0,20,0,0]`, "stage", "3")
		fleet.assertMaxHeldCount(3)
		fleet.assertMatchesResults(g, job)
		g.get("/calls?job="+strings.TrimPrefix(job, "/jobs/")+"&state=succeeded").
			assertStatus(http.StatusOK, "calls.#", "20")
	})
}

func TestJobStopsAtItsFailureBudgetAndRetryOmitsDoubt(t *testing.T) {
	t.Parallel()
	runOnNodeAndJobFollower(t, "", func(_ *testing.T, g *gateway) {
		fleet := g.registerJobFleet("field", 6)
		fleet.setReply("field-1", failingReply)
		fleet.setReply("field-2", "")
		fleet.connectDevices(g, fleet.ids...)
		job := g.startSiteJob("field", `"timeout":"4s","concurrency":1,"maxFailures":2`)
		g.get(job+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["failed",0,0,1,2,3]`)
		g.get(job+"/results?state=failed").assertStatus(http.StatusOK, "results.#.code", `["device_error","timeout"]`)
		fleet.assertMatchesResults(g, job)

		fleet.setReply("field-1", "true")
		retry := "/jobs/" + g.post(job+"/retry", "").assertStatus(http.StatusCreated).getField("id")
		g.get(retry+"?wait=1m").assertStatus(http.StatusOK, "state", "succeeded")
		g.get(retry+"/results").
			assertStatus(http.StatusOK, "results.#.device", `["field-1","field-3","field-4","field-5"]`)
		g.post(retry+"/retry", "").assertStatus(http.StatusBadRequest)

		retryID := strings.TrimPrefix(retry, "/jobs/")
		g.post(job+"/retry", "").assertStatus(http.StatusConflict).assertDetailContains(retryID)
		inDoubtID := g.post(job+"/retry?includeInDoubt=true", "").assertStatus(http.StatusCreated).getField("id")
		g.get("/jobs/"+inDoubtID+"/results").assertStatus(http.StatusOK, "results.#.device", `["field-2"]`)
		g.post(job+"/retry?includeInDoubt=true", "").assertStatus(http.StatusConflict).assertDetailContains(inDoubtID)
		g.get(job).assertStatus(http.StatusOK, "retriedBy", retryID, "inDoubtRetriedBy", inDoubtID)
	})
}

func TestConcurrentRetriesOfAJobCreateOneJob(t *testing.T) {
	t.Parallel()
	runOnNodeAndJobFollower(t, "", func(_ *testing.T, g *gateway) {
		g.registerSite("field", 2)
		job := g.startSiteJob("field", `"timeout":"5m"`)
		g.post(job+"/cancel", "").assertStatus(http.StatusOK)
		requests := make([]*pendingResponse, 8)
		for i := range requests {
			requests[i] = g.postAsync(job+"/retry", "", idempotencyKeyHeader, strconv.Itoa(i))
		}
		for i, request := range requests {
			response := request.wait()
			retryID := g.get(job).getField("retriedBy")
			if response.status != http.StatusCreated {
				response.assertStatus(http.StatusConflict).assertDetailContains(retryID)
				continue
			}
			response.assertStatus(http.StatusCreated, "id", retryID)
			g.post(job+"/retry", "", idempotencyKeyHeader, strconv.Itoa(i)).assertStatus(http.StatusCreated, "id", retryID)
		}
		g.get("/jobs").assertStatus(http.StatusOK, "jobs.#(retryOf)#|#", "1")
	})
}

func TestFailingCanariesSpendAJobsPercentBudget(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	fleet := g.registerJobFleet("field", 40)
	for _, id := range fleet.ids {
		fleet.setReply(id, failingReply)
	}
	fleet.connectDevices(g, fleet.ids...)
	job := g.startSiteJob("field", `"timeout":"5m","stages":[{"count":2}],"maxFailurePercent":60`)
	g.get(job+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["failed",0,0,0,2,38]`)
	fleet.assertMatchesResults(g, job)
}

func TestStoppedJobSendsNoQueuedCommand(t *testing.T) {
	t.Parallel()
	runOnNodeAndJobFollower(t, "limits: {device: 1}", func(_ *testing.T, g *gateway) {
		g.registerSite("field", 1)
		valve := g.connectDevice("field-0", 1)
		for _, action := range []string{"pause", "cancel"} {
			release := g.holdPermit("field-0", valve)
			job := g.startSiteJob("field", `"timeout":"5m"`)
			g.waitForField("/devices/field-0", "waiting", "1")
			g.post(job+"/"+action, "").assertStatus(http.StatusOK)
			release()
			g.waitForField(job, "counts.running", "0")
			g.assertRoundTrip("field-0", valve)
			if action == "cancel" {
				g.get(job+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["cancelled",0,0,0,0,1]`)
				g.post(job+"/resume", "").assertStatus(http.StatusConflict)
				continue
			}
			g.get(job).assertStatus(http.StatusOK, jobSummary, `["paused",1,0,0,0,0]`)
			g.post(job+"/resume", "").assertStatus(http.StatusOK)
			valve.reply(valve.ack(valve.nextCommand("set")), "true")
			g.get(job+"?wait=1m").assertStatus(http.StatusOK, "state", "succeeded")
		}
	})
}

func TestJobSkipsDeletedDevicesAndThoseOfflineAtItsDeadline(t *testing.T) {
	t.Parallel()
	runOnNodeAndJobFollower(t, "", func(_ *testing.T, g *gateway) {
		g.registerSite("field", 2)
		expiring := g.startSiteJob("field", `"deadline":"1s"`)
		g.get(expiring+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["failed",0,0,0,0,2]`)
		g.get(expiring+"/results?state=skipped").
			assertStatus(http.StatusOK, "results.#.delivery", `["not_sent","not_sent"]`)

		job := g.startSiteJob("field", `"timeout":"5m"`)
		valve := g.connectDevice("field-1", 1)
		valve.reply(valve.ack(valve.nextCommand("set")), "true")
		g.delete("/devices/field-0").assertStatus(http.StatusNoContent)
		g.get(job+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["failed",0,0,1,0,1]`)
		g.get(job+"/results?state=skipped").assertStatus(http.StatusOK, "results.#.code", `["unknown_device"]`)
	})
}

func TestJobObeysNotBeforeAndRate(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	fleet := g.registerJobFleet("field", 6)
	fleet.connectDevices(g, fleet.ids...)
	notBefore := time.Now().Add(500 * time.Millisecond)
	job := g.startSiteJob("field", `"timeout":"5m","rate":10`+formatNotBefore(notBefore))
	fleet.waitForDeviceCount(6)
	if elapsed := time.Since(notBefore); elapsed < 500*time.Millisecond {
		t.Errorf("6 commands started within %v of notBefore, expected 10 a second", elapsed)
	}
	g.get(job+"?wait=1m").assertStatus(http.StatusOK, "state", "succeeded")
}

func TestJobsLeaveCapacityToOtherCalls(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config, keyFields string
		expectedOpenCount int
	}{
		"limits.global": {"limits: {global: 8}", "", 4},
		"maxInFlight":   {"", `,"maxInFlight":4`, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startGateway(t, c.config)
			caller := g.withNewKey(`{"name":"app","role":"caller"` + c.keyFields + `}`)
			door := g.addDevice("door", 1)
			fleet := g.registerJobFleet("north", 8)
			fleet.ids = append(fleet.ids, g.registerSite("south", 8)...)
			fleet.setHolding(true)
			fleet.connectDevices(g, fleet.ids...)
			jobs := []string{caller.startSiteJob("north", `"timeout":"5m"`), caller.startSiteJob("south", `"timeout":"5m"`)}
			fleet.waitForDeviceCount(c.expectedOpenCount)
			caller.assertRoundTrip("door", door)
			fleet.setHolding(false)
			for _, job := range jobs {
				g.get(job+"?wait=1m").assertStatus(http.StatusOK, "state", "succeeded")
			}
			fleet.assertMaxHeldCount(c.expectedOpenCount)
		})
	}
}

func TestJobStopsWhenItsKeyIsDeleted(t *testing.T) {
	t.Parallel()
	runOnNodeAndJobFollower(t, "", func(_ *testing.T, g *gateway) {
		fleet := g.registerJobFleet("field", 6)
		fleet.setHolding(true)
		fleet.connectDevices(g, fleet.ids...)
		const key = `{"name":"app","role":"caller"}`
		job := g.withNewKey(key).startSiteJob("field", `"timeout":"5m","concurrency":2`)
		fleet.waitForDeviceCount(2)
		g.delete("/keys/app").assertStatus(http.StatusNoContent)
		g.withNewKey(key)
		g.waitForField(job, "state", "cancelled")
		fleet.setHolding(false)
		g.get(job+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["cancelled",0,0,2,0,4]`)
		fleet.assertMatchesResults(g, job)
	})
}

func TestJobAndItsEventsAreVisibleOnlyWithinScope(t *testing.T) {
	t.Parallel()
	receiver := startReceiver(t)
	g := startGateway(t, "")
	receiver.addWebhook(g, "rollouts", `"events":["job"]`)
	g.registerSite("field", 2)
	owner := g.withNewKey(`{"name":"owner","role":"caller","devices":["field-1"]}`)
	viewer := g.withNewKey(`{"name":"viewer","role":"viewer","devices":["field-*"]}`)
	otherMethod := g.withNewKey(`{"name":"reader","role":"caller","methods":["get"]}`)
	stream := viewer.openEventStream("")

	unscopedJob := g.startSiteJob("field", `"name":"all"`)
	job := owner.startSiteJob("field", `"name":"own","params":{"pin":4711}`)
	viewer.get(unscopedJob).assertStatus(http.StatusNotFound)
	owner.post(unscopedJob+"/cancel", "").assertStatus(http.StatusNotFound)
	otherMethod.get(job + "/results").assertStatus(http.StatusNotFound)
	viewer.get("/jobs").assertStatus(http.StatusOK, "jobs.#.name", `["own"]`)
	if body := viewer.get(job).assertStatus(http.StatusOK, "counts.total", "1").body; strings.Contains(body, "pin") {
		t.Errorf("a viewer reads params: %s", body)
	}
	viewer.post(job+"/pause", "").assertStatus(http.StatusForbidden)
	owner.post(job+"/cancel", "").assertStatus(http.StatusOK)

	stream.assertEvent("job", "[name,state]", `["own","running"]`)
	stream.assertEvent("job", "[name,state,counts.skipped]", `["own","cancelled",1]`)
	received := map[string]bool{}
	for range 3 {
		received[receiver.nextRequest().getField("[type,data.name,data.state]")] = true
	}
	if !received[`["job","own","cancelled"]`] || !received[`["job","all","running"]`] {
		t.Errorf("the webhook received %v", received)
	}
	g.waitForMetrics("twoway_jobs_created_total", "2", `twoway_jobs_ended_total{state="cancelled"}`, "1",
		"twoway_jobs_open", "1")
}

func TestJobCapsAndRetention(t *testing.T) {
	t.Parallel()
	runOnNodeAndJobFollower(t, "jobs: {maxOpen: 2, maxOpenPerKey: 1, maxTargets: 2, keep: 1s}",
		func(_ *testing.T, g *gateway) {
			g.registerSite("small", 2)
			g.registerSite("large", 3)
			const body = `{"labels":{"site":"small"},"method":"set"}`
			g.post("/jobs", `{"labels":{"site":"large"},"method":"set"}`).
				assertStatus(http.StatusRequestEntityTooLarge).assertDetailContains("jobs.maxTargets")
			id := g.post("/jobs", body, idempotencyKeyHeader, "once").assertStatus(http.StatusCreated).getField("id")
			if repeated := g.post("/jobs", body, idempotencyKeyHeader, "once"); repeated.getField("id") != id {
				g.t.Errorf("a repeated request got %s, expected the job %s", repeated.body, id)
			}
			g.post("/jobs", body).assertStatus(http.StatusTooManyRequests).assertDetailContains("jobs.maxOpenPerKey")
			openJob := g.withNewKey(`{"name":"second","role":"caller"}`).startSiteJob("small", `"name":"open"`)
			third := g.withNewKey(`{"name":"third","role":"caller"}`)
			third.post("/jobs", body).assertStatus(http.StatusTooManyRequests).assertDetailContains("(jobs.maxOpen)")

			g.post("/jobs/"+id+"/cancel", "").assertStatus(http.StatusOK)
			third.post("/jobs", body).assertStatus(http.StatusCreated)
			g.waitForField("/jobs/"+id, "code", "not_found")
			g.get(openJob+"/results").assertStatus(http.StatusOK, "results.#", "2")
		})
}

func TestJobResultsSpanStoredPages(t *testing.T) {
	t.Parallel()
	runOnNodeAndJobFollower(t, "", func(t *testing.T, g *gateway) {
		fleet := g.registerJobFleet("field", 2100)
		job := g.startSiteJob("field", `"timeout":"5m"`)
		fleet.connectDevices(g, "field-0", "field-192", "field-999")
		g.waitForField(job, jobSummary, `["running",2097,0,3,0,0]`)
		for query, expectedCount := range map[string]int{"": 2100, "&state=pending": 2097, "&state=succeeded": 3} {
			var devices []string
			for after, isFirst := "", true; isFirst || after != ""; isFirst = false {
				path := fmt.Sprint(job, "/results?limit=700", query)
				if after != "" {
					path += "&after=" + after
				}
				page := g.get(path).assertStatus(http.StatusOK)
				for _, device := range gjson.Get(page.body, "results.#.device").Array() {
					if len(devices) > 0 && device.String() <= devices[len(devices)-1] {
						t.Fatalf("%s follows %s", device, devices[len(devices)-1])
					}
					devices = append(devices, device.String())
				}
				after = page.getField("next")
			}
			if len(devices) != expectedCount {
				t.Errorf("the results with %q have %d devices, expected %d", query, len(devices), expectedCount)
			}
		}
	})
}

func TestJobSendsTwoWayAndOneWayCommandsOnEveryTopology(t *testing.T) {
	t.Parallel()
	runOnEveryTopology(t, "", func(_ *testing.T, f *brokerFixture) {
		valve := f.addRawDevice("valve")
		f.waitForField("/devices/valve", "online", "true")
		const payload = "\xff\x00"
		for _, isOneWay := range []bool{false, true} {
			body := fmt.Sprintf(`{"devices":["valve"],"method":"set","paramsBase64":%q,"oneway":%t,"timeout":"5m"}`,
				encodeBase64(payload), isOneWay)
			job := "/jobs/" + f.post("/jobs", body).assertStatus(http.StatusCreated).getField("id")
			command := valve.nextRawCommand("set", payload)
			if !isOneWay {
				valve.replyRaw(command, "done")
			}
			f.get(job+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["succeeded",0,0,1,0,0]`)
		}
	})
}
