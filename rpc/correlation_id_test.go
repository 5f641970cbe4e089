package rpc

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
)

// setIDsReady makes Link.CorrelationID for lamp fail with ErrIDNotReady unless isReady is set.
func (f *fixture) setIDsReady(isReady bool) {
	f.transport.update(func(f *fakeTransport) {
		f.generateID = func(request *Request) (string, error) {
			if request.Device == "lamp" && !isReady {
				return "", ErrIDNotReady
			}
			return request.ID, nil
		}
	})
}

func TestCallsStayQueuedInOrderWithoutPermitsUntilIDsAreReady(t *testing.T) {
	for _, wait := range []time.Duration{0, time.Second} {
		runScenario(t, func(f *fixture) {
			f.updateLimits(func(l *Limits) { l.Global = 2 })
			f.setIDsReady(false)
			first := f.startCall("lamp", "a", withWait(wait))
			second := f.startCall("lamp", "b", withWait(wait))
			synctest.Sleep(2 * time.Second)
			f.assertStatus(Status{Waiting: 2, Bytes: 2})
			f.startCall("pump", "c", withWait(0)).complete()

			f.setIDsReady(true)
			synctest.Sleep(idPollInterval)
			f.assertDispatched("c a b")
			first.complete()
			second.complete()
		})
	}
}

func TestTimeoutWhileIDsAreNotReadyNamesTheCause(t *testing.T) {
	for _, timeout := range []time.Duration{time.Second, time.Second + idPollInterval/2} {
		runScenario(t, func(f *fixture) {
			f.setIDsReady(false)
			c := f.startCall("lamp", "a", withWait(0), withTimeout(timeout))
			synctest.Sleep(timeout - 1)
			c.assertOpen()
			synctest.Sleep(1)
			c.assertRejected(apierror.DeviceBusy, "not yet reserved correlation ids")

			f.setIDsReady(true)
			synctest.Sleep(idPollInterval)
			f.assertDispatched("")
		})
	}
}

// This test needs the real clock: on the fake one, timers are never late.
func TestZeroWaitDoesNotExpireBetweenPollsForAnID(t *testing.T) {
	const failureCount = 20
	transport := newFakeTransport()
	pollCount := 0
	transport.generateID = func(request *Request) (string, error) {
		pollCount++
		if pollCount <= failureCount {
			time.Sleep(time.Millisecond)
			return "", ErrIDNotReady
		}
		return request.ID, nil
	}
	errSent := apierror.Errorf(apierror.Unavailable, "the command reached the link")
	transport.onSend = func(Command) error { return errSent }
	service := New(Options{
		Directory: transport, Links: transport, Limits: DefaultLimits(),
		TwoWay: &limit.Semaphore{}, OneWay: &limit.Semaphore{},
	})
	results := make(chan *Result, 1)
	service.Start(newRequest("lamp", "a", withWait(0)), func(result *Result) { results <- result })
	if result := <-results; result.Err != errSent {
		t.Errorf("the call failed with %v, expected it to reach the link", result.Err)
	}
}
