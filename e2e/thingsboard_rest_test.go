package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// logIn returns a client with the access token of a new login with g's API key, and the body that refreshes it.
func (g *gateway) logIn() (session *gateway, refreshBody string) {
	g.t.Helper()
	tokens := g.withAPIKey("").post("/api/auth/login", fmt.Sprintf(`{"password":%q}`, g.key)).assertStatus(http.StatusOK)
	return g.withAPIKey(tokens.getField("token")), fmt.Sprintf(`{"refreshToken":%q}`, tokens.getField("refreshToken"))
}

func (g *gateway) assertLoggedOut() {
	g.t.Helper()
	g.get("/api/auth/user").assertStatus(http.StatusUnauthorized, "errorCode", "11")
}

func TestThingsBoardLogoutEndsOneLogin(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	script := g.withNewKey(`{"name":"script","role":"caller"}`)
	first, refreshBody := script.logIn()
	other, _ := script.logIn()
	first.get("/api/auth/user").
		assertStatus(http.StatusOK, "email", "script", "authority", "TENANT_ADMIN", "id.entityType", "USER")
	refreshed := g.withAPIKey(g.post("/api/auth/token", refreshBody).assertStatus(http.StatusOK).getField("token"))

	g.withAPIKey("").post("/api/auth/logout", "").assertStatus(http.StatusUnauthorized)
	refreshed.post("/api/auth/logout", "").assertStatus(http.StatusOK)
	g.waitForOutput(`msg="logged out" .*key=script`)
	first.assertLoggedOut()
	refreshed.post("/api/rpc/twoway/lamp", `{"method":"set"}`).assertStatus(http.StatusUnauthorized)
	g.post("/api/auth/token", refreshBody).assertStatus(http.StatusUnauthorized)
	script.post("/api/auth/logout", "").assertStatus(http.StatusOK) // an API key has no login
	script.get("/api/auth/user").assertStatus(http.StatusOK)

	g.kill()
	g = g.restart()
	g.withAPIKey(first.key).assertLoggedOut()
	g.withAPIKey(other.key).get("/api/auth/user").assertStatus(http.StatusOK)
}

func TestThingsBoardLogoutsReachEveryNodeAndAreCapped(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2, "http: {maxLogouts: 2}").nodes
	var sessions []*gateway
	for range 5 {
		session, _ := nodes[0].logIn()
		nodes[1].withAPIKey(session.key).get("/api/auth/user").assertStatus(http.StatusOK)
		sessions = append(sessions, session)
	}
	for _, session := range sessions[1:4] { // the third exceeds the cap, which also ends sessions[0]
		session.post("/api/auth/logout", "").assertStatus(http.StatusOK)
	}
	for _, session := range sessions[:4] {
		nodes[1].withAPIKey(session.key).waitForField("/api/auth/user", "errorCode", "11")
	}
	nodes[1].withAPIKey(sessions[4].key).get("/api/auth/user").assertStatus(http.StatusOK)
}

func TestThingsBoardRoutesReadAndListDevices(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(_ *testing.T, f *brokerFixture) {
		const versionOneUUID = "784f394c-42b6-11ea-983c-b7beff2784f9"
		f.registerDevice("pump-1", `"name":"Well"`)
		f.registerDevice("pump-2", `"name":"Basin","gateway":true,"uuid":"`+versionOneUUID+`"`)
		f.registerDevices("valve")
		for _, reference := range []string{"pump-2", versionOneUUID} {
			f.get("/api/device/"+reference).
				assertStatus(http.StatusOK, "name", "Basin", "additionalInfo.gateway", "true", "createdTime", "1580316205816")
		}
		f.get("/api/device/"+thingsBoardUUID).assertStatus(http.StatusNotFound, "errorCode", "32")

		const list, summary = "/api/tenant/devices?", "[data.#.name,totalElements,totalPages,hasNext]"
		for query, expected := range map[string]string{
			"pageSize=2&page=0":                                  `[["Well","Basin"],3,2,true]`,
			"pageSize=2&page=1":                                  `[["valve"],3,2,false]`,
			"pageSize=2147483647&page=2147483647":                `[[],3,1,false]`,
			"pageSize=9&page=0&sortProperty=name&sortOrder=desc": `[["valve","Well","Basin"],3,1,false]`,
			"pageSize=1&page=0&sortProperty=createdTime":         `[["Basin"],3,3,true]`,
			"pageSize=9&page=0&textSearch=WEL&type=default":      `[["Well"],1,1,false]`,
			"pageSize=9&page=0&type=thermostat":                  `[[],0,0,false]`,
		} {
			f.get(list+query).assertStatus(http.StatusOK, summary, expected)
		}
		for _, query := range []string{"", "pageSize=0&page=0", "pageSize=1&page=0&sortProperty=token", "deviceName="} {
			f.get(list+query).assertStatus(http.StatusBadRequest, "errorCode", "31")
		}

		scoped := f.withNewKey(`{"name":"pumps","role":"viewer","devices":["pump-*"]}`)
		scoped.get(list+"pageSize=1&page=1").assertStatus(http.StatusOK, summary, `[["Basin"],2,2,false]`)
		scoped.get("/api/device/valve").assertStatus(http.StatusForbidden)
		f.registerDevices("pump-0")
		scoped.get(list+"pageSize=1&page=1").assertStatus(http.StatusOK, summary, `[["Well"],3,3,true]`)
		f.patch("/keys/pumps", `{"devices":["valve"]}`).assertStatus(http.StatusOK)
		scoped.get(list+"pageSize=1&page=1").assertStatus(http.StatusOK, summary, `[[],1,1,false]`)
	})
}

