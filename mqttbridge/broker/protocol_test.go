package broker

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

func newAckPacket(packetType byte, packetID uint16) *packets.Packet {
	return &packets.Packet{FixedHeader: packets.FixedHeader{Type: packetType}, PacketID: packetID}
}

// assertNoMessage asserts that no message precedes the PUBACK of a new one.
func (c *testClient) assertNoMessage(t *testing.T) {
	t.Helper()
	c.publishMessage(t, "$no-subscriber", "", false)
}

func (c *testClient) assertDisconnect(t *testing.T, expected packets.Code) {
	t.Helper()
	if actual := c.exchangePackets(t, packets.Disconnect).ReasonCode; actual != expected.Code {
		t.Errorf("the reason code is %#x, expected %#x", actual, expected.Code)
	}
}

// disconnectClient drops c, and waits until the broker has closed its side.
func (f *fixture) disconnectClient(t *testing.T, c *testClient) {
	t.Helper()
	connCount := len(f.listConns())
	_ = c.Close()
	waitUntil(t, "the connection is closed", func() bool { return len(f.listConns()) < connCount })
}

func TestQoS2DeliveryResumesAtEachStepOfItsHandshake(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	app := f.resumeSession(t, 60, 1)
	if granted := app.exchangePackets(t, packets.Suback, newSubscribePacket("#", 2)).ReasonCodes[0]; granted != 2 {
		t.Fatalf("the granted QoS is %d, expected 2", granted)
	}
	lamp := f.connectClient(t, "lamp", "")
	lamp.exchangePackets(t, packets.Pubrec, newPublishPacket("devices/lamp/a", []byte("first"), 2))
	lamp.publishMessage(t, "devices/lamp/a", "second", false)
	first := app.assertNextMessage(t, "first")

	app = f.resumeSession(t, 60, 1)
	repeated := app.assertNextMessage(t, "first")
	if repeated.PacketID != first.PacketID || !repeated.FixedHeader.Dup || repeated.FixedHeader.Qos != 2 {
		t.Fatalf("the retransmission has the id %d and %+v", repeated.PacketID, repeated.FixedHeader)
	}
	app.exchangePackets(t, packets.Pubrel, newAckPacket(packets.Pubrec, first.PacketID))

	app = f.resumeSession(t, 60, 1)
	app.exchangePackets(t, packets.Pubrel)
	app.assertNoMessage(t) // the delivery holds its Receive Maximum slot until the PUBCOMP
	app.sendPackets(newAckPacket(packets.Pubcomp, first.PacketID))
	app.assertNextMessage(t, "second")
}

func TestConnackStatesTheLimitsAndReceiveMaximumIsEnforced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	app := f.dialClient(mqtt5)
	limits := app.exchangePackets(t, packets.Connack, newConnectPacket(mqtt5, "app", testKey, "")).Properties
	if limits.ReceiveMaximum != 1024 || limits.MaximumPacketSize != 1<<20+16<<10 || limits.TopicAliasMaximum != 16 {
		t.Fatalf("the CONNACK has %+v", limits)
	}
	p := newPublishPacket("a", nil, 2)
	for ; p.PacketID <= limits.ReceiveMaximum; p.PacketID++ {
		app.exchangePackets(t, packets.Pubrec, p)
	}
	app.sendPackets(p)
	app.assertDisconnect(t, packets.ErrReceiveMaximum)
}

