package broker

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/rpc"
)

func selectRandom[T any](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// A stressTest runs devices, applications and callers that concurrently connect, disconnect and stall.
type stressTest struct {
	*fixture
	t *testing.T

	mu            sync.Mutex
	receiptCounts map[string]int // of commands at devices, by transaction id
	results       []*rpc.Result
}

func TestRandomTrafficRepeatsNoCommandAndLeaksNothing(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			settings := DefaultSettings()
			settings.AckTimeout = 20 * time.Millisecond
			settings.MaxUnsent = 4 << 10
			settings.SessionExpiry = 10 * time.Millisecond
			f := newFixtureWith(t, fixtureOptions{settings: settings})
			s := &stressTest{fixture: f, t: t, receiptCounts: map[string]int{}}
			s.runWorkloads(seed)
			s.assertResults()

			// Everything must end without Close.
			s.readers.Wait()
			s.writers.Wait()
			s.assertNoLeaks(t)
			if status := s.calls.Status(); status != (rpc.Status{}) {
				t.Errorf("calls remain: %+v", status)
			}
		})
	}
}

func (s *stressTest) runWorkloads(seed uint64) {
	workloads := []func(*rand.Rand){
		s.runDevice, s.runDevice, s.runDevice, s.runDevice,
		s.runApplication, s.runApplication, s.runApplication,
		s.runCall, s.runCall, s.runCall, s.runCall,
	}
	var workers sync.WaitGroup
	for i, runOnce := range workloads {
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		workers.Go(func() {
			for !s.isComplete() {
				runOnce(random)
			}
		})
	}
	workers.Wait()
}

func (s *stressTest) isComplete() bool {
	const commandCount = 300
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.receiptCounts) >= commandCount
}

func (s *stressTest) assertResults() {
	for _, result := range s.results {
		id := result.Request.ID
		switch count := s.receiptCounts[id]; {
		case count > 1, count == 1 && result.Delivery == rpc.NotSent, count == 0 && result.Delivery == rpc.Acknowledged:
			s.t.Errorf("call %s has the delivery %s, and was received %d times", id, result.Delivery, count)
		case result.Err == nil && !result.Request.OneWay && string(result.Body) != result.Request.Device+id:
			s.t.Errorf("call %s to %s has the wrong reply %s", id, result.Request.Device, result.Body)
		}
	}
}

func (s *stressTest) runCall(random *rand.Rand) {
	timeout := time.Duration(1+random.IntN(20)) * time.Millisecond
	done := make(chan *rpc.Result, 1)
	call := s.calls.Start(&rpc.Request{
		ID: rpc.NewID(), Device: selectRandom(random, testDeviceIDs...), Method: "m", Params: []byte("null"), Weight: 1,
		OneWay: random.IntN(4) == 0, Timeout: timeout, Wait: timeout, WaitForDevice: random.IntN(4) > 0,
	}, func(result *rpc.Result) { done <- result })
	if random.IntN(5) == 0 {
		call.Cancel()
	}
	result := <-done
	s.mu.Lock()
	defer s.mu.Unlock()
	s.results = append(s.results, result)
}

// runConnection runs one short connection, which may stop reading before it ends.
func (s *stressTest) runConnection(
	random *rand.Rand, connect *packets.Packet, filter string, handleMessage func(*testClient, *packets.Packet),
) {
	c := s.dialClient(connect.ProtocolVersion)
	defer func() { _ = c.Close() }()
	connect.Connect.Clean = random.IntN(3) == 0
	connect.Properties = packets.Properties{
		SessionExpiryInterval: random.Uint32N(2), SessionExpiryIntervalFlag: true,
		ReceiveMaximum: selectRandom[uint16](random, 0, 1, 2),
	}
	setWill(connect, "devices/lamp/status", "")
	c.sendPackets(connect, newSubscribePacket(filter, selectRandom[byte](random, 0, 1, 1)))
	_ = c.SetDeadline(time.Now().Add(time.Duration(1+random.IntN(30)) * time.Millisecond))
	for p := c.readPacket(); p != nil; p = c.readPacket() {
		if p.FixedHeader.Type != packets.Publish {
			continue
		}
		handleMessage(c, p)
		if p.FixedHeader.Qos > 0 && random.IntN(8) > 0 {
			c.sendPackets(newPubackPacket(p.PacketID))
		}
		if random.IntN(20) == 0 {
			c.pingUntilClosed()
		}
	}
}

// pingUntilClosed reads no PINGRESP.
func (c *testClient) pingUntilClosed() {
	for {
		if _, err := c.Write([]byte{packets.Pingreq << 4, 0}); err != nil {
			return
		}
	}
}

func (s *stressTest) runDevice(random *rand.Rand) {
	deviceID := selectRandom(random, testDeviceIDs...)
	prefix := "devices/" + deviceID
	connect := newConnectPacket(selectRandom[byte](random, mqtt311, mqtt5), deviceID, "", selectRandom(random, "", "same"))
	filter := prefix + selectRandom(random, "/#", "/rpc/request/+")
	s.runConnection(random, connect, filter, func(c *testClient, p *packets.Packet) {
		callID, isCommand := strings.CutPrefix(p.TopicName, prefix+"/rpc/request/")
		if !isCommand {
			return
		}
		s.mu.Lock()
		s.receiptCounts[callID]++
		s.mu.Unlock()
		report := newPublishPacket(prefix+"/state", make([]byte, random.IntN(2000)), selectRandom[byte](random, 0, 1, 2))
		report.FixedHeader.Retain = random.IntN(2) == 0
		c.sendPackets(report)
		for range random.IntN(3) {
			qos := selectRandom[byte](random, 0, 1)
			c.sendPackets(newPublishPacket(prefix+"/rpc/response/"+callID, []byte(deviceID+callID), qos))
		}
	})
}

func (s *stressTest) runApplication(random *rand.Rand) {
	version := selectRandom[byte](random, mqtt311, mqtt5, mqtt5)
	connect := newConnectPacket(version, "app", testKey, selectRandom(random, "", "a", "a", "b"))
	filter := selectRandom(random, "#", "devices/+/state", "$share/g/devices/#")
	s.runConnection(random, connect, filter, func(_ *testClient, p *packets.Packet) {
		if strings.Contains(p.TopicName, "/rpc/") {
			s.t.Errorf("an application received a message on %s", p.TopicName)
		}
	})
}
