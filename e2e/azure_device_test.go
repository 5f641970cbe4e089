package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// connectAzureDevice logs in as a registered Azure device, and subscribes to its methods.
func (g *gateway) connectAzureDevice(id, clientType string, overrides ...connectOption) *mqttClient {
	g.t.Helper()
	c := connectMQTT(g.t, g.mqtt, buildAzureLogin(id, clientType, overrides...)...)
	c.mustSubscribe(azureMethodsFilter, 0)
	return c
}

// nextAzureCommand checks the method and QoS of the next message, without acknowledging it.
func (c *mqttClient) nextAzureCommand(method string, qos byte) *packets.Packet {
	c.t.Helper()
	command := c.nextMessage()
	if !strings.HasPrefix(command.TopicName, "$iothub/methods/POST/"+method+"/?$rid=") || command.FixedHeader.Qos != qos {
		c.t.Fatalf("received %s at QoS %d, expected %s at QoS %d", command.TopicName, command.FixedHeader.Qos, method, qos)
	}
	return command
}

func (c *mqttClient) replyAsAzure(command *packets.Packet, payload string) {
	c.publishQoS0(newMessage(getAzureReplyTopic(command.TopicName, "200"), payload))
}

func newWaitingCallBody(method string) string {
	return `{"method":"` + method + `","waitForDevice":true,"timeout":"5m"}`
}

func TestCommandThatCrossesARenewalIsResentOnlyIfProvablyIgnored(t *testing.T) {
	t.Parallel()
	runOnAzureHubs(t, func(t *testing.T, h *azureHub) {
		otherNode := h.nodes[len(h.nodes)-1]
		h.registerAzureDevices("node", "python")
		device := otherNode.connectAzureDevice("node", nodeSDKClientType)
		call := h.postAsync("/twoway/node", newSlowCallBody("rejected"))
		device.nextAzureCommand("rejected", 1)
		device.disconnect()
		call.wait().assertError(http.StatusConflict, "device_offline", "not_sent")

		device = connectMQTT(t, h.mqtt, buildAzureLogin("node", nodeSDKClientType)...)
		running := h.postAsync("/twoway/node", newSlowCallBody("running"))
		runningCommand := device.ack(device.nextAzureCommand("running", 1))
		call = h.postAsync("/twoway/node", newWaitingCallBody("resent"), idempotencyKeyHeader, "resent")
		device.nextAzureCommand("resent", 1)
		device.disconnect()
		device = connectMQTT(t, otherNode.mqtt, buildAzureLogin("node", nodeSDKClientType)...)
		device.replyAsAzure(device.ack(device.nextAzureCommand("resent", 1)), "1")
		device.replyAsAzure(runningCommand, "2")
		call.wait().assertReply("1")
		running.wait().assertReply("2")

		h.assertNotResent("node", nodeSDKClientType, device, 1, (*mqttClient).close)
		python := h.connectAzureDevice("python", pythonSDKClientType)
		h.assertNotResent("python", pythonSDKClientType, python, 0, (*mqttClient).disconnect)
	})
}

// assertNotResent ends a connection that has an unacknowledged command, and replies on the next one.
func (h *azureHub) assertNotResent(id, clientType string, device *mqttClient, qos byte, end func(*mqttClient)) {
	h.t.Helper()
	call := h.postAsync("/twoway/"+id, newWaitingCallBody("once"))
	command := device.nextAzureCommand("once", qos)
	end(device)
	device = connectMQTT(h.t, h.mqtt, buildAzureLogin(id, clientType)...)
	marker := h.postAsync("/twoway/"+id, newWaitingCallBody("marker"))
	device.replyAsAzure(device.nextAzureCommand("marker", qos), "0")
	marker.wait().assertReply("0")
	device.replyAsAzure(command, "3")
	call.wait().assertReply("3")
}

func TestAzureConnectionEndsWithItsTokenKeyOrDevice(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		f.registerAzureDevices("expiring", "rekeyed", "disabled")
		var expiring *mqttClient
		waitUntil(t, "a login precedes the expiry of its token", func() bool {
			token := signDeviceToken("hub", "expiring", getSASKey("expiring"), 2*time.Second)
			expiring = tryMQTT(t, f.mqtt, buildAzureLogin("expiring", pythonSDKClientType, withPassword(token))...)
			return expiring.connack != nil && expiring.connack.ReasonCode == 0
		})

		rekeyed := f.connectAzureDevice("rekeyed", pythonSDKClientType)
		newKey := encodeBase64("the new key")
		f.patch("/devices/rekeyed", fmt.Sprintf(`{"sasKeys":[%q,%q]}`, newKey, encodeBase64(getSASKey("rekeyed")))).
			assertStatus(http.StatusOK)
		disabled := f.connectAzureDevice("disabled", pythonSDKClientType)
		f.patch("/devices/disabled", `{"disabled":true}`).assertStatus(http.StatusOK)
		disabled.waitUntilClosed()
		assertNotAuthorized(t, f.mqtt, buildAzureLogin("disabled", pythonSDKClientType)...)

		rekeyed.ping() // its node has applied both changes
		f.patch("/devices/rekeyed", fmt.Sprintf(`{"sasKeys":[%q]}`, newKey)).assertStatus(http.StatusOK)
		rekeyed.waitUntilClosed()
		assertNotAuthorized(t, f.mqtt, buildAzureLogin("rekeyed", pythonSDKClientType)...)

		expiring.waitUntilClosed()
		f.waitForFieldContaining(getHistoryPath("expiring"), "entries.0.reason", "token of the connection has expired")
	})
}

