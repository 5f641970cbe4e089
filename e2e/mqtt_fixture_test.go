package e2e

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// An mqttClient sends no packet automatically, not even a PUBACK, so a test controls each packet and its order.
type mqttClient struct {
	t       testing.TB
	socket  net.Conn
	version byte
	connack *packets.Packet // nil if the server closed the connection without one

	// Both channels are closed with the connection. A full channel blocks the reader goroutine.
	messages chan *packets.Packet // each PUBLISH
	controls chan *packets.Packet // all other packets
	closed   chan struct{}

	mu           sync.Mutex
	lastPacketID uint16
}

// A connectOption modifies the CONNECT. The default is MQTT 3.1.1, a clean session, and no client id or user name.
type connectOption func(*packets.Packet)

func withUsername(name string) connectOption {
	return func(p *packets.Packet) { p.Connect.UsernameFlag, p.Connect.Username = true, []byte(name) }
}

func withPassword(text string) connectOption {
	return func(p *packets.Packet) { p.Connect.PasswordFlag, p.Connect.Password = true, []byte(text) }
}

func withClientID(id string) connectOption {
	return func(p *packets.Packet) { p.Connect.ClientIdentifier = id }
}

func withWill(topic, payload string, retain bool) connectOption {
	return func(p *packets.Packet) {
		p.Connect.WillFlag = true
		p.Connect.WillTopic = topic
		p.Connect.WillPayload = []byte(payload)
		p.Connect.WillRetain = retain
	}
}

func withMQTT5(p *packets.Packet) { p.ProtocolVersion = 5 }

// setReceiveMaximumToOne selects MQTT 5 and allows one unacknowledged message at a time.
func setReceiveMaximumToOne(p *packets.Packet) {
	withMQTT5(p)
	p.Properties.ReceiveMaximum = 1
}

func withPersistentSession(p *packets.Packet) {
	p.Connect.Clean = false
	p.Properties.SessionExpiryInterval = 3600
	p.Properties.SessionExpiryIntervalFlag = true
}

// tryMQTT connects, and leaves the CONNACK for the caller to check. It never fails the test, and returns nil if
// the dial fails.
func tryMQTT(t testing.TB, address string, options ...connectOption) *mqttClient {
	return tryMQTTWithTimeout(t, address, testTimeout, options...)
}

func tryMQTTWithTimeout(t testing.TB, address string, timeout time.Duration, options ...connectOption) *mqttClient {
	connect := newPacket(packets.Connect)
	connect.ProtocolVersion = 4
	connect.Connect.ProtocolName = []byte("MQTT")
	connect.Connect.Clean = true
	for _, option := range options {
		option(connect)
	}
	socket, err := net.Dial("tcp", address)
	if err != nil {
		return nil
	}
	c := &mqttClient{
		t: t, socket: socket, version: connect.ProtocolVersion,
		messages: make(chan *packets.Packet, 1024), controls: make(chan *packets.Packet, 1024),
		closed: make(chan struct{}),
	}
	t.Cleanup(c.close)
	go c.readPackets()
	c.send(connect, (*packets.Packet).ConnectEncode)
	defer time.AfterFunc(timeout, c.close).Stop()
	c.connack = <-c.controls
	return c
}

func connectMQTT(t testing.TB, address string, options ...connectOption) *mqttClient {
	t.Helper()
	c := tryMQTT(t, address, options...)
	if c == nil || c.connack == nil || c.connack.ReasonCode != 0 {
		t.Fatalf("the MQTT login failed: %+v", c)
	}
	return c
}

// connectDevice connects a registered native device, and subscribes to its commands.
func (g *gateway) connectDevice(id string, qos byte, options ...connectOption) *mqttClient {
	g.t.Helper()
	c := connectMQTT(g.t, g.mqtt, append([]connectOption{withUsername(getToken(id))}, options...)...)
	c.mustSubscribe("devices/"+id+"/rpc/request/+", qos)
	return c
}

// addDevice registers a device and connects it.
func (g *gateway) addDevice(id string, qos byte, options ...connectOption) *mqttClient {
	g.t.Helper()
	g.registerDevices(id)
	return g.connectDevice(id, qos, options...)
}

func newPacket(packetType byte) *packets.Packet {
	return &packets.Packet{FixedHeader: packets.FixedHeader{Type: packetType}, Mods: packets.Mods{AllowResponseInfo: true}}
}

func (c *mqttClient) readPackets() {
	defer close(c.closed)
	defer close(c.messages)
	defer close(c.controls)
	reader := bufio.NewReader(c.socket)
	for {
		p := &packets.Packet{ProtocolVersion: c.version}
		firstByte, err := reader.ReadByte()
		if err != nil || p.FixedHeader.Decode(firstByte) != nil {
			return
		}
		p.FixedHeader.Remaining, _, err = packets.DecodeLength(reader)
		if err != nil {
			return
		}
		body := make([]byte, p.FixedHeader.Remaining)
		if _, err := io.ReadFull(reader, body); err != nil {
			return
		}
		decoders := map[byte]func([]byte) error{
			packets.Connack: p.ConnackDecode, packets.Publish: p.PublishDecode, packets.Puback: p.PubackDecode,
			packets.Pubrec: p.PubrecDecode, packets.Pubcomp: p.PubcompDecode, packets.Suback: p.SubackDecode,
			packets.Unsuback: p.UnsubackDecode, packets.Pingresp: p.PingrespDecode, packets.Disconnect: p.DisconnectDecode,
		}
		if err := decoders[p.FixedHeader.Type](body); err != nil {
			c.t.Errorf("the server sent a malformed %s: %v", packets.PacketNames[p.FixedHeader.Type], err)
			return
		}
		if p.FixedHeader.Type == packets.Publish {
			c.messages <- p
		} else {
			c.controls <- p
		}
	}
}

