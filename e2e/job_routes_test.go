package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestInvalidJobIsRejectedByFieldName(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sizes: {body: 4096}\njobs: {maxTargets: 1000}")
	g.post("/devices", "id,label.site\nlamp,berlin\n").assertStatus(http.StatusOK)
	const validFields = `"labels":{"site":"berlin"},"method":"get"`
	bodies := map[string]string{
		`{"method":"get"}`:                          "labels",
		`{"labels":{"site":"berlin"}}`:              "method",
		`{"labels":{},"method":"get"}`:              "labels is empty",
		`{"labels":{"site":null},"method":"get"}`:   "labels: site",
		`{"labels":{"site":"bonn"},"method":"get"}`: "bonn",
		`{"devices":[],"method":"get"}`:             "devices is empty",
		`{"devices":"lamp","method":"get"}`:         "devices must be an array",
		`{"devices":["lamp","x"],"method":"get"}`:   `"x"`,
	}
	for fields, expected := range map[string]string{
		`"devices":["lamp"]`:                         "either",
		`"stages":{"count":1}`:                       "stages must be an array",
		`"stages":[null]`:                            "index 0: must be an object",
		`"stages":[{"count":1},{"count":0}]`:         "stages: the stage at index 1: count",
		`"stages":[{"count":1.5}]`:                   "index 0: count",
		`"stages":[{"cuont":1}]`:                     `unknown field "cuont"`,
		`"stages":[{"pause":"1m"}]`:                  "stages[0]",
		`"stages":[{"count":1,"percent":1}]`:         "stages[0]",
		`"stages":[{"percent":60},{"percent":60}]`:   "stages[1]",
		`"stages":[{"count":1,"pause":"later"}]`:     "index 0: pause",
		`"stages":[{"count":1,"pause":10}]`:          "probably meant as seconds",
		`"deadline":0`:                               "deadline",
		`"deadline":"-1h"`:                           "deadline",
		`"deadline":"9999d"`:                         "deadline",
		`"timeout":"soon"`:                           "timeout",
		`"notBefore":"tomorrow"`:                     "notBefore",
		`"notBefore":"9999-12-31T23:59:59-01:00"`:    "notBefore",
		`"maxFailures":0`:                            "maxFailures",
		`"maxFailurePercent":0`:                      "maxFailurePercent",
		`"maxFailurePercent":101`:                    "maxFailurePercent",
		`"concurrency":-1`:                           "concurrency",
		`"rate":"10"`:                                "rate",
		`"oneway":"yes"`:                             "oneway",
		`"persistent":true`:                          `unknown field "persistent"`,
		`"params":1,"paramsBase64":"AA=="`:           "paramsBase64",
		`"name":"a\u001b"`:                           "name",
		`"stages":[{"count":1}],"stages":[{"":"1"}]`: `"stages" is given twice`,
	} {
		bodies["{"+validFields+","+fields+"}"] = expected
	}
	for body, expected := range bodies {
		for _, path := range []string{"/jobs", "/jobs?dryRun=true"} {
			g.post(path, body).assertStatus(http.StatusBadRequest).assertDetailContains(expected)
		}
	}
	g.post("/jobs?dryrun=true", "{"+validFields+"}").assertStatus(http.StatusBadRequest).assertDetailContains("dryRun")
	g.post("/jobs", "{"+validFields+"}", "Idempotency-Key", "").assertStatus(http.StatusBadRequest)
	g.post("/jobs", "{"+validFields+`,"params":"`+strings.Repeat("x", 4096)+`"}`).
		assertStatus(http.StatusRequestEntityTooLarge).assertDetailContains("params", "sizes.body")
	buildListBody := func(idCount int) string {
		return `{"method":"get","devices":[` + strings.Repeat(`"lamp",`, idCount-1) + `"lamp"]}`
	}
	g.post("/jobs", buildListBody(1001)).
		assertStatus(http.StatusRequestEntityTooLarge).assertDetailContains("jobs.maxTargets")
	g.post("/jobs?dryRun=true", buildListBody(1000)).assertStatus(http.StatusOK, "counts.total", "1")
	g.get("/jobs").assertStatus(http.StatusOK, "jobs", "[]")
}

