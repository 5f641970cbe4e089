package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestSecureTransportDeliversCallsAndTheFinalDisconnect(t *testing.T) {
	runOnSecureTransports(t, "", func(t *testing.T, g *secureGateway, name string) {
		lamp := g.addDevice("lamp", 1, withMQTT5)
		lamp.serveCommands(echoPayload)
		large := `{"method":"load","params":"` + strings.Repeat("x", 900_000) + `"}`
		g.post("/twoway/lamp", large).assertReply(large)
		g.get("/devices/lamp").assertStatus(http.StatusOK, "protocol", "MQTT 5 over "+name)
		assertNotAuthorized(t, g.mqtt, withUsername("not-a-token"))
		g.stop()
		code := lamp.nextControlPacket(packets.Disconnect).ReasonCode
		if code != packets.ErrServerShuttingDown.Code {
			t.Errorf("the DISCONNECT has the reason %#x", code)
		}
	})
}

func TestSecureTransportSlowConsumerBlocksNoOtherDevice(t *testing.T) {
	runOnSecureTransports(t, "maxUnsent: 1MiB", func(t *testing.T, g *secureGateway, _ string) {
		g.connectNonReadingDevice()
		lamp := g.addDevice("lamp", 1)
		largeBody := `{"method":"m","timeout":"100ms","params":"` + strings.Repeat("x", 400<<10) + `"}`
		waitUntil(t, "the non-reading device is disconnected", func() bool {
			g.assertRoundTrip("lamp", lamp)
			return g.post("/oneway/deaf", largeBody).status == http.StatusConflict
		})
		g.waitForFieldContaining("/devices/deaf", "lastDisconnect.reason", "mqtt.maxUnsent")
	})
}

func TestSecureTransportKeepaliveTimeoutPublishesTheWill(t *testing.T) {
	runOnSecureTransports(t, "", func(t *testing.T, g *secureGateway, _ string) {
		app := g.connectApplication("devices/+/status")
		g.registerDevices("lamp")
		connectMQTT(t, g.mqtt, withUsername(getToken("lamp")), withWill("devices/lamp/status", "offline", false),
			func(p *packets.Packet) { p.Connect.Keepalive = 1 })
		app.assertMessage("devices/lamp/status", "offline")
		g.waitForFieldContaining("/devices/lamp", "lastDisconnect.reason", "keepalive")
	})
}

func TestSecureTransportEnforcesConnectTimeout(t *testing.T) {
	runOnSecureTransports(t, "connectTimeout: 500ms", func(t *testing.T, g *secureGateway, _ string) {
		for _, address := range []string{g.mqtt, g.mqtts} { // after the TLS handshake, and before it
			actual := readUntilClosed(t, dialAndWrite(t, address, ""))
			if actual != "" {
				t.Errorf("%s sent %q, expected no data", address, actual)
			}
		}
	})
}

func TestStalledTLSHandshakeIsEvictedForADevice(t *testing.T) {
	t.Parallel()
	g := startSecureGateway(t, "", "connectTimeout: 1h", "maxStrangers: 1")
	g.registerDevices("lamp")
	first := dialAndWrite(t, g.mqtts, "")
	second := dialAndWrite(t, g.mqtts, "")
	readUntilClosed(t, first)
	g.assertRoundTrip("lamp", g.connectDevice("lamp", 1))
	readUntilClosed(t, second)
}

func TestClientCertificateAuthenticatesOnlyItsOwnDevice(t *testing.T) {
	t.Parallel()
	g := startSecureGateway(t, "", "")
	g.registerDevices("lamp", "door")
	startTunnelWithCert := func(clientCert *credential) string {
		return g.startTLSTunnel(g.ca.newClientConfig(clientCert))
	}
	lampAddress := startTunnelWithCert(g.deviceCA.issueCertificate("lamp"))

	var lamp *mqttClient
	for _, options := range [][]connectOption{nil, {withUsername("door")}, {withUsername(getToken("lamp"))}} {
		lamp = connectMQTT(t, lampAddress, options...)
		lamp.mustSubscribe("devices/lamp/rpc/request/+", 1)
		g.assertRoundTrip("lamp", lamp)
		code := lamp.subscribe("devices/door/rpc/request/+", 1)
		if code < 0x80 {
			t.Errorf("the subscription of lamp to the commands of door was granted")
		}
	}
	for _, options := range [][]connectOption{
		{withUsername(getToken("door"))},
		{withUsername("door"), withPassword(getToken("door"))},
		{withUsername("app"), withPassword(adminKey)},
	} {
		assertNotAuthorized(t, lampAddress, options...)
	}
	g.waitForOutput(`its certificate is that of device \\"lamp\\", but its credentials are different`)

	assertNotAuthorized(t, g.mqtt, withUsername("lamp"))
	assertNoConnack(t, startTunnelWithCert(g.ca.issueCertificate("lamp")))
	assertNoConnack(t, startTunnelWithCert(g.deviceCA.issueWithLifetime("lamp", -time.Hour)))
	g.waitForOutput(`(?s)signed by unknown authority.*has expired`)

	dashboardAddress := startTunnelWithCert(g.deviceCA.issueCertificate("dashboard"))
	assertNotAuthorized(t, dashboardAddress)
	g.waitForOutput(`no device has the id \\"dashboard\\"`)
	connectMQTT(t, dashboardAddress, withUsername("app"), withPassword(adminKey))

	g.delete("/devices/lamp").assertStatus(http.StatusNoContent)
	lamp.waitUntilClosed()
	assertNotAuthorized(t, lampAddress)
}

