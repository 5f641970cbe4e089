package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// The seed fixes what callers and devices do. Events that fall on the same
// millisecond of the fake clock still race, and many do.
func TestInvariantsHoldUnderRandomLoad(t *testing.T) {
	const seeds = 20
	runCount, seen := 0, map[apierror.Code]bool{}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			runCount++
			runScenario(t, func(f *fixture) {
				s := newStressTest(f, seed)
				s.run()
				synctest.Sleep(time.Minute)
				s.assertResults()
				s.assertOrderAndLimits()
				for _, c := range f.calls {
					seen[getErrorCode(c.result())] = true
				}
			})
		})
	}
	if runCount < seeds {
		return // -run picked only some
	}
	for _, code := range []apierror.Code{success, apierror.Timeout, apierror.Cancelled, apierror.DeviceBusy,
		apierror.GatewayBusy, apierror.DeviceOffline, apierror.RateLimited, apierror.Unavailable} {
		if !seen[code] {
			t.Errorf("no call ended as %q, so that path went untested", code)
		}
	}
}

const (
	callsPerDevice = 100
	pumpLimit      = 3
)

var stressDevices = []string{"lamp", "pump", "fan", "plug"}

// A callScript holds the scripted behavior of one call, and what was observed of it.
type callScript struct {
	index                            int // among the calls to its device
	isRejected, isFailed, hasReply   bool
	writeAfter, ackAfter, replyAfter time.Duration

	// Guarded by stressTest.mu.
	dispatchedAt, endedAt     time.Time
	isWritten, isReplyMatched bool
	isCancelled               bool
}

type limitsSince struct {
	Limits
	since time.Time
}

type stressTest struct {
	*fixture
	seed uint64

	mu      sync.Mutex
	scripts map[*Request]*callScript
	history []limitsSince
}

func newStressTest(f *fixture, seed uint64) *stressTest {
	s := &stressTest{fixture: f, seed: seed, scripts: map[*Request]*callScript{}}
	f.transport.devices["pump"] = Device{ID: "pump", MaxInFlight: pumpLimit}
	f.transport.devices["plug"] = Device{ID: "plug", Pause: 3 * time.Millisecond}
	f.transport.onSend = s.send
	return s
}

func randomMillis(random *rand.Rand, upperBound int) time.Duration {
	return time.Duration(random.IntN(upperBound)) * time.Millisecond
}

// runAfter avoids a timer that is due at once. Go 1.26 runs those on the calling
// thread inside a bubble, and two at the same time crash the race detector.
func runAfter(d time.Duration, f func()) {
	go func() {
		time.Sleep(d)
		f()
	}()
}

func (s *stressTest) runLocked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *stressTest) run() {
	random := rand.New(rand.NewPCG(s.seed, 0))
	s.changeLimits(random)
	var callers sync.WaitGroup
	for i, device := range stressDevices {
		callers.Go(func() { s.startCalls(device, rand.New(rand.NewPCG(s.seed, uint64(i+1)))) })
	}
	for range 20 {
		time.Sleep(randomMillis(random, 8))
		s.changeLimits(random)
		device := stressDevices[random.IntN(len(stressDevices))]
		s.disconnect(device)
		time.Sleep(randomMillis(random, 4))
		s.connect(device)
	}
	if s.seed%2 == 0 {
		ctx, cancel := context.WithTimeout(context.Background(), randomMillis(random, 3))
		defer cancel()
		s.Drain(ctx)
	}
	callers.Wait()
}

func (s *stressTest) changeLimits(random *rand.Rand) {
	limits := Limits{
		Device: 1 + random.IntN(3), Global: 1 + random.IntN(5), OneWay: 1 + random.IntN(2),
		DeviceQueue: random.IntN(8), GlobalQueue: random.IntN(20), Bytes: 10 + random.IntN(30),
	}
	s.history = append(s.history, limitsSince{limits, time.Now()})
	s.SetLimits(limits)
}

