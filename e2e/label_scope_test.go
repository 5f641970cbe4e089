package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

// withSiteKey creates a caller key named site, whose scope is the label site:SITE.
func (g *gateway) withSiteKey(site string) *gateway {
	g.t.Helper()
	return g.withNewKey(fmt.Sprintf(`{"name":%[1]q,"role":"caller","labels":{"site":%[1]q}}`, site))
}

// moveDevice sets the label site of a device.
func (g *gateway) moveDevice(id, site string) {
	g.t.Helper()
	g.patch("/devices/"+id, fmt.Sprintf(`{"labels":{"site":%q}}`, site)).assertStatus(http.StatusOK)
}

func (g *gateway) registerInSite(site string, ids ...string) {
	g.t.Helper()
	g.registerDevices(ids...)
	for _, id := range ids {
		g.moveDevice(id, site)
	}
}

func (g *gateway) waitForStatus(path string, status int) {
	g.t.Helper()
	waitUntil(g.t, fmt.Sprintf("%s has status %d", path, status), func() bool { return g.get(path).status == status })
}

func TestKeyLabelsAreValidated(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	var tooMany []string
	for index := range 65 {
		tooMany = append(tooMany, fmt.Sprintf(`"l%d":"v"`, index))
	}
	for _, labels := range []string{
		`{}`, `["site"]`, `{"site":null}`, `{"":"a"}`, `{"a:b":"c"}`, `{"site":"\u0000"}`, `{"site":{}}`,
		`{"\u00e9":"a","e\u0301":"b"}`, "{" + strings.Join(tooMany, ",") + "}",
	} {
		g.post("/keys", `{"name":"app","role":"caller","labels":`+labels+`}`).
			assertStatus(http.StatusBadRequest).assertDetailContains("labels")
	}
	g.post("/keys", `{"name":"app","role":"admin","labels":{"site":"berlin"}}`).
		assertStatus(http.StatusBadRequest).assertDetailContains("labels")
	g.get("/keys").assertStatus(http.StatusOK, "keys.#", "1")
}

func TestLabelScopeNeedsEveryLabelAndAPattern(t *testing.T) {
	t.Parallel()
	g := startGateway(t, `routes: [{match: "pump-routed", profile: native}]`, "--broker", startMosquitto(t, "").url())
	g.post("/devices", `[{"id":"pump-1","labels":{"site":"k\u00f6ln","floor":2,"tier":"a"}},
		{"id":"pump-2","labels":{"site":"k\u00f6ln"}}, {"id":"pump-3","labels":{"site":"k\u00f6ln","floor":2}},
		{"id":"lamp-1","labels":{"site":"k\u00f6ln","floor":2}}]`).assertStatus(http.StatusOK)
	secret := g.newCommand("keys", "add", "app", "--role", "viewer", "--devices", "pump-*",
		"--label", "site:ko\u0308ln", "--label", "floor:2").assertExitCode(0).getStdout()
	g.newCommand("keys").assertExitCode(0).assertStdoutMatches(`app +viewer +pump-\* .* floor:2 site:köln`)
	assertScope := func(app *gateway) {
		first := app.get("/devices?limit=1").assertStatus(http.StatusOK, "devices.#.id", `["pump-1"]`)
		app.get("/devices?after="+first.getField("next")).assertStatus(http.StatusOK, "devices.#.id", `["pump-3"]`)
		app.get("/devices?label=tier:a").assertStatus(http.StatusOK, "devices.#.id", `["pump-1"]`)
		app.get("/devices/pump-3").assertStatus(http.StatusOK)
		for _, id := range []string{"pump-2", "lamp-1", "pump-routed", "pump-unknown"} {
			app.get("/devices/" + id).assertStatus(http.StatusForbidden)
		}
	}
	assertScope(g.withAPIKey(secret))
	g.stop()
	g = g.restart()
	app := g.withAPIKey(secret)
	assertScope(app)

	g.delete("/devices/pump-3").assertStatus(http.StatusNoContent)
	app.get("/calls?device=pump-3").assertStatus(http.StatusForbidden)
	g.patch("/keys/app", `{"labels":{"tier":"b"}}`).assertStatus(http.StatusOK, "labels", `{"tier":"b"}`)
	app.get("/devices/pump-1").assertStatus(http.StatusForbidden)
	g.patch("/keys/app", `{"labels":null}`).assertStatus(http.StatusOK, "labels", "")
	app.get("/devices").assertStatus(http.StatusOK, "devices.#.id", `["pump-1","pump-2"]`)
}

