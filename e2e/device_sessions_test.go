package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/store"
)

// resumeDevice connects id with a persistent session and without subscribing, and checks Session Present.
func (g *gateway) resumeDevice(id string, expectedPresent bool, options ...connectOption) *mqttClient {
	g.t.Helper()
	c := connectMQTT(g.t, g.mqtt,
		append([]connectOption{withUsername(getToken(id)), withClientID(id), withPersistentSession}, options...)...)
	if c.connack.SessionPresent != expectedPresent {
		g.t.Fatalf("Session Present of %s is %v, expected %v", id, c.connack.SessionPresent, expectedPresent)
	}
	return c
}

// assertOffline checks that a call to id is rejected as not sent, with each of detailParts in its detail.
func (g *gateway) assertOffline(id string, detailParts ...string) {
	g.t.Helper()
	response := g.post("/twoway/"+id, `{"method":"get","timeout":"2s"}`)
	response.assertError(http.StatusConflict, "device_offline", "not_sent").assertDetailContains(detailParts...)
}

func TestDeviceSessionRestoresSubscriptionsWithoutReplayingCommands(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]connectOption{"3.1.1": func(*packets.Packet) {}, "5": withMQTT5} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startGateway(t, "")
			lamp := g.addDevice("lamp", 1, withClientID("lamp"), withPersistentSession, version)
			lamp.mustSubscribe("devices/lamp/config", 0)
			call := g.postAsync("/twoway/lamp", newSlowCallBody("unacknowledged"))
			command := lamp.nextCommand("unacknowledged")
			g.connectApplication("").publish(newRetainedMessage("devices/lamp/config", "retained"))
			lamp.close()
			g.waitForField("/devices/lamp", "online", "false")

			lamp = g.resumeDevice("lamp", true, version)
			g.assertRoundTrip("lamp", lamp)
			lamp.reply(command, `1`)
			call.wait().assertReply(`1`)

			g.stop()
			g = g.restart()
			lamp = g.resumeDevice("lamp", true, version)
			g.assertRoundTrip("lamp", lamp)
			lamp.mustSubscribe("devices/lamp/firmware", 1)

			g.kill()
			g = g.restart()
			lamp = g.resumeDevice("lamp", true, version)
			g.assertRoundTrip("lamp", lamp)
			g.get("/devices/lamp").assertStatus(http.StatusOK, "subscriptions.#.qos", "[1,0,1]")
			g.connectApplication("").publish(newMessage("devices/lamp/firmware", "2.0"))
			lamp.assertMessage("devices/lamp/firmware", "2.0")
		})
	}
}

func TestDeviceSessionMovesBetweenNodes(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t, 3, "").getThreeNodes()
	first := a.addDevice("lamp", 1, withClientID("lamp"), withPersistentSession)
	lamp := b.resumeDevice("lamp", true)
	first.waitUntilClosed()
	c.assertRoundTrip("lamp", lamp)

	b.patch("/devices/lamp", `{"name":"Lamp"}`).assertStatus(http.StatusOK)
	lamp.mustSubscribe("devices/lamp/config", 1)
	lamp = a.resumeDevice("lamp", true)
	b.stop()
	a.waitForField("/status", "nodes.#", "2")
	a.assertRoundTrip("lamp", lamp)
	a.get("/devices/lamp").assertStatus(http.StatusOK, "subscriptions.#", "2")

	connectMQTT(t, c.mqtt, withUsername(getToken("lamp")), withClientID("lamp")).disconnect()
	lamp.disconnect()
	a.resumeDevice("lamp", false)
}

