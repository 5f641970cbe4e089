package e2e

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestDeviceAuthenticatesWithTokenAsUsernameOrPassword(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lamp", "fan")
	for protocol, version := range map[string]connectOption{
		"MQTT 3.1":   mqtt31,
		"MQTT 3.1.1": withClientID(""),
		"MQTT 5":     withMQTT5,
	} {
		g.assertRoundTrip("lamp", g.connectDevice("lamp", 1, version))
		g.assertRoundTrip("lamp", g.connectDevice("lamp", 1, version, withUsername("lamp"), withPassword(getToken("lamp"))))
		g.get("/devices/lamp").assertStatus(http.StatusOK, "protocol", protocol)
	}
	g.assertLoginRejected(5)
	g.assertLoginRejected(5, withUsername("lamp"))
	g.assertLoginRejected(5, withUsername("lamp"), withPassword(getToken("fan")))
	g.assertLoginRejected(5, withUsername(adminKey))
	g.assertLoginRejected(0x86, withMQTT5, withUsername("wrong"))
	g.assertLoginRejected(1, withUsername(getToken("lamp")), func(p *packets.Packet) { p.ProtocolVersion = 6 })
}

func TestDeviceClientIDMayBeSharedOrEmpty(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	devices := map[string]*mqttClient{
		"a": g.addDevice("a", 1, withClientID("esp32")), "b": g.addDevice("b", 1, withClientID("esp32"),
			withPersistentSession),
		"c": g.addDevice("c", 1), "d": g.addDevice("d", 1, withPersistentSession), "e": g.addDevice("e", 1, withMQTT5),
	}
	g.connectApplication("#", withClientID("esp32"))
	for id, device := range devices {
		g.assertRoundTrip(id, device)
	}
	if devices["e"].connack.Properties.AssignedClientID == "" {
		t.Error("the CONNACK for an empty client id has no Assigned Client Identifier")
	}
}

func TestReconnectSurvivesCloseOfPreviousConnection(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	for round := range 60 {
		go lamp.close()
		lamp = g.connectDevice("lamp", 1, withClientID([]string{"", "same", "same"}[round%3]))
		g.assertRoundTrip("lamp", lamp)
	}
	g.get("/status").assertStatus(http.StatusOK, "devicesOnline", "1")
}

func TestConnectionTakeoverSuppressesWill(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	app := g.connectApplication("devices/#")
	first := g.addDevice("lamp", 1, withMQTT5, withClientID("one"), withWill("devices/lamp/status", "offline", false))
	second := g.connectDevice("lamp", 1, withMQTT5, withClientID("two"), withWill("devices/lamp/status", "offline", false))
	first.assertDisconnect(0x8e)
	g.assertRoundTrip("lamp", second)

	third := connectMQTT(t, g.mqtt, withUsername(getToken("lamp")), withClientID("two"))
	second.assertDisconnect(0x8e)
	third.assertPuback(newMessage("devices/lamp/status", "online"), 0)
	app.assertMessage("devices/lamp/status", "online")
}

func TestReconnectedDeviceRepliesWithoutCommandRedelivery(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, withClientID("lamp"), withPersistentSession)
	call := g.postAsync("/twoway/lamp", newSlowCallBody("open"))
	command := lamp.nextMessage()
	lamp.close()
	g.waitForField("/devices/lamp", "online", "false")

	lamp = g.connectDevice("lamp", 1, withClientID("lamp"), withPersistentSession)
	if !lamp.connack.SessionPresent {
		t.Error("the CONNACK has Session Present 0, expected 1")
	}
	g.assertRoundTrip("lamp", lamp)
	lamp.reply(command, `1`)
	call.wait().assertReply(`1`)
}

func TestUnsubscribedDeviceIsOffline(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	p := newPacket(packets.Unsubscribe)
	p.FixedHeader.Qos = 1
	p.PacketID = 9
	p.Filters = packets.Subscriptions{{Filter: "devices/lamp/rpc/request/+"}}
	lamp.send(p, (*packets.Packet).UnsubscribeEncode)
	lamp.nextControlPacket(packets.Unsuback)
	g.post("/twoway/lamp", newSlowCallBody("m")).
		assertError(http.StatusConflict, "device_offline", "not_sent").assertDetailContains("not subscribed")

	granted := lamp.subscribe("devices/lamp/#", 2)
	if granted != 1 {
		t.Fatalf("granted QoS is %d, expected 1", granted)
	}
	lamp.mustSubscribe("devices/lamp/rpc/request/#", 0)
	g.assertRoundTrip("lamp", lamp)
	g.assertRoundTrip("lamp", lamp) // overlapping subscriptions must not duplicate the command
}

func TestNonReadingDeviceIsDisconnectedWithoutBlockingOthers(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "{mqtt: {maxUnsent: 1MiB}, limits: {device: 1}}")
	g.connectNonReadingDevice()
	lamp := g.addDevice("lamp", 1)
	largeCall := `{"method":"m","timeout":"100ms","params":"` + strings.Repeat("x", 400<<10) + `"}`
	notSentCount := 0
	waitUntil(t, "the non-reading device is disconnected", func() bool {
		response := g.post("/oneway/deaf", largeCall)
		if response.getField("delivery") == "not_sent" {
			notSentCount++
		}
		g.assertRoundTrip("lamp", lamp)
		return response.status == http.StatusConflict
	})
	g.waitForFieldContaining("/devices/deaf", "lastDisconnect.reason", "mqtt.maxUnsent")
	if notSentCount < 2 {
		t.Errorf("%d calls reported not_sent, expected at least 2 behind the blocked write", notSentCount)
	}
}

