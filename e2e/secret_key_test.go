package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// startWithSecretKey runs `gateway serve` with key in GATEWAY_SECRET_KEY, for which "" counts as not set.
func startWithSecretKey(t *testing.T, key string, args ...string) *gateway {
	t.Helper()
	env := []string{"GATEWAY_API_KEY=" + adminKey, "GATEWAY_SECRET_KEY=" + key}
	return waitForListening(t, startProcess(t, env, gatewayBinary, args...)).waitUntilReady()
}

func (c *cluster) startNodeWithSecretKey(t *testing.T, key string) *gateway {
	t.Helper()
	args := append(buildServeArgs(t.TempDir()), "--redis", c.redis.url(), "--database", c.postgres.URL())
	return startWithSecretKey(t, key, args...)
}

// assertCannotSign checks that g reports cause for the webhook billing, and neither signs nor stores a secret.
func (g *gateway) assertCannotSign(r *receiver, cause string) {
	g.t.Helper()
	g.waitForOutput(`level=ERROR .*billing.*` + cause)
	g.waitForFieldContaining("/webhooks/billing", "secretError", cause)
	g.waitForMetrics(`twoway_endpoints_undecryptable{kind="webhook"}`, "1", `twoway_endpoints{kind="handler"}`, "0")
	requestCount := len(r.listRequests())
	result := g.post("/webhooks/billing/test", "").assertStatus(http.StatusOK, "ok", "false", "status", "")
	if !strings.Contains(result.getField("error"), cause) || len(r.listRequests()) != requestCount {
		g.t.Errorf("the result is %s, expected %q and no request", result.body, cause)
	}
	g.post("/handlers", fmt.Sprintf(`{"name":"new","url":%q,"methods":["*"]}`, r.server.URL)).
		assertStatus(http.StatusServiceUnavailable).assertDetailContains(cause)
	g.patch("/webhooks/billing", fmt.Sprintf(`{"url":%q}`, r.server.URL)).
		assertStatus(http.StatusServiceUnavailable).assertDetailContains(cause)
}

func (g *gateway) assertCanSign() {
	g.t.Helper()
	g.post("/webhooks/billing/test", "").assertStatus(http.StatusOK, "ok", "true")
	g.waitForMetrics(`twoway_endpoints_undecryptable{kind="webhook"}`, "0", `twoway_endpoints{kind="webhook"}`, "1")
}

func TestBackupCopiesTheSecretKeyOrNamesIt(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	g := startGateway(t, "")
	r.addWebhook(g, "billing", "")
	keyPath := filepath.Join(g.data, "secret.key")

	directory := t.TempDir()
	run := g.newCommand("backup", "--data", g.data, directory).assertExitCode(0)
	run.assertTrue(!strings.Contains(run.stderr.String(), "not in the backup"), "the backup reports a missing key")
	for _, path := range []string{keyPath, filepath.Join(directory, "secret.key")} {
		if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %v, expected 0600", path, mode)
		}
	}
	startWithSecretKey(t, "", buildServeArgs(directory)...).assertCanSign()

	directory = t.TempDir()
	g.newCommand("backup", "--data", g.data, filepath.Join(directory, "gateway.db")).
		assertExitCode(0).assertStderr(keyPath, "not in the backup")
	if entries := must(os.ReadDir(directory)); len(entries) != 1 {
		t.Errorf("the backup has written %v, expected only gateway.db", entries)
	}
	restored := startWithSecretKey(t, string(must(os.ReadFile(keyPath))), buildServeArgs(directory)...)
	restored.assertCanSign()
	g.newCommand("backup", "--data", directory, t.TempDir()).
		assertExitCode(0).assertStderr("GATEWAY_SECRET_KEY", "not in the backup")
	restored.stop()

	restored = startWithSecretKey(t, "", buildServeArgs(directory)...)
	restored.assertCannotSign(r, "secret.key does not exist")
	restored.delete("/webhooks/billing").assertStatus(http.StatusNoContent)
	r.addWebhook(restored, "billing", "")
	restored.assertCanSign()
}

func TestMigratedEndpointsWorkOnEveryNodeWithTheSecretKey(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	g := startGateway(t, "")
	r.addWebhook(g, "billing", "")
	g.stop()
	c := newCluster(t)
	assertMigrate(t, g.data, c.postgres.URL(), true, `endpoints +1`, `secret\.key.*GATEWAY_SECRET_KEY`)
	key := string(must(os.ReadFile(filepath.Join(g.data, "secret.key"))))
	first, second := c.startNodeWithSecretKey(t, key), c.startNodeWithSecretKey(t, key)
	first.assertCanSign()

	r.addHandler(first, "pins", `"methods":["check*"],"timeout":"1m"`)
	second.waitForField("/handlers/pins", "methods", `["check*"]`)
	second.post("/handlers/pins/test", "").assertStatus(http.StatusOK, "ok", "true")
	second.patch("/handlers/pins", `{"methods":["open"]}`).assertStatus(http.StatusOK)
	first.waitForField("/handlers/pins", "methods", `["open"]`)
	first.delete("/handlers/pins").assertStatus(http.StatusNoContent)
	second.waitForField("/handlers/pins", "code", "not_found")
	second.assertCanSign()
}

func TestClusterNodeWithoutTheSecretKeySignsNothing(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	c := newCluster(t)
	withoutKey := c.startNodeWithSecretKey(t, "")
	withoutKey.post("/webhooks", fmt.Sprintf(`{"name":"billing","url":%q}`, r.server.URL)).
		assertStatus(http.StatusServiceUnavailable).assertDetailContains("GATEWAY_SECRET_KEY is not set")
	withOtherKey := c.startNodeWithSecretKey(t, "a-different-secret-key")
	withKey := c.startNodeWithSecretKey(t, clusterSecretKey)
	r.addWebhook(withKey, "billing", "")

	withoutKey.assertCannotSign(r, "GATEWAY_SECRET_KEY is not set")
	withOtherKey.assertCannotSign(r, "GATEWAY_SECRET_KEY is key")
	withOtherKey.patch("/webhooks/billing", `{"events":["job"]}`).assertStatus(http.StatusOK)
	withKey.waitForField("/webhooks/billing", "events", `["job"]`)
	withKey.assertCanSign()
}

func TestInvalidSecretKeyStopsTheStart(t *testing.T) {
	t.Parallel()
	assertStartFails(t, []string{"GATEWAY_SECRET_KEY=short"}, buildServeArgs(t.TempDir()), "GATEWAY_SECRET_KEY", "16")
}
