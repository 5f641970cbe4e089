package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// A credential is a certificate for 127.0.0.1 with its key, in memory and in files.
type credential struct {
	t testing.TB
	tls.Certificate
	certFile, keyFile string
}

func newCertificateAuthority(t testing.TB, name string) *credential {
	return (&credential{t: t}).signCertificate(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

func (ca *credential) issueCertificate(name string) *credential {
	return ca.issueWithLifetime(name, time.Hour)
}

func (ca *credential) issueWithLifetime(name string, lifetime time.Duration) *credential {
	return ca.signCertificate(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(lifetime),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
}

func (ca *credential) signCertificate(template *x509.Certificate) *credential {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore = time.Now().Add(-2 * time.Hour)
	parent := ca.Leaf
	parentKey := ca.PrivateKey
	if parent == nil {
		parent = template
		parentKey = key
	}
	writePEM := func(name, blockType string, der []byte) string {
		return writeFile(ca.t, name, string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der})))
	}
	certificate := must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey))
	certFile := writePEM("cert.pem", "CERTIFICATE", certificate)
	keyFile := writePEM("key.pem", "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
	return &credential{ca.t, must(tls.LoadX509KeyPair(certFile, keyFile)), certFile, keyFile}
}

func (ca *credential) formatSettings() string {
	return fmt.Sprintf("cert: %q, key: %q", ca.certFile, ca.keyFile)
}

// newClientConfig returns a TLS config that trusts ca. It presents clientCert, if not nil, regardless of its issuer.
func (ca *credential) newClientConfig(clientCert *credential) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AddCert(ca.Leaf)
	if clientCert != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &clientCert.Certificate, nil
		}
	}
	return config
}

// A secureGateway has TLS on both ports, and is called over HTTP/2. gateway.mqtt is a tunnel to mqtts.
type secureGateway struct {
	*gateway
	ca, server *credential
	deviceCA   *credential
	mqtts      string
}

// startSecureGateway takes extra members of the config's http and mqtt sections, and extra top-level settings.
func startSecureGateway(t testing.TB, httpSettings, mqttSettings string, otherSettings ...string) *secureGateway {
	t.Helper()
	g := &secureGateway{ca: newCertificateAuthority(t, "servers"), deviceCA: newCertificateAuthority(t, "devices")}
	g.server = g.ca.issueCertificate("gateway")
	const format = "http: {tls: {%[1]s}, %[3]s}\n" +
		"mqtt: {tls: {addr: '127.0.0.1:0', %[1]s, clientCA: %[2]q}, %[4]s}\n%[5]s"
	g.gateway = launchGateway(t, fmt.Sprintf(format,
		g.server.formatSettings(), g.deviceCA.certFile, httpSettings, mqttSettings, strings.Join(otherSettings, "\n")))
	g.mqtts = g.waitForOutput(`mqtt=off mqtts=(\S+) https=true`)[1]
	g.useHTTPS(g.ca.newClientConfig(nil))
	g.mqtt = g.startTLSTunnel(g.ca.newClientConfig(nil))
	g.waitUntilReady()
	return g
}

func (g *gateway) useHTTPS(config *tls.Config) {
	transport := &http.Transport{TLSClientConfig: config, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP2(true)
	g.url = strings.Replace(g.url, "http:", "https:", 1)
	g.client = &http.Client{Transport: transport}
}

func (g *secureGateway) startTLSTunnel(config *tls.Config) string {
	return startTunnel(g.t, func() (net.Conn, error) { return tls.Dial("tcp", g.mqtts, config) })
}

// dialWebSocket takes alternating header names and values. status is 0 if there was no response.
func (g *gateway) dialWebSocket(
	config *tls.Config, subprotocol string, headers ...string,
) (conn *websocket.Conn, status int) {
	options := &websocket.DialOptions{
		HTTPClient:   &http.Client{Transport: &http.Transport{TLSClientConfig: config}},
		Subprotocols: []string{subprotocol},
		HTTPHeader:   http.Header{},
	}
	for i := 0; i < len(headers); i += 2 {
		options.HTTPHeader.Set(headers[i], headers[i+1])
	}
	options.Host = options.HTTPHeader.Get("Host")
	//nolint:bodyclose // the library owns the body
	conn, response, _ := websocket.Dial(g.t.Context(), g.url+"/mqtt", options)
	if response != nil {
		status = response.StatusCode
	}
	if conn != nil {
		g.t.Cleanup(func() { _ = conn.CloseNow() })
	}
	return conn, status
}

func (g *gateway) dialMQTTWebSocket(config *tls.Config) (net.Conn, error) {
	conn, status := g.dialWebSocket(config, "mqtt")
	if conn == nil {
		return nil, fmt.Errorf("the upgrade got the status %d", status)
	}
	return websocket.NetConn(g.t.Context(), conn, websocket.MessageBinary), nil
}

func (g *gateway) startWebSocketTunnel(config *tls.Config) string {
	return startTunnel(g.t, func() (net.Conn, error) { return g.dialMQTTWebSocket(config) })
}

// startTunnel forwards plain TCP connections through dial, so that mqttClient works over TLS and WebSocket.
// It returns the address of its listener.
func startTunnel(t testing.TB, dial func() (net.Conn, error)) string {
	return startTCPServer(t, func(client net.Conn) { relayConnection(client, dial, io.Copy) })
}

// runOnSecureTransports runs a test with MQTT over TLS, and with MQTT over a WebSocket in TLS.
func runOnSecureTransports(
	t *testing.T, mqttSettings string, test func(t *testing.T, g *secureGateway, name string),
) {
	t.Parallel()
	for _, name := range []string{"TLS", "WebSocket and TLS"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startSecureGateway(t, "", mqttSettings)
			if name != "TLS" {
				g.mqtt = g.startWebSocketTunnel(g.ca.newClientConfig(nil))
			}
			test(t, g, name)
		})
	}
}
