package rpc

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

func TestDeviceWithoutIDsGetsOneCommandAtATime(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.transport.devices["plug"] = Device{ID: "plug", MaxInFlight: 8, Pause: plugPause}
		a, b := f.startCall("plug", "a"), f.startCall("plug", "b")
		f.assertDispatched("a")
		a.complete()
		b.complete()
		if !a.result().BestEffort {
			f.t.Error("the result is not marked as best effort")
		}
	})
}

func TestCommandWithoutReplyPausesTheDevice(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.startCall("plug", "a").beginWrite()
		synctest.Sleep(defaultTimeout)
		if after := f.startCall("plug", "immediate", withWait(0)).assertRejected(apierror.DeviceBusy,
			"no id").Err.RetryAfter; after != plugPause {
			f.t.Errorf("retry after %v, expected %v", after, plugPause)
		}
		f.startCall("plug", "b")
		synctest.Sleep(plugPause - 1)
		f.assertStatus(Status{Waiting: 1, Bytes: 1})
		synctest.Sleep(1)
		f.assertDispatched("a b")
	})
}

func TestLateReplyEndsThePauseButNotTheNextCall(t *testing.T) {
	runScenario(t, func(f *fixture) {
		a, b := f.startCall("plug", "a", withTimeout(time.Second)).beginWrite(), f.startCall("plug", "b")
		synctest.Sleep(time.Second)
		f.assertDispatched("a")
		if a.sendReply("late") {
			f.t.Error("the late reply was matched")
		}
		b.complete()
	})
}

func TestEachOneWayCommandGetsAWholePause(t *testing.T) {
	runScenario(t, func(f *fixture) {
		a, b := f.startCall("plug", "a", withOneWay), f.startCall("plug", "b", withOneWay)
		f.startCall("plug", "c")
		a.beginWrite().command().Reporter.Delivered(Acknowledged)
		synctest.Sleep(plugPause / 2)
		f.assertDispatched("a")
		a.sendReply("for a")
		b.beginWrite().command().Reporter.Delivered(Sent)
		synctest.Sleep(plugPause - 1)
		f.assertDispatched("a b")
		synctest.Sleep(1)
		f.assertDispatched("a b c")
	})
}

func TestUnsentCommandCausesNoPause(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.startCall("plug", "a").Cancel()
		f.startCall("plug", "b", withWait(0)).complete()
	})
}

func TestQueueTimeoutCausesNoPause(t *testing.T) {
	runScenario(t, func(f *fixture) {
		a := f.startCall("plug", "a")
		f.startCall("plug", "b", withWait(0)).assertResult(apierror.DeviceBusy, NotSent)
		a.complete()
		f.startCall("plug", "c", withWait(0)).complete()
	})
}