func (g *gateway) importNumberedDevices(count int) {
	g.t.Helper()
	var csv strings.Builder
	csv.WriteString("id,token\n")
	for number := range count {
		fmt.Fprintf(&csv, "meter-%06d,token-of-meter-%06[1]d\n", number)
	}
	g.post("/devices", csv.String(), "Content-Type", "text/csv").assertStatus(http.StatusOK)
}

func TestThingsBoardDevicePagesOfALargeListDoNotShift(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.importNumberedDevices(10_000)
	const list = "/api/tenant/devices?pageSize=300&page="
	g.get(list+"0").assertStatus(http.StatusOK, "data.299.name", "meter-000299", "totalElements", "10000")
	g.delete("/devices/meter-000000").assertStatus(http.StatusNoContent)
	g.delete("/devices/meter-000301").assertStatus(http.StatusNoContent)
	g.get(list+"1").assertStatus(http.StatusOK, "data.0.name", "meter-000300", "data.1.name", "meter-000302")
	g.get(list+"0").assertStatus(http.StatusOK, "data.0.name", "meter-000001", "totalElements", "9998")
}

// BenchmarkThingsBoardDevicePage reads pages of 100 from all over a list of 100,000 devices.
func BenchmarkThingsBoardDevicePage(b *testing.B) {
	g := startGateway(b, "")
	g.importNumberedDevices(100_000)
	pageIndex := 0
	getNextPage := func() {
		g.get(fmt.Sprint("/api/tenant/devices?pageSize=100&sortProperty=name&page=", pageIndex)).
			assertStatus(http.StatusOK, "data.#", "100")
		pageIndex = (pageIndex + 337) % 1000
	}
	startedAt := time.Now()
	getNextPage()
	firstPageDuration := time.Since(startedAt)
	for b.Loop() {
		getNextPage()
	}
	b.ReportMetric(float64(firstPageDuration.Milliseconds()), "first-page-ms")
}

func TestHTTPDeviceWaitsForAttributeUpdatesAndClaims(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("meter")
	device := g.withAPIKey("")
	base := "/api/v1/" + getToken("meter")
	device.post(base+"/claim", `{"secretKey":"k","durationMs":60000}`).assertStatus(http.StatusOK)
	device.get(base + "/attributes/updates?timeout=soon").assertStatus(http.StatusBadRequest)
	startedAt := time.Now()
	device.get(base + "/attributes/updates?timeout=100").assertStatus(http.StatusRequestTimeout)
	if elapsed := time.Since(startedAt); elapsed < 100*time.Millisecond {
		t.Errorf("a poll with a timeout of 100 ms ended after %v", elapsed)
	}
	g.get("/devices/meter").assertStatus(http.StatusOK, "unsupported.#", "2", "online", "false")

	const maxPolls = 8
	responses := make(chan *apiResponse, maxPolls+1)
	for range maxPolls + 1 {
		go func() { responses <- device.get(base + "/attributes/updates?timeout=300000") }()
	}
	receiveWithTimeout(t, "the rejected poll", responses).assertStatus(http.StatusTooManyRequests)
	device.post(base+"/telemetry", "{}").assertStatus(http.StatusOK)
	g.stop()
	for range maxPolls {
		receiveWithTimeout(t, "a poll that the shutdown ends", responses).assertStatus(http.StatusRequestTimeout)
	}
}

func TestUnacknowledgedOneWayCommandIsFailedUnlessItHasRetries(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "persistent: {attempt: 1s}")
	submit := func(device, fields string) (path string) {
		body := `{"method":"beep","persistent":true,` + fields + `}`
		return "/api/rpc/persistent/" + f.post("/api/rpc/oneway/"+device, body).assertStatus(http.StatusOK).getField("rpcId")
	}
	f.addThingsBoardDevice("silent")
	f.registerDevices("away")
	unacknowledged := submit("silent", `"timeout":600000,"retries":0`)
	unsent := submit("away", `"timeout":100`)
	f.addThingsBoardDevice("retried")
	retried := submit("retried", `"timeout":1000,"retries":1`)
	f.waitForField(unacknowledged, "status", "FAILED")
	f.waitForFieldContaining(unacknowledged, "response", "error")
	f.waitForField(unsent, "status", "EXPIRED")
	f.waitForField(retried, "status", "EXPIRED")
}
