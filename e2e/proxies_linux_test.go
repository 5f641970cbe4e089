package e2e

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/pires/go-proxyproto"
)

// These tests connect from addresses other than 127.0.0.1, which only Linux routes to loopback by default.
const (
	trustedIP     = "127.0.0.1"
	untrustedIP   = "127.0.0.2"
	trustedConfig = "trustedProxies: [" + trustedIP + "/32]"
	// proxiedAddress is the source address in the header from formatProxyHeader.
	proxiedAddress = "192.0.2.7:5000"
)

func newSourceDialer(sourceIP string) *net.Dialer {
	return &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(sourceIP)}}
}

// withSourceIP returns a copy of g whose HTTP requests and MQTT connections come from sourceIP.
func (g *gateway) withSourceIP(sourceIP string) *gateway {
	dialer := newSourceDialer(sourceIP)
	other := *g
	other.client = &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
	other.mqtt = startTunnel(g.t, func() (net.Conn, error) { return dialer.Dial("tcp", g.mqtt) })
	return &other
}

// withWebSocket returns a copy of g whose MQTT connections are WebSockets of g.client, with this X-Forwarded-For.
func (g *gateway) withWebSocket(forwardedFor string) *gateway {
	options := &websocket.DialOptions{
		HTTPClient: g.client, Subprotocols: []string{"mqtt"}, HTTPHeader: http.Header{"X-Forwarded-For": {forwardedFor}},
	}
	other := *g
	other.mqtt = startTunnel(g.t, func() (net.Conn, error) {
		conn, _, err := websocket.Dial(g.t.Context(), g.url+"/mqtt", options) //nolint:bodyclose // the library owns it
		if err != nil {
			return nil, err
		}
		return websocket.NetConn(g.t.Context(), conn, websocket.MessageBinary), nil
	})
	return &other
}

// getDeviceIP returns the device's IPv4 address without its port, or "".
func (g *gateway) getDeviceIP(id string) string {
	ip, _, _ := strings.Cut(g.get("/devices/"+id).getField("address"), ":")
	return ip
}

// pollUntilDeviceHasIP polls ThingsBoard's HTTP API as the device, until the gateway shows expectedIP for it.
func (g *gateway) pollUntilDeviceHasIP(id, forwardedFor, expectedIP string) {
	g.t.Helper()
	waitUntil(g.t, fmt.Sprintf("device %s has the IP address %s", id, expectedIP), func() bool {
		g.withAPIKey("").get("/api/v1/"+getToken(id)+"/rpc?timeout=20", "X-Forwarded-For", forwardedFor)
		return g.getDeviceIP(id) == expectedIP
	})
}

// connectUntilDeviceHasIP connects and reconnects the device over MQTT, until the gateway shows expectedIP for it.
func (g *gateway) connectUntilDeviceHasIP(id, expectedIP string) {
	g.t.Helper()
	device := tryMQTT(g.t, g.mqtt, withUsername(getToken(id)))
	waitUntil(g.t, fmt.Sprintf("device %s has the IP address %s", id, expectedIP), func() bool {
		select {
		case <-device.closed:
			device = tryMQTT(g.t, g.mqtt, withUsername(getToken(id)))
		default:
		}
		return g.getDeviceIP(id) == expectedIP
	})
}

func TestForwardedForIsUsedOnlyFromTrustedProxies(t *testing.T) {
	t.Parallel()
	const forwardedFor = "malformed-entry, 192.0.2.1, 192.0.2.7, " + trustedIP
	for _, c := range []struct{ name, config, sourceIP, expectedIP string }{
		{"trusted", trustedConfig, trustedIP, "192.0.2.7"},
		{"untrusted", trustedConfig, untrustedIP, untrustedIP},
		{"default", "", trustedIP, trustedIP},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			logPath := filepath.Join(t.TempDir(), "audit.log")
			g := startGateway(t, "audit: {file: "+logPath+"}\n"+c.config)
			g.registerDevices("lamp", "meter")
			client := g.withSourceIP(c.sourceIP)
			client.withWebSocket(forwardedFor).connectDevice("lamp", 1).serveCommands(echoPayload)
			if actual := g.getDeviceIP("lamp"); actual != c.expectedIP {
				t.Errorf("the WebSocket device has the IP address %q, expected %q", actual, c.expectedIP)
			}
			client.pollUntilDeviceHasIP("meter", forwardedFor, c.expectedIP)
			client.post("/twoway/lamp", newSlowCallBody("get"), "X-Forwarded-For", forwardedFor).assertStatus(http.StatusOK)
			client.post("/keys", `{"name":"ops","role":"viewer"}`, "X-Forwarded-For", forwardedFor).
				assertStatus(http.StatusCreated)
			g.stop()

			audit := string(must(os.ReadFile(logPath)))
			for _, message := range []string{"call", "key created"} {
				expected := fmt.Sprintf(`"msg":%q,"key":"admin","from":"%s`, message, c.expectedIP)
				if !strings.Contains(audit, expected) {
					t.Errorf("the audit log does not contain %s:\n%s", expected, audit)
				}
			}
			if strings.Contains(audit+g.getOutput(), "malformed-entry") {
				t.Error("a log contains the malformed entry of X-Forwarded-For")
			}
		})
	}
}

