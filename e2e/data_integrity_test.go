package e2e

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

const composedKoeln, decomposedKoeln = "K\u00f6ln", "Ko\u0308ln"

func TestLabelsMatchInEitherUnicodeForm(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.post("/devices",
		`[{"id":"a","labels":{"site":"`+composedKoeln+`"}},{"id":"b","labels":{"site":"`+decomposedKoeln+`"}}]`).
		assertStatus(http.StatusOK)
	for _, site := range []string{composedKoeln, decomposedKoeln} {
		g.post("/batch?dryRun=true", `{"labels":{"site":"`+site+`"},"method":"m"}`).
			assertLines("device", map[string]int{"a": 1, "b": 1},
				`{"total":2,"succeeded":0,"failed":0,"skipped":2,"dryRun":true}`)
	}
	g.patch("/devices/a", `{"labels":{"`+composedKoeln+`":"1","`+decomposedKoeln+`":"2"}}`).
		assertStatus(http.StatusBadRequest).assertDetailContains("twice")
}

func TestReleasedDataIsMigratedToTheCurrentRules(t *testing.T) {
	t.Parallel()
	data := filepath.Join(t.TempDir(), "data")
	if err := os.CopyFS(data, os.DirFS("testdata/format-1")); err != nil {
		t.Fatal(err)
	}
	executeSQL(t, data,
		`DELETE FROM device_labels`,
		`UPDATE devices SET labels = '{"site":"`+decomposedKoeln+`"}'`,
		`INSERT INTO device_labels SELECT 'site', '`+decomposedKoeln+`', id FROM devices`,
		`UPDATE calls SET key_name = 'deleted-before-the-upgrade' WHERE in_outbox`,
		`REPLACE INTO limit_overrides VALUES ('bytes', '8')`)
	g := runGateway(t, data, buildServeArgs(data)).waitUntilReady()

	g.get("/devices?label=site:"+url.QueryEscape(composedKoeln)).
		assertStatus(http.StatusOK, "devices.#", "2", "devices.0.labels.site", composedKoeln)
	g.waitForField("/calls?state=cancelled", "calls.0.key", "deleted-before-the-upgrade")
	g.get("/limits").assertStatus(http.StatusOK, "bytes", "268435456", `overrides.#(=="bytes")`, "bytes")
	g.patch("/limits", `{"bytes":null}`).assertStatus(http.StatusOK, `overrides.#(=="bytes")`, "")
}

func TestPasswordColumnIsTheToken(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.post("/devices", "name,access token,client id,username,password\npump,,client-1,pump-user,pump-password\n").
		assertStatus(http.StatusOK, "created", "1", "ignoredColumns.#", "0")
	connectMQTT(t, g.mqtt, withUsername("pump-user"), withPassword("pump-password"), withClientID("client-1"))
}

func TestDeeplyNestedReplyIsTextOnThingsBoardRoutes(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	reply := strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000)
	g.addDevice("lamp", 1).serveCommands(func(*packets.Packet) string { return reply })
	id := g.post("/api/rpc/twoway/lamp", `{"method":"m","persistent":true}`).getField("rpcId")
	g.waitForField("/calls/"+id, "state", "succeeded")
	g.get("/api/rpc/persistent/"+id).assertStatus(http.StatusOK, "status", "SUCCESSFUL", "response", reply)
	g.get("/api/rpc/persistent/device/lamp?pageSize=1&page=0").assertStatus(http.StatusOK, "data.0.response", reply)
}

func TestByteLimitCannotLockOutAdminRoutes(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.patch("/limits", `{"bytes":8}`).assertStatus(http.StatusBadRequest).assertDetailContains("bytes", "4096")
	g.patch("/limits", `{"bytes":4096}`).assertStatus(http.StatusOK)
	padding := strings.Repeat(" ", 10_000)
	g.post("/devices", `{"id":"lamp"}`+padding).assertStatus(http.StatusOK)
	g.post("/twoway/lamp", `{"method":"m"}`+padding).assertStatus(http.StatusTooManyRequests)
	g.patch("/limits", `{"bytes":null}`+padding).assertStatus(http.StatusOK)
}
