package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

const (
	provisionRequestTopic  = "/provision/request"
	provisionResponseTopic = "/provision/response"
)

// formatProvisioningRequest uses g's key as the secret. members are further JSON members, and may be empty.
func (g *gateway) formatProvisioningRequest(keyName, members string) string {
	request := fmt.Sprintf(`{"provisionDeviceKey":%q,"provisionDeviceSecret":%q,%s`, keyName, g.key, members)
	return strings.TrimSuffix(request, ",") + "}"
}

func (g *gateway) provision(keyName, members string) *apiResponse {
	return g.withAPIKey("").post("/api/v1/provision", g.formatProvisioningRequest(keyName, members))
}

// provision publishes request at QoS 0, and returns the response.
func (c *mqttClient) provision(request string) gjson.Result {
	c.t.Helper()
	c.publishQoS0(newMessage(provisionRequestTopic, request))
	return c.nextProvisioningResponse()
}

func (c *mqttClient) nextProvisioningResponse() gjson.Result {
	c.t.Helper()
	response := c.nextMessage()
	if response.TopicName != provisionResponseTopic {
		c.t.Fatalf("the response has the topic %q", response.TopicName)
	}
	return gjson.ParseBytes(response.Payload)
}

func TestDeviceProvisionedOverMQTTGetsTheKeysLabelsAndServesCalls(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	factory := g.withNewKey(factoryKeyDefinition)
	for i, c := range []struct {
		address string
		options []connectOption
	}{
		{g.mqtt, []connectOption{withUsername("provision")}},
		{g.mqtt, []connectOption{withClientID("provision"), withMQTT5}},
		{g.startWebSocketTunnel(nil), []connectOption{withUsername("provision"), withPassword("any")}},
	} {
		id := fmt.Sprint("lock-", i)
		client := connectMQTT(t, c.address, c.options...)
		client.mustSubscribe(provisionResponseTopic, 1)
		request := factory.formatProvisioningRequest("factory", fmt.Sprintf(`"deviceName":" %s "`, id))
		client.assertPuback(newMessage(provisionRequestTopic, request), 0)
		response := client.nextProvisioningResponse()
		if response.Get("[status,credentialsType]").Raw != `["SUCCESS","ACCESS_TOKEN"]` {
			t.Fatalf("the response is %s", response)
		}
		repeated := client.provision(request)
		if repeated.Get("status").String() != "FAILURE" || repeated.Get("credentialsValue").Exists() {
			t.Errorf("the response to a repeat is %s", repeated)
		}
		client.disconnect()

		device := connectMQTT(t, g.mqtt, withUsername(response.Get("credentialsValue").String()))
		device.mustSubscribe("v1/devices/me/rpc/request/+", 1)
		g.assertRoundTrip(id, device)
		g.get("/devices/"+id).assertStatus(http.StatusOK, "labels", `{"site":"north"}`)
	}
}

func TestMosquittoClientProvisionsAtQoS2(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	request := g.withNewKey(factoryKeyDefinition).formatProvisioningRequest("factory", `"deviceName":"lock-1"`)
	host, port, _ := net.SplitHostPort(g.mqtt)
	client := startProcess(t, nil, findProgram(t, "mosquitto_pub"),
		"-h", host, "-p", port, "-u", "provision", "-q", "2", "-t", provisionRequestTopic, "-m", request)
	if code := client.waitForExit(); code != 0 {
		t.Fatalf("mosquitto_pub exited with %d", code)
	}
	g.get("/devices/lock-1").assertStatus(http.StatusOK)
}

