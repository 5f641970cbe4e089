package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// queuedMessageCount spans several of the broker's transactions.
const queuedMessageCount = 600

// listRetained returns "topic=payload " for each retained message, in order of topic.
func (g *gateway) listRetained() (list string) {
	g.t.Helper()
	c := g.connectApplication("#")
	defer c.close()
	c.ping()
	for range len(c.messages) {
		m := c.nextMessage()
		list += fmt.Sprintf("%s=%s ", m.TopicName, m.Payload)
	}
	return list
}

func (g *gateway) waitForRetained(expected string) {
	g.t.Helper()
	waitUntil(g.t, "the retained messages are "+expected, func() bool { return g.listRetained() == expected })
}

func (g *gateway) resumeWorkerSession(expectPresent bool) *mqttClient {
	g.t.Helper()
	c := g.connectApplication("", withMQTT5, withClientID("worker"), withPersistentSession)
	if c.connack.SessionPresent != expectPresent {
		g.t.Fatalf("Session Present is %t, expected %t", c.connack.SessionPresent, expectPresent)
	}
	return c
}

// writeBrokerState leaves retained messages, and an offline session with a backlog.
func (g *gateway) writeBrokerState() {
	g.t.Helper()
	worker := g.resumeWorkerSession(false)
	worker.mustSubscribe("jobs", 1)
	publisher := g.connectApplication("", withMQTT5)
	publisher.publish(newMessage("jobs", "acknowledged"))
	worker.ack(worker.nextMessage())
	worker.disconnect()
	for i := range queuedMessageCount {
		publisher.publish(newMessage("jobs", fmt.Sprint(i)))
	}
	config := newRetainedMessage("config", "\x00\xff")
	config.Properties.User = []packets.UserProperty{{Key: "unit", Val: "W"}}
	publisher.publish(config)
	publisher.publish(newRetainedMessage("cleared", "x"))
	publisher.publish(newRetainedMessage("cleared", ""))
}

func (g *gateway) assertBrokerState() {
	g.t.Helper()
	if actual := g.listRetained(); actual != "config=\x00\xff " {
		g.t.Errorf("the retained messages are %q", actual)
	}
	if user := g.connectApplication("config", withMQTT5).nextMessage().Properties.User; len(user) != 1 {
		g.t.Errorf("the User Properties are %v, expected one", user)
	}
	g.connectApplication("").publish(newMessage("jobs", "new"))
	worker := g.resumeWorkerSession(true)
	for i := range queuedMessageCount {
		worker.assertMessage("jobs", fmt.Sprint(i))
	}
	worker.assertMessage("jobs", "new")
}

// waitForCrashWindow waits for the documented time after which a crash loses nothing.
func waitForCrashWindow() { time.Sleep(time.Second) }

func TestBrokerStateSurvivesRestartBackupAndMigrate(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.writeBrokerState()
	g.stop()

	backupDirectory := t.TempDir()
	g.newCommand("backup", "--data", g.data, filepath.Join(backupDirectory, "gateway.db")).assertExitCode(0)
	c := newCluster(t)
	assertMigrate(t, backupDirectory, c.postgres.URL(), true)
	node := c.launchNode("", "--mqtt", "127.0.0.1:0")
	c.waitUntilReady()
	node.assertBrokerState()

	g.restart().assertBrokerState()
}

func TestCrashKeepsBrokerStateExceptThatOfDeletedPrincipals(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	const keyDefinition = `{"name":"leaked","role":"caller"}`
	g.registerDevices("lamp")
	g.connectDevice("lamp", 1).publish(newRetainedMessage("devices/lamp/state", "on"))
	g.connectApplication("").publish(newRetainedMessage("devices/lamp/config", "x"))
	g.withNewKey(keyDefinition).resumeWorkerSession(false).publish(newRetainedMessage("leaked", "x"))
	g.writeBrokerState()
	waitForCrashWindow()

	g.delete("/keys/leaked").assertStatus(http.StatusNoContent)
	g.delete("/devices/lamp").assertStatus(http.StatusNoContent)
	g.registerDevices("lamp")
	newSecret := g.withNewKey(keyDefinition).key
	g.kill()
	g = g.restart()
	g.assertBrokerState()
	g.withAPIKey(newSecret).resumeWorkerSession(false)
}

func TestRetainedWillAppliesAfterACrashUnlessItWasDiscarded(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("fan", "lamp")
	for _, id := range []string{"fan", "lamp"} {
		statusTopic := "devices/" + id + "/status"
		device := g.connectDevice(id, 1, withWill(statusTopic, "offline", true))
		device.publish(newRetainedMessage(statusTopic, "online"))
		if id == "fan" {
			device.disconnect()
		}
	}
	waitForCrashWindow()
	g.kill()
	g.restart().waitForRetained("devices/fan/status=online devices/lamp/status=offline ")
}

func TestClusterSessionFollowsItsClientAndOutlivesItsNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "")
	first, second, third := c.getThreeNodes()
	first.writeBrokerState()
	first.registerDevices("lamp")
	const statusTopic = "devices/lamp/status"
	observer := second.connectApplication(statusTopic)
	first.connectDevice("lamp", 1, withWill(statusTopic, "offline", false))
	first.stop()
	observer.assertMessage(statusTopic, "offline")
	second.assertBrokerState()

	worker := third.resumeWorkerSession(true)
	second.connectApplication("").publish(newMessage("jobs", "unacknowledged"))
	for m := worker.nextMessage(); string(m.Payload) != "unacknowledged"; m = worker.nextMessage() {
		worker.ack(m)
	}
	waitForCrashWindow()
	database := must(store.OpenPostgres(t.Context(), c.postgres.URL()))
	defer func() { _ = database.Close() }()
	getHolder := func() string {
		key := brokerstate.Key{Name: "admin"}
		return must(database.FindApplicationSession(t.Context(), key, auth.HashSecret("worker"))).Holder
	}
	crashedHolder := getHolder()
	third.kill()
	waitUntil(t, "another node adopts the session", func() bool { return getHolder() != crashedHolder })
	second.connectApplication("").publish(newMessage("jobs", "adopted"))
	worker = second.resumeWorkerSession(true)
	worker.assertMessage("jobs", "unacknowledged")
	worker.assertMessage("jobs", "adopted")
}

func TestNodesConvergeOnRetainedMessagesWithoutRedis(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2, "")
	a, b := c.nodes[0], c.nodes[1]
	leakedKey := a.withNewKey(`{"name":"leaked","role":"caller"}`)
	leakedKey.connectApplication("").publish(newRetainedMessage("leaked", "x"))
	onA := a.connectApplication("")
	onB := b.connectApplication("")
	onA.publish(newRetainedMessage("changed", "old"))
	onA.publish(newRetainedMessage("cleared", "old"))
	b.waitForRetained("changed=old cleared=old leaked=x ")
	a.delete("/keys/leaked").assertStatus(http.StatusNoContent)

	c.redis.kill()
	onA.publish(newRetainedMessage("changed", "earlier"))
	onB.publish(newRetainedMessage("changed", "later"))
	onA.publish(newRetainedMessage("cleared", ""))
	onB.publish(newRetainedMessage("added", "new"))
	c.redis.restart()
	c.waitUntilReady()
	for _, node := range c.nodes {
		node.waitForRetained("added=new changed=later ")
	}
}
