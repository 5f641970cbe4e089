package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

// An autoRegisterFixture holds the certificates and the config for gateways with mqtt.tls.autoRegister.
type autoRegisterFixture struct {
	serverCA, deviceCA *credential
	config             string
}

func newAutoRegisterFixture(t testing.TB) *autoRegisterFixture {
	f := &autoRegisterFixture{
		serverCA: newCertificateAuthority(t, "servers"), deviceCA: newCertificateAuthority(t, "devices"),
	}
	f.config = fmt.Sprintf("mqtt: {tls: {addr: '127.0.0.1:0', %s, clientCA: %q, autoRegister: true}}\n",
		f.serverCA.issueCertificate("gateway").formatSettings(), f.deviceCA.certFile)
	return f
}

// startTunnel returns an address that connects to g with a certificate for commonName.
func (f *autoRegisterFixture) startTunnel(g *gateway, commonName string) string {
	address := g.waitForOutput(`mqtts=(\S+) `)[1]
	config := f.serverCA.newClientConfig(f.deviceCA.issueCertificate(commonName))
	return startTunnel(g.t, func() (net.Conn, error) { return tls.Dial("tcp", address, config) })
}

func TestCertificateRegistersItsCommonName(t *testing.T) {
	t.Parallel()
	f := newAutoRegisterFixture(t)
	g := startGateway(t, f.config+`routes: [{match: "lamp-*", profile: native}]`, "--broker", startMosquitto(t, "").url())
	device := connectMQTT(t, f.startTunnel(g, "lock-1"), withUsername("ignored"))
	device.mustSubscribe("devices/lock-1/rpc/request/+", 1)
	g.assertRoundTrip("lock-1", device)
	g.waitForOutput(`msg="device enrolled" .*from=127.0.0.1:\d+ by=certificate device=lock-1 issuer="CN=devices"`)

	for _, commonName := range []string{"", "a/b", "lamp-1"} {
		assertNotAuthorized(t, f.startTunnel(g, commonName))
	}
	g.registerDevices("sensor")
	connectMQTT(t, f.startTunnel(g, "shared"), withUsername(getToken("sensor")))
	connectMQTT(t, f.startTunnel(g, "shared"), withUsername("provision"))
	g.get("/devices").assertStatus(http.StatusOK, "devices.#.id", `["lock-1","sensor"]`)
	g.waitForMetrics(`twoway_enrollments_total{by="certificate",result="created"}`, "1")
}

func TestDeletedDeviceDoesNotRegisterAgain(t *testing.T) {
	t.Parallel()
	f := newAutoRegisterFixture(t)
	g := startGateway(t, f.config)
	device := connectMQTT(t, f.startTunnel(g, "lock-1"))
	g.delete("/devices/lock-1").assertStatus(http.StatusNoContent)
	device.waitUntilClosed()
	assertRejected := func(g *gateway) {
		t.Helper()
		assertNotAuthorized(t, f.startTunnel(g, "lock-1"))
		g.waitForOutput(`msg="enrollment rejected" .*device=lock-1 .*deleted`)
		g.get("/devices/lock-1").assertStatus(http.StatusNotFound)
	}
	factory := g.withNewKey(`{"name":"factory","role":"provisioner"}`)
	factory.post("/devices", `{"id":"lock-1"}`).assertStatus(http.StatusForbidden).assertDetailContains("deleted")
	assertRejected(g)

	restoredData := t.TempDir()
	g.newCommand("backup", "--data", g.data, filepath.Join(restoredData, "gateway.db")).assertExitCode(0)
	serveArgs := buildServeArgs(restoredData, "--config", writeFile(t, "gateway.yaml", f.config))
	assertRejected(runGateway(t, restoredData, serveArgs).waitUntilReady())
	g.stop()
	g = g.restart()
	assertRejected(g)
	g.stop()

	c := newCluster(t)
	assertMigrate(t, g.data, c.postgres.URL(), true)
	node := c.launchNode(f.config).waitUntilReady()
	assertRejected(node)
	node.registerDevices("lock-1")
	connectMQTT(t, f.startTunnel(node, "lock-1"))
	node.delete("/devices/lock-1").assertStatus(http.StatusNoContent)
	assertRejected(node)
}

func TestAutoRegisterIsRateLimited(t *testing.T) {
	t.Parallel()
	f := newAutoRegisterFixture(t)
	g := startGateway(t, f.config+"enrollment: {rate: 0.001}")
	g.registerDevices("deleted")
	g.delete("/devices/deleted").assertStatus(http.StatusNoContent)
	assertNotAuthorized(t, f.startTunnel(g, "deleted")) // which does not use up the rate
	connectMQTT(t, f.startTunnel(g, "lock-1"))
	limited := tryMQTT(t, f.startTunnel(g, "lock-2"), withMQTT5).connack
	if limited.ReasonCode != packets.ErrServerUnavailable.Code ||
		!strings.Contains(limited.Properties.ReasonString, "enrollment.rate") {
		t.Errorf("the CONNACK is %#x %q", limited.ReasonCode, limited.Properties.ReasonString)
	}
	connectMQTT(t, f.startTunnel(g, "lock-1"))
	g.get("/devices").assertStatus(http.StatusOK, "devices.#.id", `["lock-1"]`)
}

func TestAutoRegisterNeedsClientCA(t *testing.T) {
	t.Parallel()
	config := writeFile(t, "gateway.yaml", "mqtt:\n  tls:\n    autoRegister: true\n")
	assertStartFails(t, nil, buildServeArgs(t.TempDir(), "--config", config), "gateway.yaml:3", "mqtt.tls.clientCA")
}

func TestTwoNodesEnrollOneIDOnce(t *testing.T) {
	t.Parallel()
	f := newAutoRegisterFixture(t)
	c := startCluster(t, 2, f.config)
	secret := c.nodes[0].withNewKey(`{"name":"factory","role":"provisioner"}`).key
	c.nodes[1].waitForField("/keys", `keys.#(name=="factory").role`, "provisioner")
	const roundCount = 5
	for round := range roundCount {
		var requests sync.WaitGroup
		var clients [2]*mqttClient
		var responses [2]*apiResponse
		for i, node := range c.nodes {
			address := f.startTunnel(node, fmt.Sprint("certified-", round))
			members := fmt.Sprintf(`"deviceName":"provisioned-%d"`, round)
			requests.Go(func() { clients[i] = tryMQTT(t, address) })
			requests.Go(func() { responses[i] = node.withAPIKey(secret).provision("factory", members) })
		}
		requests.Wait()
		// One connection of a device replaces the other, possibly before its CONNACK.
		if !slices.ContainsFunc(clients[:], func(c *mqttClient) bool { return c.connack != nil }) {
			t.Error("neither node sent a CONNACK")
		}
		for _, client := range clients {
			if client.connack != nil && client.connack.ReasonCode != 0 {
				t.Errorf("the CONNACK has the code %#x", client.connack.ReasonCode)
			}
		}
		winner := slices.IndexFunc(responses[:], func(r *apiResponse) bool { return r.getField("status") == "SUCCESS" })
		if winner < 0 {
			t.Fatalf("the responses are %s and %s", responses[0].body, responses[1].body)
		}
		responses[1-winner].assertStatus(http.StatusOK, "status", "FAILURE")
		connectMQTT(t, c.nodes[winner].mqtt, withUsername(responses[winner].getField("credentialsValue")))
	}
	waitUntil(t, "the nodes have logged one enrollment for each id", func() bool {
		return strings.Count(c.nodes[0].getOutput()+c.nodes[1].getOutput(), `msg="device enrolled"`) == 2*roundCount
	})
}