func TestLabelScopeFollowsADeviceThatMoves(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		for _, check := range []func(*gateway){
			checkUnsentCommandsWithdrawnAfterMove, checkReplyWithheldAfterMove, checkOpenEventStreamAfterMove,
			checkApplicationTopicsAfterMove,
		} {
			check(g)
			g.delete("/keys/berlin").assertStatus(http.StatusNoContent)
			for _, id := range gjson.Get(g.get("/devices").body, "devices.#.id").Array() {
				g.delete("/devices/" + id.Str).assertStatus(http.StatusNoContent)
			}
		}
	})
}

func checkUnsentCommandsWithdrawnAfterMove(g *gateway) {
	g.registerInSite("berlin", "door", "gate")
	app := g.withSiteKey("berlin")
	cancelled := app.postPersistent("door", "unlock", "")
	kept := app.postPersistent("gate", "open", "")
	call := app.postAsync("/twoway/door", waitForDeviceBody)
	keyed := app.postAsync("/twoway/door", waitForDeviceBody, idempotencyKeyHeader, "unlock-1")
	batch := app.postAsync("/batch", `{"device":"door",`+waitForDeviceBody[1:])
	job := app.startSiteJob("berlin", `"timeout":"5m"`)
	g.waitForField("/status", "waiting", "3")

	g.moveDevice("door", "paris")
	call.wait().assertError(http.StatusForbidden, "forbidden", "not_sent")
	keyed.wait().assertError(http.StatusForbidden, "forbidden", "not_sent")
	batch.wait().
		assertLines("delivery", map[string]int{"not_sent": 1}, `{"total":1,"succeeded":0,"failed":1,"skipped":0}`)
	g.waitForField("/calls/"+cancelled, "[state,delivery]", `["cancelled","not_sent"]`)
	door := g.connectDevice("door", 1)
	g.connectDevice("gate", 1).serveCommands(echoPayload)
	g.waitForField("/calls/"+kept, "state", "succeeded")
	g.waitForField(job+"/results", "results.#.state", `["skipped","succeeded"]`)
	app.get(job+"/results").assertStatus(http.StatusOK, "results.#.device", `["gate"]`)

	g.moveDevice("door", "berlin")
	app.assertRoundTrip("door", door) // its first command
}

func checkReplyWithheldAfterMove(g *gateway) {
	g.registerInSite("berlin", "safe")
	safe := g.connectDevice("safe", 0)
	app := g.withSiteKey("berlin")
	call := app.postAsync("/twoway/safe", newSlowCallBody("getSecret"))
	command := safe.nextMessage()

	g.moveDevice("safe", "paris")
	safe.reply(command, `"secret"`)
	response := call.wait().assertStatus(http.StatusForbidden, "code", "forbidden")
	if response.getField("delivery") == "not_sent" || strings.Contains(response.body, "secret") {
		g.t.Errorf("response is %s, expected a command that was sent, without its reply", response.body)
	}
}

func checkOpenEventStreamAfterMove(g *gateway) {
	g.registerInSite("berlin", "door")
	g.registerInSite("paris", "gate")
	stream := g.withSiteKey("berlin").watchAfter("")
	assertNextCall := func(device string) {
		for _, id := range []string{"door", "gate"} {
			g.cancelNewCommand(id, "open", "")
		}
		if actual := stream.nextCallOrGap().Call.Device; actual != device {
			g.t.Fatalf("received a call to %s, expected one to %s", actual, device)
		}
	}
	g.moveDevice("door", "paris")
	g.moveDevice("gate", "berlin")
	assertNextCall("gate")
	g.moveDevice("gate", "paris")
	g.cancelNewCommand("gate", "open", "")
	g.registerInSite("berlin", "lift")
	g.cancelNewCommand("lift", "open", "")
	assertNextCall("lift")
}