func TestTopicAliasesWorkInBothDirections(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	connect := newConnectPacket(mqtt5, "app", testKey, "")
	connect.Properties.TopicAliasMaximum = 1
	app := f.dialClient(mqtt5)
	app.exchangePackets(t, packets.Connack, connect)
	app.exchangePackets(t, packets.Suback, newSubscribePacket("#", 0))
	lamp := f.connectClient(t, "lamp", "")
	p := newPublishPacket("", []byte("x"), 1)
	p.Properties = packets.Properties{TopicAlias: maxInboundAliases, TopicAliasFlag: true}
	for _, step := range []struct {
		sentTopic, expectedTopic string
		expectedAlias            uint16
	}{
		{"devices/lamp/a", "devices/lamp/a", 1}, {"", "", 1}, {"devices/lamp/b", "devices/lamp/b", 0},
		{"", "devices/lamp/b", 0},
	} {
		p.TopicName = step.sentTopic
		lamp.exchangePackets(t, packets.Puback, p)
		m := app.assertNextMessage(t, "x")
		if m.TopicName != step.expectedTopic || m.Properties.TopicAlias != step.expectedAlias {
			t.Errorf("%+v: received the topic %q and the alias %d", step, m.TopicName, m.Properties.TopicAlias)
		}
	}
	for _, p.TopicName = range []string{"devices/fan/a", ""} {
		if code := lamp.exchangePackets(t, packets.Puback, p).ReasonCode; code != packets.ErrNotAuthorized.Code {
			t.Errorf("an alias of another device's topic got the code %#x", code)
		}
	}
}

func TestInvalidMQTT5PacketsCloseTheConnection(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for name, test := range map[string]struct {
		packet   string
		expected packets.Code
	}{
		"topic alias 0":           {"\x30\x07\x00\x01a\x03\x23\x00\x00", packets.ErrTopicAliasInvalid},
		"topic alias 17":          {"\x30\x07\x00\x01a\x03\x23\x00\x11", packets.ErrTopicAliasInvalid},
		"undefined topic alias":   {"\x30\x06\x00\x00\x03\x23\x00\x01", packets.ErrProtocolViolation},
		"identifier in a PUBLISH": {"\x30\x06\x00\x01a\x02\x0b\x01", packets.ErrProtocolViolation},
		"reserved option bit":     {"\x82\x0b\x00\x01\x00\x00\x01a\x40\x00\x01b\x00", packets.ErrMalformedPacket},
		"Retain Handling 3":       {"\x82\x07\x00\x01\x00\x00\x01a\x30", packets.ErrProtocolViolation},
		"shared with No Local":    {"\x82\x10\x00\x01\x00\x00\x0a$share/g/a\x04", packets.ErrProtocolViolation},
		"identifier 0":            {"\x82\x09\x00\x01\x02\x0b\x00\x00\x01a\x00", packets.ErrProtocolViolation},
	} {
		t.Run(name, func(t *testing.T) {
			app := f.connectClient(t, "app", testKey)
			_, _ = app.Write([]byte(test.packet))
			app.assertDisconnect(t, test.expected)
		})
	}
}

func TestMalformedSharedFiltersAreRejected(t *testing.T) {
	t.Parallel()
	app := newFixture(t).connectClient(t, "app", testKey)
	for _, filter := range []string{"$share/", "$share/g", "$share/g/", "$share//a", "$share/+/a", "$share/g/a#"} {
		code := app.exchangePackets(t, packets.Suback, newSubscribePacket(filter, 0)).ReasonCodes[0]
		if code != packets.ErrTopicFilterInvalid.Code {
			t.Errorf("%s got the code %#x", filter, code)
		}
	}
}

func TestApplicationNeedsClientIDForPersistentSession(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	connack := f.dialClient(mqtt311).exchangePackets(t, packets.Connack, newConnectPacket(mqtt311, "app", testKey, ""))
	if connack.ReasonCode != 2 {
		t.Errorf("the return code is %d, expected 2", connack.ReasonCode)
	}
}

func TestConnectHeaderFlagsAreIgnoredOnlyInMQTT31(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for version, protocolName := range map[byte]string{mqtt31: "MQIsdp", mqtt311: "MQTT"} {
		connect := newConnectPacket(version, "lamp", "", "id")
		connect.Connect.ProtocolName = []byte(protocolName)
		connect.FixedHeader.Qos = 1 // the first byte is 0x12
		c := f.dialClient(version)
		c.sendPackets(connect)
		connack := c.readPacket()
		if isAccepted := connack != nil && connack.ReasonCode == 0; isAccepted != (version == mqtt31) {
			t.Errorf("protocol version %d got the CONNACK %+v", version, connack)
		}
	}
}

