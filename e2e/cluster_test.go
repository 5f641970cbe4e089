package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestClusterForwardsCallsBetweenAllNodes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "")
	for i, owner := range c.nodes {
		id := fmt.Sprint("lamp-", i)
		c.nodes[(i+1)%3].registerDevices(id)
		owner.connectDevice(id, 1).serveCommands(echoPayload)
		for _, g := range c.nodes {
			const command = `{"method":"set","params":{"n":123456789012345678,"text":"<ü>"}}`
			g.post("/twoway/"+id, command).assertReply(command)
			g.post("/oneway/"+id, command).assertStatus(http.StatusAccepted, "delivery", "acknowledged")
			g.get("/devices/"+id).assertStatus(http.StatusOK, "online", "true", "protocol", "MQTT 3.1.1")
			g.get("/devices?online=true").assertStatus(http.StatusOK, "devices.#", fmt.Sprint(i+1))
			g.get("/status").assertStatus(http.StatusOK, "devicesOnline", fmt.Sprint(i+1), "nodes.#.node", `["n0","n1","n2"]`)
		}
	}
	c.nodes[0].post("/twoway/nobody", newSlowCallBody("get")).
		assertError(http.StatusNotFound, "unknown_device", "not_sent")
}

func TestClusterReportsOfflineReasonOnEveryNode(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t, 3, "").getThreeNodes()
	a.registerDevices("lamp")
	assertOfflineDetail := func(substrings ...string) {
		t.Helper()
		for _, g := range []*gateway{a, b, c} {
			g.waitForFieldContaining("/devices/lamp", "detail", substrings[0])
			waitUntil(t, "a call's error contains "+substrings[0], func() bool {
				return strings.Contains(g.post("/twoway/lamp", newSlowCallBody("get")).body, substrings[0])
			})
			g.post("/twoway/lamp", newSlowCallBody("get")).
				assertError(http.StatusConflict, "device_offline", "not_sent").assertDetailContains(substrings...)
		}
	}
	assertOfflineDetail("never connected")
	lamp := connectMQTT(t, b.mqtt, withUsername(getToken("lamp")))
	lamp.mustSubscribe("devices/lamp/config", 1)
	assertOfflineDetail("connected but not subscribed", "devices/lamp/config")
	lamp.disconnect()
	assertOfflineDetail("disconnected at", "DISCONNECT")

	call := a.postAsync("/twoway/lamp", `{"method":"wake","waitForDevice":true,"timeout":"1m"}`)
	b.waitForField("/devices/lamp", "waiting", "1")
	lamp = c.connectDevice("lamp", 1)
	lamp.reply(lamp.ack(lamp.nextCommand("wake")), "1")
	call.wait().assertReply("1")
}

func TestClusterEnforcesDeviceLimitAndOrder(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "limits: {device: 1}")
	door := c.nodes[1].addDevice("door", 1)
	release := c.nodes[0].holdPermit("door", door)
	var calls []*pendingResponse
	for i := range 6 {
		g := c.nodes[i%3]
		g.post("/twoway/door", `{"method":"now","wait":0}`).assertError(http.StatusTooManyRequests, "device_busy", "not_sent")
		calls = append(calls, g.postAsync("/twoway/door", newSlowCallBody(fmt.Sprint("m", i))))
		g.waitForField("/devices/door", "[inFlight,waiting]", fmt.Sprintf("[1,%d]", i+1))
	}
	calls[2].disconnect()
	c.nodes[0].waitForField("/devices/door", "waiting", "5")
	release()
	for _, i := range []int{0, 1, 3, 4, 5} {
		command := door.ack(door.nextCommand(fmt.Sprint("m", i)))
		c.nodes[2].get("/devices/door").assertStatus(http.StatusOK, "inFlight", "1")
		door.reply(command, fmt.Sprint(i))
		calls[i].wait().assertReply(fmt.Sprint(i))
	}
}

