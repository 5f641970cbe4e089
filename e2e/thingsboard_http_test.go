package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	thingsBoardRequests = "v1/devices/me/rpc/request/"
	thingsBoardUUID     = "784f394c-42b6-435a-983c-b7beff2784f9"
)

// addThingsBoardDevice registers a device without a profile and connects it. Its subscription selects the profile.
func (f *brokerFixture) addThingsBoardDevice(id string, options ...connectOption) *mqttClient {
	f.t.Helper()
	f.registerDevices(id)
	return f.connectAndSubscribe(id, thingsBoardRequests+"+", options...)
}

func TestThingsBoardRoutesMapRepliesToStatusCodes(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.registerDevice("lamp", `"uuid":"`+thingsBoardUUID+`"`)
	lamp := f.connectAndSubscribe("lamp", thingsBoardRequests+"+")
	for _, routePrefix := range []string{"/api/rpc", "/api/plugins/rpc"} {
		for _, c := range []struct {
			reply  string
			status int
			body   string
		}{
			{`{"on":true}`, 200, `{"on":true}`},
			{`{"error":"no"}`, 200, `{"error":"no"}`},
			{"7", 200, "7"},
			{"", 200, ""},
			{"ok", 406, ""},
		} {
			call := f.postAsync(routePrefix+"/twoway/"+thingsBoardUUID,
				`{"method":5,"params":"{}","timeout":"20000","persistent":false,"unknown":1}`)
			command := lamp.ack(lamp.nextMessage())
			lamp.reply(command, c.reply)
			actual := call.wait().assertStatus(c.status).body
			if actual != c.body || string(command.Payload) != `{"method":"5","params":"{}"}` {
				t.Errorf("the command %s and the reply %q returned %q", command.Payload, c.reply, actual)
			}
		}
		call := f.postAsync(routePrefix+"/oneway/lamp", `{"method":"blink"}`)
		lamp.ack(lamp.nextMessage())
		call.wait().assertReply("")
	}
}

func TestThingsBoardRoutesMapFailuresToStatusCodes(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	lamp := f.addThingsBoardDevice("lamp")
	f.registerDevices("away")
	const shortCall = `{"method":"set","timeout":300}`
	for _, c := range []struct {
		path, body string
		status     int
		delivery   string
	}{
		{"/api/rpc/twoway/lamp", shortCall, 504, "sent"},
		{"/api/plugins/rpc/twoway/lamp", shortCall, 408, "sent"},
		{"/api/rpc/twoway/away", shortCall, 504, "not_sent"},
		{"/api/plugins/rpc/oneway/away", shortCall, 409, "not_sent"},
		{"/api/rpc/twoway/lamp", `{"method":"set","expirationTime":1000}`, 504, "not_sent"},
		{"/api/plugins/rpc/twoway/lamp", `{"method":"set","expirationTime":0}`, 408, "not_sent"},
	} {
		actual := f.post(c.path, c.body).assertStatus(c.status)
		if actual.body != "" || actual.header.Get("X-Delivery") != c.delivery {
			t.Errorf("%s %s returned %q and the delivery %q", c.path, c.body, actual.body, actual.header.Get("X-Delivery"))
		}
		if c.delivery == "sent" {
			lamp.ack(lamp.nextMessage())
		}
	}
	for _, body := range []string{
		"", "{", "[]", "{}", `{"method":"set","timeout":5}`, `{"method":"set","requestUUID":"x"}`,
	} {
		f.post("/api/rpc/twoway/lamp", body).assertStatus(http.StatusBadRequest, "status", "400", "errorCode", "31")
	}
	actual := f.post("/api/rpc/twoway/"+thingsBoardUUID, shortCall).assertStatus(http.StatusNotFound).body
	if actual != "Device with requested id wasn't found!" {
		t.Errorf("an unknown device returned %q", actual)
	}
	f.withAPIKey("").post("/api/rpc/twoway/lamp", shortCall).assertStatus(http.StatusUnauthorized, "errorCode", "10")
	f.assertNoOtherMessage("lamp", lamp)
}

func TestThingsBoardRoutesWaitForAnOfflineDevice(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.registerDevices("lamp")
	body := fmt.Sprintf(`{"method":"set","timeout":100,"expirationTime":%d}`, time.Now().Add(time.Hour).UnixMilli())
	call := f.postAsync("/api/rpc/twoway/lamp", body)
	f.waitForField("/status", "waiting", "1")
	f.connectAndSubscribe("lamp", thingsBoardRequests+"+").serveCommands(echoPayload)
	call.wait().assertReply(`{"method":"set","params":null}`)
}