func TestAzureDeviceCannotActAsAnother(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerAzureDevices("a", "b")
	tokenOfB := withPassword(signDeviceToken("hub", "b", getSASKey("b"), time.Hour))
	assertNotAuthorized(t, g.mqtt, buildAzureLogin("a", pythonSDKClientType, tokenOfB)...)
	g.waitForFieldContaining(getHistoryPath("a"), "entries.0.reason", "for another device")
	assertNotAuthorized(t, g.mqtt, buildAzureLogin("a", pythonSDKClientType, tokenOfB, withClientID("b"))...)
	assertNotAuthorized(t, g.mqtt, buildAzureLogin("a", pythonSDKClientType, withClientID("a/module"))...)

	a := g.connectAzureDevice("a", pythonSDKClientType)
	b := g.connectAzureDevice("b", pythonSDKClientType, withMQTT5)
	g.get("/devices/a").assertStatus(http.StatusOK, "lastFailedLogin", "")
	app := g.connectApplication("", withMQTT5)
	notAuthorized := packets.ErrNotAuthorized.Code
	for _, c := range []*mqttClient{b, app} {
		c.assertPuback(newMessage("$iothub/methods/POST/forged/?$rid=1", "null"), notAuthorized)
	}
	b.assertPuback(newMessage("devices/a/messages/events/", "1"), notAuthorized)
	b.assertSuback("devices/a/messages/devicebound/#", notAuthorized)
	app.assertSuback(azureMethodsFilter, notAuthorized)

	call := g.postAsync("/twoway/a", newSlowCallBody("open"))
	command := a.nextAzureCommand("open", 0)
	b.publish(newMessage(getAzureReplyTopic(command.TopicName, "200"), `"from b"`))
	a.replyAsAzure(command, `"from a"`)
	call.wait().assertReply(`"from a"`)

	native := g.addDevice("native", 1, withMQTT5)
	native.assertSuback(azureMethodsFilter, notAuthorized)
	g.waitForFieldContaining("/devices/native", "refusedSubscriptions.0.reason", "profile azure")
}

func TestDeviceTokenMayLookLikeASASToken(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	token := signDeviceToken("hub", "static", "a key that the gateway lacks", -time.Hour)
	g.post("/devices", fmt.Sprintf(`{"id":"static","token":%q}`, token)).assertStatus(http.StatusOK)
	connectMQTT(t, g.mqtt, withUsername("static"), withPassword(token))
}

const connectionTopicsConfig = `
profiles:
  lock:
    request: {topic: "lock/do/{method}/{id}", body: "{params}"}
    reply:   {topic: "lock/done/{status}/{id}", error: {equals: jammed}}
`

func TestCustomProfileNeedsNoDeviceInItsTopics(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, connectionTopicsConfig, func(t *testing.T, f *brokerFixture) {
		front := f.addDeviceWithProfile("front", "lock", "lock/do/#")
		back := f.addDeviceWithProfile("back", "lock", "lock/#")
		f.connectApplication("").publish(newMessage("lock/do/forged/1", "null"))
		for id, devices := range map[string][2]*mqttClient{"front": {front, back}, "back": {back, front}} {
			call := f.postAsync("/twoway/"+id, `{"method":"open","params":"`+id+`"}`)
			command := devices[0].ack(devices[0].nextMessage())
			requestID, isOpen := strings.CutPrefix(command.TopicName, "lock/do/open/")
			if !isOpen || string(command.Payload) != `"`+id+`"` {
				t.Fatalf("%s received %s on %s", id, command.Payload, command.TopicName)
			}
			devices[1].publish(newMessage("lock/done/ok/"+requestID, "1"))
			devices[0].publish(newMessage("lock/done/jammed/"+requestID, "2"))
			call.wait().assertStatus(http.StatusBadGateway, "code", "device_error", "reply", "2")
		}
	})
	t.Run("external broker", func(t *testing.T) {
		t.Parallel()
		f := startExternalFixture(t, startMosquitto(t, ""), connectionTopicsConfig)
		f.registerDevice("front", `"profile":"lock"`)
		f.post("/twoway/front", `{"method":"open"}`).assertError(http.StatusConflict, "device_offline", "not_sent").
			assertDetailContains("only on the bundled broker")
	})
}

func TestSimulatedAzureDeviceRenewsItsToken(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.startSimulator("--profile", "azure", "--renew", "1s")
	waitUntil(t, "the device has renewed its token", func() bool {
		return strings.Count(g.get(getHistoryPath("sim-1")).body, `"connected"`) > 1
	})
	var response *apiResponse
	waitUntil(t, "a command does not cross a renewal", func() bool {
		response = g.post("/twoway/sim-1", `{"method":"set","params":7,"timeout":"2s","waitForDevice":true}`)
		return response.status == http.StatusBadGateway
	})
	response.assertDetailContains("status 400")
}

func TestWebSocketCertificatesNeedHTTPSAndTheDevicesCA(t *testing.T) {
	t.Parallel()
	config := writeFile(t, "gateway.yaml", "mqtt:\n  tls:\n    webSocketCertificates: true\n")
	assertStartFails(t, nil, buildServeArgs(t.TempDir(), "--config", config), "gateway.yaml:3", "mqtt.tls.clientCA")
}
