package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// The keys before their encoding in base64.
const primaryKeyText, secondaryKeyText = "the primary key of the tests", "the secondary key of the tests"

// formatExportLine returns the line of a device with both keys in a hub's devices.txt.
func formatExportLine(id, status, tags string) string {
	return fmt.Sprintf(`{"id":%q,"eTag":"MA==","status":%q,"authentication":{"symmetricKey":{"primaryKey":%q,`+
		`"secondaryKey":%q},"x509Thumbprint":{"primaryThumbprint":null,"secondaryThumbprint":null},"type":"sas"},`+
		`"twinETag":"AAAAAAAAAAE=","tags":%s,"properties":{"desired":{"$version":1},"reported":{"$version":1}}}`+"\r\n",
		id, status, encodeBase64(primaryKeyText), encodeBase64(secondaryKeyText), tags)
}

func buildSASLogin(id, keyText string) []connectOption {
	return buildAzureLogin(id, nodeSDKClientType, withPassword(signDeviceToken(hubHost, id, keyText, time.Hour)))
}

func (g *gateway) logInWithSASKey(id, keyText string) *mqttClient {
	g.t.Helper()
	return connectMQTT(g.t, g.mqtt, buildSASLogin(id, keyText)...)
}

func TestHubExportIsImportedAndItsKeysAppearNowhere(t *testing.T) {
	t.Parallel()
	auditPath := filepath.Join(t.TempDir(), "audit.log")
	g := startGateway(t, fmt.Sprintf("log: {level: debug}\naudit: {file: %q}", auditPath))
	export := formatExportLine("pump", "enabled", `{"site":"berlin","at":{"floor":2}}`) +
		`{"id":"pump","moduleId":"$edgeAgent","status":"disabled","authentication":{"type":"none"}}` + "\r\n" +
		formatExportLine("stolen", "disabled", "{}")
	texts := []string{g.post("/devices?dryRun=true", export).assertStatus(http.StatusOK, "warnings.#", "1").body}
	run := g.newCommand("devices", "import", writeFile(t, "devices.txt", export)).assertExitCode(0).assertStdout("").
		assertStderr("2 created", `"pump/$edgeAgent"`)
	g.get("/devices/pump").assertStatus(http.StatusOK,
		"[profile,sasKeyCount,disabled]", `["azure",2]`, "labels", `{"at.floor":"2","site":"berlin"}`)
	pump := g.logInWithSASKey("pump", secondaryKeyText)
	assertNotAuthorized(t, g.mqtt, buildSASLogin("stolen", primaryKeyText)...)

	g.post("/devices", export).assertStatus(http.StatusOK, "unchanged", "2", "tokens", "{}")
	withoutKeys := `{"id":"pump","status":"enabled","authentication":null}`
	g.post("/devices", withoutKeys).assertStatus(http.StatusOK, "unchanged", "1", "warnings.#", "1")
	pump.ping()

	key := encodeBase64(primaryKeyText)
	for _, invalid := range []string{
		fmt.Sprintf(`{"id":"new","sasKeys":["%s!"]}`, key),
		fmt.Sprintf(`{"id":"new","sasKeys":[%q,%[1]q,%[1]q]}`, key),
		fmt.Sprintf(`{"id":"new","sasKeys":%q}`, key),
		`{"id":"new","sasKeys":[""]}`,
		"id,sasKeys\nnew," + key + "!\n",
		strings.Replace(formatExportLine("new", "enabled", "{}"), key, key+"!", 1),
	} {
		rejection := g.post("/devices", invalid).assertStatus(http.StatusBadRequest).assertDetailContains("sasKeys")
		texts = append(texts, rejection.body)
	}
	g.get("/devices/new").assertStatus(http.StatusNotFound)

	_, policyKey := parsePolicy(g.createPolicy("service", ""))
	for _, path := range []string{
		"/devices", "/devices?format=csv", "/devices/pump", "/devices/stolen/history", "/keys", "/metrics",
	} {
		texts = append(texts, g.get(path).assertStatus(http.StatusOK).body)
	}
	g.stop()
	for _, path := range append(must(filepath.Glob(filepath.Join(g.data, "*.*"))), auditPath) {
		texts = append(texts, string(must(os.ReadFile(path))))
	}
	all := []byte(strings.Join(append(texts, g.getOutput(), run.stderr.String()), "\n"))
	for _, secret := range []string{primaryKeyText, secondaryKeyText, string(policyKey)} {
		if bytes.Contains(all, []byte(secret)) || bytes.Contains(all, []byte(encodeBase64(secret)[:20])) {
			t.Errorf("the key %q appears in a response, a log or the data directory", secret)
		}
	}
}

