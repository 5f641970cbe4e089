package e2e

import (
	"net/http"
	"testing"
)

func TestInvalidCallReturns400WithTheCause(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	for body, expectedDetail := range map[string]string{
		``:                                    "empty",
		`{}`:                                  "method",
		`{"method":""}`:                       "method",
		`{"method":7}`:                        "method",
		`{"method":"a","method":"b"}`:         "twice",
		`{"method":"m","parms":1}`:            `"params"`,
		`{"method":"m","timeout":30}`:         `"30s"`,
		`{"method":"m","timeout":0}`:          "timeout",
		`{"method":"m","timeout":-1}`:         "timeout",
		`{"method":"m","timeout":"11m"}`:      "calls.maxTimeout",
		`{"method":"m","timeout":1e300}`:      "calls.maxTimeout",
		`{"method":"m","wait":"soon"}`:        "wait",
		`{"method":"m","weight":0}`:           "weight",
		`{"method":"m","weight":1.5}`:         "weight",
		`{"method":"m","waitForDevice":"no"}`: "waitForDevice",
		"{\n\"method\":'m'}":                  "line 2, column 10",
		`{"method":"m"} {"method":"m"}`:       "line 1, column 16",
		`[{"method":"m"}]`:                    "object",
		"{\"method\":\"\xe9\"}":               "UTF-8",
	} {
		response := g.post("/twoway/lamp", body).
			assertError(http.StatusBadRequest, "invalid_request", "not_sent").assertDetailContains(expectedDetail)
		if response.header.Get("Content-Type") != "application/problem+json" || response.getField("status") != "400" {
			t.Errorf("%s got %v %s", body, response.header, response.body)
		}
	}
	g.post("/oneway/lamp?timeout=5s", `{"method":"m"}`).
		assertError(http.StatusBadRequest, "invalid_request", "not_sent").assertDetailContains("timeout")
	g.assertRoundTrip("lamp", lamp)
}

func TestUnknownRouteOrMethodReturnsAProblemResponse(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.get("/nothing").assertStatus(http.StatusNotFound, "code", "not_found")
	g.post("/twoway/a%2Fb", `{"method":"m"}`).assertError(http.StatusNotFound, "unknown_device", "not_sent")
	allow := g.get("/twoway/lamp").assertStatus(http.StatusMethodNotAllowed).header.Get("Allow")
	if allow != "POST" {
		t.Errorf("Allow is %q", allow)
	}
}

func TestOfflineDeviceReturns409WithTheReason(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lamp")
	callOfflineDevice := func() *apiResponse {
		return g.post("/twoway/lamp", newSlowCallBody("m")).assertError(http.StatusConflict, "device_offline", "not_sent")
	}
	callOfflineDevice().assertDetailContains("never connected")

	lamp := connectMQTT(t, g.mqtt, withUsername(getToken("lamp")))
	callOfflineDevice().assertDetailContains("not subscribed", "devices/lamp/rpc/request/+", "nothing")
	lamp.mustSubscribe("devices/lamp/rpc/requests/+", 1)
	lamp.assertSuback("devices/Lamp/rpc/request/+", 0x80)
	// A second connection without subscriptions must not replace the diagnosis.
	connectMQTT(t, g.mqtt, withUsername(getToken("lamp"))).disconnect()
	callOfflineDevice().
		assertDetailContains("not subscribed", `"devices/lamp/rpc/requests/+"`, `"devices/Lamp/rpc/request/+" (refused)`)

	lamp.close()
	g.waitForField("/devices/lamp", "problem", "disconnected")
	callOfflineDevice().assertDetailContains("disconnected at 20", "without a DISCONNECT")
}

func TestWaitForDeviceQueuesTheCallUntilTheDeviceConnects(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lamp")
	g.post("/twoway/lamp", `{"method":"gone","waitForDevice":true,"timeout":"100ms"}`).
		assertError(http.StatusConflict, "device_offline", "not_sent")

	call := g.postAsync("/twoway/lamp", `{"method":"set","waitForDevice":true,"wait":0,"timeout":"5m"}`)
	g.waitForField("/status", "[inFlight,waiting]", "[0,1]")
	lamp := g.connectDevice("lamp", 1)
	lamp.reply(lamp.nextCommand("set"), `1`)
	call.wait().assertReply(`1`)
}