func TestProvisioningAcceptsEachKindOfCredentials(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	factory := g.withNewKey(`{"name":"factory","role":"provisioner"}`)
	const basic = `"credentialsType":"MQTT_BASIC",`
	for i, c := range []struct {
		members, expected string
		login             []connectOption
	}{
		{`"credentialsType":"ACCESS_TOKEN","token":"own"`, "own", []connectOption{withUsername("own")}},
		{
			basic + `"username":"u","password":"p","clientId":"c"`, `{"clientId":"c","userName":"u","password":"p"}`,
			[]connectOption{withUsername("u"), withPassword("p"), withClientID("c")},
		},
		{
			basic + `"username":"u2","password":null,"clientId":null`, `{"clientId":null,"userName":"u2","password":null}`,
			[]connectOption{withUsername("u2")},
		},
		{
			basic + `"clientId":"c3"`, `{"clientId":"c3","userName":null,"password":null}`,
			[]connectOption{withClientID("c3")},
		},
	} {
		id := fmt.Sprint("lock-", i)
		factory.provision("factory", fmt.Sprintf(`"deviceName":%q,%s`, id, c.members)).
			assertStatus(http.StatusOK, "status", "SUCCESS", "credentialsValue", c.expected)
		connectMQTT(t, g.mqtt, c.login...).mustSubscribe("v1/devices/me/rpc/request/+", 1)
		g.waitForField("/devices/"+id, "online", "true")
	}
	factory.provision("factory", `"gateway":true`).assertStatus(http.StatusOK, "status", "SUCCESS")
	if id := g.get("/devices").getField("devices.#(gateway==true).id"); len(id) != 20 {
		t.Errorf("the unnamed gateway has the id %q, expected 20 characters", id)
	}
}

func TestProvisioningRejectionsAreAuditedWithoutSecrets(t *testing.T) {
	t.Parallel()
	auditPath := filepath.Join(t.TempDir(), "audit.log")
	g := startGateway(t, fmt.Sprintf("audit: {file: %q}\nlog: {level: debug}", auditPath))
	device := g.addDevice("lock-old", 1)
	factory := g.withNewKey(factoryKeyDefinition)
	revoked := g.withNewKey(`{"name":"revoked","role":"provisioner"}`)
	g.delete("/keys/revoked").assertStatus(http.StatusNoContent)
	const newName = `"deviceName":"lock-new"`
	for _, c := range []struct {
		key                               *gateway
		keyName, members, status, message string
	}{
		{factory, "other", newName, "NOT_FOUND", "provisioner key"},
		{g.withAPIKey("factory"), factory.key, newName, "NOT_FOUND", "provisioner key"},
		{g, "admin", newName, "NOT_FOUND", "provisioner key"},
		{revoked, "revoked", newName, "NOT_FOUND", "provisioner key"},
		{factory, "factory", `"deviceName":"lock-old","token":"chosen-token"`, "FAILURE", "exists"},
		{factory, "factory", newName + `,"token":"token-of-lock-old"`, "FAILURE", "another device"},
		{factory, "factory", `"deviceName":"pump-1"`, "FAILURE", "pump-1"},
		{factory, "factory", newName + `,"gateway":true`, "FAILURE", "gateway"},
		{factory, "factory", `"deviceName":"  "`, "FAILURE", "deviceName"},
		{factory, "factory", `"deviceName":"lock-a/b"`, "FAILURE", "deviceName"},
		{factory, "factory", newName + `,"credentialsType":"X509_CERTIFICATE"`, "FAILURE", "autoRegister"},
	} {
		response := c.key.provision(c.keyName, c.members).assertStatus(http.StatusOK, "status", c.status)
		if !strings.Contains(response.getField("errorMsg"), c.message) {
			t.Errorf("the response to %s is %s, expected %q in errorMsg", c.members, response.body, c.message)
		}
	}
	for _, body := range []string{"", "{", "{}", factory.formatProvisioningRequest("factory", `"gateway":1`)} {
		g.post("/api/v1/provision", body).assertStatus(http.StatusBadRequest, "status", "FAILURE")
	}
	g.get("/devices").assertStatus(http.StatusOK, "devices.#", "1")
	g.assertRoundTrip("lock-old", device)
	token := factory.provision("factory", newName).assertStatus(http.StatusOK).getField("credentialsValue")
	g.waitForMetrics(`twoway_enrollments_total{by="provisioning",result="created"}`, "1",
		`twoway_enrollments_total{by="provisioning",result="rejected"}`, "8")

	g.stop()
	auditLog := string(must(os.ReadFile(auditPath)))
	for _, entry := range []string{
		`#(msg=="device enrolled")#|#(device=="lock-new").key`, `#(msg=="enrollment rejected")#|#(device=="lock-old").key`,
	} {
		if key := gjson.Get(auditLog, ".."+entry).String(); key != "factory" {
			t.Errorf("%s is %q in the audit log:\n%s", entry, key, auditLog)
		}
	}
	for _, secret := range []string{factory.key, revoked.key, adminKey, token, "chosen-token", "token-of-lock-old"} {
		if strings.Contains(auditLog+g.getOutput(), secret) {
			t.Errorf("a log has the secret %q", secret)
		}
	}
}

