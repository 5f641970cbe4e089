package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestJobContinuesAfterACrashWithoutRepeatingACommand(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"retained": "", "expired": "records: {keepKeyed: 1ms}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startGateway(t, config)
			fleet := g.registerJobFleet("field", 10)
			fleet.setHolding(true)
			fleet.connectDevices(g, fleet.ids...)
			job := g.startSiteJob("field", `"timeout":"5m","concurrency":3`)
			fleet.waitForDeviceCount(3)
			fleet.setHolding(true)
			fleet.waitForDeviceCount(6)
			g.kill()

			fleet.setHolding(false)
			g = g.restart()
			fleet.connectDevices(g, fleet.ids...)
			g.get(job+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["failed",0,0,7,3,0]`)
			g.get(job+"/results?state=failed").assertStatus(http.StatusOK, "results.#.delivery", `["sent","sent","sent"]`)
			fleet.assertMatchesResults(g, job)
		})
	}
}

func TestJobCommandThatWasOnlyQueuedAtACrashIsSentLater(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	fleet := g.registerJobFleet("field", 1)
	g.holdPermit("field-0", g.connectDevice("field-0", 1))
	job := g.startSiteJob("field", `"timeout":"5m"`)
	g.waitForField("/devices/field-0", "waiting", "1")
	g.kill()

	g = g.restart()
	fleet.connectDevices(g, "field-0")
	g.get(job+"?wait=1m").assertStatus(http.StatusOK, "state", "succeeded")
	fleet.assertMatchesResults(g, job)
}

func TestAnotherNodeContinuesAJob(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leader, g := startJobCluster(t, "")
			fleet := g.registerJobFleet("field", 10)
			fleet.setHolding(true)
			fleet.connectDevices(g, fleet.ids...)
			job := g.startSiteJob("field", `"timeout":"5m","concurrency":3,"stages":[{"count":6,"pause":"manual"}]`)
			fleet.waitForDeviceCount(3)
			if signal == syscall.SIGKILL {
				leader.kill()
			} else {
				leader.signal(signal)
			}
			lostAt := time.Now()
			fleet.setHolding(false)
			fleet.waitForDeviceCount(6)
			t.Logf("the job continued after %v", time.Since(lostAt))
			g.waitForField(job, jobSummary, `["paused",4,0,6,0,0]`)

			if signal == syscall.SIGSTOP {
				// The former leader now gets the results of the first three commands, and has room for three more.
				leader.signal(syscall.SIGCONT)
				leader.waitUntilReady().waitUntilIdle()
				fleet.waitForDeviceCount(6)
			}
			g.post(job+"/resume", "").assertStatus(http.StatusOK)
			g.get(job+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["succeeded",0,0,10,0,0]`)
			fleet.assertMatchesResults(g, job)
		})
	}
}

func TestRestoredBackupResumesNoJob(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	fleet := g.registerJobFleet("field", 3)
	job := g.startSiteJob("field", `"timeout":"5m"`)
	fleet.connectDevices(g, "field-0")
	g.waitForField(job, "counts.succeeded", "1")
	fleet.setHolding(true)
	fleet.connectDevices(g, "field-1")
	fleet.waitForDeviceCount(2)
	data := t.TempDir()
	backupPath := filepath.Join(t.TempDir(), "twoway.db")
	g.newCommand("backup", "--data", g.data, backupPath).assertExitCode(0)
	fleet.setHolding(false)
	fleet.connectDevices(g, "field-2")
	g.get(job+"?wait=1m").assertStatus(http.StatusOK, "state", "succeeded")

	if err := os.Rename(backupPath, filepath.Join(data, "gateway.db")); err != nil {
		t.Fatal(err)
	}
	restored := runGateway(t, data, buildServeArgs(data)).waitUntilReady()
	restored.get(job).assertStatus(http.StatusOK, jobSummary, `["failed",0,0,1,2,0]`)
	restored.get(job+"/results?state=failed").assertStatus(http.StatusOK, "results.#.delivery", `["sent","sent"]`)
	restored.post(job+"/retry", "").assertStatus(http.StatusBadRequest).assertDetailContains("includeInDoubt")
	restored.assertRoundTrip("field-2", restored.connectDevice("field-2", 1))
}

func TestMigratedJobContinuesOnlyInTheCluster(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	fleet := g.registerJobFleet("field", 2)
	job := g.startSiteJob("field", `"timeout":"5m","params":{"target":20}`)
	fleet.connectDevices(g, "field-0")
	g.waitForField(job, "counts.succeeded", "1")
	g.stop()
	c := newCluster(t)
	assertMigrate(t, g.data, c.postgres.URL(), true)

	g.restart().get(job).assertStatus(http.StatusOK, jobSummary, `["failed",0,0,1,1,0]`)
	node := c.launchNode("", "--mqtt", "127.0.0.1:0").waitUntilReady()
	fleet.connectDevices(node, fleet.ids...)
	node.get(job+"?wait=1m").assertStatus(http.StatusOK, "state", "succeeded", "params.target", "20")
	fleet.assertMatchesResults(node, job)
}