func TestAckTimeoutClosesConnection(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "mqtt: {ackTimeout: 500ms}")
	lamp := g.addDevice("lamp", 1)
	call := g.postAsync("/twoway/lamp", newSlowCallBody("m"))
	command := lamp.nextMessage()
	lamp.waitUntilClosed()
	g.waitForFieldContaining("/devices/lamp", "lastDisconnect.reason", "unacknowledged for 500ms (mqtt.ackTimeout)")
	g.connectDevice("lamp", 1).reply(command, `1`)
	call.wait().assertReply(`1`)
}

func TestKeepaliveTimeoutClosesConnectionAndPublishesWill(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	app := g.connectApplication("devices/+/status")
	g.registerDevices("lamp")
	setKeepalive := func(p *packets.Packet) { p.Connect.Keepalive = 1 }
	connectMQTT(t, g.mqtt, withUsername(getToken("lamp")), withWill("devices/lamp/status", "offline", false), setKeepalive)
	app.assertMessage("devices/lamp/status", "offline")
	g.waitForFieldContaining("/devices/lamp", "lastDisconnect.reason", "keepalive")
}

func TestMalformedPacketClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	g.registerDevices("fan")
	for name, malformed := range map[string]struct {
		bytes string
		code  byte
	}{
		"a SUBSCRIBE without its options": {"\x82\x06\x00\x01\x00\x00\x01a", 0x81},
		"a SUBSCRIBE without a filter":    {"\x82\x03\x00\x01\x00", 0x81},
		"a topic longer than its packet":  {"\x30\x03\x00\x09a", 0x81},
		"properties past the end":         {"\x30\x06\x00\x01a\x7f\x01\x01", 0x81},
		"a length of five bytes":          {"\x30\xff\xff\xff\xff", 0x81},
		"QoS 3":                           {"\x36", 0x81},
		"the packet id 0":                 {"\x32\x06\x00\x01a\x00\x00\x00", 0x81},
		"a packet that only servers send": {"\xd0\x00", 0x82},
		"the topic alias 0":               {"\x30\x07\x00\x01a\x03\x23\x00\x00", 0x94},
		"a SUBSCRIBE of 256 MiB":          {"\x82\xff\xff\xff\x7f", 0x95},
	} {
		t.Log(name)
		fan := g.connectDevice("fan", 1, withMQTT5)
		must(fan.socket.Write([]byte(malformed.bytes)))
		fan.assertDisconnect(malformed.code)
	}
	readUntilClosed(t, dialAndWrite(t, g.mqtt, "GET / HTTP/1.1\r\n\r\n"))
	g.assertRoundTrip("lamp", lamp)
}

func TestTruncatedReplyDoesNotCompleteCall(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	call := g.postAsync("/twoway/lamp", newSlowCallBody("m"))
	command := lamp.nextMessage()
	name := getReplyTopic(command)
	must(lamp.socket.Write(append([]byte{0x30, byte(2 + len(name) + 5), 0, byte(len(name))}, name+"123"...)))
	lamp.close()
	g.waitForField("/devices/lamp", "online", "false")
	g.connectDevice("lamp", 1).reply(command, `12345`)
	call.wait().assertReply(`12345`)
}

// The gateway's PUBACKs fail, as the device has closed its socket, before the gateway has read the reply.
func TestReplyDirectlyBeforeACloseCompletesCall(t *testing.T) {
	t.Parallel()
	const roundCount, telemetryCount = 20, 500
	g := startGateway(t, "")
	g.registerDevices("lamp")
	for range roundCount {
		lamp := g.connectDevice("lamp", 0)
		call := g.postAsync("/twoway/lamp", newSlowCallBody("m"))
		reply := newMessage(getReplyTopic(lamp.nextMessage()), "1")
		var burst bytes.Buffer
		telemetry := slices.Repeat([]*packets.Packet{newMessage("devices/lamp/telemetry", "1")}, telemetryCount)
		for _, message := range append(telemetry, reply) {
			message.FixedHeader.Qos = 1
			message.PacketID = lamp.nextPacketID()
			if err := message.PublishEncode(&burst); err != nil {
				t.Fatal(err)
			}
		}
		must(lamp.socket.Write(burst.Bytes()))
		lamp.close()
		call.wait().assertReply("1")
	}
}

func TestEveryReplyReceivesPuback(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	for range 5 {
		call := g.postAsync("/twoway/lamp", newSlowCallBody("get"))
		next := g.postAsync("/twoway/lamp", newSlowCallBody("get"))
		for _, command := range []*packets.Packet{lamp.ack(lamp.nextMessage()), lamp.ack(lamp.nextMessage())} {
			lamp.assertPuback(newMessage(getReplyTopic(command), "1"), 0)
		}
		call.wait().assertReply("1")
		next.wait().assertReply("1")
	}
}
