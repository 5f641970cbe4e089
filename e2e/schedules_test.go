package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

const (
	everySecond = "@every 1s"
	// onLeapDay has no occurrence during a test, except at one instant in four years.
	onLeapDay = "17 4 29 2 *"
	// allRunsConfig keeps every run of a test.
	allRunsConfig = "schedules: {keepRuns: 1000}"
)

func (g *gateway) postSchedule(name, cron string) *apiResponse {
	return g.post("/schedules", fmt.Sprintf(
		`{"name":%q,"cron":%q,"job":{"devices":["pump"],"method":"flush","params":{"litres":1.50},"timeout":"5m"}}`,
		name, cron))
}

// waitForRuns waits until the schedule "flush" has count runs in state, and returns those, newest first.
func (g *gateway) waitForRuns(state string, count int) (runs []gjson.Result) {
	g.t.Helper()
	waitUntil(g.t, fmt.Sprintf("%d runs are %s", count, state), func() bool {
		runs = gjson.Get(g.get("/schedules/flush").body, fmt.Sprintf(`runs.#(state==%q)#`, state)).Array()
		return len(runs) >= count
	})
	return runs
}

// assertOneJobForEachRun pauses the schedule "flush", and compares its runs with its jobs once those have ended.
func (g *gateway) assertOneJobForEachRun() (jobIDs []string) {
	g.t.Helper()
	g.patch("/schedules/flush", `{"paused":true}`).assertStatus(http.StatusOK, "paused", "true", "nextRunAt", "")
	g.waitForField("/schedules/flush", `runs.#(state=="starting")#`, "[]")
	var previous time.Time
	for _, run := range slices.Backward(gjson.Get(g.get("/schedules/flush").body, "runs").Array()) {
		scheduledAt := run.Get("scheduledAt").Time()
		if !scheduledAt.After(previous) {
			g.t.Errorf("the run %s follows one at %v", run, previous)
		}
		previous = scheduledAt
		if id := run.Get("jobId").String(); id != "" {
			g.get("/jobs/"+id+"?wait=1m").assertStatus(http.StatusOK, "schedule", "flush", "name", "flush")
			jobIDs = append(jobIDs, id)
		}
	}
	var listedIDs []string
	for _, id := range gjson.Get(g.get("/jobs?limit=1000").body, "jobs.#.id").Array() {
		listedIDs = append(listedIDs, id.String())
	}
	if !slices.Equal(slices.Sorted(slices.Values(listedIDs)), slices.Sorted(slices.Values(jobIDs))) {
		g.t.Errorf("the jobs are %q, expected those of the runs: %q", listedIDs, jobIDs)
	}
	return jobIDs
}

func TestScheduleSendsOneCommandForEachOccurrence(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, allRunsConfig, func(t *testing.T, f *brokerFixture) {
		pump := f.addDevice("pump", 0)
		f.postSchedule("flush", everySecond).assertStatus(http.StatusCreated)
		first := pump.nextMessage()
		if expected := `{"method":"flush","params":{"litres":1.50}}`; string(first.Payload) != expected {
			t.Errorf("the command is %s, expected %s", first.Payload, expected)
		}
		f.waitForRuns("skipped", 1)
		f.get("/jobs").assertStatus(http.StatusOK, "jobs.#", "1")

		var laterCommandCount atomic.Int64
		pump.reply(first, "true")
		pump.serveCommands(func(*packets.Packet) string {
			laterCommandCount.Add(1)
			return "true"
		})
		f.waitForRuns("started", 3)
		jobIDs := f.assertOneJobForEachRun()
		if commandCount := int(laterCommandCount.Load()) + 1; commandCount != len(jobIDs) {
			t.Errorf("the device got %d commands from %d jobs", commandCount, len(jobIDs))
		}

		f.delete("/devices/pump").assertStatus(http.StatusNoContent)
		f.patch("/schedules/flush", `{"paused":false}`).assertStatus(http.StatusOK, "paused", "false")
		if run := f.waitForRuns("failed", 1)[0]; run.Get("code").Str == "" || run.Get("reason").Str == "" {
			t.Errorf("the run %s does not name the cause", run)
		}
		f.delete("/schedules/flush").assertStatus(http.StatusNoContent)
	})
}

func (c *cluster) executeStatement(statement string) {
	c.t.Helper()
	db := must(sql.Open("pgx", c.postgres.URL()))
	defer func() { _ = db.Close() }()
	if _, err := db.ExecContext(c.t.Context(), statement); err != nil {
		c.t.Fatal(err)
	}
}

