package rpc

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
)

func TestDeviceGetsCommandsOfBothKindsInTheOrderAdmitted(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Device = 2 })
		a, b, c := f.startCall("lamp", "a"), f.startCall("lamp", "b"), f.startCall("lamp", "c", withOneWay)
		f.startCall("lamp", "d")
		f.assertDispatched("a b")
		if actual, expected := f.DeviceUsage("lamp"), (limit.Usage{Limit: 2, InFlight: 2, Waiting: 2}); actual != expected {
			f.t.Errorf("usage is %+v, expected %+v", actual, expected)
		}
		b.complete()
		f.assertDispatched("a b c")
		c.beginWrite().command().Reporter.Delivered(Sent)
		f.assertDispatched("a b c d")
		a.complete()
	})
}

func TestDeviceMaxInFlightOverridesTheDefault(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.transport.devices["lamp"] = Device{ID: "lamp", MaxInFlight: 1}
		f.startCall("lamp", "a")
		f.startCall("lamp", "b")
		f.assertDispatched("a")
		f.transport.update(func(f *fakeTransport) { f.devices["lamp"] = Device{ID: "lamp", MaxInFlight: 2} })
		f.NotifyDeviceChanged("lamp")
		f.assertDispatched("a b")
	})
}

func TestHeavyCallIsNotOvertakenAndRunsAlone(t *testing.T) {
	runScenario(t, func(f *fixture) {
		a, heavy := f.startCall("lamp", "a"), f.startCall("lamp", "heavy", withWeight(100))
		f.startCall("lamp", "b")
		f.assertDispatched("a")
		a.complete()
		f.assertDispatched("a heavy")
		heavy.complete()
		f.assertDispatched("a heavy b")
	})
}

func TestZeroWaitRejectsImmediatelyAndNamesTheLimit(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Device, l.Global = 1, 2 })
		f.startCall("lamp", "a", withWait(0))
		f.startCall("lamp", "b", withWait(0)).assertBusy(apierror.DeviceBusy, "lamp", limit.Usage{Limit: 1, InFlight: 1})
		f.startCall("pump", "c", withWait(0))
		f.startCall("fan", "d", withWait(0)).assertBusy(apierror.GatewayBusy, "limits.global",
			limit.Usage{Limit: 2, InFlight: 2})
		f.assertDispatched("a c")
	})
}

func TestQueueTimeoutDispatchesTheNextCall(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.startCall("lamp", "a")
		heavy := f.startCall("lamp", "heavy", withWeight(4), withWait(time.Second))
		f.startCall("lamp", "b")
		synctest.Sleep(time.Second - 1)
		heavy.assertOpen()
		synctest.Sleep(1)
		heavy.assertBusy(apierror.DeviceBusy, "longer wait", limit.Usage{Limit: 4, InFlight: 1, Waiting: 1})
		f.assertDispatched("a b")
	})
}

func TestWaitIsCappedByTheTimeout(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.startCall("lamp", "a", withWeight(4))
		c := f.startCall("lamp", "b", withTimeout(time.Second), withWait(time.Minute))
		synctest.Sleep(time.Second)
		c.assertResult(apierror.DeviceBusy, NotSent)
	})
}

func TestFullQueuesRejectOnlyCallsThatWouldWait(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Device, l.DeviceQueue, l.GlobalQueue = 1, 2, 3 })
		for _, id := range []string{"a", "b", "c"} {
			f.startCall("lamp", id).assertOpen()
		}
		f.startCall("lamp", "d").assertBusy(apierror.DeviceBusy, "limits.deviceQueue",
			limit.Usage{Limit: 1, InFlight: 1, Waiting: 2})
		f.startCall("pump", "e")
		f.startCall("pump", "f").assertOpen()
		f.startCall("pump", "g").assertBusy(apierror.GatewayBusy, "limits.globalQueue",
			limit.Usage{Limit: 3, InFlight: 2, Waiting: 3})
		f.startCall("fan", "h")
		f.assertDispatched("a e h")
	})
}

