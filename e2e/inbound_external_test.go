package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

// startClusterOnOpenBroker returns nodeCount ready nodes that share a Mosquitto with its default settings.
func startClusterOnOpenBroker(t *testing.T, nodeCount int) *cluster {
	t.Helper()
	m := startMosquitto(t, "")
	c := newCluster(t)
	for range nodeCount {
		c.launchNode("", "--broker", m.url()).mqtt = m.address
	}
	return c.waitUntilReady()
}

func TestOneNodePostsEachCallFromAnExternalBroker(t *testing.T) {
	t.Parallel()
	c := startClusterOnOpenBroker(t, 3)
	g := c.nodes[0]
	backend := g.addHandlerBackend()
	g.registerDevices("locker")
	locker := g.connectInvoker("locker")
	const callsPerHolder = 20
	for round, stopHolder := range []func(*gateway){(*gateway).stop, (*gateway).kill, func(*gateway) {}} {
		holder := c.waitForInvokeLock()
		for range callsPerHolder {
			// Each later holder receives this message as a retained one.
			locker.publishQoS0(newRetainedMessage(locker.prefix+"invoke/1", formatInvocation("checkPin", fmt.Sprint(round))))
			locker.assertResult("1", fmt.Sprint(round))
		}
		stopHolder(holder)
		backend.assertRequestCount((round + 1) * callsPerHolder)
	}
}

func TestDisabledDeviceCallsNoHandlerThroughAnExternalBroker(t *testing.T) {
	t.Parallel()
	runOnMosquitto(t, "", func(_ *testing.T, f *brokerFixture) {
		backend := f.addHandlerBackend()
		f.registerDevices("stolen", "locker")
		f.patch("/devices/stolen", `{"disabled":true}`).assertStatus(http.StatusOK)
		stolen := f.connectInvoker("stolen")
		stolen.publish(newRetainedMessage("devices/stolen/status", "online"))
		stolen.publish(stolen.newInvocation("1", "checkPin", "1"))
		f.connectInvoker("locker").assertInvocation("1", "checkPin", "2", "2")
		f.get("/status").assertStatus(http.StatusOK, "devicesOnline", "0")
		f.stop() // completes every call that has begun
		backend.assertRequestCount(1)
	})
}

func TestDiscardedInvocationFreesItsInFlightSlotOnAnExternalBroker(t *testing.T) {
	t.Parallel()
	m := startMosquitto(t, "max_inflight_messages 1")
	f := startExternalFixture(t, m, formatBrokerVersion("3.1.1")+"\nsizes: {reply: 1KiB}")
	f.addHandlerBackend()
	f.registerDevices("locker")
	locker := f.connectInvoker("locker")
	locker.publish(locker.newInvocation("1", "checkPin", `"`+strings.Repeat("x", 64<<10)+`"`))
	locker.publish(locker.newInvocation("2", "checkPin", "2"))
	locker.assertResult("2", "2")
}

func TestShippedMosquittoACLIsolatesInboundCalls(t *testing.T) {
	t.Parallel()
	m := startShippedMosquitto(t, "twoway", "locker", "other", "unregistered")
	f := startExternalFixture(t, m, buildBrokerLoginConfig("auto", writeFile(t, "password", getToken("twoway"))))
	backend := f.addHandlerBackend()
	f.registerDevices("locker", "other")
	connect := func(id string) *invoker { return f.connectInvoker(id, withUsername(id), withPassword(getToken(id))) }
	locker, other, unregistered := connect("locker"), connect("other"), connect("unregistered")
	other.mustSubscribe(locker.prefix+"result/+", 0) // Mosquitto grants it, and withholds the messages
	other.publish(locker.newInvocation("1", "checkPin", `"forged"`))
	other.publish(newMessage(locker.prefix+"result/2", `"forged"`))
	unregistered.publish(unregistered.newInvocation("1", "checkPin", "1"))
	locker.assertInvocation("2", "checkPin", `"private"`, `"private"`)
	other.assertInvocation("3", "checkPin", "1", "1")
	backend.assertRequestCount(2)
}

func TestBrokerThatDeniesInvocationTopicsStillCarriesCommands(t *testing.T) {
	t.Parallel()
	isInvokeSubscription := func(packet packets.ControlPacket) (*packets.SubscribePacket, bool) {
		subscribe, ok := packet.(*packets.SubscribePacket)
		return subscribe, ok && strings.Contains(subscribe.Topics[0], "/rpc/invoke/")
	}
	for name, c := range map[string]struct {
		filter  func(client net.Conn, packet packets.ControlPacket) (isRelayed bool)
		logLine string
	}{
		"rejects the subscription": {func(client net.Conn, packet packets.ControlPacket) bool {
			subscribe, isDenied := isInvokeSubscription(packet)
			if isDenied {
				_, _ = client.Write([]byte{0x90, 3, byte(subscribe.MessageID >> 8), byte(subscribe.MessageID), 0x80})
			}
			return !isDenied
		}, "calls from devices are not received"},
		"closes at the subscription": {func(client net.Conn, packet packets.ControlPacket) bool {
			_, isDenied := isInvokeSubscription(packet)
			if isDenied {
				_ = client.Close()
			}
			return !isDenied
		}, "not received until the gateway restarts"},
		"closes at a result": {func(client net.Conn, packet packets.ControlPacket) bool {
			publish, ok := packet.(*packets.PublishPacket)
			isDenied := ok && strings.Contains(publish.TopicName, "/rpc/result/")
			if isDenied {
				_ = client.Close()
			}
			return !isDenied
		}, `(?s)allow that in its ACL.*connected to the broker`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startProxiedFixture(t, startMosquitto(t, ""), formatBrokerVersion("3.1.1"), func(client, broker net.Conn) {
				go relayPackets(broker, client, func(packet packets.ControlPacket) bool { return c.filter(client, packet) })
				relayPackets(client, broker, func(packets.ControlPacket) bool { return true })
			})
			lamp := &invoker{f.addDevice("lamp", 0), "devices/lamp/rpc/"}
			lamp.publishQoS0(lamp.newInvocation("1", "checkPin", "1"))
			f.waitForOutput(c.logLine)
			f.waitUntilReady()
			lamp.publishQoS0(lamp.newInvocation("2", "checkPin", "1"))
			f.assertRoundTrip("lamp", lamp.mqttClient)
			f.get("/readyz").assertStatus(http.StatusOK)
		})
	}
}

func TestNATSCarriesInboundCalls(t *testing.T) {
	t.Parallel()
	_, f := startNATSFixture(t)
	backend := f.addHandlerBackend()
	f.registerDevices("locker")
	locker := f.connectInvoker("locker")
	locker.assertInvocation("1", "checkPin", "1", "1")
	locker.publish(locker.newInvocation("2", "checkPin", "2"))
	locker.assertResult("2", "2")
	// NATS would close the shared connection for a result over its max_payload.
	locker.assertInvocation("3", "checkSize", "200000", formatErrorResult("handler_error"))
	backend.assertRequestCount(3)
}
