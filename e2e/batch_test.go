package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

// registerSite registers count devices named SITE-0, SITE-1 and so on, with the label site=SITE.
func (g *gateway) registerSite(site string, count int) (ids []string) {
	g.t.Helper()
	var devices []string
	for i := range count {
		id := fmt.Sprint(site, "-", i)
		ids = append(ids, id)
		devices = append(devices, fmt.Sprintf(`{"id":%q,"token":%q,"labels":{"site":%q}}`, id, getToken(id), site))
	}
	g.post("/devices", "["+strings.Join(devices, ",")+"]").assertStatus(http.StatusOK)
	return ids
}

// assertLines checks a batch response. expected maps each value at the gjson path to its number of result lines,
// and summary is the JSON of the final line's "summary".
func (r *apiResponse) assertLines(path string, expected map[string]int, summary string) *apiResponse {
	r.t.Helper()
	lines := strings.Split(strings.TrimSuffix(r.assertStatus(http.StatusOK).body, "\n"), "\n")
	actual := map[string]int{}
	for _, line := range lines[:len(lines)-1] {
		actual[gjson.Get(line, path).String()]++
	}
	if last := lines[len(lines)-1]; !maps.Equal(actual, expected) || last != `{"summary":`+summary+`}` {
		r.t.Fatalf("line counts are %v and the last line is %s, expected %v and summary %s; body: %.2000s",
			actual, last, expected, summary, r.body)
	}
	return r
}

func TestBatchReturnsOneResultPerDevice(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerSite("paris", 3)
	oneLineEach := map[string]int{}
	for i, id := range g.registerSite("berlin", 100) {
		oneLineEach[id] = 1
		if i >= 10 {
			g.connectDevice(id, 1).serveCommands(func(*packets.Packet) string { return fmt.Sprintf("{\n\"from\":%q}", id) })
		} else if i >= 5 {
			g.connectDevice(id, 0)
		}
	}
	const body = "\uFEFF{\r\n  \"labels\": {\"site\": \"berlin\"},\r\n  \"method\": \"get\", \"timeout\": \"5s\"\r\n}\r\n"
	g.post("/batch?dryRun=true", body).
		assertLines("online", map[string]int{"true": 95, "false": 5},
			`{"total":100,"succeeded":0,"failed":0,"skipped":100,"dryRun":true}`)
	g.get("/calls").assertStatus(http.StatusOK, "calls.#", "0")

	const summary = `{"total":100,"succeeded":90,"failed":10,"skipped":0}`
	result := g.post("/batch", body).
		assertLines("device", oneLineEach, summary).
		assertLines("[index,status,code,delivery]",
			map[string]int{`[0,200]`: 90, `[0,409,"device_offline","not_sent"]`: 5, `[0,504,"timeout","sent"]`: 5}, summary)
	for line := range strings.Lines(result.body) {
		if reply := gjson.Get(line, "reply.from"); reply.Exists() && reply.Str != gjson.Get(line, "device").Str {
			t.Errorf("a result line contains another device's reply: %s", line)
		}
	}
}

func TestBatchWithInvalidEntrySendsNothing(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sizes: {batchCalls: 5, body: 1KiB, batch: 4KiB}")
	lamp := g.addDevice("lamp", 1)
	g.registerSite("berlin", 5)
	g.post("/devices", `{"id":"plug","profile":"tasmota"}`).assertStatus(http.StatusOK)
	const validLine = `{"device":"lamp","method":"m"}` + "\n\n"
	for _, c := range []struct {
		last   string
		status int
		cause  string
	}{
		{`{"device":"lamp","metod":"m"}`, 400, `index 1 (line 3): unknown field "metod"`},
		{`{"device":"lamp","method":"m"`, 400, "line 3"},
		{`{"device":"lamp"}`, 400, "method"},
		{`{"device":"lmap","method":"m"}`, 400, "lmap"},
		{`{"device":"plug","method":"a/b"}`, 400, "tasmota"},
		{`{"method":"m"}`, 400, "either"},
		{`{"device":"lamp","labels":{"site":"berlin"},"method":"m"}`, 400, "either"},
		{`{"labels":{},"method":"m"}`, 400, "empty"},
		{`{"labels":{"site":"rome"},"method":"m"}`, 400, "rome"},
		{`{"labels":{"site":"berlin"},"method":"m"}`, 413, "sizes.batchCalls"},
		{`{"device":"lamp","method":"m","params":"` + strings.Repeat("x", 1<<10) + `"}`, 413, "sizes.body"},
		{strings.Repeat(" ", 4<<10), 413, "sizes.batch"},
	} {
		g.post("/batch", validLine+c.last).assertStatus(c.status).assertDetailContains(c.cause)
	}
	g.post("/batch", "").assertStatus(http.StatusBadRequest)
	g.post("/batch", "[]").assertStatus(http.StatusBadRequest)
	g.post("/batch?maxFailures=0", validLine).assertStatus(http.StatusBadRequest).assertDetailContains("maxFailures")
	scoped := g.withNewKey(`{"name":"app","role":"caller","devices":["lamp","berlin-1"],"methods":["m"]}`)
	scoped.post("/batch", validLine+`{"device":"plug","method":"m"}`).assertStatus(http.StatusForbidden)
	scoped.post("/batch", validLine+`{"device":"lamp","method":"n"}`).assertStatus(http.StatusForbidden)
	g.withNewKey(`{"name":"eyes","role":"viewer"}`).post("/batch", validLine).assertStatus(http.StatusForbidden)
	scoped.post("/batch", `{"labels":{"site":"berlin"},"method":"m"}`).
		assertLines("device", map[string]int{"berlin-1": 1}, `{"total":1,"succeeded":0,"failed":1,"skipped":0}`)
	g.assertNoOtherCommand("lamp", lamp)
}

