package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/registry"
)

// A presenceFixture records the result of LocalLink at each device's last presence report, as a cluster does.
type presenceFixture struct {
	*fixture
	mu          sync.Mutex
	isLinked    map[string]bool
	reportCount int
}

func newPresenceFixture(t *testing.T) *presenceFixture {
	f := &presenceFixture{isLinked: map[string]bool{}}
	f.fixture = newFixtureWith(t, fixtureOptions{reportPresence: func(deviceID string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		localLink, _ := f.Bridge.LocalLink(deviceID)
		f.isLinked[deviceID] = localLink != nil
		f.reportCount++
	}})
	return f
}

func (f *presenceFixture) hasReport(deviceID string, expectedIsLinked bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	isLinked, found := f.isLinked[deviceID]
	return found && isLinked == expectedIsLinked
}

func (f *presenceFixture) waitForReport(t *testing.T, deviceID string, isLinked bool) {
	t.Helper()
	description := fmt.Sprintf("%s is reported with isLinked=%v", deviceID, isLinked)
	waitUntil(t, description, func() bool { return f.hasReport(deviceID, isLinked) })
}

func TestPresenceIsReportedBeforeAcknowledgementsAndNotForPublishes(t *testing.T) {
	f := newPresenceFixture(t)
	lamp := f.connectClient(t, "lamp", "")
	if !f.hasReport("lamp", false) {
		t.Error("presence was not reported before the CONNACK")
	}
	lamp.exchangePackets(t, packets.Suback, newSubscribePacket("devices/lamp/rpc/request/+", 1))
	if !f.hasReport("lamp", true) {
		t.Error("presence was not reported before the SUBACK")
	}
	lamp.publishMessage(t, "devices/lamp/status", "online", true)
	lamp.publishMessage(t, "devices/lamp/rpc/response/1", "{}", false)
	f.Bridge.Reporter.Wait()
	if f.reportCount != 2 {
		t.Errorf("presence was reported %d times, expected 2", f.reportCount)
	}
	_ = lamp.Close()
	f.waitForReport(t, "lamp", false)
}

func TestCloseIfSupersededClosesOnlyOlderLinkedConnection(t *testing.T) {
	f := newPresenceFixture(t)
	app := f.connectClient(t, "app", testKey, "devices/#")
	unlinked := f.connectClient(t, "lamp", "")
	beforeConnect := time.Now()
	connect := newConnectPacket(mqtt5, "lamp", "", "")
	setWill(connect, "devices/lamp/status", "will")
	lamp := f.dialClient(mqtt5)
	lamp.exchangePackets(t, packets.Connack, connect)
	lamp.exchangePackets(t, packets.Suback, newSubscribePacket("devices/lamp/rpc/request/+", 1))

	f.Bridge.CloseIfSuperseded("lamp", beforeConnect)
	if !f.Bridge.IsOnline("lamp") {
		t.Fatal("an older connection superseded a newer one")
	}
	f.Bridge.CloseIfSuperseded("lamp", time.Now())
	lamp.exchangePackets(t, packets.Disconnect)
	f.waitForReport(t, "lamp", false)
	unlinked.publishMessage(t, "devices/lamp/status", "still connected", false)
	app.assertNextMessage(t, "still connected")
}

func TestSubDevicePresenceAndTakeoverAreIndependentOfGateway(t *testing.T) {
	f := newPresenceFixture(t)
	f.registerDevice(t, registry.DeviceChange{ID: "gateway", Gateway: new(true)})
	gateway := f.connectClient(t, "gateway", "")
	for _, deviceID := range []string{"superseded", "moved", "remaining"} {
		gateway.publishMessage(t, "v1/gateway/connect", fmt.Sprintf(`{"device":%q}`, deviceID), false)
		f.waitForReport(t, deviceID, true)
	}
	f.Bridge.CloseIfSuperseded("superseded", time.Now())
	f.waitForReport(t, "superseded", false)
	must(f.Bridge.Devices.Update(t.Context(), registry.DeviceChange{ID: "moved", Via: new("")}))
	f.waitForReport(t, "moved", false)
	if !f.Bridge.IsOnline("remaining") {
		t.Error("the gateway's connection was closed")
	}
	_ = gateway.Close()
	f.waitForReport(t, "remaining", false)
}

func newChildChange(childID string) registry.DeviceChange {
	return registry.DeviceChange{ID: childID, Profile: new("zigbee2mqtt-device"), Topic: new("z/" + childID)}
}

func TestChildPresenceIsReportedPerChild(t *testing.T) {
	f := newPresenceFixture(t)
	f.registerDevice(t, registry.DeviceChange{ID: "z", Profile: new("zigbee2mqtt")})
	f.registerDevice(t, newChildChange("bulb"))
	bridge := f.connectClient(t, "z", "", "z/bridge/request/#")
	if !f.hasReport("bulb", true) {
		t.Error("presence was not reported before the SUBACK")
	}
	bridge.publishMessage(t, "z/bulb/availability", "offline", true)
	f.waitForReport(t, "bulb", false)
	f.ReceiveClusterMessage(&ClusterMessage{
		Topic: "z/bulb/availability", Payload: []byte("online"), Retain: true, Owner: "bulb", Publisher: "z",
		RetainedAt: time.Now(),
	})
	f.waitForReport(t, "bulb", true)

	f.registerDevice(t, newChildChange("plug"))
	f.waitForReport(t, "plug", true)
	f.Bridge.CloseIfSuperseded("plug", time.Now())
	f.waitForReport(t, "plug", false)
	bridge.exchangePackets(t, packets.Suback, newSubscribePacket("z/bridge/request/#", 0))
	f.waitForReport(t, "plug", true)
	if err := f.Bridge.Devices.Delete(t.Context(), "plug"); err != nil {
		t.Fatal(err)
	}
	f.waitForReport(t, "plug", false)
	_ = bridge.Close()
	f.waitForReport(t, "bulb", false)
}

func TestCloseReportsPresenceConcurrentlyAndWaitsForReports(t *testing.T) {
	var isClosing atomic.Bool
	var startedCount, completedCount atomic.Int32
	deviceCount := int32(len(testDeviceIDs))
	f := newFixtureWith(t, fixtureOptions{reportPresence: func(string) {
		if isClosing.Load() {
			startedCount.Add(1)
			waitUntil(t, "all reports have started", func() bool { return startedCount.Load() == deviceCount })
			completedCount.Add(1)
		}
	}})
	for _, deviceID := range testDeviceIDs {
		go f.connectClient(t, deviceID, "").readPacket()
	}
	isClosing.Store(true)
	f.Close()
	if actual := completedCount.Load(); actual != deviceCount {
		t.Errorf("%d reports completed, expected %d", actual, deviceCount)
	}
}
