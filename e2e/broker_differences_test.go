package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

func newCallBodyOfSize(paramsBytes int) string {
	return `{"method":"load","timeout":"1m","params":"` + strings.Repeat("x", paramsBytes) + `"}`
}

func (f *brokerFixture) assertLargeCallSucceeds(id string, device *mqttClient, paramsBytes int) {
	f.t.Helper()
	call := f.postAsync("/twoway/"+id, newCallBodyOfSize(paramsBytes))
	device.reply(device.nextMessage(), "1")
	call.wait().assertReply("1")
}

// assertConnectionCount checks how often the gateway has opened its shared connection to the broker.
func (f *brokerFixture) assertConnectionCount(expected int) {
	f.t.Helper()
	if actual := strings.Count(f.getOutput(), "connected to the broker"); actual != expected {
		f.t.Errorf("the gateway has connected %d times, expected %d:\n%s", actual, expected, f.getOutput())
	}
}

func TestOversizedCommandFailsAlone(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"probed":     formatBrokerVersion("3.1.1"),
		"configured": "broker: {version: 3.1.1, maxPacket: 128KiB}",
		"announced":  "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startExternalFixture(t, startMosquitto(t, "max_packet_size 131072"), config)
			lamp := f.addDevice("lamp", 0)
			fan := f.addDevice("fan", 0)
			release := f.holdPermit("lamp", lamp)
			for _, paramsBytes := range []int{200_000, 200_000, 150_000} {
				f.post("/twoway/fan", newCallBodyOfSize(paramsBytes)).
					assertError(http.StatusRequestEntityTooLarge, "too_large", "not_sent").
					assertDetailContains("broker.maxPacket")
			}
			f.assertLargeCallSucceeds("fan", fan, 130_000)
			release()
			f.assertConnectionCount(1)
		})
	}
}

func TestProbedCommandIsNotOvertaken(t *testing.T) {
	t.Parallel()
	f := startExternalFixture(t, startMosquitto(t, ""), formatBrokerVersion("3.1.1"))
	lamp := f.addDevice("lamp", 0)
	f.assertRoundTrip("lamp", lamp)
	f.broker.signal(syscall.SIGSTOP)
	large := f.postAsync("/twoway/lamp", newCallBodyOfSize(5000))
	f.waitForField("/status", "inFlight", "1")
	small := f.postAsync("/twoway/lamp", newSlowCallBody("small"))
	f.waitForField("/status", "inFlight", "2")
	f.broker.signal(syscall.SIGCONT)
	lamp.reply(lamp.nextCommand("load"), "1")
	lamp.reply(lamp.nextCommand("small"), "2")
	large.wait().assertReply("1")
	small.wait().assertReply("2")
}

func TestOversizedCommandIsRejectedAfterOneLossIfProbesFail(t *testing.T) {
	t.Parallel()
	var openCount atomic.Int32
	allowOneConnection := func(client, broker net.Conn) {
		defer openCount.Add(-1)
		if openCount.Add(1) == 1 {
			relayBytes(client, broker)
		}
	}
	m := startMosquitto(t, "max_packet_size 131072")
	f := startProxiedFixture(t, m, formatBrokerVersion("3.1.1"), allowOneConnection)
	lamp := f.addDevice("lamp", 0)
	f.assertLargeCallSucceeds("lamp", lamp, 2000)
	f.post("/oneway/lamp", newCallBodyOfSize(200_000))
	f.waitForOutput("(?s)similar commands are rejected.*connected to the broker")
	f.waitUntilReady()
	for _, paramsBytes := range []int{200_000, 150_000} {
		f.post("/twoway/lamp", newCallBodyOfSize(paramsBytes)).
			assertError(http.StatusRequestEntityTooLarge, "too_large", "not_sent")
	}
	f.assertLargeCallSucceeds("lamp", lamp, 50_000)
	f.assertConnectionCount(2)
}

func TestOversizedRetainedMessageDoesNotCloseTheConnection(t *testing.T) {
	t.Parallel()
	m := startMosquitto(t, "")
	connectMQTT(t, m.address).publish(newRetainedMessage("devices/fan/status", strings.Repeat("x", 100_000)))
	f := startExternalFixture(t, m, formatBrokerVersion("3.1.1")+"sizes: {reply: 1000}")
	f.assertRoundTrip("lamp", f.addDevice("lamp", 0))
	f.assertConnectionCount(1)
}

