package e2e

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/mochi-mqtt/server/v2/packets"
)

func TestPacketsMaySpanOrShareWebSocketFrames(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lamp")
	connect := newPacket(packets.Connect)
	subscribe := newPacket(packets.Subscribe)
	connect.ProtocolVersion = 4
	connect.Connect.ProtocolName = []byte("MQTT")
	withUsername(getToken("lamp"))(connect)
	subscribe.FixedHeader.Qos = 1
	subscribe.PacketID = 7
	subscribe.Filters = packets.Subscriptions{{Filter: "devices/lamp/rpc/request/+", Qos: 1}}
	var first, second bytes.Buffer
	if err := connect.ConnectEncode(&first); err != nil {
		t.Fatal(err)
	}
	if err := subscribe.SubscribeEncode(&second); err != nil {
		t.Fatal(err)
	}
	for subprotocol, size := range map[string]int{"mqtt": 1, "mqttv3.1": 1000} {
		conn, _ := g.dialWebSocket(nil, subprotocol)
		if conn.Subprotocol() != subprotocol {
			t.Errorf("got the subprotocol %q, expected %q", conn.Subprotocol(), subprotocol)
		}
		stream := websocket.NetConn(t.Context(), conn, websocket.MessageBinary)
		for remaining := bytes.NewBufferString(first.String() + second.String()); remaining.Len() > 0; {
			must(stream.Write(remaining.Next(size)))
			must(stream.Write(nil))
		}
		const connackAndSuback = "\x20\x02\x00\x00" + "\x90\x03\x00\x07\x01"
		actual := string(must(io.ReadAll(io.LimitReader(stream, int64(len(connackAndSuback))))))
		if actual != connackAndSuback {
			t.Errorf("frames of %d bytes got %q", size, actual)
		}
		g.get("/devices/lamp").assertStatus(http.StatusOK, "online", "true", "protocol", "MQTT 3.1.1 over WebSocket")
		must(stream.Write([]byte{packets.Disconnect << 4, 0}))
		_, _, err := conn.Read(t.Context())
		if websocket.CloseStatus(err) != websocket.StatusNormalClosure {
			t.Errorf("the WebSocket ended with %v, expected a close frame", err)
		}
	}
}

func TestWebSocketOutlivesTheHTTPTimeouts(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "http: {headerTimeout: 1s, bodyTimeout: 1s, writeTimeout: 1s, idleTimeout: 1s}")
	g.mqtt = g.startWebSocketTunnel(nil)
	lamp := g.addDevice("lamp", 1)
	readUntilClosed(t, dialAndWrite(t, g.url, "")) // a later connection has timed out
	g.client.CloseIdleConnections()
	g.assertRoundTrip("lamp", lamp)
	g.client.CloseIdleConnections()
}

func TestBrokerLimitsApplyOverWebSocket(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "{mqtt: {maxConnections: 1, maxConnect: 1KiB}, sizes: {reply: 1KiB}}")
	g.mqtt = g.startWebSocketTunnel(nil)
	assertNoConnack(t, g.mqtt, withClientID(strings.Repeat("x", 2000)))
	g.waitForOutput(`mqtt.maxConnect\)`)
	lamp := g.addDevice("lamp", 1)
	c := tryMQTT(t, g.mqtt, withUsername(getToken("lamp")))
	if c.connack.ReasonCode != packets.Err3ServerUnavailable.Code {
		t.Errorf("a second connection got the code %#x", c.connack.ReasonCode)
	}
	call := g.postAsync("/twoway/lamp", newSlowCallBody("m"))
	lamp.reply(lamp.ack(lamp.nextMessage()), strings.Repeat("x", 2<<20))
	call.wait().assertError(http.StatusBadGateway, "bad_reply", "acknowledged")
}

func TestTextFrameClosesAWebSocket(t *testing.T) {
	t.Parallel()
	conn, _ := startGateway(t, "").dialWebSocket(nil, "mqtt")
	_ = conn.Write(t.Context(), websocket.MessageText, []byte("hello"))
	_, _, err := conn.Read(t.Context())
	if websocket.CloseStatus(err) != websocket.StatusUnsupportedData {
		t.Errorf("the WebSocket ended with %v, expected the close status 1003", err)
	}
}

func TestWebSocketUpgradeChecksOriginAndSettings(t *testing.T) {
	t.Parallel()
	assertUpgradeStatus := func(g *gateway, status int, headers ...string) {
		t.Helper()
		_, actual := g.dialWebSocket(nil, "mqtt", headers...)
		if actual != status {
			t.Errorf("%v got %d, expected %d", headers, actual, status)
		}
	}
	demo := startDemo(t)
	assertUpgradeStatus(demo, http.StatusSwitchingProtocols)
	assertUpgradeStatus(demo, http.StatusSwitchingProtocols, "Origin", demo.url)
	for _, origin := range []string{"https://other.example", "null", "http://127.0.0.1:1"} {
		assertUpgradeStatus(demo, http.StatusForbidden, "Origin", origin)
	}
	assertUpgradeStatus(demo, http.StatusForbidden, "Host", "other.example", "Origin", "http://other.example")
	demo.stop()

	g := startGateway(t, "")
	assertUpgradeStatus(g, http.StatusSwitchingProtocols, "Origin", "https://dashboard.example")
	assertNotAuthorized(t, g.startWebSocketTunnel(nil))
	g.get("/mqtt").assertStatus(http.StatusUpgradeRequired)
	assertUpgradeStatus(startGateway(t, "mqtt: {webSocket: false}"), http.StatusNotFound)
}