func TestMessageWithExpiryZeroReachesOnlyConnectedSubscribers(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	offline := f.resumeSession(t, 60, 0)
	offline.exchangePackets(t, packets.Suback, newSubscribePacket("a", 1))
	f.disconnectClient(t, offline)
	online := f.connectClient(t, "app", testKey, "a")
	publisher := f.connectClient(t, "app", testKey)
	const properties = "\x07\x01\x01\x02\x00\x00\x00\x00" // Payload Format Indicator 1, Message Expiry Interval 0
	_, _ = publisher.Write([]byte("\x33\x0e\x00\x01a\x00\x01" + properties + "x"))
	publisher.exchangePackets(t, packets.Puback)

	expected := []byte("\x30\x0c\x00\x01a" + properties + "x")
	if actual := must(online.reader.Peek(len(expected))); !bytes.Equal(actual, expected) {
		t.Errorf("received %q, expected %q", actual, expected)
	}
	f.resumeSession(t, 60, 0).assertNoMessage(t)
	f.connectClient(t, "app", testKey, "a").assertNoMessage(t)
}

// connectWithDelayedWill connects with the will "{clientID}" on devices/lamp/status.
func (f *fixture) connectWithDelayedWill(
	t *testing.T, password, clientID string, delaySeconds, expirySeconds uint32,
) *testClient {
	t.Helper()
	connect := newConnectPacket(mqtt5, "lamp", password, clientID)
	connect.Properties = packets.Properties{SessionExpiryInterval: expirySeconds, SessionExpiryIntervalFlag: true}
	setWill(connect, "devices/lamp/status", clientID)
	connect.Connect.WillProperties.WillDelayInterval = delaySeconds
	c := f.dialClient(mqtt5)
	c.exchangePackets(t, packets.Connack, connect)
	return c
}

func TestWillIsDelayedUntilItsIntervalOrSessionEnds(t *testing.T) {
	t.Parallel()
	for role, password := range map[string]string{"device": "", "application": testKey} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			observer := f.connectClient(t, "app", testKey, "#")
			f.disconnectClient(t, f.connectWithDelayedWill(t, password, "resumed", 2, 3600))
			f.connectWithDelayedWill(t, password, "resumed", 2, 3600)
			for clientID, intervals := range map[string][2]uint32{"delay": {1, 3600}, "expiry": {3600, 1}} {
				startedAt := time.Now()
				_ = f.connectWithDelayedWill(t, password, clientID, intervals[0], intervals[1]).Close()
				observer.assertNextMessage(t, clientID)
				if elapsed := time.Since(startedAt); elapsed < time.Second {
					t.Errorf("the will %q arrived after %v, expected at least 1s", clientID, elapsed)
				}
			}
			_ = f.connectWithDelayedWill(t, password, "no session", 3600, 0).Close()
			observer.assertNextMessage(t, "no session")
		})
	}
}

func TestDeviceHasBoundedDelayedWillsWhichShutdownPublishes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	observer := f.connectClient(t, "app", testKey, "#")
	for i := range 17 {
		f.disconnectClient(t, f.connectWithDelayedWill(t, "", fmt.Sprint(i), 3600, 3600))
	}
	observer.assertNextMessage(t, "0")
	f.connectWithDelayedWill(t, "", "connected", 0, 0)
	go f.Close()
	observer.assertNextMessage(t, "connected")
	for i := range 16 {
		observer.assertNextMessage(t, fmt.Sprint(i+1))
	}
	observer.assertDisconnect(t, packets.ErrServerShuttingDown)
}
