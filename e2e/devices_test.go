package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func TestDevicesAreSavedAtomicallyAndSurviveCrash(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	both := `[{"id":"lamp","name":"Desk lamp","labels":{"site":"berlin"}},{"id":"fan","token":"token-of-fan"}]`
	g.post("/devices?dryRun=true", both).assertStatus(http.StatusOK, "created", "2")
	for body, expectedDetail := range map[string]string{
		`[{"id":"a"},{"id":"b/c"}]`:                       "device 2",
		`[{"id":"a"},{"id":"a"}]`:                         "same id",
		`[{"id":"a","token":"t"},{"id":"b","token":"t"}]`: "token",
		`{"id":"$a"}`:                                     "$",
		`{"id":"` + strings.Repeat("x", 129) + `"}`:       "128",
		`{"id":"a","lables":{}}`:                          `"labels"`,
		`{"id":"a","profile":"nativ"}`:                    `"native"`,
		`{"name":"a"}`:                                    "id",
		`[]`:                                              "no devices",
		`[{"id":"a"},{"id":"b","topic":"a"}]`:             "topic",
	} {
		g.post("/devices", body).
			assertStatus(http.StatusBadRequest, "code", "invalid_request").assertDetailContains(expectedDetail)
	}
	g.get("/devices").assertStatus(http.StatusOK, "devices", "[]")

	token := g.post("/devices", both).
		assertStatus(http.StatusOK, "[created,updated,tokens.@keys,ignoredColumns]", `[2,0,["lamp"],[]]`).
		getField("tokens.lamp")
	g.post("/devices", `{"id":"lamp","maxInFlight":2}`).assertStatus(http.StatusOK, "[created,updated,tokens]", `[0,1,{}]`)
	g.kill()

	g = g.restart()
	g.get("/devices/lamp").assertStatus(http.StatusOK,
		"name", "Desk lamp", "labels.site", "berlin", "maxInFlight", "2", "profile", "native", "token", "")
	g.assertRoundTrip("lamp", g.connectDevice("lamp", 1, withUsername(token)))
}

func TestDeviceListSupportsPaginationAndFilters(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.post("/devices", `[
		{"id":"a","labels":{"site":"berlin"}},
		{"id":"b","name":"Big Pump","labels":{"site":"berlin","floor":2}},
		{"id":"d"}
	]`).assertStatus(http.StatusOK)
	g.addDevice("c", 1)
	for query, ids := range map[string]string{
		"label=site:berlin":               `["a","b"]`,
		"label=site:berlin&label=floor:2": `["b"]`,
		"online=true":                     `["c"]`,
		"online=false":                    `["a","b","d"]`,
		"q=pump":                          `["b"]`,
		"q=%25":                           `[]`,
	} {
		g.get("/devices?"+query).assertStatus(http.StatusOK, "devices.#.id", ids, "next", "")
	}
	next := g.get("/devices?limit=2").assertStatus(http.StatusOK, "devices.#.id", `["a","b"]`).getField("next")
	g.get("/devices?limit=2&after="+next).assertStatus(http.StatusOK, "devices.#.id", `["c","d"]`, "next", "")
	for query, expectedDetail := range map[string]string{
		"limit=0":      "limit",
		"label=site":   "label",
		"online=maybe": "online",
		"after=!":      "after",
		"lable=a:b":    `"label"`,
	} {
		g.get("/devices?" + query).assertStatus(http.StatusBadRequest).assertDetailContains(expectedDetail)
	}
}

func TestDeviceIDWithSpecialCharactersWorksInPath(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	for _, id := range []string{"Küche 1", "50%", "a%2Fb", "a?b", "AA:BB;c,d", "{id}", "*"} {
		device := g.addDevice(id, 1)
		g.assertRoundTrip(url.PathEscape(id), device)
		g.get("/devices/"+url.PathEscape(id)).assertStatus(http.StatusOK, "id", id)
	}
}

func TestTokenRotationAndDeletionDisconnectDevice(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	lamp := g.addDevice("lamp", 1, withMQTT5)
	g.patch("/devices/lamp", `{"name":"Desk lamp","labels":{"site":"berlin"}}`).
		assertStatus(http.StatusOK, "name", "Desk lamp", "online", "true")
	g.registerDevices("lamp") // the same token again
	g.assertRoundTrip("lamp", lamp)

	token := g.post("/devices/lamp/token", "").assertStatus(http.StatusOK).getField("token")
	lamp.assertDisconnect(0x98)
	g.assertLoginRejected(5, withUsername(getToken("lamp")))
	waiter := g.postAsync("/twoway/lamp", `{"method":"m","waitForDevice":true,"timeout":"5m"}`)
	g.waitForField("/status", "waiting", "1")

	lamp = connectMQTT(t, g.mqtt, withUsername(token))
	g.delete("/devices/lamp").assertStatus(http.StatusNoContent)
	lamp.waitUntilClosed()
	waiter.wait().assertError(http.StatusNotFound, "unknown_device", "not_sent")
	g.assertLoginRejected(5, withUsername(token))
	for _, response := range []*apiResponse{
		g.get("/devices/lamp"),
		g.delete("/devices/lamp"),
		g.patch("/devices/lamp", `{}`),
		g.post("/devices/lamp/token", ""),
	} {
		response.assertStatus(http.StatusNotFound, "code", "unknown_device")
	}
}

func TestDiagnosisReportsDeviceActivity(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	lamp.assertSuback("commands/#", 0x80)
	for range 3 {
		lamp.assertPuback(newMessage("lamp/state", "on"), 0)
	}
	lamp.assertPuback(newMessage("devices/lamp/rpc/response/7", "1"), 0)
	release := g.holdPermit("lamp", lamp)

	response := g.get("/devices/lamp").assertStatus(http.StatusOK,
		"online", "true",
		"address", lamp.socket.LocalAddr().String(),
		"protocol", "MQTT 3.1.1",
		"subscriptions", `[{"filter":"devices/lamp/rpc/request/+","qos":1}]`,
		"refusedSubscriptions.0.topic", "commands/#",
		"refusedPublishes.0.[topic,count]", `["lamp/state",3]`,
		"refusedPublishes.0.reason", "this device may use only devices/lamp/#",
		"unmatchedReplies.0.topic", "devices/lamp/rpc/response/7",
		"inFlight", "1",
		"waiting", "0",
		"lastDisconnect", "")
	if response.getField("connectedSince") == "" || response.getField("lastPacketAt") == "" {
		t.Errorf("connectedSince or lastPacketAt is missing from %s", response.body)
	}
	release()
	lamp.disconnect()
	g.get("/devices/lamp").assertStatus(http.StatusOK,
		"online", "false", "lastDisconnect.reason", "the client sent DISCONNECT", "address", "", "subscriptions", "[]")
}