// close drops the connection without a DISCONNECT.
func (c *mqttClient) close() { _ = c.socket.Close() }

func (c *mqttClient) waitUntilClosed() {
	c.t.Helper()
	waitUntil(c.t, "the server closes the MQTT connection", func() bool {
		select {
		case <-c.closed:
			return true
		default:
			return false
		}
	})
}

// send ignores a failed write, which the test observes as a closed connection.
func (c *mqttClient) send(p *packets.Packet, encode func(*packets.Packet, *bytes.Buffer) error) {
	var buffer bytes.Buffer
	p.ProtocolVersion = c.version
	if err := encode(p, &buffer); err != nil {
		panic(err)
	}
	_, _ = c.socket.Write(buffer.Bytes())
}

func (c *mqttClient) nextPacketID() uint16 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastPacketID = max(1, c.lastPacketID+1)
	return c.lastPacketID
}

// nextControlPacket returns the next packet that is not a PUBLISH, and checks its type.
func (c *mqttClient) nextControlPacket(packetType byte) *packets.Packet {
	c.t.Helper()
	p := receiveWithTimeout(c.t, "a "+packets.PacketNames[packetType], c.controls)
	if p.FixedHeader.Type != packetType {
		c.t.Fatalf("got a %s (reason %#x), expected a %s",
			packets.PacketNames[p.FixedHeader.Type], p.ReasonCode, packets.PacketNames[packetType])
	}
	return p
}

func (c *mqttClient) sendSubscribe(filter string, qos byte) {
	p := newPacket(packets.Subscribe)
	p.FixedHeader.Qos = 1
	p.PacketID = c.nextPacketID()
	p.Filters = packets.Subscriptions{{Filter: filter, Qos: qos}}
	c.send(p, (*packets.Packet).SubscribeEncode)
}

// subscribe returns the SUBACK's code.
func (c *mqttClient) subscribe(filter string, qos byte) byte {
	c.t.Helper()
	c.sendSubscribe(filter, qos)
	return c.nextControlPacket(packets.Suback).ReasonCodes[0]
}

func (c *mqttClient) mustSubscribe(filter string, qos byte) {
	c.t.Helper()
	code := c.subscribe(filter, qos)
	if code != qos {
		c.t.Fatalf("the subscription to %s got the code %#x", filter, code)
	}
}

func newMessage(topic, payload string) *packets.Packet {
	p := newPacket(packets.Publish)
	p.TopicName = topic
	p.Payload = []byte(payload)
	return p
}

func newRetainedMessage(topic, payload string) *packets.Packet {
	p := newMessage(topic, payload)
	p.FixedHeader.Retain = true
	return p
}

// publishQoS0 publishes at QoS 0. Any goroutine may call it.
func (c *mqttClient) publishQoS0(p *packets.Packet) { c.send(p, (*packets.Packet).PublishEncode) }

// publish uses QoS 1 and returns the PUBACK's code, so the server has handled the message.
func (c *mqttClient) publish(p *packets.Packet) byte {
	c.t.Helper()
	p.FixedHeader.Qos = 1
	p.PacketID = c.nextPacketID()
	c.publishQoS0(p)
	return c.nextControlPacket(packets.Puback).ReasonCode
}

// nextMessage returns the next message, without acknowledging it.
func (c *mqttClient) nextMessage() *packets.Packet {
	c.t.Helper()
	return receiveWithTimeout(c.t, "an MQTT message", c.messages)
}

// ack does nothing for a message at QoS 0.
func (c *mqttClient) ack(m *packets.Packet) *packets.Packet {
	if m.FixedHeader.Qos > 0 {
		p := newPacket(packets.Puback)
		p.PacketID = m.PacketID
		c.send(p, (*packets.Packet).PubackEncode)
	}
	return m
}

// reply replies to a native or ThingsBoard command, at QoS 0.
func (c *mqttClient) reply(command *packets.Packet, payload string) {
	c.publishQoS0(newMessage(getReplyTopic(command), payload))
}

func getReplyTopic(command *packets.Packet) string {
	return strings.Replace(command.TopicName, "/request/", "/response/", 1)
}

// serveCommands acknowledges and replies to each command in the background, until the connection is closed.
func (c *mqttClient) serveCommands(buildReply func(command *packets.Packet) string) {
	go func() {
		for command := range c.messages {
			c.reply(c.ack(command), buildReply(command))
		}
	}()
}

// echoPayload returns the command's payload as its reply.
func echoPayload(command *packets.Packet) string { return string(command.Payload) }

// ping returns once the server has processed all earlier packets of this client.
func (c *mqttClient) ping() {
	c.t.Helper()
	c.send(newPacket(packets.Pingreq), (*packets.Packet).PingreqEncode)
	c.nextControlPacket(packets.Pingresp)
}

func assertNotAuthorized(t *testing.T, address string, options ...connectOption) {
	t.Helper()
	c := tryMQTT(t, address, options...)
	if c.connack == nil || c.connack.ReasonCode != packets.Err3NotAuthorized.Code {
		t.Fatalf("got the CONNACK %+v, expected \"not authorized\"", c.connack)
	}
}

func assertNoConnack(t *testing.T, address string, options ...connectOption) {
	t.Helper()
	c := tryMQTT(t, address, options...)
	if c.connack != nil {
		t.Fatalf("got the CONNACK %+v, expected a closed connection", c.connack)
	}
}
