package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func runOnOneAndTwoNodes(t *testing.T, config string, test func(g *gateway)) {
	runOnNodeAndCluster(t, config, func(_ *testing.T, f *brokerFixture) { test(f.gateway) })
}

const waitForDeviceBody = `{"method":"unlock","waitForDevice":true,"timeout":"5m"}`

func TestKeyDeletionWithdrawsItsUnsentCommands(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		g.registerDevices("door")
		const definition = `{"name":"app","role":"caller"}`
		app := g.withNewKey(definition)
		stored := app.post("/twoway/door", `{"method":"unlock","persistent":true}`).assertStatus(http.StatusAccepted)
		call := app.postAsync("/twoway/door", waitForDeviceBody)
		keyed := app.postAsync("/twoway/door", waitForDeviceBody, "Idempotency-Key", "unlock-1")
		batch := app.postAsync("/batch", `{"device":"door",`+waitForDeviceBody[1:])
		g.waitForField("/status", "waiting", "3")

		g.delete("/keys/app").assertStatus(http.StatusNoContent)
		g.withNewKey(definition)
		g.get(stored.header.Get("Location")).assertStatus(http.StatusOK, "state", "cancelled", "delivery", "not_sent")
		call.wait().assertError(http.StatusUnauthorized, "unauthorized", "not_sent")
		keyed.wait().assertError(http.StatusUnauthorized, "unauthorized", "not_sent")
		batch.wait().
			assertLines("delivery", map[string]int{"not_sent": 1}, `{"total":1,"succeeded":0,"failed":1,"skipped":0}`)
		g.assertRoundTrip("door", g.connectDevice("door", 1))
	})
}

func TestKeyDeletionEndsItsSentCallsWithoutTheReply(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		safe := g.addDevice("safe", 0)
		app := g.withNewKey(`{"name":"app","role":"caller"}`)
		withReply := app.postAsync("/twoway/safe", newSlowCallBody("getSecret"))
		command := safe.nextMessage()
		withoutReply := app.postAsync("/twoway/safe", newSlowCallBody("getSecret"))
		secondCommand := safe.nextMessage()

		g.delete("/keys/app").assertStatus(http.StatusNoContent)
		safe.reply(command, `"secret"`)
		withReply.wait().assertStatus(http.StatusUnauthorized, "reply", "")
		withoutReply.wait().assertError(http.StatusUnauthorized, "unauthorized", "sent")
		safe.reply(secondCommand, `1`)
	})
}

func TestRequestWhoseBodyArrivesAfterKeyDeletionHasNoEffect(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	door := g.addDevice("door", 1)
	operator := g.withNewKey(`{"name":"operator","role":"admin"}`)
	bodies := map[string]string{
		"/twoway/door": `{"method":"unlock","timeout":"1s"}`,
		"/keys":        `{"name":"spare","role":"admin"}`,
	}
	sockets := map[string]net.Conn{}
	for path, body := range bodies {
		const format = "POST %s HTTP/1.1\r\nHost: x\r\nConnection: close\r\nAuthorization: Bearer %s\r\n" +
			"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n"
		sockets[path] = dialAndWrite(t, g.url, fmt.Sprintf(format, path, operator.key, len(body)))
		must(io.ReadFull(sockets[path], make([]byte, len("HTTP/1.1 100 Continue\r\n\r\n"))))
	}
	g.delete("/keys/operator").assertStatus(http.StatusNoContent)
	for path, body := range bodies {
		must(io.WriteString(sockets[path], body))
		response := readUntilClosed(t, sockets[path])
		if !strings.HasPrefix(response, "HTTP/1.1 401") {
			t.Errorf("%s responded %q, expected 401", path, response)
		}
	}
	g.get("/keys").assertStatus(http.StatusOK, "keys.#", "1")
	g.assertRoundTrip("door", door)
}

func TestNodePartitionedFromPostgresClosesConnectionsAfterARevocation(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	proxy := c.postgres.Proxy()
	healthy := c.launchNode("", "--mqtt", "127.0.0.1:0")
	partitioned := c.launchNode("", "--mqtt", "127.0.0.1:0", "--database", proxy.URL())
	c.waitUntilReady()
	partitioned.registerDevices("sleeper")
	app := partitioned.withNewKey(`{"name":"app","role":"caller"}`)
	application := app.connectApplication("devices/#")
	device := partitioned.addDevice("door", 1)
	call := app.postAsync("/twoway/sleeper", waitForDeviceBody)
	partitioned.waitForField("/status", "waiting", "1")

	proxy.DropTraffic()
	healthy.delete("/keys/app").assertStatus(http.StatusNoContent)
	application.waitUntilClosed()
	device.waitUntilClosed()
	call.wait().assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")

	proxy.Restore()
	partitioned.waitUntilReady()
	waitUntil(t, "the node accepts keys again", func() bool {
		return partitioned.post("/twoway/door", `{"method":"m"}`).status == http.StatusConflict
	})
	app.get("/status").assertStatus(http.StatusUnauthorized)
	partitioned.assertRoundTrip("door", partitioned.connectDevice("door", 1))
}

func TestDeviceWithItsOwnTokenLeavesItsGateway(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.post("/devices", `{"id":"hub","token":"hub-token","gateway":true,"profile":"thingsboard"}`).
		assertStatus(http.StatusOK)
	hub := connectMQTT(t, g.mqtt, withUsername("hub-token"), withMQTT5)
	newConnectMessage := func() *packets.Packet { return newMessage("v1/gateway/connect", `{"device":"door-1"}`) }
	hub.assertPuback(newConnectMessage(), 0)
	g.get("/devices/door-1").assertStatus(http.StatusOK, "via", "hub")

	g.post("/devices", `{"id":"door-1","token":"door-token"}`).assertStatus(http.StatusOK)
	g.get("/devices/door-1").assertStatus(http.StatusOK, "via", "", "online", "false")
	hub.assertPuback(newConnectMessage(), packets.ErrNotAuthorized.Code)
	g.patch("/devices/door-1", `{"token":"another-token","via":"hub"}`).assertStatus(http.StatusOK, "via", "hub")
}