func TestProvisioningIsRateLimitedForEachKey(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "enrollment: {rate: 0.001}")
	first := g.withNewKey(`{"name":"first","role":"provisioner"}`)
	second := g.withNewKey(`{"name":"second","role":"provisioner"}`)
	g.provision("first", "").assertStatus(http.StatusOK, "status", "NOT_FOUND")
	g.provision("first", "").assertStatus(http.StatusTooManyRequests, "status", "FAILURE")
	first.provision("first", "").assertStatus(http.StatusOK, "status", "SUCCESS")
	limited := first.provision("first", "").assertStatus(http.StatusTooManyRequests, "status", "FAILURE")
	if limited.header.Get("Retry-After") == "" {
		t.Error("the 429 has no Retry-After")
	}
	client := connectMQTT(t, g.mqtt, withUsername("provision"))
	response := client.provision(first.formatProvisioningRequest("first", ""))
	if !strings.Contains(response.Get("errorMsg").String(), "enrollment.rate") {
		t.Errorf("the response over MQTT is %s", response)
	}
	second.provision("second", "").assertStatus(http.StatusOK, "status", "SUCCESS")
	g.get("/devices").assertStatus(http.StatusOK, "devices.#", "2")
}

func TestProvisioningConnectionCanDoNothingElse(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "enrollment: {connectionTimeout: 1h}")
	factory := g.withNewKey(factoryKeyDefinition)
	application := g.connectApplication("#")
	connect := func(options ...connectOption) *mqttClient {
		return connectMQTT(t, g.mqtt, append(options, withUsername("provision"), withClientID("shared"), withMQTT5)...)
	}
	otherClient := connect(withWill("devices/lock-1/status", "offline", true))
	otherClient.mustSubscribe(provisionResponseTopic, 0)
	for _, filter := range []string{"#", "/provision/#", provisionRequestTopic, "v1/devices/me/rpc/request/+"} {
		otherClient.assertSuback(filter, packets.ErrNotAuthorized.Code)
	}
	response := connect().provision(factory.formatProvisioningRequest("factory", `"deviceName":"lock-1"`))
	if response.Get("status").String() != "SUCCESS" {
		t.Fatalf("the response is %s", response)
	}
	otherClient.publishQoS0(newMessage("devices/lock-1/telemetry", "1"))
	otherClient.assertDisconnect(packets.ErrNotAuthorized.Code)
	if len(otherClient.messages) > 0 {
		t.Errorf("another connection received %s", (<-otherClient.messages).Payload)
	}
	application.assertPuback(newMessage("marker", "1"), 0)
	application.assertMessage("marker", "1")

	oversized := connect()
	oversized.publishQoS0(newMessage(provisionRequestTopic, strings.Repeat(" ", 17<<10)))
	oversized.waitUntilClosed()
	flooding := connect()
	for range 100 {
		flooding.send(newPacket(packets.Pingreq), (*packets.Packet).PingreqEncode)
	}
	flooding.waitUntilClosed()

	g.registerDevices("sensor") // valid credentials take precedence over the client id
	g.assertRoundTrip("sensor", g.connectDevice("sensor", 1, withClientID("provision")))
}

func TestProvisioningConnectionsAreBoundedInTimeAndCount(t *testing.T) {
	t.Parallel()
	brief := startGateway(t, "enrollment: {connectionTimeout: 100ms}")
	tryMQTT(t, brief.mqtt, withUsername("provision")).waitUntilClosed()

	const maxCount = 8
	g := startGateway(t, fmt.Sprintf("maxStrangers: %d\nenrollment: {connectionTimeout: 1h}", maxCount))
	var clients []*mqttClient
	for range 3 * maxCount {
		clients = append(clients, tryMQTT(t, g.mqtt, withUsername("provision")))
	}
	waitUntil(t, "the connections beyond maxStrangers are closed", func() bool {
		openCount := 0
		for _, client := range clients {
			select {
			case <-client.closed:
			default:
				openCount++
			}
		}
		return openCount <= maxCount
	})
	g.assertRoundTrip("sensor", g.addDevice("sensor", 1))
}
