package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

func TestNarrowedScopeEndsOnlyWhatIsOutsideIt(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		g.registerDevices("kept", "removed", "target", "removed-target")
		safe := g.addDevice("removed-safe", 0)
		app := g.withNewKey(`{"name":"app","role":"caller"}`)
		application := app.connectApplication("devices/#")
		app.connectApplication("devices/#", withClientID("absent"), withPersistentSession).disconnect()
		safe.publish(newMessage("devices/removed-safe/state", "before"))
		application.assertMessage("devices/removed-safe/state", "before")
		keptID := app.postPersistent("kept", "stored", "")
		removedID := app.postPersistent("removed", "stored", "")
		jobPath := "/jobs/" + app.post("/jobs", `{"devices":["target","removed-target"],"method":"m","timeout":"5m"}`).
			assertStatus(http.StatusCreated).getField("id")
		keptCall := app.postAsync("/twoway/kept", waitForDeviceBody)
		removedCall := app.postAsync("/twoway/removed", waitForDeviceBody, "Idempotency-Key", "1")
		g.waitForField("/status", "waiting", "2")
		sentCall := app.postAsync("/twoway/removed-safe", newSlowCallBody("getSecret"))
		command := safe.nextMessage()
		stream := app.openEventStream("")

		g.patch("/keys/app", `{"devices":["kept","target"]}`).assertStatus(http.StatusOK, "role", "caller")
		g.get("/calls/"+removedID).assertStatus(http.StatusOK, "state", "cancelled", "delivery", "not_sent")
		removedCall.wait().assertStatus(http.StatusForbidden)
		safe.reply(command, `"secret"`)
		sentCall.wait().assertStatus(http.StatusForbidden, "reply", "")
		g.waitForField(jobPath+"/results", "results.#.[state,code]", `[["skipped","forbidden"],["pending"]]`)
		removed := g.connectDevice("removed", 1)
		g.assertRoundTrip("removed", removed)
		removed.publish(newMessage("devices/removed/state", "hidden"))

		kept := g.connectDevice("kept", 1)
		kept.serveCommands(echoPayload)
		keptCall.wait().assertStatus(http.StatusOK, "method", "unlock")
		app.waitForField("/calls/"+keptID, "state", "succeeded")
		assertFirstEventIsOf(stream, "kept")
		g.connectApplication("").publish(newMessage("devices/kept/state", "visible"))
		application.assertMessage("devices/kept/state", "visible")
		app.connectApplication("", withClientID("absent"), withPersistentSession).
			assertMessage("devices/kept/state", "visible")

		g.patch("/keys/app", `{"role":"viewer"}`).assertStatus(http.StatusOK, "devices.#", "2")
		g.waitForField(jobPath, "state", "cancelled")
		app.post("/twoway/kept", `{"method":"m"}`).assertStatus(http.StatusForbidden)
		g.assertRoundTrip("target", g.connectDevice("target", 1))
	})
}

// assertFirstEventIsOf skips the job's events, and the earlier connection of removed-safe, which may be reported late.
func assertFirstEventIsOf(stream *eventStream, device string) {
	stream.t.Helper()
	name, data := stream.next()
	for name == "job" || (name == "presence" && gjson.Get(data, "device").Str == "removed-safe") {
		name, data = stream.next()
	}
	if gjson.Get(data, "device").Str != device {
		stream.t.Errorf("received the event %s %s, expected one of %s", name, data, device)
	}
}

func TestEditedLimitsApplyToARunningJob(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	fleet := g.registerJobFleet("north", 6)
	fleet.setHolding(true)
	fleet.connectDevices(g, fleet.ids...)
	jobPath := g.withNewKey(`{"name":"app","role":"caller","maxInFlight":2}`).startSiteJob("north", `"timeout":"5m"`)
	fleet.waitForDeviceCount(1)
	g.patch("/keys/app", `{"maxInFlight":4}`).assertStatus(http.StatusOK)
	fleet.waitForDeviceCount(3)
	g.patch("/keys/app", `{"maxInFlight":null}`).assertStatus(http.StatusOK, "maxInFlight", "")
	fleet.waitForDeviceCount(6)
	fleet.setHolding(false)
	g.waitForField(jobPath, "state", "succeeded")
}

func TestLossOfTheAdminRoleEndsOpenRequests(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	operator := g.withNewKey(`{"name":"operator","role":"admin"}`)
	stream := operator.openEventStream("")
	operator.patch("/keys/operator", `{"role":"viewer"}`).assertStatus(http.StatusOK)
	stream.assertEvent("end", "reason", "the API key no longer has the role admin")
	operator.get("/keys").assertStatus(http.StatusForbidden)
	operator.get("/limits").assertStatus(http.StatusOK)
}

func TestExpiredKeyIsRevokedUntilItIsRenewed(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		g.registerDevices("pump")
		app := g.withNewKey(`{"name":"app","role":"caller","expiresAt":"2999-01-01T00:00:00Z"}`)
		application := app.connectApplication("news", withMQTT5)
		commandID := app.postPersistent("pump", "stored", "")
		jobID := app.post("/jobs", `{"devices":["pump"],"method":"m"}`).assertStatus(http.StatusCreated).getField("id")
		app.postSchedule("flush", onLeapDay).assertStatus(http.StatusCreated)
		call := app.postAsync("/twoway/pump", waitForDeviceBody)
		g.waitForField("/status", "waiting", "1")

		g.expireKey("app")
		call.wait().assertStatus(http.StatusUnauthorized).assertDetailContains("expired at")
		application.assertDisconnect(packets.ErrAdministrativeAction.Code)
		app.waitUntilUnauthorized() // the call may have ended by the timer of another node
		app.get("/limits").assertStatus(http.StatusUnauthorized).assertDetailContains("expired at")
		g.waitForField("/calls/"+commandID, "[state,delivery]", `["cancelled","not_sent"]`)
		g.waitForField("/jobs/"+jobID, "state", "cancelled")
		g.get("/schedules/flush").assertStatus(http.StatusOK, "paused", "true")
		g.get("/keys").assertStatus(http.StatusOK, "keys.1.name", "app")
		if metrics := g.get("/metrics").body; !strings.Contains(metrics, `twoway_keys{state="expired"} 1`) {
			g.t.Errorf("the metrics do not count the expired key:\n%s", metrics)
		}
		g.post("/keys/app/rotate", "").assertStatus(http.StatusBadRequest).assertDetailContains("expiresAt")

		g.patch("/keys/app", `{"expiresAt":null}`).assertStatus(http.StatusOK, "expiresAt", "")
		app.assertRoundTrip("pump", g.connectDevice("pump", 1))
		app.connectApplication("news")
	})
}