// startCalls is a device's only caller, so its order is the order of admission.
func (s *stressTest) startCalls(device string, random *rand.Rand) {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	for index := range callsPerDevice {
		time.Sleep(randomMillis(random, 4))
		request := newRequest(device, fmt.Sprint(device, index), withTimeout(time.Millisecond+randomMillis(random, 15)),
			withWait(randomMillis(random, 10)))
		request.OneWay, request.WaitForDevice = oneIn(4), oneIn(3)
		if request.WaitForDevice {
			// The deadline never coincides with a change of presence, for the reason given at runAfter.
			request.Wait += time.Millisecond
			request.Timeout += time.Millisecond / 2
		}
		if device == "pump" {
			request.Weight = 1 + random.IntN(pumpLimit+1)
		}
		if oneIn(4) {
			request.Key = Quota{Name: "app", MaxInFlight: 3}
		}
		script := &callScript{
			index: index, isRejected: oneIn(20), isFailed: oneIn(15), hasReply: !oneIn(6),
			writeAfter: randomMillis(random, 3), ackAfter: randomMillis(random, 3), replyAfter: randomMillis(random, 6),
		}
		s.runLocked(func() { s.scripts[request] = script })
		c := s.startWithCallback(request, func() { s.runLocked(func() { script.endedAt = time.Now() }) })
		if oneIn(5) {
			runAfter(randomMillis(random, 4), func() {
				cancelled := c.Cancel()
				s.runLocked(func() { script.isCancelled = cancelled })
			})
		}
	}
}

func (s *stressTest) send(command Command) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	script := s.scripts[command.Request]
	if script.isRejected {
		return errors.New("buffer full")
	}
	script.dispatchedAt = time.Now()
	if script.isFailed {
		runAfter(script.ackAfter, func() { command.Reporter.Fail(apierror.Errorf(apierror.Unavailable, "connection lost")) })
	}
	runAfter(script.writeAfter, func() { s.write(command, script) })
	return nil
}

func (s *stressTest) write(command Command, script *callScript) {
	if !command.Reporter.TryBeginWrite() {
		return
	}
	s.runLocked(func() { script.isWritten = true })
	runAfter(script.ackAfter, func() { command.Reporter.Delivered(Acknowledged) })
	if !script.hasReply {
		return
	}
	for range 2 {
		runAfter(script.replyAfter, func() {
			if s.HandleReply(command.Device, command.CorrelationID, Reply{Body: []byte(command.ID)}) {
				s.runLocked(func() { script.isReplyMatched = true })
			}
		})
	}
}

func (s *stressTest) assertResults() {
	for _, c := range s.calls {
		request, result, script := c.request, c.result(), s.scripts[c.request]
		if script.isWritten == (result.Delivery == NotSent) {
			s.t.Errorf("call %s is reported as %s, but written = %v", request.ID, result.Delivery, script.isWritten)
		}
		if script.isCancelled && script.isWritten {
			s.t.Errorf("call %s was both cancelled and written", request.ID)
		}
		if script.endedAt.After(result.StartedAt.Add(request.Timeout)) {
			s.t.Errorf("call %s outlived its timeout", request.ID)
		}
		if request.OneWay || result.BestEffort {
			continue
		}
		if script.isReplyMatched != (result.Err == nil) || (script.isReplyMatched && string(result.Body) != request.ID) {
			s.t.Errorf("call %s ended with %q, %v, but isReplyMatched = %v", request.ID, result.Body, result.Err,
				script.isReplyMatched)
		}
	}
}

// assertOrderAndLimits replays the commands, and counts those in flight as each was dispatched.
func (s *stressTest) assertOrderAndLimits() {
	commands, next := s.transport.commands(), map[string]int{}
	for i, command := range commands {
		script := s.scripts[command.Request]
		if script.index < next[command.Device] {
			s.t.Errorf("call %s was sent twice or out of order", command.ID)
		}
		next[command.Device] = script.index + 1

		onDevice, inPool := min(command.Weight, pumpLimit), 1
		for _, earlier := range commands[:i] {
			if !s.scripts[earlier.Request].endedAt.After(script.dispatchedAt) {
				continue
			}
			if earlier.Device == command.Device {
				onDevice += min(earlier.Weight, pumpLimit)
			}
			if earlier.OneWay == command.OneWay {
				inPool++
			}
		}
		limits := s.getMaxLimits(script.dispatchedAt)
		deviceLimit, poolLimit := cmp.Or(map[string]int{"pump": pumpLimit, "plug": 1}[command.Device],
			limits.Device), limits.Global
		if command.OneWay {
			poolLimit = limits.OneWay
		}
		if onDevice > deviceLimit || inPool > poolLimit {
			s.t.Errorf("call %s made it %d of %d on its device and %d of %d in its pool", command.ID, onDevice, deviceLimit,
				inPool, poolLimit)
		}
	}
}

// getMaxLimits returns the limits at a time, and the higher of both if they changed at exactly that time.
func (s *stressTest) getMaxLimits(at time.Time) (maxLimits Limits) {
	for _, l := range s.history {
		switch l.since.Compare(at) {
		case -1:
			maxLimits = l.Limits
		case 0:
			maxLimits = Limits{Device: max(maxLimits.Device, l.Device), Global: max(maxLimits.Global, l.Global),
				OneWay: max(maxLimits.OneWay, l.OneWay)}
		}
	}
	return maxLimits
}
