package e2e

import (
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestMQTT5CommandHasResponseTopicCorrelationDataAndExpiry(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, withMQTT5)
	call := g.postAsync("/twoway/lamp", newSlowCallBody("m"))
	command := lamp.nextMessage()
	properties := command.Properties
	lamp.publishQoS0(newMessage(properties.ResponseTopic, `1`))
	id := call.wait().assertReply(`1`).header.Get("X-Transaction-Id")
	hasValidExpiry := properties.MessageExpiryInterval > 0 && properties.MessageExpiryInterval <= 300
	if string(properties.CorrelationData) != id || !hasValidExpiry || command.FixedHeader.Retain {
		t.Errorf("the command of call %s has the properties %+v", id, properties)
	}
}

func TestCommandsRespectReceiveMaximum(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, setReceiveMaximumToOne)
	first := g.postAsync("/oneway/lamp", newSlowCallBody("first"))
	command := lamp.nextMessage()

	g.post("/twoway/lamp", `{"method":"expired","timeout":"100ms"}`).
		assertError(http.StatusGatewayTimeout, "timeout", "not_sent")
	abandoned := g.postAsync("/twoway/lamp", newSlowCallBody("abandoned"))
	g.waitForField("/status", "inFlight", "2")
	abandoned.disconnect()
	g.waitForField("/status", "inFlight", "1")
	second := g.postAsync("/oneway/lamp", newSlowCallBody("second"))
	g.waitForField("/status", "inFlight", "2")

	lamp.ack(command)
	first.wait().assertStatus(http.StatusAccepted)
	command = lamp.nextCommand("second")
	third := g.postAsync("/oneway/lamp", newSlowCallBody("third"))
	g.waitForField("/status", "inFlight", "2")
	lamp.close()
	third.wait().assertError(http.StatusConflict, "device_offline", "not_sent")
	g.connectDevice("lamp", 1).reply(command, `1`)
	second.wait().assertStatus(http.StatusAccepted, "delivery", "acknowledged")
}

func TestCommandOverMaximumPacketSizeIsNotSent(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, withMQTT5, func(p *packets.Packet) { p.Properties.MaximumPacketSize = 300 })
	g.post("/twoway/lamp", `{"method":"m","params":"`+strings.Repeat("x", 300)+`"}`).
		assertError(http.StatusRequestEntityTooLarge, "too_large", "not_sent").assertDetailContains("Maximum Packet Size")
	g.assertRoundTrip("lamp", lamp)
}

func TestPubackErrorFailsTheCall(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, withMQTT5)
	call := g.postAsync("/oneway/lamp", newSlowCallBody("m"))
	must(lamp.socket.Write([]byte{packets.Puback << 4, 3, 0, byte(lamp.nextMessage().PacketID), 0x99}))
	call.wait().assertError(http.StatusBadGateway, "device_error", "sent").assertDetailContains("0x99")
}

func TestMQTT5PropertiesAreForwardedToApplications(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, withMQTT5)
	mqtt311App := g.connectApplication("devices/#")
	app := g.connectApplication("", withMQTT5)
	p := newPacket(packets.Subscribe)
	p.FixedHeader.Qos = 1
	p.PacketID = 1
	p.Properties.SubscriptionIdentifier = []int{42}
	p.Filters = packets.Subscriptions{{Filter: "devices/#", Qos: 1, NoLocal: true, RetainAsPublished: true}}
	app.send(p, (*packets.Packet).SubscribeEncode)
	app.nextControlPacket(packets.Suback)
	app.assertPuback(newMessage("devices/lamp/note", "its own"), 0)
	mqtt311App.assertMessage("devices/lamp/note", "its own")

	report := newRetainedMessage("devices/lamp/state", "on")
	report.Properties = packets.Properties{
		PayloadFormat: 1, PayloadFormatFlag: true, ContentType: "text/plain", ResponseTopic: "devices/lamp/thanks",
		CorrelationData: []byte{0, 1}, User: []packets.UserProperty{{Key: "a", Val: "1"}, {Key: "a", Val: "2"}},
	}
	lamp.assertPuback(report, 0)
	actual := app.assertMessage("devices/lamp/state", "on")
	report.Properties.SubscriptionIdentifier = []int{42}
	if !reflect.DeepEqual(actual.Properties, report.Properties) || !actual.FixedHeader.Retain {
		t.Errorf("got %+v with %+v", actual.FixedHeader, actual.Properties)
	}
	if mqtt311App.assertMessage("devices/lamp/state", "on").FixedHeader.Retain {
		t.Error("an MQTT 3.1.1 subscriber received a live message with the RETAIN flag")
	}
}

func TestDisconnectCanPublishTheWillAndExpireTheSession(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	subscriber := g.connectApplication("apps/#")
	app := g.connectApplication("news", withMQTT5, withClientID("app"), withPersistentSession,
		withWill("apps/app", "gone", false))
	disconnect := newPacket(packets.Disconnect)
	disconnect.ReasonCode = packets.CodeDisconnectWillMessage.Code
	disconnect.Properties.SessionExpiryIntervalFlag = true
	app.send(disconnect, (*packets.Packet).DisconnectEncode)
	subscriber.assertMessage("apps/app", "gone")
	if g.connectApplication("", withMQTT5, withClientID("app"), withPersistentSession).connack.SessionPresent {
		t.Error("the session outlived a Session Expiry Interval of 0")
	}
}
