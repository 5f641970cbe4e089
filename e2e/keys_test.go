package e2e

import (
	"net/http"
	"strings"
	"testing"
)

var (
	adminRoutes = []string{
		"POST /devices", "PATCH /devices/pump-1", "DELETE /devices/pump-1", "POST /devices/pump-1/token",
		"GET /keys", "POST /keys", "DELETE /keys/app", "PATCH /limits",
	}
	callRoutes = []string{"POST /twoway/pump-1", "POST /oneway/pump-1"}
	readRoutes = []string{"GET /devices", "GET /devices/pump-1", "GET /limits", "GET /status"}
)

func (g *gateway) assertOnRoutes(status int, code string, groups ...[]string) {
	g.t.Helper()
	for _, routes := range groups {
		for _, route := range routes {
			method, path, _ := strings.Cut(route, " ")
			response := g.send(method, path, `{"method":"get"}`)
			if response.status != status || response.getField("code") != code {
				g.t.Errorf("%s returned %d %s, expected %d", route, response.status, response.body, status)
			}
		}
	}
}

func TestRoutesRequireKeyWithMatchingRole(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	pump := g.addDevice("pump-1", 1)
	for _, key := range []string{"", "not-a-key-of-this-gateway", getToken("pump-1")} {
		g.withAPIKey(key).assertOnRoutes(http.StatusUnauthorized, "unauthorized", adminRoutes, callRoutes, readRoutes)
		g.withAPIKey(key).assertOnRoutes(http.StatusOK, "", []string{"GET /healthz", "GET /readyz"})
	}
	viewer := g.withNewKey(`{"name":"screen","role":"viewer"}`)
	caller := g.withNewKey(`{"name":"app","role":"caller"}`)
	viewer.assertOnRoutes(http.StatusForbidden, "forbidden", adminRoutes, callRoutes)
	viewer.assertOnRoutes(http.StatusOK, "", readRoutes)
	caller.assertOnRoutes(http.StatusForbidden, "forbidden", adminRoutes)
	caller.assertRoundTrip("pump-1", pump)
	g.withNewKey(`{"name":"second","role":"admin"}`).get("/keys").
		assertStatus(http.StatusOK, "keys.#.name", `["admin","app","screen","second"]`, "keys.#.key", "[]")
}

func TestInvalidKeyDefinitionIsRejected(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	for body, expectedDetail := range map[string]string{
		`{"name":"a"}`:                                    "role",
		`{"role":"caller"}`:                               "name",
		`{"name":"admin","role":"caller"}`:                "exists",
		`{"name":"a","role":"admin","devices":[]}`:        "never scoped",
		`{"name":"a","role":"caller","devices":"pump-*"}`: "devices",
		`{"name":"a","role":"caller","device":["a"]}`:     `"devices"`,
		`{"name":"a","role":"caller","rate":-1}`:          "rate",
	} {
		g.post("/keys", body).assertStatus(http.StatusBadRequest).assertDetailContains(expectedDetail)
	}
	g.delete("/keys/a").assertStatus(http.StatusNotFound, "code", "not_found")
	g.delete("/keys/admin").assertStatus(http.StatusBadRequest)
}

func TestKeyScopeAppliesToRoutesAfterCrash(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	pumps := g.withNewKey(`{"name":"app","role":"caller","devices":["pump-*"],"methods":["get*","probe"]}`).key
	noDevices := g.withNewKey(`{"name":"no-devices","role":"caller","devices":[]}`).key
	noMethods := g.withNewKey(`{"name":"no-methods","role":"caller","methods":[]}`).key
	g.kill()
	g = g.restart()
	pump, lamp := g.addDevice("pump-1", 1), g.addDevice("lamp", 1)

	app := g.withAPIKey(pumps)
	app.assertOnRoutes(http.StatusForbidden, "forbidden", []string{
		"POST /twoway/lamp", "POST /oneway/lamp", "GET /devices/lamp", "POST /twoway/absent", "GET /devices/absent",
	})
	app.post("/twoway/pump-1", newSlowCallBody("set")).
		assertError(http.StatusForbidden, "forbidden", "not_sent").assertDetailContains("set")
	app.post("/twoway/pump-2", newSlowCallBody("get")).assertError(http.StatusNotFound, "unknown_device", "not_sent")
	app.get("/devices?limit=1").assertStatus(http.StatusOK, "devices.#.id", `["pump-1"]`, "next", "")
	app.get("/status").assertStatus(http.StatusOK, "devicesOnline", "1")
	g.withAPIKey(noDevices).assertOnRoutes(http.StatusForbidden, "forbidden", callRoutes)
	g.withAPIKey(noDevices).get("/devices").assertStatus(http.StatusOK, "devices", "[]")
	g.withAPIKey(noMethods).assertOnRoutes(http.StatusForbidden, "forbidden", callRoutes)
	app.assertRoundTrip("pump-1", pump)
	g.assertRoundTrip("lamp", lamp)
}

func TestKeyScopeAppliesToMQTTTopics(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	pump, lamp := g.addDevice("pump-1", 1), g.addDevice("lamp", 1)
	admin := g.connectApplication("")
	lamp.assertPuback(newRetainedMessage("devices/lamp/state", "hidden"), 0)
	scoped := g.withNewKey(`{"name":"app","role":"caller","devices":["pump-*"]}`)
	everything := scoped.connectApplication("#", withMQTT5)
	shared := scoped.connectApplication("$share/g/devices/+/state")

	everything.assertSuback("devices/lamp/#", 0x87)
	everything.assertSuback("news", 0x87)
	everything.assertPuback(newMessage("devices/lamp/config", "refused"), 0x87)
	everything.assertPuback(newMessage("news", "refused"), 0x87)
	g.withNewKey(`{"name":"screen","role":"viewer"}`).connectApplication("", withMQTT5).
		assertPuback(newMessage("devices/pump-1/state", "refused"), 0x87)
	lamp.assertPuback(newMessage("devices/lamp/state", "hidden"), 0)
	admin.assertPuback(newMessage("news", "hidden"), 0)
	pump.assertPuback(newMessage("devices/pump-1/state", "on"), 0)
	everything.assertMessage("devices/pump-1/state", "on")
	shared.assertMessage("devices/pump-1/state", "on")
}

func TestKeyDeletionClosesConnectionsAndDiscardsSessions(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	old := g.withNewKey(`{"name":"app","role":"caller"}`)
	app := old.connectApplication("#", withMQTT5)
	old.connectApplication("#", withClientID("kept"), withPersistentSession).disconnect()
	g.delete("/keys/app").assertStatus(http.StatusNoContent)

	app.assertDisconnect(0x98)
	old.get("/status").assertStatus(http.StatusUnauthorized)
	g.assertLoginRejected(5, withUsername("app"), withPassword(old.key))
	recreatedKey := g.withNewKey(`{"name":"app","role":"viewer","devices":[]}`)
	app = recreatedKey.connectApplication("", withClientID("kept"), withPersistentSession)
	if app.connack.SessionPresent {
		t.Error("a new key with the same name resumed the deleted key's session")
	}
}