func TestJobRoutesValidateTheirOptions(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lamp")
	path := g.post("/jobs", `{"devices":["lamp"],"method":"get"}`).assertStatus(http.StatusCreated).header.Get("Location")
	for target, expected := range map[string]string{
		"/jobs?state=done": "state", "/jobs?state=": "state", "/jobs?schedule=": "schedule", "/jobs?limit=0": "limit",
		"/jobs?after=eA": "after", path + "?wait=soon": "wait", path + "/results?format=xml": "format",
		path + "/results?state=cancelled&format=csv": "state", path + "/results?format=csv&limit=1": "limit",
		path + "/results?after=*": "after",
	} {
		g.get(target).assertStatus(http.StatusBadRequest).assertDetailContains(expected)
	}
	for _, action := range []string{"/pause", "/resume", "/cancel", "/retry"} {
		g.post(path+action, `{"dryRun":true}`).assertStatus(http.StatusBadRequest).assertDetailContains("dryRun")
		g.post("/jobs/unknown"+action, "").assertStatus(http.StatusNotFound)
	}
	for _, suffix := range []string{"", "?wait=1s", "/results", "/results?format=csv"} {
		g.get("/jobs/unknown" + suffix).assertStatus(http.StatusNotFound)
		g.get("/jobs/%00%ff" + suffix).assertStatus(http.StatusNotFound)
	}
	g.get(path+"?wait=100ms").assertStatus(http.StatusOK, "state", "running", "counts.pending", "1")
	g.post(path+"/retry", "").assertStatus(http.StatusConflict)
	g.post(path+"/cancel", "{}").assertStatus(http.StatusOK, "state", "cancelled")
	g.post(path+"/retry?includeInDoubt=maybe", "").assertStatus(http.StatusBadRequest)
	g.post(path+"/retry?dryRun=true", "").assertStatus(http.StatusOK, "targets.0.device", "lamp")
	g.get("/jobs").assertStatus(http.StatusOK, "jobs.#", "1")
}

func TestJobDryRunAndIdempotencyKeyCreateNothingMore(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("a", "b")
	g.addDevice("c", 1).serveCommands(echoPayload)
	const body = `{"name":"n","devices":["a","b","c"],"method":"set","params":{"n": 1.50},"oneway":true,"deadline":"7d",` +
		`"stages":[{"count":1,"pause":"manual"},{"percent":10,"pause":"10m"}],"maxFailures":2,"rate":0.5}`
	g.post("/jobs?dryRun=true", body, "Idempotency-Key", "k").assertStatus(http.StatusOK, "id", "", "dryRun", "true",
		"online", "1", "targets.#.device", `["c","a","b"]`, "targets.#.stage", "[1,2,3]")
	created := g.post("/jobs", body, "Idempotency-Key", "k").assertStatus(http.StatusCreated,
		"name", "n", "params", `{"n":1.50}`, "oneway", "true", "deadline", "168h0m0s", "concurrency", "2", "rate", "0.5",
		"stages", `[{"count":1,"pause":"manual"},{"percent":10,"pause":"10m0s"}]`, "stageSizes", "[1,1,1]")
	id := created.getField("id")
	repeated := g.post("/jobs", body, "Idempotency-Key", "k").assertStatus(http.StatusCreated, "id", id)
	if created.header.Get("Idempotent-Replayed") != "" || repeated.header.Get("Idempotent-Replayed") != "true" {
		t.Errorf("expected Idempotent-Replayed only in the second of %v and %v", created.header, repeated.header)
	}
	g.post("/jobs", strings.Replace(body, "1.50", "2", 1), "Idempotency-Key", "k").
		assertStatus(http.StatusUnprocessableEntity)
	g.get("/jobs").assertStatus(http.StatusOK, "jobs.#.id", `["`+id+`"]`, "jobs.0.params", "")
	viewer := g.withNewKey(`{"name":"viewer","role":"viewer"}`)
	viewer.get("/jobs/"+id).assertStatus(http.StatusOK, "method", "set", "params", "")
	viewer.post("/jobs?dryRun=true", body).assertStatus(http.StatusForbidden)
}

