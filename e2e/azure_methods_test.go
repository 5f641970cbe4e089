package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/mqttbridge/azure"
	"github.com/twoway/twoway/mqttbridge/azure/azuretest"
)

const (
	echoMethodBody = `{"methodName":"echo","responseTimeoutInSeconds":300,"connectTimeoutInSeconds":0,"payload":null}`
	hubHost        = "hub.example"
)

func getMethodsPath(id string) string { return "/twins/" + id + "/methods?api-version=2021-04-12" }

// createPolicy creates a caller key with SAS and further fields, and returns its connection string.
func (g *gateway) createPolicy(name, fields string) string {
	g.t.Helper()
	definition := fmt.Sprintf(`{"name":%q,"role":"caller","sas":true%s}`, name, fields)
	return g.post("/keys", definition).assertStatus(http.StatusCreated, "sas", "true").getField("connectionString")
}

func parsePolicy(connectionString string) (name string, key []byte) {
	_, fields, _ := strings.Cut(connectionString, ";SharedAccessKeyName=")
	name, encodedKey, _ := strings.Cut(fields, ";SharedAccessKey=")
	return name, must(base64.StdEncoding.DecodeString(encodedKey))
}

func signPolicyToken(connectionString string) string {
	name, key := parsePolicy(connectionString)
	return azuretest.SignToken(hubHost, name, key, time.Now().Add(time.Hour))
}

func (g *gateway) invokeWithToken(id, token string) *apiResponse {
	return g.post(getMethodsPath(id), echoMethodBody, "Authorization", token)
}

// assertHubError checks the status, the hub's error code, the delivery and a part of the message.
func (r *apiResponse) assertHubError(errorCode int, delivery, message string) {
	r.t.Helper()
	r.assertStatus(errorCode/1000, "Message.@fromstr.errorCode", fmt.Sprint(errorCode),
		"Message.@fromstr.info.delivery", delivery, "Message.@fromstr.trackingId", r.getTransactionID())
	if !strings.Contains(gjson.Get(r.getField("Message"), "message").Str, message) {
		r.t.Fatalf("the message does not contain %q: %s", message, r.body)
	}
}

func TestDirectMethodReachesANativeDevice(t *testing.T) {
	t.Parallel()
	runOnEveryTopology(t, "", func(t *testing.T, f *brokerFixture) {
		lamp := f.addDevice("lamp", 1)
		f.waitForField("/devices/lamp", "online", "true")
		call := f.postAsync(getMethodsPath("lamp"),
			`{"methodName":"set","payload":{"level":1.50},"connectTimeoutInSeconds":60,"extra":1}`)
		command := lamp.nextCommand("set")
		if params := gjson.GetBytes(command.Payload, "params").Raw; params != `{"level":1.50}` {
			t.Errorf("the params are %s, expected the payload unchanged", params)
		}
		lamp.reply(command, `{"level":1.50}`)
		call.wait().assertReply(`{"status":200,"payload":{"level":1.50}}`)

		for _, isReplay := range []bool{false, true} {
			call = f.postAsync(getMethodsPath("lamp"), `{"methodName":"fail"}`, idempotencyKeyHeader, "once")
			if !isReplay {
				lamp.reply(lamp.nextCommand("fail"), `{"error":"jammed"}`)
			}
			call.wait().assertReply(`{"status":500,"payload":{"error":"jammed"}}`)
		}
	})
}

func TestDirectMethodErrorsHaveTheFormatOfAHub(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "sizes: {body: 1000}")
	g.registerDevices("asleep")
	for body, message := range map[string]string{
		``:                 "empty",
		`{"payload":1}`:    "methodName is required",
		`{"methodName":1}`: "methodName must be a string",
		`{"methodName":"m","responseTimeoutInSeconds":301}`: "responseTimeoutInSeconds must be",
		`{"methodName":"m","connectTimeoutInSeconds":-1}`:   "connectTimeoutInSeconds must be",
	} {
		g.post(getMethodsPath("asleep"), body).assertHubError(400004, "not_sent", message)
	}
	g.post(getMethodsPath("asleep"), strings.Repeat(" ", 1001)).assertHubError(413001, "not_sent", "sizes.body")
	g.post(getMethodsPath("absent"), echoMethodBody).assertHubError(404001, "not_sent", "absent")
	g.post(getMethodsPath("asleep"), echoMethodBody).assertHubError(404103, "not_sent", "never connected")
	g.post("/twins/asleep/modules/m/methods", echoMethodBody).assertHubError(404000, "not_sent", "modules")
	g.withAPIKey("").post(getMethodsPath("asleep"), echoMethodBody).assertHubError(401002, "not_sent", "Authorization")

	g.addDevice("mute", 0)
	waitUntil(t, "a command is sent, and times out", func() bool {
		response := g.post(getMethodsPath("mute"), `{"methodName":"m","timeoutInSeconds":0.2}`)
		return response.status == http.StatusGatewayTimeout && strings.Contains(response.body, "no reply within 200ms")
	})
	limited := g.withNewKey(`{"name":"limited","role":"caller","rate":0.001}`)
	g.addDevice("lamp", 0).serveCommands(echoPayload)
	limited.post(getMethodsPath("lamp"), echoMethodBody).assertStatus(http.StatusOK)
	limited.post(getMethodsPath("lamp"), echoMethodBody).assertHubError(429001, "not_sent", "rate")
}

