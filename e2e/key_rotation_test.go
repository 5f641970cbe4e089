package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// rotateKey returns a copy of g that authenticates with the new secret of the key with name.
func (g *gateway) rotateKey(name, grace string) *gateway {
	g.t.Helper()
	response := g.post("/keys/"+name+"/rotate", `{"grace":"`+grace+`"}`).assertStatus(http.StatusOK, "name", name)
	return g.withAPIKey(response.getField("key"))
}

// logInToThingsBoard returns a copy of g that authenticates with a login token for its key, and the refresh request.
func (g *gateway) logInToThingsBoard() (session *gateway, refreshBody string) {
	g.t.Helper()
	tokens := g.post("/api/auth/login", `{"password":"`+g.key+`"}`).assertStatus(http.StatusOK)
	return g.withAPIKey(tokens.getField("token")), `{"refreshToken":"` + tokens.getField("refreshToken") + `"}`
}

func (g *gateway) waitUntilUnauthorized() {
	g.t.Helper()
	waitUntil(g.t, "the secret is rejected", func() bool { return g.get("/limits").status == http.StatusUnauthorized })
}

func TestRotatedKeyKeepsItsWorkAndEndsOnlyTheOldSecret(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		const findDoor = "/api/tenant/devices?deviceName=door"
		g.registerDevices("pump", "gate")
		door := g.addDevice("door", 1)
		old := g.withNewKey(`{"name":"app","role":"caller"}`)
		oldLogin, oldRefresh := old.logInToThingsBoard()
		oldApplication := old.connectApplication("news", withMQTT5, withClientID("a"), withPersistentSession,
			withWill("news", "will", false))
		unlock := old.postAsync("/twoway/door", newSlowCallBody("unlock"), "Idempotency-Key", "1")
		door.reply(door.ack(door.nextCommand("unlock")), `"open"`)
		unlock.wait().assertReply(`"open"`)
		commandID := old.postPersistent("gate", "stored", "")
		const jobBody = `{"devices":["pump"],"method":"flush","timeout":"5m"}`
		jobID := old.post("/jobs", jobBody, "Idempotency-Key", "j").assertStatus(http.StatusCreated).getField("id")
		old.postSchedule("flush", onLeapDay).assertStatus(http.StatusCreated)
		oldCall := old.postAsync("/twoway/gate", waitForDeviceBody)
		oldKeyedCall := old.postAsync("/twoway/gate", waitForDeviceBody, "Idempotency-Key", "2")
		g.waitForField("/status", "waiting", "2")
		oldStream := old.openEventStream("?device=without-events")

		g.rotateKey("app", "1h") // as if its response had been lost
		second := g.rotateKey("app", "1h")
		for _, caller := range []*gateway{old, second} {
			caller.post("/twoway/door", newSlowCallBody("unlock"), "Idempotency-Key", "1").assertReply(`"open"`)
			if id := caller.post("/jobs", jobBody, "Idempotency-Key", "j").getField("id"); id != jobID {
				g.t.Errorf("the repeat returned job %q, expected %q", id, jobID)
			}
		}
		oldLogin.get(findDoor).assertStatus(http.StatusOK)
		refreshed := g.withAPIKey(g.post("/api/auth/token", oldRefresh).assertStatus(http.StatusOK).getField("token"))
		oldApplication.ping()
		g.get("/status").assertStatus(http.StatusOK, "waiting", "2")

		newest := g.rotateKey("app", "300ms")
		newLogin, _ := newest.logInToThingsBoard()
		oldApplication.assertDisconnect(packets.ErrAdministrativeAction.Code)
		oldStream.assertEvent("end", "reason", "this secret of the API key was replaced by a rotation; use the new secret")
		oldCall.wait().assertStatus(http.StatusUnauthorized)
		oldKeyedCall.wait().assertStatus(http.StatusUnauthorized)
		old.get("/limits").assertStatus(http.StatusUnauthorized).assertDetailContains("rotation")
		second.waitUntilUnauthorized()
		oldLogin.get(findDoor).assertStatus(http.StatusUnauthorized)
		refreshed.get(findDoor).assertStatus(http.StatusUnauthorized)
		g.post("/api/auth/token", oldRefresh).assertStatus(http.StatusUnauthorized)
		assertNotAuthorized(g.t.(*testing.T), g.mqtt, withUsername("app"), withPassword(old.key))

		newLogin.get(findDoor).assertStatus(http.StatusOK)
		resumed := newest.connectApplication("", withMQTT5, withClientID("a"), withPersistentSession)
		g.connectApplication("").publish(newMessage("news", "after"))
		resumed.assertMessage("news", "after")
		newest.patch("/schedules/flush", `{"paused":false}`).assertStatus(http.StatusOK, "paused", "false")
		g.waitForField("/status", "waiting", "0")
		gate := g.connectDevice("gate", 1)
		gate.reply(gate.ack(gate.nextCommand("stored")), "1")
		g.waitForField("/calls/"+commandID, "state", "succeeded")
		g.assertRoundTrip("gate", gate)
		g.connectDevice("pump", 1).serveCommands(echoPayload)
		newest.waitForField("/jobs/"+jobID, "state", "succeeded")
	})
}