// In these tests the database rejects the record of a started run, which holds a node between its two writes.
func TestScheduleRecordsJobOfKilledNode(t *testing.T) {
	t.Parallel()
	createFirstJob := func(g *gateway) {
		g.registerDevices("pump")
		g.postSchedule("flush", everySecond).assertStatus(http.StatusCreated)
		g.waitForField("/jobs", "jobs.#", "1")
		g.get("/schedules/flush").assertStatus(http.StatusOK, `runs.#(state=="starting")#|#`, "1")
	}
	assertRecovered := func(g *gateway) {
		jobID := g.waitForRuns("started", 1)[0].Get("jobId").Str
		g.waitForRuns("skipped", 1)
		g.get("/jobs").assertStatus(http.StatusOK, "jobs.#.id", `["`+jobID+`"]`)
	}
	t.Run("one node", func(t *testing.T) {
		t.Parallel()
		g := startGateway(t, allRunsConfig)
		g.stop()
		executeSQL(t, g.data, `CREATE TRIGGER fault BEFORE UPDATE ON schedules
			WHEN NEW.status LIKE '%"started"%' BEGIN SELECT RAISE(ABORT, 'injected fault'); END`)
		g = g.restart()
		createFirstJob(g)
		g.kill()
		executeSQL(t, g.data, "DROP TRIGGER fault")
		assertRecovered(g.restart())
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		c := startCluster(t, 1, allRunsConfig)
		c.executeStatement(`ALTER TABLE schedules ADD CONSTRAINT fault CHECK (status NOT LIKE '%"started"%')`)
		createFirstJob(c.nodes[0])
		survivor := c.launchNode(allRunsConfig, "--mqtt", "127.0.0.1:0").waitUntilReady()
		c.nodes[0].kill()
		c.executeStatement("ALTER TABLE schedules DROP CONSTRAINT fault")
		assertRecovered(survivor)
	})
}

func TestSchedulesAreListedCappedAndAudited(t *testing.T) {
	t.Parallel()
	auditPath := filepath.Join(t.TempDir(), "audit.log")
	g := startGateway(t, fmt.Sprintf("schedules: {maxCount: 3, maxPerKey: 2}\naudit: {file: %q}", auditPath))
	g.registerDevices("pump")
	app := g.withNewKey(`{"name":"app","role":"caller"}`)
	g.get("/schedules").assertStatus(http.StatusOK, "schedules", "[]", "next", "")
	created := g.post("/schedules", `{"name":"b","cron":"17 4 29 2 *","timeZone":"Asia/Kolkata","startingDeadline":"2d",
		"job":{"devices":["pump"],"method":"flush"}}`).
		assertStatus(http.StatusCreated, "startingDeadline", "48h0m0s", "key", "admin", "runs", "[]", "paused", "false")
	if nextRunAt := created.getField("nextRunAt"); !strings.HasSuffix(nextRunAt, "-02-28T22:47:00Z") {
		t.Errorf("nextRunAt is %s, expected 04:17 on a leap day in India", nextRunAt)
	}
	g.postSchedule("b", onLeapDay).assertStatus(http.StatusBadRequest).assertDetailContains("name", "exists")
	g.postSchedule("a", onLeapDay).
		assertStatus(http.StatusCreated, "timeZone", "UTC", "startingDeadline", "1h0m0s", "job.devices", `["pump"]`)
	g.postSchedule("c", onLeapDay).assertStatus(http.StatusRequestEntityTooLarge).assertDetailContains("maxPerKey")
	app.postSchedule("flush", everySecond).assertStatus(http.StatusCreated)
	app.postSchedule("d", onLeapDay).assertStatus(http.StatusRequestEntityTooLarge).assertDetailContains("maxCount")

	page := g.get("/schedules?limit=2").assertStatus(http.StatusOK, "schedules.#.name", `["a","b"]`)
	g.get("/schedules?limit=2&after="+page.getField("next")).
		assertStatus(http.StatusOK, "schedules.#.name", `["flush"]`, "next", "")
	g.waitForRuns("skipped", 1)
	metrics := g.get("/metrics").body
	for _, line := range []string{"twoway_schedules 3\n", `twoway_schedule_runs_total{state="started"} 1` + "\n"} {
		if !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %q", line)
		}
	}
	g.patch("/schedules/a", `{"paused":true}`).assertStatus(http.StatusOK)
	g.patch("/schedules/a", `{"paused":false}`).assertStatus(http.StatusOK)
	g.delete("/schedules/a").assertStatus(http.StatusNoContent)
	g.get("/schedules/a").assertStatus(http.StatusNotFound, "code", "not_found")
	g.stop()

	audit := string(must(os.ReadFile(auditPath)))
	for _, action := range []string{"created", "paused", "resumed", "deleted", "run started", "run skipped"} {
		if !strings.Contains(audit, `"schedule `+action+`"`) {
			t.Errorf("the audit log has no line for schedule %s:\n%s", action, audit)
		}
	}
	g.restart().get("/schedules/b").assertReply(created.body)
}