func TestPolicyTokenHasTheRightsOfItsKey(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.addDevice("lamp", 0).serveCommands(echoPayload)
	g.registerDevices("door")
	policy := g.createPolicy("service", `,"devices":["lamp"]`)
	if expected := "HostName=127.0.0.1;SharedAccessKeyName=service;"; !strings.HasPrefix(policy, expected) {
		t.Fatalf("the connection string is %q, expected the prefix %q", policy, expected)
	}
	token := signPolicyToken(policy)
	id := g.invokeWithToken("lamp", token).assertStatus(http.StatusOK, "status", "200").getTransactionID()
	g.get("/calls/"+id).assertStatus(http.StatusOK, "key", "service")
	g.invokeWithToken("door", token).assertHubError(401003, "not_sent", "door")
	g.get("/devices", "Authorization", token).assertStatus(http.StatusUnauthorized)

	g.createPolicy("other", "")
	g.withNewKey(`{"name":"plain","role":"caller"}`)
	_, key := parsePolicy(policy)
	later := time.Now().Add(time.Hour)
	for forged, message := range map[string]string{
		azuretest.SignToken(hubHost, "service", []byte("a guess"), later):        "not signed",
		azuretest.SignToken(hubHost, "other", key, later):                        "not signed",
		azuretest.SignToken(hubHost, "plain", key, later):                        "not signed",
		azuretest.SignToken(hubHost, "admin", nil, later):                        "not signed",
		azuretest.SignToken(hubHost, "", key, later):                             "no skn",
		azuretest.SignToken(hubHost+"/devices/door", "service", key, later):      "does not cover",
		azuretest.SignToken(hubHost, "service", key, time.Now().Add(-time.Hour)): "expired",
		strings.Replace(token, "&se=", "&se=1", 1):                               "not signed",
		azure.TokenPrefix + "sr=" + hubHost:                                      "has no sig",
	} {
		g.invokeWithToken("lamp", forged).assertHubError(401002, "not_sent", message)
	}
	// A token that has been accepted is still checked for each request.
	forLamp := azuretest.SignToken(hubHost+"/devices/lamp", "service", key, later)
	g.invokeWithToken("lamp", forLamp).assertStatus(http.StatusOK)
	g.invokeWithToken("door", forLamp).assertHubError(401002, "not_sent", "does not cover")
	var shortLived string
	waitUntil(t, "a short-lived token is accepted", func() bool {
		shortLived = azuretest.SignToken(hubHost, "service", key, time.Now().Add(time.Second))
		return g.invokeWithToken("lamp", shortLived).status == http.StatusOK
	})
	waitUntil(t, "that token expires", func() bool {
		return g.invokeWithToken("lamp", shortLived).status == http.StatusUnauthorized
	})

	g.patch("/keys/service", `{"methods":["get*"]}`).assertStatus(http.StatusOK, "connectionString", "")
	g.invokeWithToken("lamp", token).assertHubError(401003, "not_sent", "echo")

	g.patch("/keys/plain", `{"sas":true}`).assertStatus(http.StatusBadRequest).assertDetailContains("sas")
	g.post("/keys", `{"name":"a;b","role":"caller","sas":true}`).assertStatus(http.StatusBadRequest).
		assertDetailContains("name")
}

func TestPolicyTokenEndsWithItsSecret(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "")
	admin, other := c.nodes[0], c.nodes[1]
	admin.addDevice("lamp", 0).serveCommands(echoPayload)
	waitForStatus := func(token string, status int) {
		t.Helper()
		waitUntil(t, fmt.Sprint("the token gets status ", status), func() bool {
			return other.invokeWithToken("lamp", token).status == status
		})
	}
	rotate := func(body string) string {
		rotated := admin.post("/keys/service/rotate", body).assertStatus(http.StatusOK)
		return signPolicyToken(rotated.getField("connectionString"))
	}
	first := signPolicyToken(admin.createPolicy("service", ""))
	second := rotate(`{"grace":"1h"}`)
	waitForStatus(second, http.StatusOK)
	other.invokeWithToken("lamp", first).assertStatus(http.StatusOK)

	third := rotate(`{"grace":"200ms"}`)
	waitForStatus(first, http.StatusUnauthorized)
	waitForStatus(second, http.StatusUnauthorized)
	waitForStatus(third, http.StatusOK)

	waitUntil(t, "the key has an expiry", func() bool {
		expiry := time.Now().Add(500 * time.Millisecond).Format(time.RFC3339Nano)
		return admin.patch("/keys/service", fmt.Sprintf(`{"expiresAt":%q}`, expiry)).status == http.StatusOK
	})
	waitForStatus(third, http.StatusUnauthorized)
	other.invokeWithToken("lamp", third).assertHubError(401002, "not_sent", "API key expired")
	admin.patch("/keys/service", `{"expiresAt":null}`).assertStatus(http.StatusOK)
	waitForStatus(third, http.StatusOK)

	admin.registerDevices("asleep")
	other.waitForField("/devices/asleep", "id", "asleep")
	waiting := other.postAsync(getMethodsPath("asleep"), `{"methodName":"m","connectTimeoutInSeconds":300}`,
		"Authorization", third)
	other.waitForField("/devices/asleep", "waiting", "1")
	admin.delete("/keys/service").assertStatus(http.StatusNoContent)
	waiting.wait().assertHubError(401002, "not_sent", "deleted")
	waitForStatus(third, http.StatusUnauthorized)
}

func TestShutdownIsNotRetriedForASentDirectMethod(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "shutdownGrace: 200ms")
	lamp := g.addDevice("lamp", 0)
	g.registerDevices("asleep")
	sent := g.postAsync(getMethodsPath("lamp"), echoMethodBody)
	lamp.nextCommand("echo")
	unsent := g.postAsync(getMethodsPath("asleep"), `{"methodName":"m","connectTimeoutInSeconds":300}`)
	g.waitForField("/status", "waiting", "1")
	g.signal(syscall.SIGTERM)
	unsent.wait().assertHubError(503001, "not_sent", "shutting down")
	sent.wait().assertHubError(504101, "sent", "shutting down")
	g.waitForExit()
}