func TestGracePeriodsAndExpiryHoldAcrossRestarts(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("door", "lamp")
	kept := g.withNewKey(`{"name":"kept","role":"caller"}`).key
	ended := g.withNewKey(`{"name":"ended","role":"caller"}`).key
	expiring := g.withNewKey(`{"name":"expiring","role":"caller"}`)
	commandID := expiring.postPersistent("door", "unlock", "")
	expiring.connectApplication("").publish(newRetainedMessage("news/1", "of the expired key"))
	g.connectApplication("").publish(newRetainedMessage("news/2", "of the admin"))
	g.rotateKey("kept", "1h")
	replacement := g.rotateKey("ended", "1s").key
	g.post("/devices/door/token", `{"grace":"1h"}`).assertStatus(http.StatusOK)
	g.post("/devices/lamp/token", `{"grace":"1s"}`).assertStatus(http.StatusOK)
	g.expireKey("expiring")
	g.stop()

	g = g.restart()
	g.withAPIKey(ended).waitUntilUnauthorized()
	g.withAPIKey(expiring.key).waitUntilUnauthorized()
	g.waitForField("/calls/"+commandID, "state", "cancelled")
	g.withAPIKey(kept).get("/limits").assertStatus(http.StatusOK)
	g.withAPIKey(replacement).get("/limits").assertStatus(http.StatusOK)
	g.assertRoundTrip("door", g.connectDevice("door", 1))
	g.waitUntilTokenIsRejected(getToken("lamp"))
	g.stop()

	g = g.restart()
	g.withAPIKey(ended).get("/limits").assertStatus(http.StatusUnauthorized)
	g.withAPIKey(expiring.key).get("/limits").assertStatus(http.StatusUnauthorized).assertDetailContains("expired at")
	subscriber := g.connectApplication("news/1")
	subscriber.mustSubscribe("news/2", 1)
	subscriber.assertMessage("news/2", "of the admin")
}

// expireKey makes the key with name expire soon. It tries a later time if the request arrives after the first.
func (g *gateway) expireKey(name string) {
	g.t.Helper()
	delay := 100 * time.Millisecond
	waitUntil(g.t, "expiresAt is accepted", func() bool {
		delay *= 2
		body := fmt.Sprintf(`{"expiresAt":%q}`, time.Now().Add(delay).Format(time.RFC3339Nano))
		return g.patch("/keys/"+name, body).status == http.StatusOK
	})
}

