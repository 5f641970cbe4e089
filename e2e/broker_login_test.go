package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// startShippedMosquitto runs Mosquitto with the files in configs/, changing only the port and the file paths. Each
// user's password is getToken(user).
func startShippedMosquitto(t *testing.T, users ...string) *mosquitto {
	t.Helper()
	var options strings.Builder
	for _, name := range users {
		fmt.Fprintf(&options, "%s:%s\n", name, getToken(name))
	}
	passwords := writeFile(t, "mosquitto.passwd", options.String())
	if output, err := exec.Command(findProgram(t, "mosquitto_passwd"), "-U", passwords).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	address := findFreeAddress()
	return runMosquitto(t, address, strings.NewReplacer(
		"listener 1883\n", formatListenerLine(address),
		"/etc/mosquitto/mosquitto.passwd", passwords,
		"/etc/mosquitto/mosquitto.acl", must(filepath.Abs("../configs/mosquitto.acl")),
	).Replace(string(must(os.ReadFile("../configs/mosquitto.conf")))))
}

func buildBrokerLoginConfig(version, passwordFile string) string {
	return fmt.Sprintf("broker: {version: %q, username: twoway, passwordFile: %q}\n", version, passwordFile)
}

func TestShippedMosquittoConfigSupportsEveryProfile(t *testing.T) {
	t.Parallel()
	runOnBothMQTTVersions(t, func(t *testing.T, version string) {
		m := startShippedMosquitto(t, "twoway", "native1", "shelly1", "tasmota1", "zigbee2mqtt")
		f := startExternalFixture(t, m, buildBrokerLoginConfig(version, writeFile(t, "password", getToken("twoway")+"\n")))
		for _, profile := range []string{"native", "shelly", "tasmota"} {
			id := profile + "1"
			f.registerDevice(id, `"profile":"`+profile+`"`)
			brokerURL := "mqtt://" + id + ":" + getToken(id) + "@" + m.address
			startProcess(t, nil, gatewayBinary, "sim", "--broker", brokerURL, "--profile", profile, "--prefix", profile)
			f.waitForField("/devices/"+id, "presence", "online")
			f.post("/twoway/"+id, `{"method":"echo","params":[1]}`).assertReply("[1]")
		}

		f.registerDevice("zigbee2mqtt", `"profile":"zigbee2mqtt"`)
		f.registerDevice("bulb", `"profile":"zigbee2mqtt-device","topic":"zigbee2mqtt/bulb"`)
		bridge := connectMQTT(t, m.address, withUsername("zigbee2mqtt"), withPassword(getToken("zigbee2mqtt")))
		bridge.mustSubscribe("zigbee2mqtt/bulb/get", 0)
		bridge.mustSubscribe("zigbee2mqtt/bridge/request/#", 0)
		call := f.postAsync("/twoway/bulb", `{"method":"get"}`)
		bridge.assertMessage("zigbee2mqtt/bulb/get", "{}")
		bridge.publish(newMessage("zigbee2mqtt/bulb", "1"))
		call.wait().assertReply("1")
		bridge.serveCommands(echoPayload)
		f.post("/twoway/zigbee2mqtt", `{"method":"permit_join","params":{"time":5}}`).assertStatus(http.StatusOK, "time", "5")
	})
}

