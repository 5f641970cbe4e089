package e2e

import (
	"net/http"
	"testing"
)

// addStoredWork gives the key three persistent commands for two devices, an open job and a schedule.
func (g *gateway) addStoredWork() {
	g.t.Helper()
	for _, device := range []string{"pump", "pump", "door"} {
		g.postPersistent(device, "stored", "")
	}
	g.post("/jobs", `{"devices":["pump"],"method":"m"}`).assertStatus(http.StatusCreated)
	g.postSchedule("flush", onLeapDay).assertStatus(http.StatusCreated)
}

func TestKeyUsageCountsWhatDeletionEnds(t *testing.T) {
	t.Parallel()
	const counts = "[commands,devices,jobs,schedules]"
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		g.registerDevices("pump", "door")
		app := g.withNewKey(`{"name":"app","role":"caller"}`)
		g.get("/keys/app/usage").assertStatus(http.StatusOK, counts, "[0,0,0,0]")
		app.addStoredWork()
		g.postPersistent("pump", "other", "")
		g.get("/keys/app/usage").assertStatus(http.StatusOK, counts, "[3,2,1,1]")
		g.newCommand("keys", "usage", "admin", "--json").assertExitCode(0).assertStdoutJSON(counts, "[1,1,0,0]")
		app.get("/keys/app/usage").assertStatus(http.StatusForbidden)
		g.get("/keys/none/usage").assertStatus(http.StatusNotFound)
	})
}