func TestInvalidScheduleIsRejectedAndNotStored(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "schedules: {maxSize: 1KiB}")
	g.registerDevices("pump")
	post := func(field, value string) *apiResponse {
		fields := map[string]string{"name": `"a"`, "cron": `"0 3 * * *"`, "job": `{"devices":["pump"],"method":"flush"}`}
		fields[field] = value
		var members []string
		for name, value := range fields {
			members = append(members, fmt.Sprintf("%q:%s", name, value))
		}
		return g.post("/schedules", "{"+strings.Join(members, ",")+"}")
	}
	for field, values := range map[string][]string{
		"name": {`""`, `"a/b"`, `7`},
		"cron": {
			`null`, `"61 * * * *"`, `"* * *"`, `"0 3 * * ? *"`, `"0 0 30 2 *"`, `"@reboot"`, `"@every 1ms"`,
			`"CRON_TZ=UTC 0 3 * * *"`,
		},
		"timeZone":         {`"Mars/Olympus"`, `"Local"`, `"../etc"`, `"Europe"`, `1`},
		"startingDeadline": {`0`, `"10ms"`, `"8d"`, `"soon"`},
		"paused":           {`"yes"`},
		"timezone":         {`"UTC"`},
	} {
		for _, value := range values {
			post(field, value).assertStatus(http.StatusBadRequest).assertDetailContains(field)
		}
	}
	for job, cause := range map[string]string{
		`null`:                 "required",
		`{"devices":["pump"]}`: "method",
		`{"labels":{"site":"nowhere"},"method":"flush"}`:                           "label",
		`{"devices":["pump"],"method":"flush","stages":[{"percent":101}]}`:         "stages",
		`{"devices":["pump"],"method":"flush","notBefore":"2099-01-01T00:00:00Z"}`: "notBefore",
		`{"devices":["pump"],"method":"flush","colour":1}`:                         "colour",
	} {
		post("job", job).assertStatus(http.StatusBadRequest).assertDetailContains("job", cause)
	}
	post("job", `{"devices":["pump"],"method":"flush","params":"`+strings.Repeat("a", 1<<10)+`"}`).
		assertStatus(http.StatusRequestEntityTooLarge).assertDetailContains("schedules.maxSize")
	g.get("/schedules").assertStatus(http.StatusOK, "schedules", "[]")

	post("paused", "true").assertStatus(http.StatusCreated, "paused", "true", "nextRunAt", "")
	for body, field := range map[string]string{
		`{}`: "paused", `{"paused":null}`: "paused", `{"name":"b"}`: "name", `{"paused":false,"cron":"daily"}`: "cron",
		`{"cron":"@daily","job":{"labels":{"site":"none"},"method":"flush"}}`: "job",
	} {
		g.patch("/schedules/a", body).assertStatus(http.StatusBadRequest).assertDetailContains(field)
	}
	g.get("/schedules/a").assertStatus(http.StatusOK, "paused", "true", "cron", "0 3 * * *")
}

func TestScheduleFollowsScopeAndRevocationOfItsKey(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, allRunsConfig, func(_ *testing.T, f *brokerFixture) {
		f.registerDevices("pump", "valve")
		const ownerKey = `{"name":"app","role":"caller","devices":["pump"]}`
		owner := f.withNewKey(ownerKey)
		viewer := f.withNewKey(`{"name":"viewer","role":"viewer"}`)
		valveCaller := f.withNewKey(`{"name":"valves","role":"caller","devices":["valve"]}`)
		readCaller := f.withNewKey(`{"name":"reads","role":"caller","methods":["read"]}`)
		for _, g := range []*gateway{viewer, valveCaller, readCaller} {
			g.postSchedule("flush", everySecond).assertStatus(http.StatusForbidden)
		}
		owner.postSchedule("flush", everySecond).assertStatus(http.StatusCreated)
		jobID := owner.waitForRuns("started", 1)[0].Get("jobId").Str
		f.get("/jobs/"+jobID).assertStatus(http.StatusOK, "key", "app")

		owner.get("/schedules").assertStatus(http.StatusOK, "schedules.0.job.params", `{"litres":1.50}`)
		viewer.get("/schedules").assertStatus(http.StatusOK, "schedules.0.job.method", "flush", "schedules.0.job.params", "")
		viewer.get("/schedules/flush").assertStatus(http.StatusOK, "job.params", "")
		assertChangesRejected := func(g *gateway, status int) {
			g.patch("/schedules/flush", `{"paused":true}`).assertStatus(status)
			g.delete("/schedules/flush").assertStatus(status)
		}
		assertChangesRejected(viewer, http.StatusForbidden)
		assertChangesRejected(f.withNewKey(`{"name":"other","role":"caller"}`), http.StatusForbidden)

		f.delete("/keys/app").assertStatus(http.StatusNoContent)
		assertChangesRejected(f.withNewKey(ownerKey), http.StatusForbidden)
		for _, g := range []*gateway{valveCaller, readCaller} {
			g.get("/schedules").assertStatus(http.StatusOK, "schedules", "[]")
			g.get("/schedules/flush").assertStatus(http.StatusNotFound)
			assertChangesRejected(g, http.StatusNotFound)
		}
		f.get("/schedules/flush").
			assertStatus(http.StatusOK, "paused", "true", "pauseReason", "its API key was deleted or has expired",
				"nextRunAt", "")
		f.patch("/schedules/flush", `{"paused":false}`).assertStatus(http.StatusConflict).assertDetailContains("key")
		f.waitForField("/jobs/"+jobID, "state", "cancelled")
		f.waitForField("/schedules/flush", `runs.#(state=="starting")#`, "[]")
		jobIDs := f.get("/jobs?schedule=flush").getField("jobs.#.id")
		f.waitForClockSchedule()
		f.get("/jobs?schedule=flush").assertStatus(http.StatusOK, "jobs.#.id", jobIDs)
	})
}