func TestClusterGlobalLimitIsOrderedAndResizable(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.launchNode("limits: {global: 1}", "--mqtt", "127.0.0.1:0").waitUntilReady()
	for range 2 {
		c.launchNode("limits: {global: 50}", "--mqtt", "127.0.0.1:0")
	}
	c.waitUntilReady().nodes[2].get("/limits").assertStatus(http.StatusOK, "global", "1")
	owners := []int{0, 1, 1, 2, 0}
	var lamps []*mqttClient
	for i, owner := range owners {
		lamps = append(lamps, c.nodes[owner].addDevice(fmt.Sprint("lamp-", i), 1))
	}
	// Even a call with "wait":0 acquires a permit that another node holds but is not using.
	for i := range owners {
		call := c.nodes[0].postAsync(fmt.Sprint("/twoway/lamp-", i), `{"method":"get","wait":0}`)
		lamps[i].reply(lamps[i].ack(lamps[i].nextMessage()), "1")
		call.wait().assertReply("1")
	}

	release := c.nodes[0].holdPermit("lamp-0", lamps[0])
	c.nodes[2].post("/twoway/lamp-3", `{"method":"get","wait":0}`).
		assertStatus(http.StatusTooManyRequests, "code", "gateway_busy", "limit", "1", "inFlight", "1")
	calls := []*pendingResponse{nil}
	for i := 1; i < len(owners); i++ {
		calls = append(calls, c.nodes[0].postAsync(fmt.Sprint("/twoway/lamp-", i), newSlowCallBody("get")))
		c.nodes[1].waitForField("/status", "[inFlight,waiting]", fmt.Sprintf("[1,%d]", i))
	}
	release()
	var commands []*packets.Packet
	for i := 1; i < len(owners); i++ {
		if i == 3 {
			c.nodes[1].patch("/limits", `{"global":2}`).assertStatus(http.StatusOK)
		}
		commands = append(commands, lamps[i].ack(lamps[i].nextMessage()))
		if i < 3 {
			c.nodes[1].get("/status").assertStatus(http.StatusOK, "inFlight", "1")
			lamps[i].reply(commands[i-1], "1")
		}
	}
	for i := 1; i < len(owners); i++ {
		lamps[i].reply(commands[i-1], "1")
		calls[i].wait().assertReply("1")
	}
}

func TestClusterEnforcesKeysTokensAndRatesOnEveryNode(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t, 3, "").getThreeNodes()
	lamp := c.addDevice("lamp", 1)
	lamp.serveCommands(echoPayload)
	key := a.withNewKey(`{"name":"slow","role":"caller","rate":0.001}`).key
	b.withAPIKey(key).post("/twoway/lamp", newSlowCallBody("get")).assertStatus(http.StatusOK)
	for _, g := range []*gateway{a, b, c} {
		g.withAPIKey(key).post("/twoway/lamp", newSlowCallBody("get")).
			assertError(http.StatusTooManyRequests, "rate_limited", "not_sent")
	}
	app := c.withAPIKey(key).connectApplication("devices/#")
	b.delete("/keys/slow").assertStatus(http.StatusNoContent)
	a.withAPIKey(key).get("/status").assertStatus(http.StatusUnauthorized)
	app.waitUntilClosed()
	a.post("/devices/lamp/token", "").assertStatus(http.StatusOK)
	lamp.waitUntilClosed()
}