func TestBatchPreservesDeviceOrderWithoutQueueOverflow(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 2, deviceQueue: 0, globalQueue: 0, global: 3}")
	var body strings.Builder
	for _, id := range g.registerSite("lamp", 3) {
		next := int64(0)
		g.connectDevice(id, 1).serveCommands(func(command *packets.Packet) string {
			next++
			return fmt.Sprint(gjson.GetBytes(command.Payload, "params").Int() == (next-1)%200)
		})
		for i := range 200 {
			fmt.Fprintf(&body, `{"device":%q,"method":"m","params":%d,"weight":%d}`, id, i, 1+i%3)
		}
	}
	for _, headers := range [][]string{nil, {idempotencyKeyHeader, "k"}} {
		g.post("/batch", body.String(), headers...).
			assertLines("reply", map[string]int{"true": 600}, `{"total":600,"succeeded":600,"failed":0,"skipped":0}`)
	}
}

func TestBatchAcceptsOneWayAndPersistentCalls(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.addDevice("lamp", 1).serveCommands(echoPayload)
	g.registerDevices("valve")
	body := `{"device":"lamp","method":"beep","oneway":true}`
	for i := range 10 {
		body += fmt.Sprintf(`{"device":"valve","method":"m%d","persistent":true}`, i)
	}
	g.post("/batch", body).
		assertLines("[status,delivery]", map[string]int{`[202,"acknowledged"]`: 1, `[202,"not_sent"]`: 10},
			`{"total":11,"succeeded":11,"failed":0,"skipped":0}`)
	valve := g.connectDevice("valve", 1)
	for i := range 10 {
		valve.reply(valve.ack(valve.nextCommand(fmt.Sprint("m", i))), "1")
	}
}

func TestBatchStopsAtMaxFailures(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	var commandCount atomic.Int32
	for _, id := range g.registerSite("berlin", 10)[2:] {
		g.connectDevice(id, 1).serveCommands(func(*packets.Packet) string {
			commandCount.Add(1)
			return `{"error":"bricked"}`
		})
	}
	g.post("/batch?maxFailures=3&concurrency=1", `{"labels":{"site":"berlin"},"method":"upgrade"}`).
		assertLines("[status,skipped,delivery]",
			map[string]int{`[409,"not_sent"]`: 2, `[502,"acknowledged"]`: 3, `[true,"not_sent"]`: 5},
			`{"total":10,"succeeded":0,"failed":5,"skipped":5}`)
	if commandCount.Load() != 3 {
		t.Errorf("%d devices received a command, expected 3", commandCount.Load())
	}
}

func TestBatchRetriedAfterCrashRunsOnlyRemainingCalls(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	door := g.addDevice("door", 1)
	var body string
	for i := range 10 {
		body += fmt.Sprintf(`{"device":"door","method":"m%d","timeout":"1m"}`+"\n", i)
	}
	interrupted := g.postAsync("/batch", body, idempotencyKeyHeader, "rollout")
	for i := range 3 {
		door.reply(door.ack(door.nextCommand(fmt.Sprint("m", i))), "1")
	}
	door.nextCommand("m3")
	g.kill()
	interrupted.wait()

	g = g.restart()
	door = g.connectDevice("door", 1)
	retry := g.postAsync("/batch", body, idempotencyKeyHeader, "rollout")
	for i := 4; i < 10; i++ {
		door.reply(door.ack(door.nextCommand(fmt.Sprint("m", i))), "1")
	}
	retry.wait().
		assertLines("[status,delivery,replayed]", map[string]int{`[200,true]`: 3, `[503,"sent",true]`: 1, `[200]`: 6},
			`{"total":10,"succeeded":9,"failed":1,"skipped":0}`)
	g.assertNoOtherCommand("door", door)
}

func TestBatchClientDisconnectCancelsUnsentCalls(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	door := g.addDevice("door", 1)
	g.registerDevices("away")
	body := `{"device":"away","method":"m","waitForDevice":true,"timeout":"1m"}` +
		strings.Repeat(`{"device":"door","method":"m","timeout":"1m"}`, 5)
	batch := g.postAsync("/batch", body)
	command := door.ack(door.nextMessage())
	g.waitForField("/status", "waiting", "1")
	batch.disconnect()
	g.waitForField("/status", "waiting", "0")
	door.reply(command, "1")
	g.waitUntilIdle()
	g.assertNoOtherCommand("door", door)
}
