package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/twoway/twoway/client"
)

func TestImportPreviewNamesWhatWouldChange(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.post("/devices", "name,token,label.site\nsame,t1,a\nmoved,t2,a\nrekeyed,t3,a\n").assertStatus(http.StatusOK)
	const file = "Name,Access Token,label.site,Notes\nsame,t1,a,\nmoved,,b,\nrekeyed,new-secret,,\nadded,,,x\n"
	const counts = "[created,updated,unchanged,replacedTokens,idColumn,ignoredColumns]"
	const expectedCounts = `[1,2,1,1,"Name",["Notes"]]`
	preview := g.post("/devices?dryRun=true", file).assertStatus(http.StatusOK, counts, expectedCounts,
		"generatedTokens", "1", "tokens", "{}", "replacedTokenIds", `["rekeyed"]`, "sample.1.labels.site", "b",
		"sample.#.action", `["unchanged","updated","updated","created"]`,
		"sample.#.changedFields", `[[],["labels"],["token"],[]]`)
	if strings.Contains(preview.body, "new-secret") {
		t.Errorf("the preview has a token: %s", preview.body)
	}
	g.newCommand("devices", "import", writeFile(t, "devices.csv", file), "--dry-run").assertExitCode(0).
		assertStderr(`column "Name"`, "moved labels", "connections: rekeyed", "1 token would be generated",
			"1 would be created, 2 updated and 1 unchanged")
	g.post("/devices", file).assertStatus(http.StatusOK, counts, expectedCounts, "sample", "")
}

func TestImportPreviewIsBounded(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	buildFile := func(tokenPrefix string) string {
		var file strings.Builder
		file.WriteString("id,token\n")
		for i := range 600 {
			fmt.Fprintf(&file, "pump-%d,%s-%d\n", i, tokenPrefix, i)
		}
		return file.String()
	}
	g.post("/devices", buildFile("old")).assertStatus(http.StatusOK)
	g.post("/devices?dryRun=true", buildFile("new")+"last,\n").assertStatus(http.StatusOK,
		"replacedTokens", "600", "replacedTokenIds.#", "100", "sample.#", "6", "sample.5.id", "last")
}

func TestImportWithTokenSeedReturnsTheSameTokensAgain(t *testing.T) {
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		api := must(client.New(f.url, client.Options{Key: f.key, Timeout: testTimeout}))
		var file strings.Builder
		file.WriteString("id\n")
		for i := range 600 { // enough to be staged
			fmt.Fprintf(&file, "pump-%d\n", i)
		}
		importWithSeed := func(seed string) *client.Saved {
			options := client.ImportOptions{TokenSeed: seed}
			return must(api.ImportDevicesWithOptions(t.Context(), strings.NewReader(file.String()), client.CSV, options))
		}
		seed := rand.Text()
		first := importWithSeed(seed)
		f.post("/devices/pump-1/token", "").assertStatus(http.StatusOK)
		repeat := importWithSeed(seed)
		if repeat.Unchanged != 600 || len(repeat.Tokens) != 599 || repeat.Tokens["pump-1"] != "" ||
			repeat.Tokens["pump-2"] != first.Tokens["pump-2"] {
			t.Errorf("the repeat left %d devices unchanged, and returned %d tokens", repeat.Unchanged, len(repeat.Tokens))
		}
		if tokens := importWithSeed(rand.Text()).Tokens; len(tokens) > 0 {
			t.Errorf("another seed returned %d tokens", len(tokens))
		}
		connectMQTT(t, f.mqtt, withUsername(first.Tokens["pump-2"]))

		f.delete("/devices/pump-3").assertStatus(http.StatusNoContent)
		f.post("/devices", fmt.Sprintf(`{"id":"other","token":%q}`, first.Tokens["pump-3"])).assertStatus(http.StatusOK)
		f.post("/devices", `{"id":"pump-3"}`, "X-Token-Seed", seed).assertStatus(http.StatusBadRequest).
			assertDetailContains("already belongs")
		f.post("/devices", `{"id":"fan"}`, "X-Token-Seed", "short").assertStatus(http.StatusBadRequest).
			assertDetailContains("X-Token-Seed")
	})
}

func TestCreateOnlyRejectsAnExistingDeviceButAcceptsARepeat(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	const path = "/devices?createOnly=true"
	seed := rand.Text()
	token := g.post(path, `{"id":"pump"}`, "X-Token-Seed", seed).assertStatus(http.StatusOK).getField("tokens.pump")
	g.post(path, `{"id":"pump"}`, "X-Token-Seed", seed).assertStatus(http.StatusOK, "tokens.pump", token)
	g.post(path, `{"id":"pump","name":"Other"}`, "X-Token-Seed", seed).assertStatus(http.StatusBadRequest)
	for _, body := range []string{`{"id":"pump"}`, `{"id":"pump","token":"other"}`, `[{"id":"fan"},{"id":"pump"}]`} {
		g.post(path, body).assertStatus(http.StatusBadRequest).assertDetailContains("exists")
	}
	g.get("/devices").assertStatus(http.StatusOK, "devices.#", "1", "devices.0.name", "")
}

func TestPatchWithOutdatedRevisionChangesNothing(t *testing.T) {
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		api := must(client.New(f.url, client.Options{Key: f.key, Timeout: testTimeout}))
		f.post("/devices", `{"id":"pump","clientId":"its-token","labels":{"a":"1","b":"2"}}`).assertStatus(http.StatusOK)
		revision := must(api.Device(t.Context(), "pump")).Revision
		must(api.UpdateDevice(t.Context(), client.DeviceChange{ID: "pump", Name: new("First"), Revision: revision}))
		_, err := api.UpdateDevice(t.Context(), client.DeviceChange{ID: "pump", Name: new("Second"), Revision: revision})
		if !errors.Is(err, client.PreconditionFailed) {
			t.Errorf("the second update returned %v", err)
		}
		f.send(http.MethodPatch, "/devices/pump", `{"name":"Third"}`, "If-Match", `""`).
			assertStatus(http.StatusPreconditionFailed, "code", "precondition_failed")
		f.withNewKey(`{"name":"wall","role":"viewer"}`).get("/devices/pump").
			assertStatus(http.StatusOK, "name", "First", "revision", "")
	})
}

// startDrain sends SIGTERM to g while a call to device keeps it running, until the returned function is called.
func (g *gateway) startDrain(id string, device *mqttClient) (endDrain func()) {
	g.t.Helper()
	call := g.postAsync("/twoway/"+id, `{"method":"slow","timeout":"5m"}`)
	command := device.ack(device.nextMessage())
	g.signal(syscall.SIGTERM)
	return func() {
		device.reply(command, "{}")
		call.wait().assertStatus(http.StatusOK)
	}
}

func TestDeviceIsNotOnlineWhileItsNodeDrains(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "shutdownGrace: 5m")
	node := c.nodes[0]
	node.registerDevices("pump")
	endDrain := node.startDrain("pump", node.connectDevice("pump", 1))
	for _, g := range c.nodes {
		g.waitForField("/devices/pump", "problem", "unavailable")
		g.get("/devices/pump").assertStatus(http.StatusOK, "online", "false").assertDetailContains("shutting down")
		g.waitForField("/devices?online=true", "devices", "[]")
	}
	endDrain()
}