func TestSIGHUPReloadsCertificatesAndKeepsConnections(t *testing.T) {
	t.Parallel()
	g := startSecureGateway(t, "", "")
	g.registerDevices("lamp")
	resumingConfig := g.ca.newClientConfig(g.deviceCA.issueCertificate("lamp"))
	resumingConfig.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	lampAddress := g.startTLSTunnel(resumingConfig)
	lamp := connectMQTT(t, lampAddress)
	lamp.mustSubscribe("devices/lamp/rpc/request/+", 1)
	replaceFile := func(path, sourcePath string) {
		if err := os.WriteFile(path, must(os.ReadFile(sourcePath)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	assertServedCertificate := func(name string) {
		t.Helper()
		for _, address := range []string{g.mqtts, strings.TrimPrefix(g.url, "https://")} {
			conn := must(tls.Dial("tcp", address, g.ca.newClientConfig(nil)))
			actual := conn.ConnectionState().PeerCertificates[0].Subject.CommonName
			if err := conn.Close(); err != nil {
				t.Fatal(err)
			}
			if actual != name {
				t.Fatalf("%s presents the certificate %q, expected %q", address, actual, name)
			}
		}
		g.assertRoundTrip("lamp", lamp)
	}

	renewed := g.ca.issueCertificate("renewed")
	newDeviceCA := newCertificateAuthority(t, "new devices")
	replaceFile(g.server.certFile, renewed.certFile)
	g.signal(syscall.SIGHUP)
	g.waitForOutput(`(?s)(kept the old certificates[^\n]*private key does not match.*){2}`)
	assertServedCertificate("gateway")

	replaceFile(g.server.keyFile, renewed.keyFile)
	replaceFile(g.deviceCA.certFile, newDeviceCA.certFile)
	g.signal(syscall.SIGHUP)
	g.waitForOutput(`(?s)(loaded a certificate.*){4}`)
	assertServedCertificate("renewed")
	connectMQTT(t, g.startTLSTunnel(g.ca.newClientConfig(newDeviceCA.issueCertificate("lamp"))))
	assertNoConnack(t, lampAddress) // although the client has a session ticket from before the reload
}

func TestSIGHUPWithoutTLSChangesNothing(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	g.signal(syscall.SIGHUP)
	g.waitForOutput("SIGHUP reloads only certificates")
	g.assertRoundTrip("lamp", lamp)
}

func TestInvalidTLSSettingsFailStartup(t *testing.T) {
	t.Parallel()
	ca := newCertificateAuthority(t, "servers")
	good := ca.issueCertificate("gateway")
	other := ca.issueCertificate("other")
	for settings, cause := range map[string]string{
		"cert: " + good.certFile:                                 "needs both cert and key",
		"clientCA: " + ca.certFile:                               "needs both cert and key",
		"cert: missing.pem, key: " + good.keyFile:                "missing.pem: no such file",
		"cert: " + good.certFile + ", key: " + other.keyFile:     "does not match",
		"cert: " + good.keyFile + ", key: " + good.certFile:      "may have been switched",
		good.formatSettings() + ", clientCA: " + good.keyFile:    "holds no PEM certificate",
		ca.issueWithLifetime("old", -time.Hour).formatSettings(): "expired at",
	} {
		for _, section := range []string{"http", "mqtt"} {
			config := writeFile(t, "gateway.yaml", fmt.Sprintf("%s:\n  tls: {%s}", section, settings))
			assertStartFails(t, nil, buildServeArgs(t.TempDir(), "--config", config), "gateway.yaml:2", section+".tls.", cause)
		}
	}
	assertStartFails(t, []string{"GATEWAY_MQTT_TLS_ADDR=127.0.0.1:0"}, buildServeArgs(t.TempDir()),
		"GATEWAY_MQTT_TLS_ADDR",
		"needs both cert and key")
}

func TestPlainMQTTPortStaysOpenOnlyIfTLSHasItsOwnAddress(t *testing.T) {
	t.Parallel()
	ca := newCertificateAuthority(t, "servers")
	identity := ca.issueCertificate("gateway").formatSettings()

	g := startGateway(t, "mqtt: {tls: {"+identity+"}}")
	assertNoConnack(t, g.waitForOutput(`mqtt=off mqtts=(\S+) https=false`)[1])
	g.waitForOutput("does not look like a TLS handshake")

	g = startGateway(t, "mqtt: {tls: {addr: '127.0.0.1:0', "+identity+"}}")
	g.assertRoundTrip("lamp", g.addDevice("lamp", 1))
	_, err := tls.Dial("tcp", g.mqtt, ca.newClientConfig(nil))
	if err == nil {
		t.Error("the plain MQTT port accepted a TLS handshake")
	}
	g.waitForOutput("a TLS handshake, but this port does not use TLS")
}
