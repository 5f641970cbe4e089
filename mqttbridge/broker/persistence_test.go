package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

var errWriteFailed = errors.New("the test has disabled the broker's writes")

func (s *instrumentedStore) SaveRetained(ctx context.Context, messages []*brokerstate.Retained) error {
	if s.failsBrokerWrites.Load() {
		return errWriteFailed
	}
	return s.Store.SaveRetained(ctx, messages)
}

// ChangeApplicationSessions fails after the commit, so that the retry repeats a write.
func (s *instrumentedStore) ChangeApplicationSessions(
	ctx context.Context, holder string, changes []*brokerstate.SessionChange,
) ([]string, error) {
	lostIDs, err := s.Store.ChangeApplicationSessions(ctx, holder, changes)
	if s.failsBrokerWrites.Load() {
		return nil, errWriteFailed
	}
	return lostIDs, err
}

// restartBroker replaces the broker with a new one on the same store.
func (f *fixture) restartBroker(t testing.TB) {
	t.Helper()
	f.Close()
	f.assertNoLeaks(t)
	f.Broker = New(f.Options)
	if err := f.LoadState(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestQoS2HandshakesContinueAfterARestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	app := f.resumeSession(t, 60, 0)
	app.exchangePackets(t, packets.Suback, newSubscribePacket("devices/#", 2))
	lamp := f.connectClient(t, "lamp", "")
	var packetIDs []uint16
	for i, payload := range []string{"received", "unreceived"} {
		p := newPublishPacket("devices/lamp/a", []byte(payload), 2)
		p.PacketID = uint16(i + 1)
		lamp.exchangePackets(t, packets.Pubrec, p)
		packetIDs = append(packetIDs, app.assertNextMessage(t, payload).PacketID)
	}
	if err := f.persistence.sessions.writeChanges(t.Context()); err != nil {
		t.Fatal(err)
	}
	app.exchangePackets(t, packets.Pubrel, newAckPacket(packets.Pubrec, packetIDs[0]))
	inbound := newPublishPacket("news", []byte("once"), 2)
	app.exchangePackets(t, packets.Pubrec, inbound)

	f.restartBroker(t)
	observer := f.connectClient(t, "app", testKey, "news")
	app = f.resumeSession(t, 60, 0)
	if actual := app.exchangePackets(t, packets.Pubrel).PacketID; actual != packetIDs[0] {
		t.Errorf("the PUBREL has the packet id %d, expected %d", actual, packetIDs[0])
	}
	if m := app.assertNextMessage(t, "unreceived"); m.PacketID != packetIDs[1] || !m.FixedHeader.Dup {
		t.Errorf("the retransmission has the id %d and %+v", m.PacketID, m.FixedHeader)
	}
	app.exchangePackets(t, packets.Pubrec, inbound)
	observer.assertNoMessage(t)
}

func TestChangesDuringADatabaseFailureAreStoredAfterIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	publisher := f.connectClient(t, "app", testKey)
	publisher.publishMessage(t, "jobs/config", "retained", true)
	app := f.resumeSession(t, 60, 0)
	app.exchangePackets(t, packets.Suback, newSubscribePacket("jobs/#", 1))
	app.assertNextMessage(t, "retained")
	f.disconnectClient(t, app)
	f.store.failsBrokerWrites.Store(true)
	const messageCount = 3 * maxTransactionRows
	for i := range messageCount {
		publisher.publishMessage(t, "jobs/next", fmt.Sprint(i), true)
		if i%100 == 0 && f.persistence.sessions.writeChanges(t.Context()) == nil {
			t.Fatal("a write succeeded, expected a failure")
		}
	}
	f.store.failsBrokerWrites.Store(false)

	f.restartBroker(t)
	app = f.resumeSession(t, 60, 0)
	app.assertNextMessage(t, "retained")
	for i := range messageCount {
		app.assertNextMessage(t, fmt.Sprint(i))
	}
	app.assertNoMessage(t)
	f.connectClient(t, "app", testKey, "jobs/next").assertNextMessage(t, fmt.Sprint(messageCount-1))
}

func TestEndedSessionsLeaveNoRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	revokedKey := f.createKey(t, "revoked")
	var clients []*testClient
	for clientID, key := range map[string]string{"expired": testKey, "replaced": testKey, "revoked": revokedKey} {
		expirySeconds := uint32(3600)
		if clientID == "expired" {
			expirySeconds = 1
		}
		c, _ := f.tryConnect(t, key, clientID, expirySeconds)
		c.exchangePackets(t, packets.Suback, newSubscribePacket("jobs", 1))
		clients = append(clients, c)
	}
	f.connectClient(t, "app", testKey).publishMessage(t, "jobs", "x", false)
	var sessions []*brokerstate.Session
	waitUntil(t, "the sessions are stored", func() bool {
		sessions = must(f.store.ListUnheldSessions(t.Context(), "", 10))
		return len(sessions) == 3
	})
	for _, c := range clients {
		_ = c.Close()
	}
	connect := newConnectPacket(mqtt5, "app", testKey, "replaced")
	connect.Connect.Clean = true
	f.dialClient(mqtt5).exchangePackets(t, packets.Connack, connect)
	if err := f.Keys.Delete(t.Context(), "revoked"); err != nil {
		t.Fatal(err)
	}
	waitUntil(t, "the sessions are deleted", func() bool {
		time.Sleep(10 * time.Millisecond)
		return len(must(f.store.ListUnheldSessions(t.Context(), "", 10))) == 0
	})
	for _, session := range sessions {
		if messages := must(f.store.ListQueuedMessages(t.Context(), session.ID)); len(messages) > 0 {
			t.Errorf("%d messages remain of the key %q", len(messages), session.Key.Name)
		}
	}
}

func TestNodeThatMissedATombstoneRemovesTheMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.connectClient(t, "app", testKey).publishMessage(t, "kept", "kept", true)
	f.ReceiveClusterMessage(&ClusterMessage{
		Topic: "deleted", Payload: []byte("x"), Retain: true, Publisher: "lamp", RetainedAt: time.Now().Add(-time.Hour),
	})
	f.inboundQueue.Wait()
	f.connectClient(t, "app", testKey, "deleted").assertNextMessage(t, "x")
	f.persistence.retained.lastReadAt = time.Now().Add(-tombstoneTTL)
	if err := f.persistence.retained.readChanges(t.Context()); err != nil {
		t.Fatal(err)
	}
	app := f.connectClient(t, "app", testKey, "#")
	app.assertNextMessage(t, "kept")
	app.assertNoMessage(t)
}

// BenchmarkRestartWithRetainedMessages measures storing 100,000 changed retained messages, and loading them again.
func BenchmarkRestartWithRetainedMessages(b *testing.B) {
	const messageCount = 100_000
	settings := DefaultSettings()
	settings.MaxRetained = 1 << 30
	settings.MaxRetainedEach = settings.MaxRetained
	f := newFixtureWith(b, fixtureOptions{settings: settings})
	publisher := formatKeyPublisher(getKeyIdentity(f.Keys.BuiltIn()))
	payload := []byte(strings.Repeat("x", 100))
	for b.Loop() {
		for i := range messageCount {
			m := newMessage(fmt.Sprint("state/", i), payload, 1, true, &packets.Properties{})
			if rejection := f.router.publish(m, nil, publisher); rejection != nil {
				b.Fatal(rejection)
			}
		}
		f.restartBroker(b)
		if actual := f.router.retained.index.Len(); actual != messageCount {
			b.Fatalf("%d messages were loaded, expected %d", actual, messageCount)
		}
	}
}

func TestDeletedDeviceLeavesTheRetainedMessagesOfANestedOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.registerDevice(t, registry.DeviceChange{ID: "z", Profile: new("zigbee2mqtt")})
	f.registerDevice(t, newChildChange("den"))
	f.registerDevice(t, registry.DeviceChange{ID: "bulb", Profile: new("zigbee2mqtt-device"), Topic: new("z/den/bulb")})
	bridge := f.connectClient(t, "z", "")
	bridge.publishMessage(t, "z/den", "den", true)
	bridge.publishMessage(t, "z/den/bulb", "bulb", true)
	if err := f.Bridge.Devices.Delete(t.Context(), "den"); err != nil {
		t.Fatal(err)
	}
	f.restartBroker(t)
	app := f.connectClient(t, "app", testKey, "#")
	app.assertNextMessage(t, "bulb")
	app.assertNoMessage(t)
}
