package broker

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

// A fakePeer is a broker with an in-memory implementation of Peers.
type fakePeer struct {
	*fixture
	nopPeers
	name                     string
	others                   []*fakePeer
	receivedCount, syncCount atomic.Int32
	syncMu                   sync.Mutex
}

func (p *fakePeer) Publish(node string, message *ClusterMessage) {
	for _, other := range p.others {
		if node == "" || node == other.name {
			other.receivedCount.Add(1)
			other.ReceiveClusterMessage(message)
		}
	}
}

func (p *fakePeer) SyncSubscriptions() {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	for _, other := range p.others {
		other.SetPeerSubscriptions(p.name, p.ListSubscriptions())
	}
	p.syncCount.Add(1)
}

func newCluster(t *testing.T) (a, b, c *fakePeer) {
	nodes := []*fakePeer{{name: "a"}, {name: "b"}, {name: "c"}}
	for index, node := range nodes {
		node.others = slices.Concat(nodes[:index], nodes[index+1:])
		node.fixture = newFixtureWith(t, fixtureOptions{peers: node})
	}
	return nodes[0], nodes[1], nodes[2]
}

func TestDeviceMessageIsForwardedOnceToEachSubscribedNode(t *testing.T) {
	a, b, c := newCluster(t)
	app := b.connectClient(t, "app", testKey, "devices/#", "devices/+/power")
	lamp := a.connectClient(t, "lamp", "", "devices/lamp/rpc/request/+", "devices/lamp/config")
	lamp.publishMessage(t, "devices/lamp/rpc/response/1", "a reply", false)
	p := newPublishPacket("devices/lamp/power", []byte("7"), 1)
	p.Properties = packets.Properties{
		ContentType: "text/plain", MessageExpiryInterval: 60, User: []packets.UserProperty{{Key: "unit", Val: "W"}},
	}
	lamp.exchangePackets(t, packets.Puback, p)
	actual := app.assertNextMessage(t, "7").Properties
	if actual.ContentType != "text/plain" || actual.MessageExpiryInterval == 0 || len(actual.User) != 1 {
		t.Errorf("the properties are %+v, expected %+v", actual, p.Properties)
	}

	_ = app.Close()
	waitUntil(t, "b has synchronized the end of the session", func() bool { return b.syncCount.Load() == 3 })
	lamp.publishMessage(t, "devices/lamp/power", "8", false)
	if syncCount := a.syncCount.Load(); syncCount != 0 {
		t.Errorf("a synchronized its subscriptions %d times, expected 0", syncCount)
	}
	receivedCounts := [3]int32{a.receivedCount.Load(), b.receivedCount.Load(), c.receivedCount.Load()}
	if expected := [3]int32{0, 1, 0}; receivedCounts != expected {
		t.Errorf("the nodes received %v messages, expected %v", receivedCounts, expected)
	}
}

func TestApplicationReachesRemoteDeviceExceptOnCommandTopics(t *testing.T) {
	a, b, _ := newCluster(t)
	b.registerDevice(t, registry.DeviceChange{ID: "plug", Profile: new("tasmota")}) // not yet replicated to a
	plug := b.connectClient(t, "plug", "", "cmnd/plug/#")
	lamp := b.connectClient(t, "lamp", "", "devices/lamp/#")
	subscriber := b.connectClient(t, "app", testKey, "#")
	app := a.connectClient(t, "app", testKey)
	for _, topicName := range []string{"cmnd/plug/POWER", "cmnd/plug", "devices/lamp/rpc/request/1"} {
		app.publishMessage(t, topicName, "command", false)
	}
	app.publishMessage(t, "devices/lamp/config", "config", false)
	lamp.assertNextMessage(t, "config")
	subscriber.assertNextMessage(t, "config")
	plug.publishMessage(t, "tele/plug/STATE", "no message precedes the PUBACK", false)
}

func TestKeyScopeIsEnforcedOnReceivingNode(t *testing.T) {
	a, b, _ := newCluster(t)
	secret := must(b.Keys.Create(t.Context(), auth.Key{Name: "fans", Role: auth.Viewer, Devices: auth.Scope{"fan"}}))
	app := b.connectClient(t, "app", secret, "devices/#", "$share/g/devices/+/power")
	a.connectClient(t, "lamp", "").publishMessage(t, "devices/lamp/power", "lamp", false)
	a.connectClient(t, "fan", "").publishMessage(t, "devices/fan/speed", "fan", false)
	app.assertNextMessage(t, "fan")
}

func TestSharedSubscriptionReceivesEachMessageOnceAcrossNodes(t *testing.T) {
	a, b, c := newCluster(t)
	const sharedFilter = "$share/g/devices/+/power"
	const messageCount = 200
	offlineMember := c.resumeSession(t, 60, 0)
	offlineMember.exchangePackets(t, packets.Suback, newSubscribePacket(sharedFilter, 1))
	_ = offlineMember.Close()
	waitUntil(t, "c has synchronized the offline member", func() bool { return c.syncCount.Load() == 2 })
	var members []*testClient
	for _, node := range []*fakePeer{a, b, b, c} {
		members = append(members, node.connectClient(t, "app", testKey, sharedFilter, "devices/lamp/end"))
	}
	lamp := a.connectClient(t, "lamp", "")
	for i := range messageCount {
		lamp.publishMessage(t, "devices/lamp/power", fmt.Sprint(i), i%2 == 0)
	}
	lamp.publishMessage(t, "devices/lamp/end", "end", false)
	received := map[string]bool{}
	for i, member := range members {
		previousCount := len(received)
		for {
			payload := string(member.exchangePackets(t, packets.Publish).Payload)
			if payload == "end" {
				break
			}
			if received[payload] {
				t.Errorf("message %s was delivered twice", payload)
			}
			received[payload] = true
		}
		if len(received) == previousCount {
			t.Errorf("member %d received no message", i)
		}
	}
	if len(received) != messageCount {
		t.Errorf("the members received %d messages, expected %d", len(received), messageCount)
	}
}

func TestRetainedMessagesAreReplicatedAndTheLatestApplies(t *testing.T) {
	a, b, _ := newCluster(t)
	lamp := a.connectClient(t, "lamp", "")
	for _, m := range []struct{ suffix, payload string }{{"a", "old"}, {"a", "new"}, {"b", "cleared"}, {"b", ""}} {
		lamp.publishMessage(t, "devices/lamp/"+m.suffix, m.payload, true)
	}
	for _, topicName := range []string{"devices/lamp/a", "devices/lamp/b"} {
		b.ReceiveClusterMessage(&ClusterMessage{
			Topic: topicName, Payload: []byte("delayed"), Retain: true, Publisher: "lamp",
			RetainedAt: time.Now().Add(-time.Minute),
		})
	}
	b.inboundQueue.Wait()
	app := b.connectClient(t, "app", testKey, "#")
	app.assertNextMessage(t, "new")
	app.assertNoMessage(t)
}

func TestSingleNodeForwarderAllocatesNothing(t *testing.T) {
	f := newFixture(t)
	m := newMessage("news", []byte("x"), 0, true, &packets.Properties{})
	allocationCount := testing.AllocsPerRun(100, func() { f.router.forwarder.forwardMessage(m, "key/admin", nil) })
	if allocationCount != 0 {
		t.Errorf("forwarding made %v allocations, expected 0", allocationCount)
	}
}