func TestClusterSharesRecordsAndIdempotencyKeys(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t, 3, "limits: {device: 1}").getThreeNodes()
	door := b.addDevice("door", 1)
	first := a.postAsync("/twoway/door", newSlowCallBody("unlock"), idempotencyKeyHeader, "k")
	command := door.ack(door.nextCommand("unlock"))
	retry := c.postAsync("/twoway/door", newSlowCallBody("unlock"), idempotencyKeyHeader, "k")
	c.waitForField("/status", "waiting", "1")
	queued := a.postAsync("/twoway/door", newSlowCallBody("never"))
	c.waitForField("/calls?state=queued", "calls.#.method", `["never"]`)
	c.cancelCall(c.get("/calls?state=queued").getField("calls.0.transactionId")).
		assertStatus(http.StatusOK, "state", "cancelled")
	queued.wait().assertError(http.StatusConflict, "cancelled", "not_sent")
	door.reply(command, `"open"`)
	id := first.wait().assertReply(`"open"`).getTransactionID()
	joinedID := retry.wait().assertReply(`"open"`).getTransactionID()
	replay := b.post("/twoway/door", newSlowCallBody("unlock"), idempotencyKeyHeader, "k")
	replayedID := replay.assertReply(`"open"`).getTransactionID()
	if joinedID != id || replayedID != id {
		t.Errorf("the retries have transaction ids %s and %s, expected %s", joinedID, replayedID, id)
	}
	c.get("/calls").assertStatus(http.StatusOK, "calls.#.method", `["never","unlock"]`)

	late := a.post("/twoway/door", `{"method":"late","timeout":"500ms"}`).
		assertStatus(http.StatusGatewayTimeout).getTransactionID()
	command = door.ack(door.nextCommand("late"))
	door = c.connectDevice("door", 1)
	door.reply(command, "2")
	a.waitForField("/calls/"+late, "[state,late,reply]", `["succeeded",true,2]`)
}

func TestClusterDeliversPersistentCommandsOnAnyNode(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t, 3, "").getThreeNodes()
	a.registerDevices("valve")
	ids := []string{a.postPersistent("valve", "first", ""), b.postPersistent("valve", "second", "")}
	waiter := make(chan *apiResponse, 1)
	go func() { waiter <- b.get("/calls/" + ids[1] + "?wait=1m") }()
	b.waitForField("/status", "waiting", "1")
	valve := c.connectDevice("valve", 1)
	for _, method := range []string{"first", "second"} {
		valve.reply(valve.ack(valve.nextCommand(method)), `"done"`)
	}
	receiveWithTimeout(t, "the record", waiter).assertStatus(http.StatusOK, "state", "succeeded", "reply", "done")
	a.waitForCompletion(ids[0]).assertStatus(http.StatusOK, "attempts", "1")
	a.assertNoOtherCommand("valve", valve)
}

func TestClusterPreservesCallAndLimitWhenDeviceChangesNode(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t, 3, "limits: {device: 2}").getThreeNodes()
	old := a.addDevice("pump", 1)
	first := b.postAsync("/twoway/pump", newSlowCallBody("first"))
	command := old.ack(old.nextCommand("first"))
	pump := c.connectDevice("pump", 1)
	old.waitUntilClosed()
	second := c.postAsync("/twoway/pump", newSlowCallBody("second"))
	relayed := pump.ack(pump.nextCommand("second"))
	c.post("/twoway/pump", `{"method":"third","wait":0}`).
		assertError(http.StatusTooManyRequests, "device_busy", "not_sent")
	pump.reply(relayed, "2")
	second.wait().assertReply("2")
	pump.reply(command, "1")
	first.wait().assertReply("1")

	a.kill() // ownership has moved, so no call waits for this node's lease to expire
	b.waitUntilIdle()
	pump.serveCommands(echoPayload)
	b.postUntilSent("/twoway/pump", newSlowCallBody("get")).assertStatus(http.StatusOK)
}