func TestGlobalPermitsAreGrantedInFIFOOrder(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Global = 1 })
		a, b, c := f.startCall("lamp", "a"), f.startCall("pump", "b"), f.startCall("fan", "c")
		f.startCall("lamp", "d")
		a.complete()
		f.assertDispatched("a b")
		b.complete()
		f.assertDispatched("a b c")
		c.complete()
		f.assertDispatched("a b c d")
	})
}

func TestOneWayAndTwoWayPoolsAreIndependent(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Global, l.OneWay = 1, 1 })
		a := f.startCall("lamp", "a")
		f.startCall("pump", "b", withOneWay)
		f.startCall("fan", "c", withOneWay, withWait(0)).assertRejected(apierror.GatewayBusy, "limits.oneway")
		a.complete()
		f.startCall("fan", "d")
		f.assertDispatched("a b d")
	})
}

func TestBlockedDeviceQueueHoldsNoGlobalPermit(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Device, l.Global = 1, 2 })
		for _, id := range []string{"a", "b", "c", "d"} {
			f.startCall("lamp", id)
		}
		f.assertStatus(Status{InFlight: 1, Waiting: 3, Pending: 1, Bytes: 4})
		f.startCall("pump", "e", withWait(0)).complete()
	})
}

func TestRaisedLimitsApplyToWaitersAtOnce(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Device, l.Global = 1, 2 })
		for _, id := range []string{"a", "b", "c", "d"} {
			f.startCall("lamp", id)
		}
		f.updateLimits(func(l *Limits) { l.Device = 3 })
		f.assertDispatched("a b")
		f.updateLimits(func(l *Limits) { l.Global = 10 })
		f.assertDispatched("a b c")
	})
}

func TestLoweredLimitsCancelNoCall(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Device = 2 })
		a, b, c := f.startCall("lamp", "a"), f.startCall("lamp", "b"), f.startCall("lamp", "c")
		f.SetLimits(Limits{Device: 1, Global: 1, OneWay: 1, Bytes: 1})
		a.complete()
		f.assertDispatched("a b")
		b.complete()
		c.complete()
	})
}

func TestDeviceRateIsCountedForEachDevice(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.DeviceRate = 1 })
		f.startCall("lamp", "a")
		f.startCall("pump", "b")
		synctest.Sleep(f.startCall("lamp", "c").assertRejected(apierror.RateLimited, "limits.deviceRate").Err.RetryAfter)
		f.startCall("lamp", "d")
		f.assertDispatched("a b d")
	})
}

func TestKeysRateIsCountedAcrossDevices(t *testing.T) {
	runScenario(t, func(f *fixture) {
		app, other := withKey(Quota{Name: "app", Rate: 1}), withKey(Quota{Name: "other", Rate: 1})
		f.startCall("lamp", "a", app)
		f.startCall("lamp", "b", other)
		synctest.Sleep(f.startCall("pump", "c", app).assertRejected(apierror.RateLimited, `"app"`).Err.RetryAfter)
		f.startCall("pump", "d", app)
		f.assertDispatched("a b d")
	})
}

func TestKeysMaxInFlightCountsWaitingCallsToo(t *testing.T) {
	runScenario(t, func(f *fixture) {
		app := withKey(Quota{Name: "app", MaxInFlight: 2})
		f.startCall("lamp", "a", app, withWeight(4))
		queued := f.startCall("lamp", "b", app)
		f.startCall("pump", "c", app).assertBusy(apierror.RateLimited, "maxInFlight", limit.Usage{Limit: 2, InFlight: 2})
		f.startCall("pump", "d", withKey(Quota{Name: "other", MaxInFlight: 1}))
		queued.Cancel()
		f.startCall("pump", "e", app)
		f.assertDispatched("a d e")
	})
}

func TestBytesAreNeverWaitedForAndRepliesCount(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Bytes = 100 })
		a := f.startCall("lamp", "a", withSize(60))
		f.startCall("pump", "b", withSize(41)).assertBusy(apierror.GatewayBusy, "limits.bytes",
			limit.Usage{Limit: 100, InFlight: 60})
		f.startCall("pump", "c", withSize(40)).complete()
		f.Memory().ForceReserve("", 500)
		a.complete()
		f.startCall("pump", "d").assertRejected(apierror.GatewayBusy, "limits.bytes")
		f.Memory().Release("", 500)
		f.startCall("pump", "e", withSize(100)).complete()
	})
}