func TestJobSendsBinaryParams(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.post("/devices", `{"id":"meter","profile":"raw","token":"`+getToken("meter")+`"}`).assertStatus(http.StatusOK)
	meter := connectMQTT(t, g.mqtt, withUsername(getToken("meter")))
	meter.mustSubscribe("devices/meter/raw/request/+/+", 1)
	for encoded, payload := range map[string]string{"AP8g": "\x00\xff ", "": ""} {
		id := g.newCommand("jobs", "create", "write", "--device", "meter", "--params-base64", encoded, "--oneway",
			"--timeout", "5m").assertExitCode(0).getStdout()
		if actual := string(meter.ack(meter.nextMessage()).Payload); actual != payload {
			t.Errorf("the payload is %q, expected %q", actual, payload)
		}
		job := g.get("/jobs/"+id+"?wait=5m").assertStatus(http.StatusOK, "state", "succeeded", "params", "")
		if !strings.Contains(job.body, `"paramsBase64":"`+encoded+`"`) {
			t.Errorf("the job is %s, expected paramsBase64 %q", job.body, encoded)
		}
	}
}

func TestJobResultsExportAllRowsAsText(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	const plainCount = 4100 // more than one page of the export
	ids := []string{"-2", "=SUM(A1)", "@x", `a,"b"`, "a;=b"}
	expectedCells := []string{"'-2", "'=SUM(A1)", "'@x", `a,"b"`, "a;'=b"}
	for index := range plainCount {
		ids = append(ids, fmt.Sprintf("pump-%04d", index))
	}
	expectedCells = append(expectedCells, ids[len(expectedCells):]...)
	g.registerDevices(ids...)
	g.connectDevice("@x", 1).serveCommands(echoPayload)
	list := strings.ReplaceAll(fmt.Sprintf("%q", ids), " ", ",")
	path := g.post("/jobs", `{"method":"get","timeout":"5m","devices":`+list+`}`).
		assertStatus(http.StatusCreated).header.Get("Location")
	g.waitForField(path, "counts.succeeded", "1")
	g.post(path+"/cancel", "").assertStatus(http.StatusOK)

	readExport := func(query string) (file string, rows [][]string) {
		file = g.get(path + "/results?format=csv" + query).assertStatus(http.StatusOK).body
		const header = "\uFEFFdevice,state,delivery,code,transactionId,stage,endedAt,detail\r\n"
		if !strings.HasPrefix(file, header) {
			t.Fatalf("the export starts with %.100q, expected %q", file, header)
		}
		return file, must(csv.NewReader(strings.NewReader(file[len(header):])).ReadAll())
	}
	_, rows := readExport("")
	if !slices.EqualFunc(rows, expectedCells, func(row []string, cell string) bool { return row[0] == cell }) {
		t.Fatalf("the export has %d rows, expected %d, and starts with %q", len(rows), len(ids), rows[:min(6, len(rows))])
	}
	succeeded := g.get(path+"/results?state=succeeded").assertStatus(http.StatusOK, "results.#", "1", "next", "")
	for index, expected := range map[int][]string{
		0: {"'-2", "skipped", "not_sent", "cancelled", "", "", "", `the job was cancelled by key "admin"`},
		2: {
			"'@x", "succeeded", "acknowledged", "", succeeded.getField("results.0.transactionId"), "1",
			succeeded.getField("results.0.endedAt"), "",
		},
	} {
		if !slices.Equal(rows[index], expected) {
			t.Errorf("row %d is %q, expected %q", index, rows[index], expected)
		}
	}
	skipped, _ := readExport("&state=skipped")
	g.newCommand("jobs", "create", "get", "--devices-file", "-", "--dry-run", "--json").withStdin(skipped).
		assertExitCode(0).
		assertStdoutJSON("counts.total", fmt.Sprint(len(ids)-1), "online", "0", "targets.1.device", "=SUM(A1)")
}