func TestShippedMosquittoACLIsolatesDevices(t *testing.T) {
	t.Parallel()
	m := startShippedMosquitto(t, "twoway", "lamp", "fan")
	f := startExternalFixture(t, m, buildBrokerLoginConfig("auto", writeFile(t, "password", getToken("twoway"))))
	anonymous := tryMQTT(t, m.address)
	if anonymous.connack != nil && anonymous.connack.ReasonCode == 0 {
		t.Error("the broker accepted a client without credentials")
	}
	f.registerDevices("lamp", "fan")
	lamp := f.connectDevice("lamp", 1, withUsername("lamp"), withPassword(getToken("lamp")))
	fan := f.connectAndSubscribe("fan", "#", withUsername("fan"), withPassword(getToken("fan")), withMQTT5)

	call := f.postAsync("/twoway/lamp", `{"method":"set"}`)
	command := lamp.ack(lamp.nextMessage())
	for _, topic := range []string{
		getReplyTopic(command), command.TopicName, "devices/lamp/status", "devices/fan/rpc/request/1",
		"lamp/rpc", "twoway/lamp/rpc", "lamp/online", "cmnd/lamp/Power", "stat/lamp/RESULT", "tele/lamp/LWT",
		"zigbee2mqtt/bulb/set",
	} {
		code := fan.publish(newMessage(topic, `"from the fan"`))
		if code != 0x87 {
			t.Errorf("PUBACK for the fan's message on %s has code %#x, expected 0x87", topic, code)
		}
	}
	lamp.reply(command, `"from the lamp"`)
	call.wait().assertReply(`"from the lamp"`)
	f.assertNoOtherMessage("fan", fan)
}

func TestRejectedBrokerLoginIsReportedAndRecoversWithoutRestart(t *testing.T) {
	t.Parallel()
	runOnBothMQTTVersions(t, func(t *testing.T, version string) {
		m := startShippedMosquitto(t, "twoway")
		passwordFile := writeFile(t, "password", "a-wrong-password")
		f := &brokerFixture{launchGateway(t, buildBrokerLoginConfig(version, passwordFile), "--broker", m.url()), m}
		f.waitUntilUnready("refused the login")
		f.registerDevices("lamp")
		f.post("/twoway/lamp", `{"method":"set"}`).
			assertError(http.StatusServiceUnavailable, "unavailable", "not_sent").assertDetailContains("broker.passwordFile")
		if err := os.WriteFile(passwordFile, []byte(getToken("twoway")+"\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		f.waitUntilReady()
		if strings.Contains(f.getOutput(), "a-wrong-password") {
			t.Error("the password was logged")
		}
	})
}

// An acl_file grants every subscription, so this test needs the dynamic security plugin.
func TestRejectedBrokerSubscriptionAffectsOnlyItsDevices(t *testing.T) {
	t.Parallel()
	const pluginName = "mosquitto_dynamic_security.so"
	var plugins []string
	for _, directory := range []string{"/usr/lib/*", "/usr/lib*", "/usr/local/lib", "/opt/homebrew/lib"} {
		plugins = append(plugins, must(filepath.Glob(filepath.Join(directory, pluginName)))...)
	}
	if len(plugins) == 0 {
		t.Fatalf("the test needs %s, which comes with Mosquitto 2", pluginName)
	}
	runOnBothMQTTVersions(t, func(t *testing.T, version string) {
		rules := writeFile(t, "rules.json", `{
			"defaultACLAccess": {
				"publishClientSend": true, "publishClientReceive": true, "subscribe": false, "unsubscribe": false
			},
			"roles": [{"rolename": "native", "acls": [{"acltype": "subscribePattern", "topic": "devices/#", "allow": true}]}],
			"groups": [{"groupname": "all", "roles": [{"rolename": "native"}]}], "anonymousGroup": "all"}`)
		f := startExternalFixture(t, startMosquitto(t, "plugin "+plugins[0]+"\nplugin_opt_config_file "+rules),
			formatBrokerVersion(version))
		f.registerDevice("shelly", `"profile":"shelly"`)
		f.waitUntilUnready("refused the subscription to")
		f.post("/twoway/shelly", `{"method":"set"}`).
			assertError(http.StatusServiceUnavailable, "unavailable", "not_sent").
			assertDetailContains("twoway/+/rpc with the reason code " + map[string]string{"3.1.1": "0x80", "5": "0x87"}[version])

		f.registerDevices("lamp")
		lamp := connectMQTT(t, f.mqtt)
		lamp.mustSubscribe("devices/lamp/rpc/request/+", 0)
		f.assertNoOtherMessage("lamp", lamp)
		f.delete("/devices/shelly").assertStatus(http.StatusNoContent)
		f.get("/readyz").assertStatus(http.StatusOK)
	})
}

func TestBrokerVersionFallsBackFromMQTT5(t *testing.T) {
	t.Parallel()
	m := startMosquitto(t, "")
	startExternalFixture(t, m, "").waitForOutput(`connected to the broker.* version=5`)

	for name, rejection := range map[string]string{
		"broker rejects MQTT 5":    "\x20\x02\x00\x01",
		"broker closes connection": "",
	} {
		t.Run(name, func(t *testing.T) {
			f := startExternalFixture(t, &mosquitto{address: startMQTT311Proxy(t, m.address, rejection)}, "")
			f.waitForOutput(`connected to the broker.* version=3.1.1`)
			f.assertNoOtherMessage("lamp", f.addDevice("lamp", 1))
		})
	}
}

// startMQTT311Proxy forwards connections to brokerAddress, except that it responds to an MQTT 5 CONNECT with the bytes
// of rejection and closes the connection. The CONNECT must be shorter than 128 bytes.
func startMQTT311Proxy(t *testing.T, brokerAddress, rejection string) (address string) {
	return startTCPServer(t, func(client net.Conn) {
		const versionOffset = 8
		start := make([]byte, 2+128)
		size, err := io.ReadAtLeast(client, start, versionOffset+1)
		if err != nil || start[versionOffset] == 5 {
			_, _ = io.WriteString(client, rejection)
			return
		}
		relayConnection(client, newDialer(brokerAddress, start[:size]...), io.Copy)
	})
}

// createLoopbackCertificate writes a self-signed CA certificate for 127.0.0.1, and its private key.
func createLoopbackCertificate(t *testing.T, name string) (certFile, keyFile string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	write := func(blockType string, der []byte) string {
		return writeFile(t, name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der})))
	}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return write("CERTIFICATE", certificate), write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
}

