package e2e

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

const (
	soakSeed        = 20270105
	soakDeviceLimit = 2
	soakGlobalLimit = 300
	soakBatchSize   = 200
)

// A soakBehavior is what a device does with a command. It is a function of soakSeed and the call's number.
type soakBehavior int

const (
	soakReply soakBehavior = iota
	soakDrop
	soakReplyTwice
	soakReplySlowly
	soakReplyLate
	soakReplyAfterReconnect
)

func getSoakBehavior(n int) soakBehavior {
	sample := rand.New(rand.NewPCG(soakSeed, uint64(n))).IntN(2000)
	switch {
	case sample < 1:
		return soakReplyAfterReconnect
	case sample < 11:
		return soakDrop
	case sample < 21:
		return soakReplyLate
	case sample < 61:
		return soakReplyTwice
	case sample < 161:
		return soakReplySlowly
	}
	return soakReply
}

// A soakRun numbers its calls, and records for each one its execution count and the result that its caller got.
type soakRun struct {
	*gateway
	devices         []string
	callCount       atomic.Int64
	executionCounts []atomic.Int32
	results         []soakResult // each element is written only by its caller

	mu sync.Mutex
	// The keys are device ids, and "" for all devices together.
	inFlight     map[string]map[int]time.Time // by call number, the time until which the gateway must count the command
	peakInFlight map[string]int
}

// A soakResult is what a caller learned about its call. It is 0 for a call number that was not used.
type soakResult byte

const (
	soakNotSent soakResult = iota + 1
	soakSucceeded
	soakPossiblySent
	soakAbandoned
)

func (s *soakRun) getDeviceID(n int) string { return s.devices[n*7%len(s.devices)] }

func (s *soakRun) formatFields(n int) string {
	timeout := 2 * time.Second
	if behavior := getSoakBehavior(n); behavior == soakDrop || behavior == soakReplyLate {
		timeout = 100 * time.Millisecond
	}
	deadline := time.Now().Add(timeout).UnixMilli()
	return fmt.Sprintf(`"method":"m","timeout":%d,"params":[%d,%d]`, timeout.Milliseconds(), n, deadline)
}

func (s *soakRun) formatExpectedReply(n int) string {
	return fmt.Sprintf(`"%d from %s"`, n, s.getDeviceID(n))
}

func (s *soakRun) verifyResult(n, status int, reply, delivery string) {
	switch {
	case status == http.StatusOK && reply != s.formatExpectedReply(n):
		s.t.Errorf("call %d got the reply %s", n, reply)
	case status == http.StatusOK:
		s.results[n] = soakSucceeded
	case delivery == "not_sent":
		s.results[n] = soakNotSent
	case delivery != "":
		s.results[n] = soakPossiblySent
	}
}

// allocateNumbers reserves count call numbers and returns the first. ok is false when the test is over.
func (s *soakRun) allocateNumbers(count int) (first int, ok bool) {
	end := int(s.callCount.Add(int64(count)))
	return end - count, end <= len(s.results) && !s.t.Failed()
}

// newCallerContext gives one context in 25 a timeout of about one call's latency, which disconnects the caller.
func newCallerContext(random *rand.Rand) (context.Context, context.CancelFunc) {
	if random.IntN(25) == 0 {
		return context.WithTimeout(context.Background(), time.Duration(random.IntN(30_000))*time.Microsecond)
	}
	return context.WithTimeout(context.Background(), testTimeout)
}

func (s *soakRun) sendCall(n int, random *rand.Rand) {
	ctx, cancel := newCallerContext(random)
	defer cancel()
	s.results[n] = soakAbandoned
	response := s.doRequest(ctx, http.MethodPost, "/twoway/"+s.getDeviceID(n), "{"+s.formatFields(n)+"}")
	s.verifyResult(n, response.status, response.body, response.getField("delivery"))
}

func (s *soakRun) sendBatch(first int, random *rand.Rand) {
	ctx, cancel := newCallerContext(random)
	defer cancel()
	var body strings.Builder
	for n := first; n < first+soakBatchSize; n++ {
		s.results[n] = soakAbandoned
		fmt.Fprintf(&body, "{\"device\":%q,%s}\n", s.getDeviceID(n), s.formatFields(n))
	}
	response := s.doRequest(ctx, http.MethodPost, "/batch?concurrency=16", body.String())
	for line := range strings.Lines(response.body) {
		fields := gjson.GetMany(line, "index", "status", "reply", "delivery")
		if strings.HasSuffix(line, "\n") && fields[0].Exists() {
			s.verifyResult(first+int(fields[0].Int()), int(fields[1].Int()), fields[2].Raw, fields[3].Str)
		}
	}
	if response.err == nil && slices.Contains(s.results[first:first+soakBatchSize], soakAbandoned) {
		s.t.Errorf("a batch response lacks lines: %.2000s", response.body)
	}
}

// markInFlight counts call n as in flight until clearInFlight or deadline, after which the gateway may have expired it.
func (s *soakRun) markInFlight(device string, n int, deadline time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, limit := range map[string]int{device: soakDeviceLimit, "": soakGlobalLimit} {
		deadlines := s.inFlight[name]
		deadlines[n] = deadline
		if len(deadlines) > min(limit, s.peakInFlight[name]) {
			now := time.Now()
			maps.DeleteFunc(deadlines, func(_ int, deadline time.Time) bool { return now.After(deadline) })
			s.peakInFlight[name] = max(s.peakInFlight[name], len(deadlines))
		}
	}
}