func TestUnsentCommandsAreBounded(t *testing.T) {
	t.Parallel()
	f := startExternalFixture(t, startMosquitto(t, ""), "broker: {maxUnsent: 1MiB, timeout: 1m}")
	f.registerDevices("lamp")
	f.broker.signal(syscall.SIGSTOP)
	body := strings.Replace(newCallBodyOfSize(1_000_000), `"1m"`, `"50ms"`, 1)
	waitUntil(t, "a call exceeds broker.maxUnsent", func() bool {
		response := f.post("/twoway/lamp", body)
		return response.status == http.StatusTooManyRequests && strings.Contains(response.body, "broker.maxUnsent")
	})
	f.broker.signal(syscall.SIGCONT)
	waitUntil(t, "commands are accepted again", func() bool {
		return f.post("/oneway/lamp", `{"method":"set"}`).status == http.StatusAccepted
	})
}

// changeRegistryWhileBrokerIsStopped registers the device "plug", which needs new subscriptions.
func (f *brokerFixture) changeRegistryWhileBrokerIsStopped() {
	f.assertRoundTrip("lamp", f.addDevice("lamp", 0)) // a node of a cluster subscribes to its replies
	revoked := f.withNewKey(`{"name":"app","role":"caller"}`)
	f.broker.signal(syscall.SIGSTOP)
	f.delete("/devices/lamp").assertStatus(http.StatusNoContent)
	f.registerDevice("plug", `"profile":"shelly"`)
	f.delete("/keys/app").assertStatus(http.StatusNoContent)
	revoked.get("/status").assertStatus(http.StatusUnauthorized)
}

func TestStalledBrokerBlocksNoChangeToTheRegistry(t *testing.T) {
	t.Parallel()
	const config = "broker: {timeout: 1h}"
	t.Run("one node", func(t *testing.T) {
		t.Parallel()
		f := startExternalFixture(t, startMosquitto(t, ""), config)
		f.changeRegistryWhileBrokerIsStopped()
		const body = `{"method":"Sys.GetStatus"}`
		f.post("/oneway/plug", body).assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
		f.broker.signal(syscall.SIGCONT)
		waitUntil(t, "the subscription is granted", func() bool {
			return f.post("/oneway/plug", body).status == http.StatusAccepted
		})
		f.assertConnectionCount(1)
	})
	runOnExternalCluster(t, config, func(_ *testing.T, f *brokerFixture) {
		f.changeRegistryWhileBrokerIsStopped()
		f.broker.signal(syscall.SIGCONT)
		f.assertConnectionCount(1)
	})
}

func TestAutoVersionTriesMQTT5Again(t *testing.T) {
	t.Parallel()
	const config = `profiles:
  correlated:
    request: {topic: "plant/{device}/in", text: "{method}"}
    reply: {topic: "plant/{device}/out", correlationData: true}`
	// The connections are MQTT 5, 3.1.1 and 5, so closing the first and third leaves the gateway on 3.1.1 at first.
	for name, closedIndexes := range map[string]map[int32]bool{"at once": {0: true}, "later": {0: true, 2: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var connectionCount atomic.Int32
			f := startProxiedFixture(t, startMosquitto(t, ""), config, func(client, broker net.Conn) {
				if index := connectionCount.Add(1) - 1; !closedIndexes[index] {
					relayBytes(client, broker)
				}
			})
			pump := f.addDeviceWithProfile("pump", "correlated", "plant/pump/in", withMQTT5)
			f.waitForOutput(`connected to the broker.*version\W+5`)
			f.waitUntilReady()
			f.post("/oneway/pump", `{"method":"start"}`).assertStatus(http.StatusAccepted)
			pump.assertMessage("plant/pump/in", "start")
			f.assertConnectionCount(len(closedIndexes))
		})
	}
}

