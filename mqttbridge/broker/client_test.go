package broker

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// A testClient uses an unbuffered pipe: the broker's write blocks until the client has read all of it.
type testClient struct {
	net.Conn
	version byte
	reader  *bufio.Reader
}

func (f *fixture) dialClient(version byte) *testClient {
	serverSide, clientSide := net.Pipe()
	_ = clientSide.SetDeadline(time.Now().Add(testTimeout))
	f.startHandshake(serverSide, serverSide)
	return &testClient{clientSide, version, bufio.NewReader(clientSide)}
}

// connectClient connects with MQTT 5, and subscribes to filters at QoS 0.
func (f *fixture) connectClient(t *testing.T, username, password string, filters ...string) *testClient {
	t.Helper()
	c := f.dialClient(mqtt5)
	c.exchangePackets(t, packets.Connack, newConnectPacket(mqtt5, username, password, ""))
	for _, filter := range filters {
		suback := c.exchangePackets(t, packets.Suback, newSubscribePacket(filter, 0))
		if suback.ReasonCodes[0] != 0 {
			t.Fatalf("the filter %s was rejected", filter)
		}
	}
	return c
}

// resumeSession connects an application with the client id "app".
func (f *fixture) resumeSession(t *testing.T, expirySeconds uint32, receiveMaximum uint16) *testClient {
	t.Helper()
	connect := newConnectPacket(mqtt5, "app", testKey, "app")
	connect.Properties = packets.Properties{
		SessionExpiryInterval: expirySeconds, SessionExpiryIntervalFlag: true, ReceiveMaximum: receiveMaximum,
	}
	c := f.dialClient(mqtt5)
	c.exchangePackets(t, packets.Connack, connect)
	return c
}

func newConnectPacket(version byte, username, password, clientID string) *packets.Packet {
	return &packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Connect}, ProtocolVersion: version,
		Connect: packets.ConnectParams{
			ProtocolName: []byte("MQTT"), ClientIdentifier: clientID,
			UsernameFlag: true, Username: []byte(username), PasswordFlag: password != "", Password: []byte(password),
		},
	}
}

func setWill(connect *packets.Packet, topicName, payload string) {
	connect.Connect.WillFlag = true
	connect.Connect.WillTopic = topicName
	connect.Connect.WillPayload = []byte(payload)
}

func newSubscribePacket(filter string, qos byte) *packets.Packet {
	return &packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Subscribe, Qos: 1}, PacketID: 1,
		Filters: packets.Subscriptions{{Filter: filter, Qos: qos}},
	}
}

func newPublishPacket(topicName string, payload []byte, qos byte) *packets.Packet {
	return &packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Publish, Qos: qos}, PacketID: 1,
		TopicName: topicName, Payload: payload,
	}
}

func newPubackPacket(packetID uint16) *packets.Packet {
	return &packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Puback}, PacketID: packetID}
}

func encodePackets(version byte, packetList ...*packets.Packet) []byte {
	var buffer bytes.Buffer
	for _, p := range packetList {
		p.ProtocolVersion = version
		encoders := map[byte]func(*bytes.Buffer) error{
			packets.Connect: p.ConnectEncode, packets.Publish: p.PublishEncode,
			packets.Puback: p.PubackEncode, packets.Subscribe: p.SubscribeEncode, packets.Unsubscribe: p.UnsubscribeEncode,
			packets.Pubrec: p.PubrecEncode, packets.Pubrel: p.PubrelEncode, packets.Pubcomp: p.PubcompEncode,
		}
		if err := encoders[p.FixedHeader.Type](&buffer); err != nil {
			panic(err)
		}
	}
	return buffer.Bytes()
}

// sendPackets ignores a write error, since the next read fails too.
func (c *testClient) sendPackets(packetList ...*packets.Packet) {
	_, _ = c.Write(encodePackets(c.version, packetList...))
}

// readPacket returns nil once the connection is closed. It panics on a malformed packet.
func (c *testClient) readPacket() *packets.Packet {
	header, err := readHeader(c.reader)
	if err != nil {
		return nil
	}
	body := make([]byte, header.Remaining)
	if _, err := io.ReadFull(c.reader, body); err != nil {
		return nil
	}
	p := &packets.Packet{FixedHeader: header, ProtocolVersion: c.version}
	decoders := map[byte]func([]byte) error{
		packets.Connack: p.ConnackDecode, packets.Publish: p.PublishDecode, packets.Puback: p.PubackDecode,
		packets.Pubrec: p.PubrecDecode, packets.Pubcomp: p.PubcompDecode, packets.Suback: p.SubackDecode,
		packets.Unsuback: p.UnsubackDecode, packets.Pingresp: p.PingrespDecode, packets.Disconnect: p.DisconnectDecode,
		packets.Pubrel: p.PubrelDecode,
	}
	return must(p, decoders[header.Type](body))
}

// exchangePackets sends packetList, and returns the next packet, which must have expectedType.
func (c *testClient) exchangePackets(t testing.TB, expectedType byte, packetList ...*packets.Packet) *packets.Packet {
	t.Helper()
	if len(packetList) > 0 {
		c.sendPackets(packetList...)
	}
	p := c.readPacket()
	if p == nil || p.FixedHeader.Type != expectedType {
		t.Fatalf("received %+v, expected a %s", p, packets.PacketNames[expectedType])
	}
	return p
}

// publishMessage publishes at QoS 1, and asserts that the next packet is the PUBACK.
func (c *testClient) publishMessage(t *testing.T, topicName, payload string, retain bool) {
	t.Helper()
	p := newPublishPacket(topicName, []byte(payload), 1)
	p.FixedHeader.Retain = retain
	c.exchangePackets(t, packets.Puback, p)
}

func (c *testClient) assertNextMessage(t *testing.T, expectedPayload string) *packets.Packet {
	t.Helper()
	p := c.exchangePackets(t, packets.Publish)
	if string(p.Payload) != expectedPayload {
		t.Fatalf("received %.100q on %s, expected %.100q", p.Payload, p.TopicName, expectedPayload)
	}
	return p
}
