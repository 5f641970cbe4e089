package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func formatDeviceID(n int) string { return fmt.Sprintf("device-%07d", n) }

// buildDeviceCSV returns a CSV file of deviceCount devices at 100 sites, with ids from formatDeviceID.
func buildDeviceCSV(deviceCount int) string {
	var file strings.Builder
	file.WriteString("Device ID,Access Token,Name,label.site\r\n")
	for n := range deviceCount {
		fmt.Fprintf(&file, "%s,%s,Pump %d,site-%d\r\n", formatDeviceID(n), getToken(formatDeviceID(n)), n, n%100)
	}
	return file.String()
}

func (g *gateway) importCSV(file string) *apiResponse {
	return g.post("/devices", file, "Content-Type", "text/csv")
}

func TestCSVImportCreatesAndUpdatesDevices(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	const file = "\uFEFFOur devices;;;;\r\n;;;;\r\nDevice ID;Access Token;Name;Label.Site;Notes\r\n" +
		"007;token-of-007;Küche;berlin;old\r\n\r\nfan;;;;\r\n"
	g.post("/devices?dryRun=true", file).assertStatus(http.StatusOK, "created", "2")
	g.get("/devices").assertStatus(http.StatusOK, "devices", "[]")

	g.importCSV(file).
		assertStatus(http.StatusOK, "[created,updated,tokens.@keys,ignoredColumns]", `[2,0,["fan"],["Notes"]]`)
	g.importCSV("id,token,name,label.site,label.floor\n007,,,,2\n").
		assertStatus(http.StatusOK, "[created,updated,tokens]", `[0,1,{}]`)
	g.get("/devices/007").assertStatus(http.StatusOK, "name", "Küche", "labels", `{"floor":"2","site":"berlin"}`)
	g.assertRoundTrip("007", g.connectDevice("007", 1))
}

func TestCSVImportErrorNamesCellAndChangesNothing(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("old")
	for file, expectedDetail := range map[string][]string{
		"Title\n\nid,token\na,t\n\nb,t\n":    {`row 6, column B ("token")`, `"a" in row 4`},
		"id,token\na,\nb,token-of-old\n":     {"row 3, column B", `"old"`},
		"name,ID\nx,a\ny,b\nz,a\n":           {`row 4, column B ("ID")`, "in row 2"},
		"id,profile\na,\nb,nativ\n":          {"row 3, column B", `"native"`},
		"id,topic\na,x\nb,x/+\n":             {"row 3, column B"},
		"id,topic\na,\nb,a\n":                {"row 3, column B", `"a"`},
		"Name,Type,Access token\na/b,pump,t": {"row 2, column A", "/"},
		"id,uuid\na,7\n":                     {"row 2, column B"},
		"id,max in flight\na,-1\n":           {"row 2, column B"},
		"id,label.x\na,\"two\nlines\"\n":     {"row 2, column B", "control characters"},
		"id,tokena,tb,u":                     {"curl -d", "--data-binary"},
	} {
		g.post("/devices", file, "Content-Type", "application/x-www-form-urlencoded").
			assertStatus(http.StatusBadRequest, "code", "invalid_request").assertDetailContains(expectedDetail...)
	}
	g.post("/devices", "--x\r\n\r\nid\r\na\r\n--x--\r\n", "Content-Type", "multipart/form-data; boundary=x").
		assertStatus(http.StatusBadRequest).assertDetailContains("--data-binary")
	g.get("/devices").assertStatus(http.StatusOK, "devices.#.id", `["old"]`)
}

func TestCSVExportRoundTrips(t *testing.T) {
	t.Parallel()
	g, fresh := startGateway(t, ""), startGateway(t, "")
	g.post("/devices", `[
		{"id":"007","token":"token-of-007","name":"=1+1","labels":{"Site":" a, \"b\" ","site":""},
			"maxInFlight":2,"gateway":true},
		{"id":"-plug","profile":"tasmota","topic":"hall","via":"007"},
		{"id":"tied","token":"t","clientId":"no-secret"}
	]`).assertStatus(http.StatusOK)
	before := g.get("/devices").body
	file := g.get("/devices?format=csv").assertStatus(http.StatusOK).body

	g.importCSV(file).assertStatus(http.StatusOK, "[updated,unchanged,tokens,ignoredColumns]", `[0,3,{},[]]`)
	// Three generated tokens show that no client id became a credential.
	fresh.importCSV(file).assertStatus(http.StatusOK, "created", "3", "tokens.@keys.#", "3")
	for _, g := range []*gateway{g, fresh} {
		g.get("/devices").assertReply(before)
	}
	g.assertRoundTrip("007", g.connectDevice("007", 1))
}

func TestCSVExportAppliesFiltersScopeAndRedaction(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	const uuid = "784f394c-42b6-435a-983c-b7beff2784f9"
	g.post("/devices", `[
		{"id":"a","uuid":"`+uuid+`","clientId":"its-secret","labels":{"site":"berlin"}},
		{"id":"b","labels":{"hidden":"1"}}
	]`).assertStatus(http.StatusOK)
	const onlyA = "\uFEFFid,name,profile,topic,maxInFlight,gateway,via,uuid,username,clientId,label.site\r\n" +
		"a,,native,,,,," + uuid + ",,,berlin\r\n"
	g.withNewKey(`{"name":"v","role":"viewer","devices":["a"]}`).get("/devices?format=csv").assertReply(onlyA)
	g.get("/devices?format=csv&label=site:berlin&problem=never_connected").assertReply(onlyA)
	g.importCSV(onlyA).assertStatus(http.StatusOK, "[unchanged,tokens]", "[1,{}]")
	g.get("/devices/a").assertStatus(http.StatusOK, "clientId", "(its login)")
	g.get("/devices?format=csv&limit=1").assertStatus(http.StatusBadRequest).assertDetailContains("limit")
	g.get("/devices?format=xlsx").assertStatus(http.StatusBadRequest).assertDetailContains("csv")

	var devices []string
	for n := range 1001 {
		devices = append(devices, fmt.Sprintf(`{"id":"d%d","labels":{"l%[1]d":"x"}}`, n))
	}
	g.post("/devices", "["+strings.Join(devices, ",")+"]").assertStatus(http.StatusOK)
	g.get("/devices?format=csv").assertStatus(http.StatusBadRequest).assertDetailContains("1000")
}

func TestCSVImportRejectsTruncatedExport(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	// The export is larger than the socket buffers, so the gateway blocks until the client reads.
	const devices, labels = 3000, 32
	file := "id"
	for n := range labels {
		file += fmt.Sprint(",label.", n)
	}
	rows := []string{file}
	for n := range devices {
		rows = append(rows, formatDeviceID(n)+strings.Repeat(","+strings.Repeat("x", 250), labels))
	}
	g.importCSV(strings.Join(rows, "\n")).assertStatus(http.StatusOK)

	//nolint:bodyclose // closed below; the linter does not follow must
	response := must(g.openRequest(t.Context(), http.MethodGet, "/devices?format=csv", ""))
	defer func() { _ = response.Body.Close() }()
	g.patch("/devices/"+formatDeviceID(devices-1), `{"labels":{"unforeseen":"1"}}`).assertStatus(http.StatusOK)
	truncated, err := io.ReadAll(response.Body)
	if err == nil {
		t.Fatal("the truncated export ended without a read error")
	}
	g.importCSV(string(truncated)).assertStatus(http.StatusBadRequest).assertDetailContains("cut off")
}