func TestPresenceIsLookedUpIfWildcardsGetNoRetainedMessages(t *testing.T) {
	t.Parallel()
	m := startMosquitto(t, "")
	publisher := connectMQTT(t, m.address)
	var sleeperIDs []string
	for i := range 60 {
		sleeperIDs = append(sleeperIDs, fmt.Sprint("sleeper-", i))
		publisher.publish(newRetainedMessage("devices/"+sleeperIDs[i]+"/status", "offline"))
	}
	publisher.publish(newRetainedMessage("devices/valve/status", "offline"))
	publisher.publish(newRetainedMessage("devices/lamp/status", "online"))
	proxy := &withholdingProxy{}
	f := startProxiedFixture(t, m, formatBrokerVersion("3.1.1"), proxy.relay)
	f.registerDevices(append(sleeperIDs, "valve")...)
	f.get("/devices/valve").assertStatus(http.StatusOK, "presence", "unknown")

	waitingCall := f.postAsync("/twoway/valve", `{"method":"set","waitForDevice":true,"timeout":"1m"}`)
	f.waitForField("/status", "waiting", "1")
	valve := f.connectDevice("valve", 0)
	valve.publish(newRetainedMessage("devices/valve/status", "online"))
	valve.reply(valve.nextCommand("set"), "1")
	waitingCall.wait().assertReply("1")

	var calls []*pendingResponse
	for _, id := range sleeperIDs {
		calls = append(calls, f.postAsync("/oneway/"+id, `{"method":"set"}`))
	}
	for i, id := range sleeperIDs {
		calls[i].wait() // it is sent if its lookup is queued for more than a second
		f.waitForField("/devices/"+id, "presence", "offline")
		f.post("/twoway/"+id, `{"method":"set"}`).assertError(http.StatusConflict, "device_offline", "not_sent")
	}
	f.assertRoundTrip("lamp", f.addDevice("lamp", 0))
	f.get("/devices/lamp").assertStatus(http.StatusOK, "presence", "online")
	f.assertRoundTrip("silent", f.addDevice("silent", 0))
	f.get("/devices/silent").assertStatus(http.StatusOK, "presence", "unknown")

	waitUntil(t, "the lookups have unsubscribed", func() bool {
		current, _ := proxy.countExactFilters()
		return current == 0
	})
	if _, maximum := proxy.countExactFilters(); maximum > 8 {
		t.Errorf("the lookups held %d subscriptions at once, expected at most 8", maximum)
	}
}

func TestPresenceLookupsStopIfTheBrokerClosesTheConnection(t *testing.T) {
	t.Parallel()
	proxy := &withholdingProxy{closesOnExactFilter: true}
	f := startProxiedFixture(t, startMosquitto(t, ""), formatBrokerVersion("3.1.1"), proxy.relay)
	lamp := f.addDevice("lamp", 0)
	f.post("/twoway/lamp", `{"method":"set"}`).assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
	f.waitForOutput("(?s)connected to the broker.*connected to the broker")
	f.waitUntilReady()
	f.assertRoundTrip("lamp", lamp)
	f.assertConnectionCount(2)
}

func TestALPNIsOfferedToTheBroker(t *testing.T) {
	t.Parallel()
	const protocol = "x-amzn-mqtt-ca"
	ca := newCertificateAuthority(t, "brokers")
	tlsConfig := &tls.Config{
		Certificates: []tls.Certificate{ca.issueCertificate("broker").Certificate}, NextProtos: []string{protocol},
	}
	m := startMosquitto(t, "")
	address := startProxy(t, m.address, func(client, broker net.Conn) {
		secure := tls.Server(client, tlsConfig)
		if secure.Handshake() == nil && secure.ConnectionState().NegotiatedProtocol == protocol {
			relayBytes(secure, broker)
		}
	})
	config := fmt.Sprintf("broker: {ca: %q, alpn: %s}", ca.certFile, protocol)
	f := &brokerFixture{launchGateway(t, config, "--broker", "mqtts://"+address).waitUntilReady(), m}
	f.mqtt = m.address
	f.assertRoundTrip("lamp", f.addDevice("lamp", 0))
}

func TestPersistentCommandLooksUpPresence(t *testing.T) {
	t.Parallel()
	m := startMosquitto(t, "")
	connectMQTT(t, m.address).publish(newRetainedMessage("devices/valve/status", "offline"))
	f := startProxiedFixture(t, m, formatBrokerVersion("3.1.1"), new(withholdingProxy).relay)
	f.registerDevices("valve")
	stored := f.post("/twoway/valve", `{"method":"set","persistent":true}`).assertStatus(http.StatusAccepted)
	f.stop()

	valve := f.connectDevice("valve", 0)
	valve.publish(newRetainedMessage("devices/valve/status", "online"))
	f.gateway = f.restart()
	valve.reply(valve.nextCommand("set"), "1")
	f.waitForField("/calls/"+stored.getField("transactionId"), "state", "succeeded")
}

func TestProbesStopIfTheyTakeOverTheSharedConnection(t *testing.T) {
	t.Parallel()
	m := startMosquitto(t, "use_username_as_clientid true")
	f := startExternalFixture(t, m, "broker: {version: 3.1.1, username: twoway}")
	lamp := f.addDevice("lamp", 0)
	f.post("/twoway/lamp", newCallBodyOfSize(2000)).assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
	f.waitForOutput("(?s)connected to the broker.*connected to the broker")
	f.waitUntilReady()
	f.assertLargeCallSucceeds("lamp", lamp, 2000)
	f.assertLargeCallSucceeds("lamp", lamp, 3000)
	f.assertConnectionCount(2)
}