func TestThingsBoardClientLogsInFindsAndCallsADevice(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.registerDevice("lamp", `"name":"Hall lamp"`)
	f.registerDevice("safe", `"name":"Safe","uuid":"`+thingsBoardUUID+`"`)
	f.connectAndSubscribe("lamp", thingsBoardRequests+"+").serveCommands(echoPayload)
	key := f.withNewKey(`{"name":"script","role":"caller","devices":["lamp"],"methods":["get*"]}`).key
	script := f.withAPIKey("")

	script.post("/api/auth/login", `{"username":"a@example.com","password":"wrong"}`).
		assertStatus(http.StatusUnauthorized, "errorCode", "10")
	first := script.post("/api/auth/login", `{"username":"a@example.com","password":"`+key+`"}`).
		assertStatus(http.StatusOK)
	var claims jwt.RegisteredClaims
	_, _, err := jwt.NewParser().ParseUnverified(first.getField("token"), &claims)
	if err != nil || !claims.ExpiresAt.After(time.Now()) {
		t.Fatalf("a client cannot read the token's expiry: %v", err)
	}
	refresh := func(token string) *apiResponse {
		return script.post("/api/auth/token", `{"refreshToken":"`+token+`"}`)
	}
	refresh(first.getField("token")).assertStatus(http.StatusUnauthorized)
	token := refresh(first.getField("refreshToken")).assertStatus(http.StatusOK).getField("token")
	findDevice := func(name, credential string) *apiResponse {
		return script.get("/api/tenant/devices?deviceName="+name, "X-Authorization", credential)
	}
	for _, credential := range []string{"Bearer " + token, "ApiKey " + key, "Bearer " + key} {
		uuid := findDevice("Hall%20lamp", credential).
			assertStatus(http.StatusOK, "name", "Hall lamp", "id.entityType", "DEVICE").getField("id.id")
		script.post("/api/rpc/twoway/"+uuid, `{"method":"getState"}`, "X-Authorization", credential).
			assertStatus(http.StatusOK, "method", "getState")
		script.post("/api/rpc/twoway/"+uuid, `{"method":"setState"}`, "X-Authorization", credential).
			assertStatus(http.StatusForbidden)
		script.post("/api/rpc/twoway/"+thingsBoardUUID, `{"method":"getState"}`, "X-Authorization", credential).
			assertStatus(http.StatusForbidden)
		findDevice("Safe", credential).assertStatus(http.StatusNotFound, "errorCode", "32")
	}
	findDevice("lamp", "Bearer "+first.getField("refreshToken")).assertStatus(http.StatusUnauthorized)

	f.registerDevice("twin", `"name":"Hall lamp"`)
	findDevice("Hall%20lamp", "ApiKey "+adminKey).assertStatus(http.StatusBadRequest)

	f.delete("/keys/script").assertStatus(http.StatusNoContent)
	f.withNewKey(`{"name":"script","role":"caller"}`)
	findDevice("lamp", "Bearer "+token).assertStatus(http.StatusUnauthorized)
	refresh(first.getField("refreshToken")).assertStatus(http.StatusUnauthorized)
}

func TestHTTPDeviceFetchesEachCommandOnce(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "sizes: {reply: 100}")
	f.registerDevices("meter", "other")
	device := f.withAPIKey("")
	base := "/api/v1/" + getToken("meter")
	device.get("/api/v1/wrong/rpc").assertStatus(http.StatusUnauthorized)
	device.get(base + "/rpc?timeout=soon").assertStatus(http.StatusBadRequest)

	call := f.postAsync("/api/rpc/twoway/meter", `{"method":"read","params":[1],"timeout":60000}`)
	device.get(base + "/rpc").assertReply(`{"id":1,"method":"read","params":[1]}`)
	device.get(base + "/rpc?timeout=20").assertStatus(http.StatusRequestTimeout)
	device.post("/api/v1/"+getToken("other")+"/rpc/1", `"wrong device"`).assertStatus(http.StatusOK)
	device.post(base+"/rpc/1", `{"kWh":3}`).assertStatus(http.StatusOK)
	call.wait().assertReply(`{"kWh":3}`)

	f.post("/oneway/meter", `{"method":"unfetched","timeout":200,"waitForDevice":true}`).
		assertStatus(http.StatusGatewayTimeout, "delivery", "not_sent")
	call = f.postAsync("/oneway/meter", `{"method":"reset","waitForDevice":true}`)
	device.get(base+"/rpc").assertStatus(http.StatusOK, "method", "reset")
	call.wait().assertStatus(http.StatusAccepted)

	call = f.postAsync("/twoway/meter", `{"method":"dump","waitForDevice":true}`)
	id := device.get(base + "/rpc").assertStatus(http.StatusOK).getField("id")
	device.post(base+"/rpc/"+id, fmt.Sprintf("%0101d", 1)).assertStatus(http.StatusRequestEntityTooLarge)
	call.wait().assertStatus(http.StatusBadGateway, "code", "bad_reply")

	f.post("/twoway/meter", `{"method":"unfetched","timeout":"1m"}`).
		assertError(http.StatusConflict, "device_offline", "not_sent")
	poll := make(chan *apiResponse, 1)
	go func() { poll <- device.get(base + "/rpc") }()
	f.waitForField("/devices/meter", "protocol", "HTTP long poll")
	f.post("/devices/meter/token", "").assertStatus(http.StatusOK)
	receiveWithTimeout(t, "the long poll's response", poll).assertStatus(http.StatusForbidden)
}

func TestHTTPDeviceBodyThatArrivesAfterATokenChangeHasNoEffect(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("meter")
	base := "/api/v1/" + getToken("meter")
	call := g.postAsync("/twoway/meter", `{"method":"read","timeout":"5m","waitForDevice":true}`)
	replyPath := "/rpc/" + g.withAPIKey("").get(base+"/rpc").assertStatus(http.StatusOK).getField("id")

	const body = `{"method":"forged"}`
	const format = "POST %s HTTP/1.1\r\nHost: x\r\nConnection: close\r\n" +
		"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n"
	sockets := map[string]net.Conn{}
	for _, path := range []string{replyPath, "/rpc", "/telemetry"} {
		sockets[path] = dialAndWrite(t, g.url, fmt.Sprintf(format, base+path, len(body)))
		must(io.ReadFull(sockets[path], make([]byte, len("HTTP/1.1 100 Continue\r\n\r\n"))))
	}
	g.patch("/devices/meter", `{"token":"replacement-token"}`).assertStatus(http.StatusOK)
	for path, socket := range sockets {
		must(io.WriteString(socket, body))
		if response := readUntilClosed(t, socket); !strings.HasPrefix(response, "HTTP/1.1 403") {
			t.Errorf("%s responded %q, expected 403", path, response)
		}
	}
	g.withAPIKey("").post("/api/v1/replacement-token"+replyPath, "true").assertStatus(http.StatusOK)
	call.wait().assertReply("true")
}
