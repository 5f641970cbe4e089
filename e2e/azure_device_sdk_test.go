package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestAzureDeviceSDKWorksUnmodified(t *testing.T) {
	t.Parallel()
	runOnAzureHubs(t, func(_ *testing.T, h *azureHub) {
		h.registerAzureDevices("pump")
		device := h.startSDKDevice("pump", h.newKeyOptions("pump"))
		h.assertSDKMethods()
		h.assertSDKTelemetryAndTwin(device)
		device.signal(syscall.SIGTERM)
		h.waitForField("/devices/pump", "problem", "disconnected")
		h.post("/twoway/pump", `{"method":"echo"}`).assertError(http.StatusConflict, "device_offline", "not_sent")
	})
}

func (h *azureHub) assertSDKMethods() {
	h.post("/twoway/pump", `{"method":"echo","params":{"error":"é"}}`).assertReply(`{"error":"é"}`)
	h.post("/twoway/pump", `{"method":"echo"}`).assertReply("null")
	accepted := h.post("/twoway/pump", `{"method":"respond","params":{"status":202}}`).assertReply("null")
	if status := accepted.header.Get("X-Device-Status"); status != "202" {
		h.t.Errorf("X-Device-Status is %q, expected 202", status)
	}
	for range 2 { // the second response is read from the database
		failed := h.post("/twoway/pump", `{"method":"respond","params":{"status":404,"payload":["no valve"]}}`,
			idempotencyKeyHeader, "failing")
		failed.assertError(http.StatusBadGateway, "device_error", "acknowledged").assertDetailContains("status 404")
		h.get("/calls/"+failed.getField("transactionId")).
			assertStatus(http.StatusOK, "deviceStatus", "404", "reply", `["no valve"]`)
	}
	h.post("/twoway/pump", `{"method":"unhandled","timeout":"500ms"}`).
		assertStatus(http.StatusGatewayTimeout, "code", "timeout")
	h.post("/twoway/pump", `{"method":"echo\\x"}`).assertError(http.StatusBadRequest, "invalid_request", "not_sent")
}

func (h *azureHub) assertSDKTelemetryAndTwin(device *process) {
	app := h.connectApplication("devices/pump/+", withMQTT5)
	h.post("/twoway/pump", `{"method":"sendTelemetry","params":{"body":"{\"t\":21}","properties":{"a/b":"c d"}}}`).
		assertReply("null")
	properties := app.assertMessage("devices/pump/telemetry", `{"t":21}`).Properties
	expected := []packets.UserProperty{{Key: "$.mid", Val: "m1"}, {Key: "a/b", Val: "c d"}}
	if properties.ContentType != "application/json" || !slices.Equal(properties.User, expected) {
		h.t.Errorf("the telemetry has the content type %q and the properties %v", properties.ContentType, properties.User)
	}

	h.post("/twoway/pump", `{"method":"useTwin","params":{"firmware":"1.2"}}`).
		assertStatus(http.StatusOK, "desired", `{"$version":1}`, "reported", `{"$version":1}`)
	app.assertMessage("devices/pump/attributes", `{"firmware":"1.2"}`)
	h.waitForFieldContaining("/devices/pump", "unsupported.0.reason", "twins are not stored")

	const messageTopic = "devices/pump/messages/devicebound/"
	h.post("/twoway/pump", `{"method":"receiveMessages"}`).assertReply("null")
	h.waitForFieldContaining("/devices/pump", "subscriptions", messageTopic)
	h.nodes[len(h.nodes)-1].connectApplication("").publish(newMessage(messageTopic, "hello"))
	device.waitForOutput("message hello")
	h.get("/devices/pump").assertStatus(http.StatusOK, "[refusedSubscriptions,refusedPublishes]", "[[],[]]")
}

func TestAzureDeviceSDKLogsInByKeyOrCertificateOnEitherTransport(t *testing.T) {
	t.Parallel()
	runOnAzureHubs(t, func(t *testing.T, h *azureHub) {
		h.registerAzureDevices("key-ws")
		h.post("/devices", `[{"id":"cert-tls","profile":"azure"},{"id":"cert-ws","profile":"azure"}]`).
			assertStatus(http.StatusOK)
		for id, options := range map[string]sdkDeviceOptions{
			"key-ws":   h.switchToWebSocket(h.newKeyOptions("key-ws")),
			"cert-tls": h.newCertificateOptions("cert-tls", "cert-tls"),
			"cert-ws":  h.switchToWebSocket(h.newCertificateOptions("cert-ws", "cert-ws")),
		} {
			device := h.startSDKDevice(id, options)
			h.post("/twoway/"+id, `{"method":"echo","params":1}`).assertReply("1")
			if protocol := h.get("/devices/" + id).getField("protocol"); strings.HasSuffix(id, "ws") !=
				strings.Contains(protocol, "WebSocket") {
				t.Errorf("%s uses %s", id, protocol)
			}
			h.delete("/devices/" + id).assertStatus(http.StatusNoContent)
			device.waitForOutput("disconnected")
		}
	})
}