func TestDeviceSessionIsDiscarded(t *testing.T) {
	t.Parallel()
	const definition = `{"id":"lamp","token":"token-of-lamp","uuid":"784f394c-42b6-435a-983c-b7beff2784f9"}`
	cases := map[string]func(*gateway, *mqttClient){
		"clean session": func(g *gateway, _ *mqttClient) {
			connectMQTT(g.t, g.mqtt, withUsername(getToken("lamp")), withClientID("lamp")).disconnect()
		},
		"DISCONNECT with expiry 0": func(_ *gateway, lamp *mqttClient) {
			disconnect := newPacket(packets.Disconnect)
			disconnect.Properties.SessionExpiryIntervalFlag = true
			lamp.send(disconnect, (*packets.Packet).DisconnectEncode)
			lamp.waitUntilClosed()
		},
		"expiry": func(g *gateway, _ *mqttClient) {
			setExpiry := func(p *packets.Packet) { p.Properties.SessionExpiryInterval = 1 }
			g.resumeDevice("lamp", true, withMQTT5, setExpiry).disconnect()
			// Expiry is observable only by connecting, which would renew the session.
			time.Sleep(1100 * time.Millisecond)
		},
		"device deleted": func(g *gateway, lamp *mqttClient) {
			g.delete("/devices/lamp").assertStatus(http.StatusNoContent)
			lamp.waitUntilClosed()
			g.post("/devices", definition).assertStatus(http.StatusOK)
		},
		"16 newer sessions": func(g *gateway, lamp *mqttClient) {
			lamp.disconnect()
			for index := range 16 {
				g.resumeDevice("lamp", false, withClientID(fmt.Sprint(index))).mustSubscribe("devices/lamp/config", 0)
			}
		},
	}
	for name, discard := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startGateway(t, "")
			g.post("/devices", definition).assertStatus(http.StatusOK)
			g.connectDevice("lamp", 1, withClientID("lamp"), withPersistentSession, withMQTT5).disconnect()
			discard(g, g.resumeDevice("lamp", true, withMQTT5))
			g.resumeDevice("lamp", false, withMQTT5)
			g.assertOffline("lamp", "not subscribed")
		})
	}
}

func TestRestoredFiltersPassTheACLAgain(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	plug := f.addDeviceWithProfile("plug", "tasmota", "cmnd/plug/#", withClientID("plug"), withPersistentSession)
	plug.mustSubscribe("devices/plug/config", 1)
	f.patch("/devices/plug", `{"topic":"kitchen"}`).assertStatus(http.StatusOK)
	plug.waitUntilClosed()

	f.resumeDevice("plug", false)
	f.get("/devices/plug").assertStatus(http.StatusOK,
		"subscriptions.#.filter", `["devices/plug/config"]`, "refusedSubscriptions.#.topic", `["cmnd/plug/#"]`)
}

func TestCleanSessionReconnectsWriteNothing(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.addDevice("lamp", 1, withClientID("lamp")).disconnect()
	g.stop()
	g = g.restart()
	walPath := store.DatabasePath(g.data) + "-wal"
	sizeBefore := must(os.Stat(walPath)).Size()
	for range 20 {
		g.connectDevice("lamp", 1, withClientID("lamp")).disconnect()
	}
	if size := must(os.Stat(walPath)).Size(); size != sizeBefore {
		t.Errorf("the write-ahead log grew from %d to %d bytes", sizeBefore, size)
	}
}

func TestBackupAndMigrateIncludeDeviceState(t *testing.T) {
	t.Parallel()
	f := startBundledFixture(t, "")
	f.addDevice("lamp", 1, withClientID("lamp"), withPersistentSession)
	f.registerDevice("hub", `"gateway":true`)
	f.connectAndSubscribe("hub", subDeviceCommands).publish(buildSubDeviceMessage("connect", "pump"))
	f.stop()
	assertState := func(g *gateway) {
		g.get("/devices/lamp").assertStatus(http.StatusOK, "problem", "disconnected")
		g.assertRoundTrip("lamp", g.resumeDevice("lamp", true))
		g.assertSubDeviceRoundTrip("pump", (&brokerFixture{gateway: g}).connectAndSubscribe("hub", subDeviceCommands))
	}

	restoredDirectory := t.TempDir()
	backupPath := filepath.Join(restoredDirectory, "gateway.db")
	f.newCommand("backup", "--data", f.data, backupPath).assertExitCode(0)
	assertState(startGateway(t, "", "--data", restoredDirectory))

	c := newCluster(t)
	assertMigrate(t, f.data, c.postgres.URL(), true)
	assertState(c.launchNode("", "--mqtt", "127.0.0.1:0").waitUntilReady())
}