func formatProxyHeader(version byte) []byte {
	source := must(net.ResolveTCPAddr("tcp", proxiedAddress))
	return must(proxyproto.HeaderProxyFromAddrs(version, source, source).Format())
}

// A headerPrefixConn sends header in the same write as the first data, so that the server reads past the header.
type headerPrefixConn struct {
	net.Conn
	header []byte
}

func (c *headerPrefixConn) Write(data []byte) (int, error) {
	_, err := c.Conn.Write(append(bytes.Clone(c.header), data...))
	c.header = nil
	return len(data), err
}

// A proxiedGateway has trustedConfig, and one MQTT listener.
type proxiedGateway struct {
	*gateway
	listenAddress string
	clientTLS     *tls.Config // nil without TLS
}

func startProxiedGateway(t testing.TB, scheme string, hasProxyProtocol bool) *proxiedGateway {
	settings := fmt.Sprintf("connectTimeout: 10m, proxyProtocol: %t", hasProxyProtocol)
	if scheme == "mqtts" {
		g := startSecureGateway(t, "", settings, trustedConfig)
		return &proxiedGateway{g.gateway, g.mqtts, g.ca.newClientConfig(nil)}
	}
	g := startGateway(t, "mqtt: {"+settings+"}\n"+trustedConfig)
	return &proxiedGateway{g, g.mqtt, nil}
}

// startProxy returns a copy of g whose MQTT connections come from sourceIP, and start with header.
func (g *proxiedGateway) startProxy(sourceIP string, header []byte) *gateway {
	other := *g.gateway
	other.mqtt = startTunnel(g.t, func() (net.Conn, error) {
		socket, err := newSourceDialer(sourceIP).Dial("tcp", g.listenAddress)
		if err != nil {
			return nil, err
		}
		socket = &headerPrefixConn{socket, header}
		if g.clientTLS != nil {
			socket = tls.Client(socket, g.clientTLS)
		}
		return socket, nil
	})
	return &other
}

func runOnMQTTListeners(t *testing.T, hasProxyProtocol bool, test func(t *testing.T, g *proxiedGateway)) {
	t.Parallel()
	for _, scheme := range []string{"mqtt", "mqtts"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			test(t, startProxiedGateway(t, scheme, hasProxyProtocol))
		})
	}
}

func TestProxyHeaderSetsDeviceAddress(t *testing.T) {
	runOnMQTTListeners(t, true, func(t *testing.T, g *proxiedGateway) {
		dialAndWrite(t, g.listenAddress, "PROXY TCP4 192.") // must block neither later connections nor the shutdown
		for _, version := range []byte{1, 2} {
			id := fmt.Sprint("lamp-", version)
			proxy := g.startProxy(trustedIP, formatProxyHeader(version))
			g.assertRoundTrip(id, proxy.addDevice(id, 1))
			g.get("/devices/"+id).assertStatus(http.StatusOK, "address", proxiedAddress)
		}
		for _, sourceIP := range []string{trustedIP, untrustedIP} {
			id := "direct-" + sourceIP
			g.assertRoundTrip(id, g.startProxy(sourceIP, nil).addDevice(id, 1))
			if actual := g.getDeviceIP(id); actual != sourceIP {
				t.Errorf("a device without a header has the IP address %q, expected %q", actual, sourceIP)
			}
		}
		g.startProxy(trustedIP, formatProxyHeader(2)).assertLoginRejected(packets.Err3NotAuthorized.Code, withUsername("x"))
		g.waitForOutput(`msg="refused an MQTT connection" address=` + proxiedAddress)
		g.stop()
	})
}

// assertProxyHeaderRejected checks that a device with valid credentials cannot connect with a header from sourceIP.
func (g *proxiedGateway) assertProxyHeaderRejected(t *testing.T, sourceIP string) {
	g.registerDevices("lamp")
	for _, version := range []byte{1, 2} {
		assertNoConnack(t, g.startProxy(sourceIP, formatProxyHeader(version)).mqtt, withUsername(getToken("lamp")))
	}
	g.waitForOutput(`(?s)(address=` + sourceIP + `:\d+ reason="the client sent a PROXY protocol header.*){2}`)
}

