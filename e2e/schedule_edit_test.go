package e2e

import (
	"net/http"
	"testing"
)

func TestScheduleEditIsLimitedToTheScopeOfItsKey(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, allRunsConfig, func(t *testing.T, f *brokerFixture) {
		pump := f.addDevice("pump", 0)
		f.registerDevices("valve")
		owner := f.withNewKey(`{"name":"app","role":"caller","devices":["pump"]}`)
		id := owner.postSchedule("flush", onLeapDay).assertStatus(http.StatusCreated, "nextRuns.#", "5").getField("id")
		f.patch("/schedules/flush", `{"job":{"devices":["valve"],"method":"open"}}`).assertStatus(http.StatusForbidden)

		const edit = `{"cron":"` + everySecond + `","job":{"devices":["pump"],"method":"drain","timeout":"5m"}}`
		f.patch("/schedules/flush?dryRun=true", edit).
			assertStatus(http.StatusOK, "cron", everySecond, "plan.targets.#.device", `["pump"]`)
		f.get("/schedules/flush").assertStatus(http.StatusOK, "cron", onLeapDay, "job.method", "flush", "plan", "")
		f.patch("/schedules/flush", edit).assertStatus(http.StatusOK, "id", id, "key", "app", "job.params", "")
		command := pump.nextMessage()
		if expected := `{"method":"drain","params":null}`; string(command.Payload) != expected {
			t.Errorf("the command is %s, expected %s", command.Payload, expected)
		}
		f.patch("/schedules/flush", `{"cron":"`+onLeapDay+`"}`).
			assertStatus(http.StatusOK, "job.method", "drain", `runs.#(state=="started")#|#`, "1")
		pump.reply(command, "true")

		f.delete("/keys/app").assertStatus(http.StatusNoContent)
		f.patch("/schedules/flush", edit).assertStatus(http.StatusConflict).assertDetailContains("key")
	})
}

func TestCLIPreviewsAndEditsSchedules(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerSite("hall", 3)
	create := []string{"schedules", "create", "flush", "open", "--cron", onLeapDay, "--label", "site:hall"}
	g.newCommand(append(create, "--dry-run")...).assertExitCode(0).assertStderr("3 devices").
		assertStdoutMatches(`later run +\d{4}-0[23]-.*`)
	g.get("/schedules").assertStatus(http.StatusOK, "schedules", "[]")
	g.newCommand(create...).assertExitCode(0)
	g.newCommand(append(create, "--dry-run")...).assertExitCode(2).assertStderr("exists")

	g.newCommand("schedules", "update", "flush", "--rate", "5").assertExitCode(2).assertStderr("replaced whole")
	g.newCommand("schedules", "update", "flush", "close", "1.50", "--device", "hall-0").assertExitCode(0)
	g.newCommand("schedules", "update", "flush", "--time-zone", "Asia/Tokyo").assertExitCode(0)
	g.get("/schedules/flush").assertStatus(http.StatusOK, "[cron,timeZone,paused,job.method,job.params,job.labels]",
		`["`+onLeapDay+`","Asia/Tokyo",false,"close",1.50]`)
}
