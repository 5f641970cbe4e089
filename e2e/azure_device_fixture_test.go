package e2e

import (
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twoway/twoway/mqttbridge/azure/azuretest"
)

const (
	azureMethodsFilter = "$iothub/methods/POST/#"
	// nodeSDKClientType is the DeviceClientType of the Node.js SDK, whose commands use QoS 1.
	nodeSDKClientType   = "azure-iot-device/1.18.4 (node v26.0.0; Debian 13; x64)"
	pythonSDKClientType = "azure-iot-device-iothub-py/2.14.0(3.13.5;Linux;x86_64)"
)

// An azureHub is one or more nodes with TLS on both ports. Its gateway is the first node, whose mqtt has no TLS.
type azureHub struct {
	*gateway
	nodes        []*gateway
	ca, deviceCA *credential
	// mqtts is a balancer that passes each new TLS connection to the next node, starting with the last.
	mqtts           string
	connectionCount atomic.Int64 // of mqtts
}

func startAzureHub(t testing.TB, nodeCount int) *azureHub {
	t.Helper()
	h := &azureHub{ca: newCertificateAuthority(t, "servers"), deviceCA: newCertificateAuthority(t, "devices")}
	const format = "http: {tls: {%[1]s}}\n" +
		"mqtt: {tls: {addr: '127.0.0.1:0', %[1]s, clientCA: %[2]q, webSocketCertificates: true}}"
	config := fmt.Sprintf(format, h.ca.issueCertificate("gateway").formatSettings(), h.deviceCA.certFile)
	if nodeCount == 1 {
		h.nodes = []*gateway{launchGateway(t, config, "--mqtt", "127.0.0.1:0")}
	} else {
		c := newCluster(t)
		for range nodeCount {
			h.nodes = append(h.nodes, c.launchNode(config, "--mqtt", "127.0.0.1:0"))
		}
	}
	h.gateway = h.nodes[0]
	var addresses []string
	for _, g := range h.nodes {
		addresses = append(addresses, g.waitForOutput(`mqtts=(\S+) https=true`)[1])
		g.useHTTPS(h.ca.newClientConfig(nil))
		g.waitUntilReady()
		if nodeCount > 1 {
			g.waitForField("/status", "nodes.#", strconv.Itoa(nodeCount))
		}
	}
	h.mqtts = startTCPServer(t, func(client net.Conn) {
		index := (int(h.connectionCount.Add(1)) + 2*nodeCount - 2) % nodeCount
		relayConnection(client, newDialer(addresses[index]), io.Copy)
	})
	return h
}

// runOnAzureHubs runs test on one node and on two.
func runOnAzureHubs(t *testing.T, test func(*testing.T, *azureHub)) {
	for name, nodeCount := range map[string]int{"one node": 1, "cluster": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, startAzureHub(t, nodeCount))
		})
	}
}

func getSASKey(id string) string { return "sas-key-of-" + id }

// registerAzureDevices creates devices with the profile azure, each with the key getSASKey(id).
func (g *gateway) registerAzureDevices(ids ...string) {
	g.t.Helper()
	var devices []string
	for _, id := range ids {
		devices = append(devices, fmt.Sprintf(`{"id":%q,"profile":"azure","sasKeys":[%q]}`, id, encodeBase64(getSASKey(id))))
	}
	g.post("/devices", "["+strings.Join(devices, ",")+"]").assertStatus(http.StatusOK)
}

// signDeviceToken returns a SAS token for the device id on host.
func signDeviceToken(host, id, key string, lifetime time.Duration) string {
	return azuretest.SignToken(host+"/devices/"+id, "", []byte(key), time.Now().Add(lifetime))
}

// buildAzureLogin returns the options of an SDK's CONNECT. A later option overrides them.
func buildAzureLogin(id, clientType string, overrides ...connectOption) []connectOption {
	const host = "hub.example"
	return append([]connectOption{
		withClientID(id), withPersistentSession, withPassword(signDeviceToken(host, id, getSASKey(id), time.Hour)),
		withUsername(host + "/" + id + "/?api-version=2021-04-12&DeviceClientType=" + url.QueryEscape(clientType)),
	}, overrides...)
}

// getAzureReplyTopic returns the topic of the reply with status to a command on requestTopic.
func getAzureReplyTopic(requestTopic, status string) string {
	_, query, _ := strings.Cut(requestTopic, "?")
	return "$iothub/methods/res/" + status + "/?" + query
}

// sdkDeviceOptions is the type Options of azuresdk/device.js.
type sdkDeviceOptions struct {
	ConnectionString string `json:"connectionString,omitzero"`
	Token            string `json:"token,omitzero"`
	CAFile           string `json:"caFile"`
	CertFile         string `json:"certFile,omitzero"`
	KeyFile          string `json:"keyFile,omitzero"`
	WebSocketPort    int    `json:"webSocketPort,omitzero"`
	RenewalSeconds   int    `json:"renewalSeconds,omitzero"`
}

// newKeyOptions returns the options of a device that logs in with getSASKey(id) over TLS.
func (h *azureHub) newKeyOptions(id string) sdkDeviceOptions {
	return sdkDeviceOptions{
		ConnectionString: fmt.Sprintf("HostName=%s;DeviceId=%s;SharedAccessKey=%s", h.mqtts, id, encodeBase64(getSASKey(id))),
	}
}

// newCertificateOptions returns the options of a device that logs in over TLS with a certificate for commonName.
func (h *azureHub) newCertificateOptions(id, commonName string) sdkDeviceOptions {
	certificate := h.deviceCA.issueCertificate(commonName)
	return sdkDeviceOptions{
		ConnectionString: fmt.Sprintf("HostName=%s;DeviceId=%s;x509=true", h.mqtts, id),
		CertFile:         certificate.certFile, KeyFile: certificate.keyFile,
	}
}

// switchToWebSocket returns options for a WebSocket to the last node.
func (h *azureHub) switchToWebSocket(options sdkDeviceOptions) sdkDeviceOptions {
	options.ConnectionString = strings.Replace(options.ConnectionString, h.mqtts, "127.0.0.1", 1)
	options.WebSocketPort = must(strconv.Atoi(must(url.Parse(h.nodes[len(h.nodes)-1].url)).Port()))
	return options
}

// startSDKScript runs a script of the directory azuresdk, with options as its JSON argument.
func startSDKScript(t testing.TB, env []string, script string, options any) *process {
	t.Helper()
	if _, err := os.Stat("azuresdk/node_modules"); err != nil {
		t.Fatal("the tests need Azure's SDKs; run ./test.sh, or npm ci --prefix e2e/azuresdk")
	}
	return startProcess(t, env, "node", "--no-deprecation", "azuresdk/"+script, string(must(json.Marshal(options))))
}

func (h *azureHub) launchSDKDevice(options sdkDeviceOptions) *process {
	h.t.Helper()
	options.CAFile = h.ca.certFile
	return startSDKScript(h.t, nil, "device.js", options)
}

// startSDKDevice runs the real SDK as the device id, and waits until it can be called. See device.js for its methods.
func (h *azureHub) startSDKDevice(id string, options sdkDeviceOptions) *process {
	h.t.Helper()
	p := h.launchSDKDevice(options)
	p.waitForOutput("opened")
	h.waitForField("/devices/"+id, "online", "true")
	return p
}