// waitForClockSchedule waits for three occurrences of a new schedule, by which time any other due one would have run.
func (g *gateway) waitForClockSchedule() {
	g.t.Helper()
	g.postSchedule("clock", everySecond).assertStatus(http.StatusCreated)
	waitUntil(g.t, "a new schedule has three runs", func() bool {
		return g.get("/schedules/clock").getField("runs.2") != ""
	})
}

func TestBackupAndMigratedDirectoryPauseTheirSchedules(t *testing.T) {
	t.Parallel()
	g := startGateway(t, allRunsConfig)
	g.registerDevices("pump")
	id := g.postSchedule("flush", everySecond).assertStatus(http.StatusCreated).getField("id")
	g.waitForRuns("skipped", 1)
	assertPaused := func(t *testing.T, data, reason string) *gateway {
		restored := runGateway(t, data, buildServeArgs(data)).waitUntilReady()
		runs := restored.get("/schedules/flush").
			assertStatus(http.StatusOK, "id", id, "paused", "true", "nextRunAt", "", "pauseReason", reason).getField("runs")
		restored.waitForClockSchedule()
		restored.get("/schedules/flush").assertStatus(http.StatusOK, "runs", runs)
		return restored
	}
	backupDirectory := filepath.Join(t.TempDir(), "copy") + "/"
	g.newCommand("backup", "--data", g.data, backupDirectory).assertExitCode(0).assertStderr("schedules are paused")
	g.get("/schedules/flush").assertStatus(http.StatusOK, "paused", "false")
	g.stop()
	c := newCluster(t)
	assertMigrate(t, g.data, c.postgres.URL(), true, `schedules +1\n`)

	t.Run("backup", func(t *testing.T) {
		t.Parallel()
		restored := assertPaused(t, backupDirectory, "the gateway was restored from a backup")
		restored.patch("/schedules/flush", `{"paused":false}`).assertStatus(http.StatusOK, "pauseReason", "")
		restored.waitForLaterRun()
	})
	t.Run("source of the migration", func(t *testing.T) {
		t.Parallel()
		assertPaused(t, g.data, "gateway migrate has moved it to PostgreSQL")
	})
	node := c.launchNode(allRunsConfig, "--mqtt", "127.0.0.1:0").waitUntilReady()
	node.get("/schedules/flush").assertStatus(http.StatusOK, "id", id, "paused", "false")
	node.waitForLaterRun()
}

// waitForLaterRun waits until the schedule "flush" has recorded another occurrence.
func (g *gateway) waitForLaterRun() {
	g.t.Helper()
	readLatest := func() string { return g.get("/schedules/flush").getField("runs.0.scheduledAt") }
	latest := readLatest()
	waitUntil(g.t, "the schedule has another run", func() bool { return readLatest() != latest })
}

func TestScheduleKeepsBinaryParams(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.post("/devices", `{"id":"meter","profile":"raw"}`).assertStatus(http.StatusOK)
	g.post("/schedules", `{"name":"flush","cron":"@every 1s",
		"job":{"devices":["meter"],"method":"read","paramsBase64":"AP8="}}`).assertStatus(http.StatusCreated)
	jobID := g.waitForRuns("started", 1)[0].Get("jobId").Str
	g.get("/schedules/flush").assertStatus(http.StatusOK, "job.paramsBase64", "AP8=")
	g.get("/jobs/"+jobID).assertStatus(http.StatusOK, "paramsBase64", "AP8=")
}
