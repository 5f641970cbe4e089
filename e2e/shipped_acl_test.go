package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestShippedMosquittoACLCarriesAndIsolatesRawCallsAndProgress(t *testing.T) {
	t.Parallel()
	m := startShippedMosquitto(t, "twoway", "meter", "valve", "fan")
	f := startExternalFixture(t, m, buildBrokerLoginConfig("auto", writeFile(t, "password", getToken("twoway"))))
	f.registerDevice("meter", `"profile":"raw"`)
	f.registerDevices("valve", "fan")
	connect := func(id string) *mqttClient {
		return f.connectAndSubscribe(id, "devices/#", withUsername(id), withPassword(getToken(id)), withMQTT5)
	}
	meter, valve, fan := connect("meter"), connect("valve"), connect("fan")
	assertDenied := func(client *mqttClient, topic string) {
		t.Helper()
		client.assertPuback(newMessage(topic, `"forged"`), packets.ErrNotAuthorized.Code)
	}

	call := f.postAsync("/twoway/meter?method=read", "\x00\x01")
	command := meter.ack(meter.nextMessage())
	replyTopic := strings.Replace(command.TopicName, "/request/read/", "/response/", 1)
	assertDenied(fan, replyTopic)
	assertDenied(fan, command.TopicName)
	assertDenied(meter, command.TopicName)
	meter.publish(newMessage(replyTopic, string(command.Payload)+"\xff"))
	call.wait().assertReply("\x00\x01\xff")

	call = f.postAsync("/twoway/valve", newSlowCallBody("open"))
	command = valve.ack(valve.nextMessage())
	progressTopic := strings.Replace(command.TopicName, "/request/", "/progress/", 1)
	assertDenied(fan, progressTopic)
	valve.publish(newMessage(progressTopic, "50"))
	f.waitForField("/calls?device=valve", "calls.0.progress", "50")
	valve.reply(command, "100")
	call.wait().assertStatus(http.StatusOK)
	f.assertNoOtherMessage("fan", fan)
}
