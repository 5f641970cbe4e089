package broker

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

func (s *instrumentedStore) DeviceByToken(ctx context.Context, token auth.Hash) (*registry.Device, error) {
	if token == auth.HashSecret("wrong") {
		s.gate.RLock()
		defer s.gate.RUnlock()
	}
	return s.Store.DeviceByToken(ctx, token)
}

func (f *fixture) createKey(t *testing.T, name string) (secret string) {
	return must(f.Keys.Create(t.Context(), auth.Key{Name: name, Role: auth.Caller}))
}

// tryConnect returns the client, whatever the reason code of its CONNACK.
func (f *fixture) tryConnect(t *testing.T, key, clientID string, expirySeconds uint32) (*testClient, *packets.Packet) {
	t.Helper()
	connect := newConnectPacket(mqtt5, "app", key, clientID)
	connect.Properties = packets.Properties{SessionExpiryInterval: expirySeconds, SessionExpiryIntervalFlag: true}
	c := f.dialClient(mqtt5)
	return c, c.exchangePackets(t, packets.Connack, connect)
}

func TestLoginsThatWaitForTheDatabaseCountAsUnauthenticated(t *testing.T) {
	const capacity = 1000 // of the fixture's Preauth
	f := newFixture(t)
	goroutineCount := runtime.NumGoroutine()
	unblock := f.store.block(t)
	var clients []*testClient
	for range 3 * capacity {
		c := f.dialClient(mqtt5)
		c.sendPackets(newConnectPacket(mqtt5, "wrong", "", ""))
		clients = append(clients, c)
	}
	if actual := f.Preauth.Len(); actual != capacity {
		t.Errorf("%d connections are unauthenticated, expected %d", actual, capacity)
	}
	waitUntil(t, "the evicted logins have ended", func() bool {
		return runtime.NumGoroutine()-goroutineCount < 2*capacity
	})
	f.connectClient(t, "app", testKey).assertNoMessage(t)
	for _, c := range clients {
		_ = c.Close()
	}
	unblock()
	f.connectClient(t, "lamp", "", "devices/lamp/#")
}

func TestKeyHasLimitedConnectionsAndSessions(t *testing.T) {
	t.Parallel()
	settings := DefaultSettings()
	settings.MaxConnectionsEach = 2
	settings.MaxSessionsEach = 1
	f := newFixtureWith(t, fixtureOptions{settings: settings})
	otherKey := f.createKey(t, "other")
	for _, step := range []struct {
		key, clientID   string
		expirySeconds   uint32
		rejectedSetting string
	}{
		{testKey, "a", 60, ""}, {testKey, "b", 60, "mqtt.maxSessionsEach"}, {testKey, "b", 0, ""},
		{testKey, "c", 0, "mqtt.maxConnectionsEach"}, {testKey, "a", 60, ""}, {otherKey, "a", 60, ""},
	} {
		_, connack := f.tryConnect(t, step.key, step.clientID, step.expirySeconds)
		reason := connack.Properties.ReasonString
		if (connack.ReasonCode == 0) != (step.rejectedSetting == "") || !strings.Contains(reason, step.rejectedSetting) {
			t.Errorf("%+v: the CONNACK has the code %#x and the reason %q", step, connack.ReasonCode, reason)
		}
	}
}

func TestOnePrincipalCannotFillTheUnsentBudget(t *testing.T) {
	t.Parallel()
	for role, password := range map[string]string{"device": "", "application": testKey} {
		t.Run(role, func(t *testing.T) {
			settings := DefaultSettings()
			settings.MaxUnsentTotal = 1 << 20
			f := newFixtureWith(t, fixtureOptions{settings: settings})
			otherKey := f.createKey(t, "other")
			slowConsumer := f.connectClient(t, "app", otherKey, "news")
			publisher := f.connectClient(t, "app", otherKey)
			payload := strings.Repeat("x", 50<<10)
			for range maxConnectionsPerDevice {
				f.connectClient(t, "lamp", password, "devices/lamp/config") // it never reads
			}
			const messageCount = 6
			for range messageCount {
				publisher.publishMessage(t, "devices/lamp/config", payload, false)
				publisher.publishMessage(t, "news", payload, false)
			}
			for range messageCount {
				slowConsumer.assertNextMessage(t, payload)
			}
		})
	}
}

func TestOnePrincipalCannotTakeAllFilters(t *testing.T) {
	t.Parallel()
	settings := DefaultSettings()
	settings.MaxFiltersTotal = 4
	f := newFixtureWith(t, fixtureOptions{settings: settings})
	for i, expected := range []byte{0, 0, packets.ErrQuotaExceeded.Code} {
		subscribe := newSubscribePacket(fmt.Sprint("devices/lamp/", i), 0)
		suback := f.connectClient(t, "lamp", "").exchangePackets(t, packets.Suback, subscribe)
		if actual := suback.ReasonCodes[0]; actual != expected {
			t.Errorf("subscription %d got the code %#x, expected %#x", i, actual, expected)
		}
	}
	f.connectClient(t, "app", testKey, "a", "b")
}

func TestDeepFilterCountsAsSeveralSubscriptions(t *testing.T) {
	t.Parallel()
	settings := DefaultSettings()
	settings.MaxFiltersTotal = 4
	c := newFixtureWith(t, fixtureOptions{settings: settings}).connectClient(t, "app", testKey, "1/2/3/4/5/6")
	suback := c.exchangePackets(t, packets.Suback, newSubscribePacket("a", 0))
	if actual := suback.ReasonCodes[0]; actual != packets.ErrQuotaExceeded.Code {
		t.Errorf("the subscription got the code %#x, expected Quota Exceeded", actual)
	}
}

func TestStalledLargePacketsHoldBoundedMemoryUntilTheAckTimeout(t *testing.T) {
	t.Parallel()
	settings := DefaultSettings()
	settings.AckTimeout = 3 * time.Second
	f := newFixtureWith(t, fixtureOptions{settings: settings})
	const header = "\x30\x80\x80\x40" // a PUBLISH of 1 MiB
	var clients []*testClient
	for range minReceiveBudget * 5 / 8 >> 20 {
		c := f.connectClient(t, "app", testKey)
		_, _ = c.Write([]byte(header))
		clients = append(clients, c)
	}
	if !f.receiveBudget.TryAcquire(minReceiveBudget / 2) {
		t.Fatal("one key holds more than half of the receive budget")
	}
	f.receiveBudget.Release(minReceiveBudget / 2)
	f.connectClient(t, "lamp", "").publishMessage(t, "devices/lamp/a", strings.Repeat("x", 1<<20), false)
	waitUntil(t, "a stalled connection is closed", func() bool { return len(f.listConns()) < len(clients) })
	for _, c := range clients {
		_ = c.Close()
	}
}