func TestBrokerConnectionSupportsTLSAndWebSocket(t *testing.T) {
	t.Parallel()
	runOnBothMQTTVersions(t, func(t *testing.T, version string) {
		serverCert, serverKey := createLoopbackCertificate(t, "broker")
		clientCert, clientKey := createLoopbackCertificate(t, "gateway")
		tlsAddress, wsAddress, wssAddress := findFreeAddress(), findFreeAddress(), findFreeAddress()
		certificateConfig := fmt.Sprintf("certfile %s\nkeyfile %s\n", serverCert, serverKey)
		const webSocket = "protocol websockets\nsocket_domain ipv4\n"
		m := startMosquitto(t, formatListenerLine(tlsAddress)+certificateConfig+
			"require_certificate true\ncafile "+clientCert+"\n"+
			formatListenerLine(wsAddress)+webSocket+formatListenerLine(wssAddress)+webSocket+certificateConfig)
		launch := func(url, settings string) *brokerFixture {
			g := launchGateway(t, fmt.Sprintf("broker: {version: %q, url: %q, %s}", version, url, settings))
			g.mqtt = m.address
			return &brokerFixture{g, m}
		}
		large := `{"method":"load","params":"` + strings.Repeat("x", 200_000) + `"}`
		for url, settings := range map[string]string{
			"mqtts://" + tlsAddress:         fmt.Sprintf("ca: %q, cert: %q, key: %q", serverCert, clientCert, clientKey),
			"ws://" + wsAddress:             "qos: 1",
			"wss://" + wssAddress + "/mqtt": fmt.Sprintf("ca: %q", serverCert),
		} {
			f := launch(url, settings)
			f.waitUntilReady()
			lamp := f.addDevice("lamp", 0)
			lamp.serveCommands(echoPayload)
			f.post("/twoway/lamp", large).assertReply(large)
			lamp.close()
			f.stop()
		}
		for _, url := range []string{"mqtts://" + tlsAddress, "wss://" + wssAddress} {
			f := launch(url, fmt.Sprintf("ca: %q", clientCert))
			f.waitUntilUnready("certificate signed by unknown authority")
			f.stop()
		}
	})
}