func checkApplicationTopicsAfterMove(g *gateway) {
	denied := packets.ErrNotAuthorized.Code
	g.registerInSite("berlin", "door", "gate")
	g.registerInSite("paris", "lift")
	door := g.connectDevice("door", 1)
	lift := g.connectDevice("lift", 1)
	for _, id := range []string{"door", "lift"} {
		g.connectApplication("").assertPuback(newRetainedMessage("devices/"+id+"/mode", "auto"), 0)
	}
	app := g.withSiteKey("berlin")
	live := app.connectApplication("devices/+/mode", withMQTT5)
	live.assertMessage("devices/door/mode", "auto")
	live.assertSuback("devices/lift/#", denied)
	live.assertSuback("devices/unknown/#", denied)
	live.assertSuback("weather", denied)
	live.assertPuback(newMessage("devices/lift/config", "1"), denied)
	live.assertPuback(newRetainedMessage("devices/door/config", "1"), 0)
	live.assertPuback(newRetainedMessage("devices/gate/config", "1"), 0)
	live.mustSubscribe("devices/+/telemetry", 1)
	durable := []connectOption{withClientID("durable"), withPersistentSession}
	app.connectApplication("devices/+/telemetry", durable...).disconnect()
	door.assertPuback(newMessage("devices/door/telemetry", "queued"), 0)
	live.assertMessage("devices/door/telemetry", "queued")

	g.moveDevice("door", "paris")
	g.moveDevice("lift", "berlin")
	live.assertPuback(newMessage("devices/door/config", "2"), denied)
	door.assertPuback(newMessage("devices/door/telemetry", "hidden"), 0)
	lift.assertPuback(newMessage("devices/lift/telemetry", "entered"), 0)
	live.assertMessage("devices/lift/telemetry", "entered")
	app.connectApplication("", durable...).assertMessage("devices/lift/telemetry", "entered")
	app.connectApplication("devices/+/mode").assertMessage("devices/lift/mode", "auto")
	waitUntil(g.t, "the key's retained message on the device that has left is deleted", func() bool {
		reader := g.connectApplication("devices/+/config")
		defer reader.close()
		return reader.nextMessage().TopicName == "devices/gate/config" // retained messages arrive in order of topic
	})
}

func TestImportMovesDevicesBetweenLabelScopesOnEveryNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "")
	writer := c.nodes[0]
	reader := c.nodes[1]
	const deviceCount = 1200 // a staged import, which nodes replay in the background
	importSites := func(evenSite, oddSite string) {
		file := "id,label.site\n"
		for index := 0; index < deviceCount; index += 2 {
			file += formatImportedID(index) + "," + evenSite + "\n" + formatImportedID(index+1) + "," + oddSite + "\n"
		}
		writer.post("/devices", file, "Content-Type", "text/csv").assertStatus(http.StatusOK)
	}
	importSites("berlin", "paris")
	app := reader.withAPIKey(writer.withSiteKey("berlin").key)
	even, odd := formatImportedID(deviceCount-2), formatImportedID(deviceCount-1)
	app.waitForStatus("/devices/"+even, http.StatusOK)
	command := app.postPersistent(even, "unlock", "")

	importSites("paris", "berlin")
	app.waitForStatus("/devices/"+even, http.StatusForbidden)
	app.waitForStatus("/devices/"+odd, http.StatusOK)
	app.waitForField("/devices?limit=1000", "[devices.#,devices.0.id]", fmt.Sprintf(`[600,%q]`, formatImportedID(1)))
	writer.waitForField("/calls/"+command, "[state,delivery]", `["cancelled","not_sent"]`)
}
