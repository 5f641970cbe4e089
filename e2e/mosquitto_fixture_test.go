package e2e

import (
	"fmt"
	"net"
	"net/http"
	osuser "os/user"
	"strings"
	"testing"
)

// A mosquitto is a running broker. It has no persistence.
type mosquitto struct {
	*process
	address    string // host:port
	configFile string
}

// startMosquitto runs a broker that allows anonymous clients. config holds extra lines of mosquitto.conf.
func startMosquitto(t testing.TB, config string) *mosquitto {
	t.Helper()
	address := findFreeAddress()
	return runMosquitto(t, address, formatListenerLine(address)+"allow_anonymous true\nset_tcp_nodelay true\n"+config)
}

// runMosquitto takes a complete config, which must have a listener on address.
func runMosquitto(t testing.TB, address, config string) *mosquitto {
	t.Helper()
	// When started as root, Mosquitto would switch to a user that cannot read the test's files.
	config = "user " + must(osuser.Current()).Username + "\n" + config + "\n"
	m := &mosquitto{address: address, configFile: writeFile(t, "mosquitto.conf", config)}
	m.launch(t)
	return m
}

func formatListenerLine(address string) string {
	host, port, _ := net.SplitHostPort(address)
	return fmt.Sprintf("listener %s %s\n", port, host)
}

func (m *mosquitto) launch(t testing.TB) {
	t.Helper()
	m.process = startProcess(t, nil, findProgram(t, "mosquitto"), "-c", m.configFile)
	m.waitForOutput(`mosquitto version \S+ running`)
}

// restart starts a killed broker on the same port.
func (m *mosquitto) restart() { m.launch(m.t) }

func (m *mosquitto) url() string { return "mqtt://" + m.address }

// A brokerFixture is a gateway and the broker that its devices use. gateway.mqtt is that broker's address.
type brokerFixture struct {
	*gateway
	broker *mosquitto // nil for the bundled broker
}

// startExternalFixture runs a gateway whose only broker is m.
func startExternalFixture(t testing.TB, m *mosquitto, config string, args ...string) *brokerFixture {
	t.Helper()
	g := launchGateway(t, config, append([]string{"--broker", m.url()}, args...)...).waitUntilReady()
	g.mqtt = m.address
	return &brokerFixture{g, m}
}

func formatBrokerVersion(version string) string {
	return fmt.Sprintf("broker: {version: %q}\n", version)
}

// runOnBothMQTTVersions runs a test for each MQTT version that the gateway can use with an external broker.
func runOnBothMQTTVersions(t *testing.T, test func(t *testing.T, version string)) {
	for _, version := range []string{"3.1.1", "5"} {
		t.Run("Mosquitto on "+version, func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

// runOnMosquitto runs a test on Mosquitto with each MQTT version. config is the gateway's configuration.
func runOnMosquitto(t *testing.T, config string, test func(*testing.T, *brokerFixture)) {
	runOnBothMQTTVersions(t, func(t *testing.T, version string) {
		test(t, startExternalFixture(t, startMosquitto(t, ""), formatBrokerVersion(version)+config))
	})
}

// runOnEveryBroker runs a test on Mosquitto, and on the bundled broker with one node and with two.
func runOnEveryBroker(t *testing.T, config string, test func(*testing.T, *brokerFixture)) {
	runOnNodeAndCluster(t, config, test)
	runOnMosquitto(t, config, test)
}

// registerDevice registers a device. fields holds extra JSON members.
func (f *brokerFixture) registerDevice(id, fields string) {
	f.t.Helper()
	f.post("/devices", fmt.Sprintf(`{"id":%q,"token":%q,%s}`, id, getToken(id), fields)).assertStatus(http.StatusOK)
}

// connectAndSubscribe connects a registered device and subscribes it to filter.
func (f *brokerFixture) connectAndSubscribe(id, filter string, options ...connectOption) *mqttClient {
	f.t.Helper()
	c := connectMQTT(f.t, f.mqtt, append([]connectOption{withUsername(getToken(id))}, options...)...)
	c.mustSubscribe(filter, 1)
	return c
}

// addDeviceWithProfile registers a device with a profile and connects it.
func (f *brokerFixture) addDeviceWithProfile(id, profile, filter string, options ...connectOption) *mqttClient {
	f.t.Helper()
	f.registerDevice(id, fmt.Sprintf(`"profile":%q`, profile))
	return f.connectAndSubscribe(id, filter, options...)
}

// assertNoOtherMessage checks that no command is pending for a native or ThingsBoard device: its next message
// must be a marker command.
func (f *brokerFixture) assertNoOtherMessage(id string, device *mqttClient) {
	f.t.Helper()
	call := f.postAsync("/twoway/"+id, `{"method":"marker"}`)
	command := device.ack(device.nextMessage())
	if string(command.Payload) != `{"method":"marker","params":null}` {
		f.t.Fatalf("%s received the unexpected command %.500s", id, command.Payload)
	}
	device.reply(command, `"marked"`)
	call.wait().assertReply(`"marked"`)
}

// waitUntilUnready waits until /readyz responds with 503 and a detail that contains text.
func (f *brokerFixture) waitUntilUnready(text string) {
	f.t.Helper()
	waitUntil(f.t, "/readyz reports "+text, func() bool {
		readiness := f.get("/readyz")
		return readiness.status == http.StatusServiceUnavailable && strings.Contains(readiness.getField("detail"), text)
	})
}

// startBundledFixture runs a gateway with its bundled broker.
func startBundledFixture(t *testing.T, config string) *brokerFixture {
	t.Helper()
	return &brokerFixture{gateway: startGateway(t, config)}
}