func (s *soakRun) clearInFlight(device string, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.inFlight[device], n)
	delete(s.inFlight[""], n)
}

// runDevice simulates one device until the test ends.
func (s *soakRun) runDevice(id string, c *mqttClient) {
	var current atomic.Pointer[mqttClient]
	sendReply := func(command *packets.Packet, n int) {
		s.clearInFlight(id, n)
		current.Load().reply(command, fmt.Sprintf(`"%d from %s"`, n, id))
	}
	for c != nil {
		var deferredReplies []func()
		current.Store(c)
		for command := range c.messages {
			params := gjson.GetBytes(c.ack(command).Payload, "params").Array()
			n := int(params[0].Int())
			s.executionCounts[n].Add(1)
			s.markInFlight(id, n, time.UnixMilli(params[1].Int()))
			switch getSoakBehavior(n) {
			case soakReplyTwice:
				sendReply(command, n)
				fallthrough
			case soakReply:
				sendReply(command, n)
			case soakReplySlowly:
				time.AfterFunc(time.Duration(n%20)*time.Millisecond, func() { sendReply(command, n) })
			case soakReplyLate:
				time.AfterFunc(time.Duration(90+n%40)*time.Millisecond, func() { sendReply(command, n) })
			case soakReplyAfterReconnect:
				deferredReplies = append(deferredReplies, func() { sendReply(command, n) })
				c.close()
			}
		}
		c = s.reconnectDevice(id)
		if c != nil {
			current.Store(c)
			for _, sendDeferredReply := range deferredReplies {
				sendDeferredReply()
			}
		}
	}
}

// reconnectDevice retries until the device is connected. It returns nil once the test has ended.
func (g *gateway) reconnectDevice(id string) *mqttClient {
	for g.t.Context().Err() == nil {
		c := tryMQTT(g.t, g.mqtt, withUsername(getToken(id)))
		if c != nil {
			if c.connack != nil && c.connack.ReasonCode == 0 {
				c.sendSubscribe("devices/"+id+"/rpc/request/+", 1)
				return c
			}
			c.close()
		}
		time.Sleep(10 * time.Millisecond) // the reconnect delay
	}
	return nil
}

func TestOverloadSoakKeepsGuaranteesWithFaultyDevicesAndCallers(t *testing.T) {
	calls := selectBySize(10_000, 10_000_000)
	s := &soakRun{
		gateway:         startGateway(t, fmt.Sprintf("limits: {device: %d, global: %d}", soakDeviceLimit, soakGlobalLimit)),
		executionCounts: make([]atomic.Int32, calls+soakBatchSize),
		results:         make([]soakResult, calls+soakBatchSize),
		inFlight:        map[string]map[int]time.Time{"": {}},
		peakInFlight:    map[string]int{},
	}
	s.devices = s.registerSite("soak", selectBySize(50, 1000))
	for _, id := range s.devices {
		s.inFlight[id] = map[int]time.Time{}
	}
	for _, id := range s.devices {
		go s.runDevice(id, s.connectDevice(id, 1))
	}
	var callers sync.WaitGroup
	for i := range 128 {
		random := rand.New(rand.NewPCG(soakSeed, uint64(i)))
		count := 1
		call := s.sendCall
		if i < selectBySize(8, 64) {
			count = soakBatchSize
			call = s.sendBatch
		}
		callers.Go(func() {
			for {
				first, ok := s.allocateNumbers(count)
				if !ok {
					return
				}
				call(first, random)
			}
		})
	}
	var rssSamples []float64
	for tenth := 1; tenth <= 10 && !t.Failed(); time.Sleep(50 * time.Millisecond) {
		if int(s.callCount.Load()) >= calls*tenth/10 {
			tenth++
			rssSamples = append(rssSamples, math.Round(s.readMemoryMiB("VmRSS")))
		}
	}
	callers.Wait()
	s.assertNoResourcesHeld()
	s.assertInvariants()
	t.Logf("MiB at each tenth: %v", rssSamples)
	if *fullSize && slices.Max(rssSamples[5:]) > 1.25*slices.Max(rssSamples[:5]) {
		t.Error("RSS grew by more than 25% between the two halves of the run")
	}
}

func (s *soakRun) assertInvariants() {
	var resultCounts [soakAbandoned + 1]int
	for n, result := range s.results {
		resultCounts[result]++
		executionCount := s.executionCounts[n].Load()
		if executionCount > 1 || (executionCount > 0 && result == soakNotSent) ||
			(executionCount == 0 && result == soakSucceeded) {
			s.t.Fatalf("call %d ran %d times, and its soakResult is %d", n, executionCount, result)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	globalPeak := s.peakInFlight[""]
	delete(s.peakInFlight, "")
	devicePeak := slices.Max(slices.Collect(maps.Values(s.peakInFlight)))
	s.t.Logf("%d succeeded, %d not sent, %d possibly sent, %d abandoned; peak in flight: %d per device, %d in total",
		resultCounts[soakSucceeded], resultCounts[soakNotSent], resultCounts[soakPossiblySent],
		resultCounts[soakAbandoned], devicePeak, globalPeak)
	if devicePeak > soakDeviceLimit || globalPeak > soakGlobalLimit {
		s.t.Error("the commands in flight exceeded limits.device or limits.global")
	}
	if slices.Contains(resultCounts[soakNotSent:], 0) {
		s.t.Error("at least one kind of result never occurred")
	}
}
