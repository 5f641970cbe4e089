package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const factoryKeyDefinition = `{"name":"factory","role":"provisioner","devices":["lock-*"],"labels":{"site":"north"}}`

func TestProvisionerCreatesDevicesWithinItsScope(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	factory := g.withNewKey(factoryKeyDefinition)
	const labels = `"labels":{"site":"north"}`

	token := factory.post("/devices", `{"id":"lock-1",`+labels+`}`).
		assertStatus(http.StatusOK, "created", "1").getField("tokens.lock-1")
	device := connectMQTT(t, g.mqtt, withUsername(token))
	device.mustSubscribe("devices/lock-1/rpc/request/+", 1)
	factory.post("/devices", "id,label.site,profile\nlock-2,north,shelly\nlock-3,north,\n").
		assertStatus(http.StatusOK, "created", "2")
	factory.newCommand("devices", "add", "lock-4", "--label", "site:north").assertExitCode(0)
	factory.newCommand("devices", "import", writeFile(t, "locks.csv", "id,label.site\nlock-5,north\n")).assertExitCode(0)
	g.waitForOutput(`msg="device saved" key=factory .*device=lock-1`)

	for body, detail := range map[string]string{
		`{"id":"pump-1",` + labels + `}`:               "pump-1",
		`{"id":"lock-9"}`:                              "lock-9",
		`{"id":"lock-9","labels":{"site":"south"}}`:    "lock-9",
		`{"id":"lock-1","token":"new",` + labels + `}`: "exists",
		"id,label.site\nlock-9,north\nlock-1,north\n":  "row 3",
	} {
		factory.post("/devices", body).assertStatus(http.StatusForbidden).assertDetailContains(detail)
		factory.post("/devices?dryRun=true", body).assertStatus(http.StatusForbidden)
	}
	g.get("/devices").assertStatus(http.StatusOK, "devices.#.id", `["lock-1","lock-2","lock-3","lock-4","lock-5"]`)
	g.assertRoundTrip("lock-1", device)
}

func TestProvisionerStagedImportChangesNoDevice(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lock-old")
	factory := g.withNewKey(`{"name":"factory","role":"provisioner"}`)
	var file strings.Builder
	file.WriteString("id\n")
	for i := range 600 { // more than one transaction holds
		fmt.Fprintf(&file, "lock-%d\n", i)
	}
	factory.post("/devices", file.String()+"lock-old\n").assertStatus(http.StatusForbidden).assertDetailContains("row 602")
	g.get("/devices").assertStatus(http.StatusOK, "devices.#", "1")
	factory.post("/devices", file.String()).assertStatus(http.StatusOK, "created", "600")
}

func TestProvisionerIsForbiddenOnEveryOtherRoute(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	device := g.addDevice("lock-1", 1)
	factory := g.withNewKey(`{"name":"factory","role":"provisioner"}`)
	pathParameter := regexp.MustCompile(`\{\w+\}`)
	routeCount := 0
	for path, operations := range gjson.Get(g.get("/openapi.json").body, "paths").Map() {
		for method, operation := range operations.Map() {
			method = strings.ToUpper(method)
			if !operation.Get("operationId").Exists() || operation.Get("security").Raw == "[]" ||
				(method == http.MethodPost && path == "/devices") || path == "/oidc/token" { // which takes no API key
				continue
			}
			routeCount++
			response := factory.send(method, pathParameter.ReplaceAllString(path, "lock-1"), `{"method":"unlock"}`)
			if strings.HasPrefix(path, "/twins/") {
				response.assertHubError(401003, "not_sent", "provisioner")
			} else if response.status != http.StatusForbidden {
				t.Errorf("%s %s responded with %d %s, expected 403", method, path, response.status, response.body)
			}
		}
	}
	if routeCount < 40 {
		t.Errorf("only %d routes were requested", routeCount)
	}
	factory.post("/api/auth/login", fmt.Sprintf(`{"username":"x","password":%q}`, factory.key)).
		assertStatus(http.StatusForbidden)
	g.patch("/keys/factory", `{"role":"caller"}`).assertStatus(http.StatusBadRequest).assertDetailContains("role")
	assertNotAuthorized(t, g.mqtt, withUsername("factory"), withPassword(factory.key))
	g.assertRoundTrip("lock-1", device)
}