func TestAzureDeviceSDKIsRejectedWithAReason(t *testing.T) {
	t.Parallel()
	h := startAzureHub(t, 1)
	h.registerAzureDevices("forged", "expired", "borrowed", "wrong-certificate", "other")
	newTokenOptions := func(id, key string, lifetime time.Duration) sdkDeviceOptions {
		return sdkDeviceOptions{Token: signDeviceToken(h.mqtts, id, key, lifetime)}
	}
	for _, c := range []struct {
		id, reason string
		options    sdkDeviceOptions
	}{
		{"forged", "not signed with one of the device's sasKeys", newTokenOptions("forged", "guess", time.Hour)},
		{"expired", "expired at", newTokenOptions("expired", getSASKey("expired"), -time.Minute)},
		{"borrowed", "not signed with one", newTokenOptions("borrowed", getSASKey("other"), time.Hour)},
		{"other", "Common Name", h.newCertificateOptions("wrong-certificate", "other")},
	} {
		h.launchSDKDevice(c.options).waitForOutput("failed UnauthorizedError")
		history := h.waitForHistory(c.id, "login_failed")
		if reason := history.getField("entries.0.reason"); !strings.Contains(reason, c.reason) {
			t.Errorf("the login of %s failed with %q, expected %q", c.id, reason, c.reason)
		}
		h.waitForFieldContaining("/devices/"+c.id, "lastFailedLogin.reason", c.reason)
		assertOmits(t, history.body+h.getOutput(), "sig=", getSASKey(""))
	}
}

func TestAzureDeviceSDKRenewsUnderLoadWithoutLosingOrRepeatingACommand(t *testing.T) {
	t.Parallel()
	runOnAzureHubs(t, func(t *testing.T, h *azureHub) {
		const renewalCount, callerCount = 3, 8
		h.registerAzureDevices("pump")
		options := h.newKeyOptions("pump")
		options.RenewalSeconds = 2
		device := h.startSDKDevice("pump", options)
		var isStopped atomic.Bool
		var callers sync.WaitGroup
		var expectedCounts sync.Map // by name
		for caller := range callerCount {
			callers.Go(func() {
				for n := 0; !isStopped.Load() && !t.Failed(); n++ {
					name := fmt.Sprint(caller, "-", n)
					expectedCounts.Store(name, h.callDuringRenewals(name, caller))
				}
			})
		}
		stopCallers := sync.OnceFunc(func() {
			isStopped.Store(true)
			callers.Wait()
		})
		defer stopCallers()
		waitUntil(t, "the device has renewed its token", func() bool { return h.connectionCount.Load() > renewalCount })
		stopCallers()
		h.postUntilSent("/twoway/pump", `{"method":"record","params":{"name":"last"}}`).assertReply(`"last"`)
		device.waitForOutput("executed last")

		actualCounts := map[string]int{}
		for line := range strings.Lines(device.getOutput()) {
			actualCounts[strings.TrimSpace(strings.TrimPrefix(line, "executed "))]++
		}
		for name, expected := range expectedCounts.Range {
			if actual := actualCounts[name.(string)]; actual != expected {
				t.Errorf("command %s was executed %d times, expected %d", name, actual, expected)
			}
		}
	})
}

// callDuringRenewals returns how often the response says that the command has run. Callers differ in their node, in
// whether they wait for the device, and in whether the reply may follow on the next connection.
func (h *azureHub) callDuringRenewals(name string, caller int) (executionCount int) {
	body := fmt.Sprintf(`{"method":"record","params":{"name":%q,"delayMs":%d},"waitForDevice":%v,"timeout":"20s"}`,
		name, caller/4*20, caller&2 == 0)
	response := h.nodes[caller%len(h.nodes)].post("/twoway/pump", body)
	switch {
	case response.status == http.StatusOK && response.body == `"`+name+`"`:
		return 1
	case response.getField("delivery") != "not_sent":
		h.t.Errorf("command %s got %d %s (%v)", name, response.status, response.body, response.err)
	}
	return 0
}