func TestInvalidKeyChangeIsRejectedWithNothingStored(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	app := g.withNewKey(`{"name":"app","role":"caller","devices":["a"],"rate":500}`)
	before := g.get("/keys").body
	for body, field := range map[string]string{
		`{"role":null}`:                                  "role",
		`{"role":"admin"}`:                               "devices",
		`{"name":"other"}`:                               "name",
		`{"rate":1,"maxInFlight":-1}`:                    "maxInFlight",
		`{"devices":"a"}`:                                "devices",
		`{"key":"secret"}`:                               "key",
		`{"expiresAt":"tomorrow"}`:                       "expiresAt",
		`{"expiresAt":"2001-01-01T00:00:00Z"}`:           "expiresAt",
		`{"expiresAt":"9999-12-31T23:59:59.9999-12:00"}`: "expiresAt",
	} {
		g.patch("/keys/app", body).assertStatus(http.StatusBadRequest).assertDetailContains(field)
	}
	g.post("/keys", `{"name":"b","role":"viewer","expiresAt":"2001-01-01T00:00:00Z"}`).
		assertStatus(http.StatusBadRequest).assertDetailContains("expiresAt")
	for _, grace := range []string{`"-1h"`, `"soon"`, `"367d"`, `24`, `[]`} {
		g.post("/keys/app/rotate", `{"grace":`+grace+`}`).assertStatus(http.StatusBadRequest).assertDetailContains("grace")
	}
	g.patch("/keys/admin", `{"rate":1}`).assertStatus(http.StatusBadRequest).assertDetailContains("GATEWAY_API_KEY")
	g.post("/keys/admin/rotate", "").assertStatus(http.StatusBadRequest).assertDetailContains("GATEWAY_API_KEY")
	g.patch("/keys/unknown", `{}`).assertStatus(http.StatusNotFound)
	g.post("/keys/unknown/rotate", "").assertStatus(http.StatusNotFound)
	app.patch("/keys/app", `{"devices":null}`).assertStatus(http.StatusForbidden)
	app.post("/keys/app/rotate", "").assertStatus(http.StatusForbidden)
	if after := g.get("/keys").body; after != before {
		t.Errorf("the keys are %s, expected %s", after, before)
	}

	for range 4 {
		g.rotateKey("app", "1h")
	}
	g.post("/keys/app/rotate", `{"grace":"1h"}`).assertStatus(http.StatusBadRequest).assertDetailContains("grace")
	app.get("/limits").assertStatus(http.StatusOK)
	g.post("/keys/app/rotate", "").assertStatus(http.StatusOK, "graceEndsAt", "")
	app.get("/limits").assertStatus(http.StatusUnauthorized)
}

func TestCLIRotatesAndEditsKeysAndTokensWithAudit(t *testing.T) {
	t.Parallel()
	g, logPath := startAuditedGateway(t)
	g.registerDevices("door")
	run := func(commandLine string) *cliRun {
		return g.newCommand(strings.Fields(commandLine)...).assertExitCode(0)
	}
	secrets := []string{
		run("keys create app --role caller --devices a --methods m --rate 500 --expires-at +30d").getStdout(),
		run("keys rotate app --grace 1h").getStdout(),
	}
	run("keys list").assertStdoutMatches(`app +caller +a +m +500 .*:\d\d +\d{4}-.*:\d\d *`)
	run("keys set app --json --role viewer --all-devices --methods= --no-expiry --max-in-flight 3").assertStdoutJSON(
		"[role,devices,methods,rate,maxInFlight,expiresAt]", `["viewer",[],500,3]`)
	for _, secret := range secrets {
		g.withAPIKey(secret).get("/limits").assertStatus(http.StatusOK)
	}
	token := run("devices token door --grace 1d").getStdout()
	connectMQTT(t, g.mqtt, withUsername(token))
	g.connectDevice("door", 1)
	g.stop()

	text := string(must(os.ReadFile(logPath)))
	for _, expected := range []string{
		`"key rotated"`, `"name":"app","grace":"1h0m0s"`, `"key changed"`, `"role":"viewer"`, `"grace":"24h0m0s"`,
	} {
		if !strings.Contains(text, expected) {
			t.Errorf("the audit log lacks %s:\n%s", expected, text)
		}
	}
	for _, secret := range append(secrets, token) {
		if strings.Contains(text, secret) {
			t.Errorf("the audit log holds a secret:\n%s", text)
		}
	}
}
