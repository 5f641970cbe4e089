package e2e

import (
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twoway/twoway/mqttbridge/azure/azuretest"
)

// sdkCall is the type Call of azuresdk/service.js.
type sdkCall struct {
	Name       string         `json:"name"`
	Credential string         `json:"credential"`
	Ports      []int          `json:"ports"`
	DeviceID   string         `json:"deviceId"`
	Params     jsontext.Value `json:"params"`
}

// An sdkService is a run of azuresdk/service.js.
type sdkService struct{ *process }

func listHTTPPorts(nodes ...*gateway) (ports []int) {
	for _, g := range nodes {
		ports = append(ports, must(strconv.Atoi(must(url.Parse(g.url)).Port())))
	}
	return ports
}

// startSDKService starts calls, which default to the credential policy and to the first node.
func (h *azureHub) startSDKService(policy string, calls ...sdkCall) sdkService {
	for i, call := range calls {
		calls[i].Credential = cmp.Or(call.Credential, policy)
		if call.Ports == nil {
			calls[i].Ports = listHTTPPorts(h.gateway)
		}
	}
	return sdkService{startSDKScript(h.t, []string{"NODE_EXTRA_CA_CERTS=" + h.ca.certFile}, "service.js", calls)}
}

// assertOutcome waits for the line of the call with name. fields alternates gjson paths and expected values.
func (s sdkService) assertOutcome(name string, fields ...string) {
	s.t.Helper()
	line := s.waitForOutput(`(?m)^` + name + `: (.*)\n`)[1]
	(&apiResponse{t: s.t, status: http.StatusOK, body: line}).assertStatus(http.StatusOK, fields...)
}

const sdkErrorCodePath = "body.@fromstr.Message.@fromstr.errorCode"

// assertFailure checks the SDK's error and the hub's error code, and that the SDK has not repeated its request.
func (s sdkService) assertFailure(name, errorName string, errorCode int) {
	s.t.Helper()
	s.assertOutcome(name, "error", errorName, sdkErrorCodePath, fmt.Sprint(errorCode), "requestCount", "1")
}

// newSDKCall takes the members of the method's parameters without the braces.
func newSDKCall(name, deviceID, members string) sdkCall {
	return sdkCall{Name: name, DeviceID: deviceID, Params: jsontext.Value("{" + members + "}")}
}

const longTimeouts = `"connectTimeoutInSeconds":300,"responseTimeoutInSeconds":300`

func TestServiceSDKCallsDevices(t *testing.T) {
	t.Parallel()
	runOnAzureHubs(t, func(_ *testing.T, h *azureHub) {
		deviceNode := h.nodes[len(h.nodes)-1]
		deviceNode.addDevice("lamp", 1).serveCommands(echoPayload)
		deviceNode.registerDevices("asleep", "late")
		deviceNode.registerAzureDevices("pump:1")
		h.startSDKDevice("pump:1", h.newKeyOptions("pump:1"))
		policy := h.createPolicy("service", "") // so the first node has also applied the earlier changes
		_, key := parsePolicy(policy)
		forged := newSDKCall("forged", "lamp", `"methodName":"echo"`)
		forged.Credential = "HostName=127.0.0.1;SharedAccessKeyName=service;SharedAccessKey=" + encodeBase64("a guess")
		expired := newSDKCall("expired", "lamp", `"methodName":"echo"`)
		expired.Credential = azuretest.SignToken("127.0.0.1", "service", key, time.Now().Add(-time.Minute))
		s := h.startSDKService(policy, forged, expired,
			newSDKCall("native", "lamp", `"methodName":"set","payload":{"on":true}`),
			newSDKCall("azure", "pump:1", `"methodName":"echo","payload":["ü",1]`),
			newSDKCall("device error", "pump:1", `"methodName":"respond","payload":{"status":503,"payload":"busy"}`),
			newSDKCall("response timeout", "pump:1", `"methodName":"unhandled","responseTimeoutInSeconds":1,`+
				`"connectTimeoutInSeconds":300`),
			newSDKCall("unknown", "absent", `"methodName":"echo"`),
			newSDKCall("offline", "asleep", `"methodName":"echo"`),
			newSDKCall("connect timeout", "asleep", `"methodName":"echo","responseTimeoutInSeconds":300,`+
				`"connectTimeoutInSeconds":1`),
			newSDKCall("late", "late", `"methodName":"wake",`+longTimeouts),
		)
		s.assertOutcome("native", "result.status", "200", "result.payload.params", `{"on":true}`)
		s.assertOutcome("azure", "result", `{"status":200,"payload":["ü",1]}`)
		s.assertOutcome("device error", "result", `{"status":503,"payload":"busy"}`, "requestCount", "1")
		// On a slow machine the call may first be rejected as busy, which the SDK retries.
		s.assertOutcome("response timeout", "error", "GatewayTimeoutError", sdkErrorCodePath, "504101")
		s.assertFailure("unknown", "Error", 404001)
		s.assertFailure("offline", "Error", 404103)
		s.assertFailure("connect timeout", "Error", 404103)
		s.assertOutcome("offline", "message", "Not found")
		s.assertFailure("forged", "UnauthorizedError", 401002)
		s.assertFailure("expired", "UnauthorizedError", 401002)

		h.waitForField("/devices/late", "waiting", "1")
		deviceNode.connectDevice("late", 1).serveCommands(echoPayload)
		s.assertOutcome("late", "result.payload.method", "wake", "requestCount", "1")
	})
}

func TestServiceSDKRepeatsOnlyCommandsThatWereNotSent(t *testing.T) {
	t.Parallel()
	h := startAzureHub(t, 3)
	survivor, drained, killed := h.nodes[0], h.nodes[1], h.nodes[2]
	policy := h.createPolicy("service", "")
	h.registerAzureDevices("pump")
	h.registerDevices("late")
	drained.waitForField("/devices/late", "id", "late")

	// The device's node is lost while the command runs.
	h.mqtts = killed.waitForOutput(`mqtts=(\S+) https=true`)[1]
	pump := h.startSDKDevice("pump", h.newKeyOptions("pump"))
	interrupted := newSDKCall("interrupted", "pump",
		`"methodName":"record","payload":{"name":"open","delayMs":300000},`+longTimeouts)
	// The caller's node shuts down while the command waits.
	retried := newSDKCall("retried", "late", `"methodName":"wake",`+longTimeouts)
	retried.Ports = listHTTPPorts(drained, survivor)
	s := h.startSDKService(policy, interrupted, retried)
	pump.waitForOutput("executed open")
	drained.waitForField("/devices/late", "waiting", "1")
	killed.kill()
	drained.client.CloseIdleConnections()
	drained.signal(syscall.SIGTERM)
	drained.waitForExit()

	late := survivor.connectDevice("late", 1)
	late.reply(late.nextCommand("wake"), "true")
	s.assertOutcome("retried", "result.payload", "true")
	s.assertFailure("interrupted", "GatewayTimeoutError", 504101)
	survivor.assertRoundTrip("late", late) // a repeated command would precede this one
	if count := strings.Count(pump.getOutput(), "executed open"); count != 1 {
		t.Errorf("the command ran %d times, expected once", count)
	}
}
