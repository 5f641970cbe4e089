package e2e

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

func mqtt31(p *packets.Packet) {
	p.ProtocolVersion = 3
	p.Connect.ProtocolName = []byte("MQIsdp")
}

// newSlowCallBody returns a call body whose timeout is longer than any test.
func newSlowCallBody(method string) string { return `{"method":"` + method + `","timeout":"5m"}` }

// connectApplication connects with the gateway's API key, and subscribes to filter at QoS 1 unless it is empty.
func (g *gateway) connectApplication(filter string, options ...connectOption) *mqttClient {
	g.t.Helper()
	c := connectMQTT(g.t, g.mqtt, append([]connectOption{withUsername("app"), withPassword(g.key)}, options...)...)
	if filter != "" {
		c.mustSubscribe(filter, 1)
	}
	return c
}

// nextCommand checks the method of the next message, without acknowledging it.
func (c *mqttClient) nextCommand(method string) *packets.Packet {
	c.t.Helper()
	command := c.nextMessage()
	if actual := gjson.GetBytes(command.Payload, "method").Str; actual != method {
		c.t.Fatalf("received %.200s on %s, expected method %q", command.Payload, command.TopicName, method)
	}
	return command
}

// assertMessage checks and acknowledges the next message.
func (c *mqttClient) assertMessage(topic, payload string) *packets.Packet {
	c.t.Helper()
	m := c.ack(c.nextMessage())
	if m.TopicName != topic || string(m.Payload) != payload {
		c.t.Fatalf("received %.200q on %s, expected %.200q on %s", m.Payload, m.TopicName, payload, topic)
	}
	return m
}

func (c *mqttClient) assertPuback(m *packets.Packet, code byte) {
	c.t.Helper()
	actual := c.publish(m)
	if actual != code {
		c.t.Fatalf("PUBACK for %s has code %#x, expected %#x", m.TopicName, actual, code)
	}
}

func (c *mqttClient) assertSuback(filter string, code byte) {
	c.t.Helper()
	actual := c.subscribe(filter, 1)
	if actual != code {
		c.t.Fatalf("SUBACK for %s has code %#x, expected %#x", filter, actual, code)
	}
}

// assertDisconnect waits for an MQTT 5 DISCONNECT with the given reason code, and for the connection to close.
func (c *mqttClient) assertDisconnect(code byte) {
	c.t.Helper()
	actual := c.nextControlPacket(packets.Disconnect).ReasonCode
	if actual != code {
		c.t.Fatalf("DISCONNECT has reason code %#x, expected %#x", actual, code)
	}
	c.waitUntilClosed()
}

// disconnect sends DISCONNECT and waits until the connection closes.
func (c *mqttClient) disconnect() {
	c.t.Helper()
	c.send(newPacket(packets.Disconnect), (*packets.Packet).DisconnectEncode)
	c.waitUntilClosed()
}

func (g *gateway) assertLoginRejected(code byte, options ...connectOption) {
	g.t.Helper()
	c := tryMQTT(g.t, g.mqtt, options...)
	if c.connack == nil || c.connack.ReasonCode != code {
		g.t.Fatalf("CONNACK is %+v, expected code %#x", c.connack, code)
	}
	c.waitUntilClosed()
}

// assertRoundTrip calls the device and checks its reply. Commands are delivered in order, so it also proves that no
// earlier command was pending.
func (g *gateway) assertRoundTrip(id string, device *mqttClient) {
	g.t.Helper()
	call := g.postAsync("/twoway/"+id, newSlowCallBody("probe"))
	device.reply(device.ack(device.nextCommand("probe")), `"here"`)
	call.wait().assertReply(`"here"`)
}

// holdPermit starts a call that holds its permit until release is called.
func (g *gateway) holdPermit(id string, device *mqttClient) (release func()) {
	g.t.Helper()
	call := g.postAsync("/twoway/"+id, newSlowCallBody("occupy"))
	command := device.ack(device.nextCommand("occupy"))
	return func() {
		g.t.Helper()
		device.reply(command, `"done"`)
		call.wait().assertReply(`"done"`)
	}
}

// waitForFieldContaining polls GET path until the gjson path field contains text.
func (g *gateway) waitForFieldContaining(path, field, text string) {
	g.t.Helper()
	waitUntil(g.t, field+" of "+path+" contains "+text, func() bool {
		return strings.Contains(g.get(path).getField(field), text)
	})
}

// dialAndWrite opens a raw TCP connection and writes text to it.
func dialAndWrite(t testing.TB, address, text string) net.Conn {
	t.Helper()
	socket := must(net.Dial("tcp", strings.TrimPrefix(address, "http://")))
	t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(testTimeout))
	_, _ = io.WriteString(socket, text) // the server may close the connection before reading all of text
	return socket
}

// readUntilClosed returns everything that the server sends before it closes the connection.
func readUntilClosed(t testing.TB, socket net.Conn) string {
	t.Helper()
	text, err := io.ReadAll(socket)
	if os.IsTimeout(err) {
		t.Fatalf("the server kept the connection open, after %.200q", text)
	}
	return string(text)
}

// connectNonReadingDevice registers the device "deaf", which subscribes at QoS 0 and never reads a byte.
func (g *gateway) connectNonReadingDevice() {
	g.t.Helper()
	const id = "deaf"
	g.registerDevices(id)
	c := &mqttClient{t: g.t, socket: dialAndWrite(g.t, g.mqtt, ""), version: 4}
	_ = c.socket.(*net.TCPConn).SetReadBuffer(4096)
	connect := newPacket(packets.Connect)
	connect.Connect.ProtocolName = []byte("MQTT")
	withUsername(getToken(id))(connect)
	c.send(connect, (*packets.Packet).ConnectEncode)
	c.sendSubscribe("devices/"+id+"/rpc/request/+", 0)
	g.waitForField("/devices/"+id, "online", "true")
}