func TestProvisionerCannotTakeOverAnotherDevice(t *testing.T) {
	t.Parallel()
	const routes = `routes: [{match: "lamp-*", profile: native}, {match: "tasmota*", profile: tasmota}]`
	g := startGateway(t, routes, "--broker", startMosquitto(t, "").url())
	g.post("/devices", `[
		{"id":"victim-1","token":"taken","name":"Front door"},
		{"id":"victim-2","profile":"shelly","topic":"relay"},
		{"id":"victim-3","profile":"zigbee2mqtt","topic":"zigbee"},
		{"id":"victim-4","via":"deleted-gateway"}]`).assertStatus(http.StatusOK)
	unscoped := g.withNewKey(`{"name":"unscoped","role":"provisioner"}`)
	wildcard := g.withNewKey(`{"name":"wildcard","role":"provisioner","devices":["*"]}`)
	scoped := g.withNewKey(`{"name":"scoped","role":"provisioner","devices":["new*"]}`)
	labeled := g.withNewKey(`{"name":"labeled","role":"provisioner","labels":{"site":"north"}}`)
	for _, c := range []struct {
		key          *gateway
		body, detail string
	}{
		{scoped, `{"id":"new","token":"taken"}`, "token belongs to another device"},
		{scoped, `{"id":"new","clientId":"taken"}`, "token belongs to another device"},
		{scoped, `{"id":"new","token":"provision"}`, "reserved"},
		{scoped, `{"id":"new","name":"Front door"}`, "name or id of another device"},
		{scoped, `{"id":"new","name":"victim-1"}`, "name or id of another device"},
		{scoped, `{"id":"new","name":"lamp-1"}`, "route"},
		{scoped, `{"id":"new","uuid":"784f394c-42b6-435a-983c-b7beff2784f9"}`, "uuid"},
		{scoped, `{"id":"new","via":"victim-1"}`, "via"},
		{scoped, `{"id":"new","gateway":true}`, "gateway"},
		{scoped, `{"id":"new","profile":"shelly","topic":"orders"}`, "devices scope"},
		{labeled, `{"id":"new","gateway":true,"labels":{"site":"north"}}`, "gateway"},
		{unscoped, `{"id":"orders","profile":"shelly"}`, "devices scope"},
		{unscoped, `{"id":"Front door"}`, "name of another device"},
		{unscoped, `{"id":"deleted-gateway","gateway":true}`, "via"},
		{unscoped, `{"id":"lamp-1"}`, "route"},
		{unscoped, `{"id":"new","topic":"lamp-1"}`, "route"},
		{unscoped, `{"id":"new","topic":"victim-1"}`, "overlap"},
		{wildcard, `{"id":"relay","profile":"shelly"}`, "overlap"},
		{wildcard, `{"id":"cmnd","profile":"shelly"}`, "route"},
		{wildcard, `{"id":"zigbee","profile":"shelly"}`, "bridge"},
		{wildcard, `{"id":"new","profile":"shelly","topic":"zigbee/lamp"}`, "one level"},
		{wildcard, `{"id":"new","profile":"zigbee2mqtt-device"}`, "share topics"},
		{wildcard, `{"id":"new","profile":"zigbee2mqtt"}`, "share topics"},
	} {
		response := c.key.post("/devices", c.body).assertStatus(http.StatusForbidden).assertDetailContains(c.detail)
		if strings.Contains(response.body, "victim") {
			t.Errorf("the response to %s names another device: %s", c.body, response.body)
		}
	}
	scoped.post("/devices", `{"id":"new","profile":"sheli"}`).assertStatus(http.StatusBadRequest)
	g.get("/devices").assertStatus(http.StatusOK, "devices.#", "4")
	scoped.post("/devices", `{"id":"new","profile":"tasmota","topic":"new-plug"}`).assertStatus(http.StatusOK)
}

func TestProvisionerIsLimitedByMaxDevicesAndItsRate(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "enrollment: {maxDevices: 3}")
	g.registerDevices("a")
	slow := g.withNewKey(`{"name":"slow","role":"provisioner","rate":0.001}`)
	slow.post("/devices", `{"id":"b"}`).assertStatus(http.StatusOK)
	slow.post("/devices", `{"id":"c"}`).assertStatus(http.StatusTooManyRequests)

	factory := g.withNewKey(`{"name":"factory","role":"provisioner"}`)
	factory.post("/devices", `[{"id":"c"},{"id":"d"}]`).
		assertStatus(http.StatusRequestEntityTooLarge).assertDetailContains("enrollment.maxDevices")
	factory.provision("factory", `"deviceName":"c"`).assertStatus(http.StatusOK, "status", "SUCCESS")
	factory.provision("factory", `"deviceName":"d"`).assertStatus(http.StatusOK, "status", "FAILURE")
	g.registerDevices("d")
}
