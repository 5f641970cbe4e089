package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestTraceIsOmittedAfterItHasExceededADevicesPacketLimit(t *testing.T) {
	t.Parallel()
	f := startExternalFixture(t, startMosquitto(t, ""), formatBrokerVersion("5"))
	lamp := f.addDevice("lamp", 1, withMQTT5, func(p *packets.Packet) { p.Properties.MaximumPacketSize = 512 })
	fan := f.addDevice("fan", 1, withMQTT5)
	assertCall := func(id string, device *mqttClient, params string, isTraced bool) {
		t.Helper()
		call := f.postAsync("/twoway/"+id, `{"method":"m","params":`+params+`}`, newCallerTrace().listHeaders()...)
		command := device.ack(device.nextMessage())
		if actual := len(command.Properties.User) > 0; actual != isTraced {
			t.Errorf("a command with %d bytes of params has a trace context: %t", len(params), actual)
		}
		device.reply(command, "true")
		call.wait().assertReply("true")
	}
	largeParams := `"` + strings.Repeat("x", 260) + `"` // fits in 512 bytes only without the trace context
	assertCall("lamp", lamp, "1", true)
	waitUntil(t, "a command that the broker discards has been written", func() bool {
		body := `{"method":"m","timeout":"500ms","params":` + largeParams + `}`
		return f.post("/twoway/lamp", body, newCallerTrace().listHeaders()...).
			assertStatus(http.StatusGatewayTimeout).getField("delivery") == "sent"
	})
	for range 2 {
		assertCall("lamp", lamp, largeParams, false)
		assertCall("lamp", lamp, "1", true)
		assertCall("fan", fan, largeParams, true)
	}
}