func TestClusterListsNoLateReplyToAFormerOwnerAsUnmatched(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "")
	former, current := c.nodes[0], c.nodes[1]
	pump := former.addDevice("pump", 1)
	id := former.post("/twoway/pump", `{"method":"start","timeout":"2s"}`).
		assertStatus(http.StatusGatewayTimeout).getTransactionID()
	command := pump.ack(pump.nextCommand("start"))
	pump = current.connectDevice("pump", 1)
	current.assertRoundTrip("pump", pump)
	pump.reply(command, "1")
	current.waitForField("/calls/"+id, "late", "true")

	// Only the owner lists a reply as unmatched, so this also waits for the ownership to move.
	const unknownTopic = "devices/pump/rpc/response/unknown"
	waitUntil(t, "a reply is listed as unmatched", func() bool {
		pump.publish(newMessage(unknownTopic, "1"))
		return current.get("/devices/pump").getField("unmatchedReplies.0.topic") != ""
	})
	current.get("/devices/pump").assertStatus(http.StatusOK, `unmatchedReplies.#(topic!="`+unknownTopic+`")`, "")
}

func TestClusterForwardsEventsAndTelemetry(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, 3, "")
	a, b, c := cluster.getThreeNodes()
	a.registerDevices("lamp")
	all := a.openEventStream("")
	app := a.connectApplication("devices/+/state")
	lamp := b.connectDevice("lamp", 1)
	all.assertEvent("presence", "online", "true")
	packetStream := c.openEventStream("?device=lamp")
	lamp.publish(newRetainedMessage("devices/lamp/state", "on"))
	app.assertMessage("devices/lamp/state", "on")
	packetStream.assertEvent("packet", "payload", "on")
	lamp.serveCommands(echoPayload)
	c.post("/twoway/lamp", newSlowCallBody("get")).assertStatus(http.StatusOK)
	all.assertEvent("call", "state", "succeeded")
	lamp.close()
	all.assertEvent("presence", "online", "false")

	joined := cluster.launchNode("", "--mqtt", "127.0.0.1:0")
	cluster.waitUntilReady()
	waitUntil(t, "the new node has the retained message", func() bool {
		late := joined.connectApplication("devices/lamp/state")
		defer late.close()
		late.ping()
		return len(late.messages) == 1
	})
}

func TestClusterSharesExternalBroker(t *testing.T) {
	t.Parallel()
	runOnBothMQTTVersions(t, func(t *testing.T, version string) {
		m := startMosquitto(t, "log_type all")
		c := newCluster(t)
		for range 3 {
			node := c.launchNode(formatBrokerVersion(version)+"limits: {device: 1}", "--broker", m.url())
			node.mqtt = m.address
		}
		a, b, _ := c.waitUntilReady().getThreeNodes()
		lamp := a.addDevice("lamp", 0)
		release := a.holdPermit("lamp", lamp)
		b.post("/twoway/lamp", `{"method":"now","wait":0}`).assertError(http.StatusTooManyRequests, "device_busy", "not_sent")
		release()
		lamp.serveCommands(echoPayload)
		for _, g := range c.nodes {
			g.post("/twoway/lamp", newSlowCallBody("get")).assertStatus(http.StatusOK)
		}
		waitUntil(t, "the broker has delivered each of four replies to exactly one node", func() bool {
			count := 0
			for line := range strings.Lines(m.getOutput()) {
				if strings.Contains(line, "Sending PUBLISH") && strings.Contains(line, "/rpc/response/") {
					count++
				}
			}
			return count == 4
		})
		a.stop()
		b.postUntilSent("/twoway/lamp", newSlowCallBody("get")).assertStatus(http.StatusOK)
	})
}

func TestClusterRejectsCallsDuringRedisOutage(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "")
	c.nodes[0].addDevice("lamp", 1).serveCommands(echoPayload)
	c.redis.kill()
	for _, g := range c.nodes {
		(&brokerFixture{gateway: g}).waitUntilUnready("Redis is not available")
		g.post("/twoway/lamp", newSlowCallBody("get")).assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
		g.post("/twoway/lamp", newSlowCallBody("get"), idempotencyKeyHeader, "k").
			assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
	}
	c.redis.restart()
	for _, g := range c.waitUntilReady().nodes {
		g.post("/twoway/lamp", newSlowCallBody("get")).assertStatus(http.StatusOK)
	}
}