func TestReplacingASASKeyClosesOnlyItsConnections(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		primary, secondary := encodeBase64(primaryKeyText), encodeBase64(secondaryKeyText)
		f.newCommand("devices", "add", "pump", "--sas-key", primary, "--sas-key", secondary).assertExitCode(0)
		pump := f.logInWithSASKey("pump", secondaryKeyText)
		f.newCommand("devices", "set", "pump", "--sas-key", secondary).assertExitCode(0).assertStdoutMatches(`SAS keys +1`)
		assertNotAuthorized(t, f.mqtt, buildSASLogin("pump", primaryKeyText)...)
		pump.ping()
		f.newCommand("devices", "set", "pump", "--sas-key", "").assertExitCode(0)
		pump.waitUntilClosed()
		f.get("/devices/pump").assertStatus(http.StatusOK, "sasKeyCount", "")
	})
}

func TestDisabledDeviceCannotLogInUntilItIsEnabled(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		lamp := f.addDevice("lamp", 0)
		f.newCommand("devices", "set", "lamp", "--disabled").assertExitCode(0)
		lamp.waitUntilClosed()
		assertNotAuthorized(t, f.mqtt, withUsername(getToken("lamp")))
		f.get("/api/v1/" + getToken("lamp") + "/rpc?timeout=1").assertStatus(http.StatusUnauthorized)
		f.waitForFieldContaining("/devices/lamp/history", "entries", "is disabled")

		export := f.get("/devices?format=csv").assertStatus(http.StatusOK).body
		f.newCommand("devices", "set", "lamp", "--enabled").assertExitCode(0)
		waitUntil(t, "the device logs in", func() bool {
			return tryMQTT(t, f.mqtt, withUsername(getToken("lamp"))).connack.ReasonCode == packets.CodeSuccess.Code
		})
		f.post("/devices", export).assertStatus(http.StatusOK, "updated", "1")
		f.get("/devices/lamp").assertStatus(http.StatusOK, "disabled", "true")
	})
}

func TestSASKeysSurviveBackupAndMigration(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	export := formatExportLine("pump", "enabled", "{}") + formatExportLine("stolen", "disabled", "{}")
	g.post("/devices", export).assertStatus(http.StatusOK)
	created := g.newCommand("keys", "create", "service", "--role", "caller", "--sas").assertExitCode(0)
	_, policy, _ := strings.Cut(created.getStdout(), "\n")
	assertKeysWork := func(restored *gateway) {
		t.Helper()
		restored.logInWithSASKey("pump", primaryKeyText)
		assertNotAuthorized(t, restored.mqtt, buildSASLogin("stolen", primaryKeyText)...)
		restored.invokeWithToken("stolen", signPolicyToken(policy)).assertHubError(404103, "not_sent", "")
	}

	directory := t.TempDir()
	g.newCommand("backup", "--data", g.data, filepath.Join(directory, "gateway.db")).assertExitCode(0).
		assertStderr("secret.key", "not in the backup")
	withoutKey := startWithSecretKey(t, "", buildServeArgs(directory)...)
	withoutKey.invokeWithToken("pump", signPolicyToken(policy)).assertHubError(503001, "not_sent", "secret.key")
	withoutKey.post("/devices", formatExportLine("new", "enabled", "{}")).
		assertStatus(http.StatusServiceUnavailable).assertDetailContains("secret.key does not exist")
	withoutKey.post("/webhooks", fmt.Sprintf(`{"name":"billing","url":%q}`, startReceiver(t).server.URL)).
		assertStatus(http.StatusServiceUnavailable).assertDetailContains("secret.key does not exist")

	directory = t.TempDir()
	g.newCommand("backup", "--data", g.data, directory).assertExitCode(0)
	assertKeysWork(startWithSecretKey(t, "", buildServeArgs(directory)...))

	g.stop()
	c := newCluster(t)
	assertMigrate(t, g.data, c.postgres.URL(), true, `secret\.key.*GATEWAY_SECRET_KEY`)
	assertKeysWork(c.startNodeWithSecretKey(t, string(must(os.ReadFile(filepath.Join(g.data, "secret.key"))))))
}

func TestDisabledDeviceReceivesNoCommands(t *testing.T) {
	t.Parallel()
	runOnEveryBroker(t, "", func(t *testing.T, f *brokerFixture) {
		f.addDevice("lamp", 1).serveCommands(echoPayload)
		f.patch("/devices/lamp", `{"disabled":true}`).assertStatus(http.StatusOK)
		assertUnreachable := func(g *gateway) {
			t.Helper()
			g.post("/twoway/lamp", `{"method":"m"}`).assertError(http.StatusConflict, "device_offline", "not_sent").
				assertDetailContains("disabled")
			g.get("/devices/lamp").assertStatus(http.StatusOK, "online", "false")
		}
		assertUnreachable(f.gateway)
		f.stop()
		assertUnreachable(f.restart())
	})
}