func TestProxyHeaderIsRejectedFromUntrustedAddress(t *testing.T) {
	runOnMQTTListeners(t, true, func(t *testing.T, g *proxiedGateway) { g.assertProxyHeaderRejected(t, untrustedIP) })
}

func TestProxyHeaderIsRejectedWithoutProxyProtocol(t *testing.T) {
	runOnMQTTListeners(t, false, func(t *testing.T, g *proxiedGateway) { g.assertProxyHeaderRejected(t, trustedIP) })
}

func TestProxyHealthChecksAreNotLogged(t *testing.T) {
	runOnMQTTListeners(t, true, func(t *testing.T, g *proxiedGateway) {
		localHeader := must(proxyproto.HeaderProxyFromAddrs(2, nil, nil).Format())
		for _, data := range []string{"", string(localHeader), "PROXY UNKNOWN\r\n", string(formatProxyHeader(1))} {
			resetSocket := dialAndWrite(t, g.listenAddress, data).(*net.TCPConn)
			_ = resetSocket.SetLinger(0) // as HAProxy ends a check
			_ = resetSocket.Close()
			socket := dialAndWrite(t, g.listenAddress, data).(*net.TCPConn)
			_ = socket.CloseWrite()
			readUntilClosed(t, socket)
		}
		readUntilClosed(t, dialAndWrite(t, g.listenAddress, "PROXY TCP4 malformed-entry 192.0.2.1 1 1\r\n"))
		g.stop()
		log := g.getOutput()
		if strings.Count(log, "refused an MQTT connection") != 1 || !strings.Contains(log, "header is malformed") ||
			strings.Contains(log, "malformed-entry") {
			t.Error("expected the log to report only the malformed header, without its text")
		}
	})
}

func TestIdleProxiedDeviceHasNoGoroutine(t *testing.T) {
	runOnMQTTListeners(t, true, func(t *testing.T, g *proxiedGateway) {
		deviceCount := 60 + 12*runtime.GOMAXPROCS(0) // the worker pools retain some goroutines for each processor
		getGoroutineCount := func() int { return must(strconv.Atoi(g.getMetric("go_goroutines"))) }
		initialCount := getGoroutineCount()
		proxy := g.startProxy(trustedIP, formatProxyHeader(2))
		var device *mqttClient
		ids := g.registerSite("site", deviceCount)
		for _, id := range ids {
			device = proxy.connectDevice(id, 1)
		}
		waitUntil(t, "the devices' readers are suspended", func() bool {
			return getGoroutineCount() < initialCount+deviceCount/2
		})
		g.assertRoundTrip(ids[deviceCount-1], device)
	})
}

// Each step is retried, since HAProxy rejects connections while its health checks of the nodes time out.
func TestShippedHAProxyConfigPreservesClientAddresses(t *testing.T) {
	t.Parallel()
	const clientForwardedFor = "192.0.2.1" // sent by the client itself, so it must be ignored
	s := startComposeStack(t, "cluster")
	g := s.newGateway("8081")
	g.mqtt = s.getPublishedAddress("1884")
	for _, id := range []string{"tcp", "websocket", "poll"} {
		waitUntil(t, "device "+id+" is registered", func() bool {
			s.restartExitedServices()
			return g.post("/devices", fmt.Sprintf(`[{"id":%q,"token":%q}]`, id, getToken(id))).status == http.StatusOK
		})
	}
	g.withSourceIP("127.0.0.11").connectUntilDeviceHasIP("tcp", "127.0.0.11")
	g.withSourceIP("127.0.0.12").withWebSocket(clientForwardedFor).connectUntilDeviceHasIP("websocket", "127.0.0.12")
	g.withSourceIP("127.0.0.13").pollUntilDeviceHasIP("poll", clientForwardedFor, "127.0.0.13")
	caller := g.withSourceIP("127.0.0.14")
	waitUntil(t, "a token is replaced", func() bool {
		return caller.post("/devices/poll/token", "", "X-Forwarded-For", clientForwardedFor).status == http.StatusOK
	})
	waitUntil(t, "a node logs the caller's address", func() bool {
		logs := s.processes["node1"].getOutput() + s.processes["node2"].getOutput() + s.processes["node3"].getOutput()
		return strings.Contains(logs, " key=admin from=127.0.0.14 ")
	})
}
