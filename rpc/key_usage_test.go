package rpc

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
)

var (
	withFloodingKey = withKey(Quota{Name: "flood"})
	withOtherKey    = withKey(Quota{Name: "other"})
)

func TestOneKeyLeavesATenthOfThePoolToOthers(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.areKeysShared.Store(true)
		f.updateLimits(func(l *Limits) { l.Global = 10 })
		f.updateLimits(func(l *Limits) { l.Device = 100 })
		first := f.startCall("lamp", "0", withFloodingKey)
		for i := 1; i < 10; i++ {
			f.startCall("lamp", fmt.Sprint(i), withFloodingKey)
		}
		f.startCall("fan", "x", withFloodingKey, withWait(0)).assertBusy(apierror.GatewayBusy,
			"its share of limits.global", limit.Usage{Limit: 9, InFlight: 9, Waiting: 2})
		f.startCall("lamp", "y", withOtherKey, withWait(0)).assertRejected(apierror.DeviceBusy, "a limit of another key")
		f.startCall("pump", "other", withOtherKey)
		f.assertDispatched("0 1 2 3 4 5 6 7 8 other")
		first.complete()
		f.assertDispatched("0 1 2 3 4 5 6 7 8 other 9")
	})
}

func TestOneKeyLeavesATenthOfTheGlobalQueueToOthers(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.areKeysShared.Store(true)
		f.updateLimits(func(l *Limits) { l.GlobalQueue = 10 })
		f.disconnect("lamp")
		for i := range 9 {
			f.startCall("lamp", fmt.Sprint(i), withFloodingKey, withWaitForDevice)
		}
		f.startCall("lamp", "9", withFloodingKey, withWaitForDevice).assertRejected(apierror.GatewayBusy, "globalQueue")
		f.startCall("lamp", "other", withOtherKey, withWaitForDevice)
		f.assertStatus(Status{Waiting: 10, Bytes: 10})
	})
}

func TestOneKeyLeavesAQuarterOfTheBytesToOthers(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.areKeysShared.Store(true)
		f.updateLimits(func(l *Limits) { l.Bytes = 100 })
		f.startCall("lamp", "a", withFloodingKey, withSize(75))
		f.startCall("lamp", "b", withFloodingKey).assertRejected(apierror.GatewayBusy, "limits.bytes")
		f.Memory().ForceReserve("flood", 500)
		f.startCall("pump", "c", withOtherKey, withSize(25))
		f.assertDispatched("a c")
		f.Memory().Release("flood", 500)
	})
}

func TestTwoLargeKeysLeaveRoomForSmallCalls(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.areKeysShared.Store(true)
		f.updateLimits(func(l *Limits) { l.Bytes = 25_600 })
		for _, owner := range []string{"first", "second"} {
			f.Memory().ForceReserve(owner, 15_000)
			defer f.Memory().Release(owner, 15_000)
		}
		f.startCall("lamp", "a", withOtherKey, withSize(100))
		f.startCall("lamp", "b", withOtherKey).assertRejected(apierror.GatewayBusy, "limits.bytes")
		f.assertDispatched("a")
	})
}

func TestReplyBeyondTheOverdraftIsDiscardedOnlyForItsOwner(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.areKeysShared.Store(true)
		memory := f.Memory()
		const replySize = 1 << 20
		replyCount := 0
		for memory.ReserveReply("flood", replySize) == nil {
			replyCount++
		}
		if expected := (memory.Size() + maxOverdraftBytes) / replySize; replyCount != expected {
			t.Errorf("%d replies were held, expected %d", replyCount, expected)
		}
		for range 10 {
			if err := memory.ReserveReply("other", replySize); err != nil {
				t.Error(err)
			}
		}
		memory.Release("flood", replyCount*replySize)
		memory.Release("other", 10*replySize)
	})
}

func TestWaitForLimitsQueuesInOrder(t *testing.T) {
	for name, options := range map[string][]requestOption{
		"maxInFlight": {withKey(Quota{Name: "app", MaxInFlight: 1})},
		"bytes":       {withSize(60)},
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, func(f *fixture) {
				f.updateLimits(func(l *Limits) { l.Bytes = 100 })
				first := f.startCall("pump", "a", options...)
				waiting := []requestOption{options[0], withWaitForLimits}
				second := f.startCall("lamp", "b", waiting...)
				third := f.startCall("lamp", "c", waiting...)
				f.assertDispatched("a")
				first.complete()
				synctest.Sleep(admissionPollInterval)
				f.assertDispatched("a b")
				synctest.Sleep(defaultWait)
				if detail := third.getResults()[0].Err.Detail; !strings.Contains(detail, name) {
					t.Errorf("the detail %q does not name %s", detail, name)
				}
				second.complete()
			})
		})
	}
}

func TestKeySlotIsGrantedWhenACallCompletes(t *testing.T) {
	runScenario(t, func(f *fixture) {
		key := Quota{Name: "app", MaxInFlight: 1}
		first := f.startCall("lamp", "a", withKey(key))
		var isGranted atomic.Bool
		slot := f.AcquireKeySlot(key, func() { isGranted.Store(true) })
		defer slot.Release()
		if slot.Held() {
			t.Fatal("the slot is held beyond maxInFlight")
		}
		first.complete()
		f.startCall("pump", "b", withKey(key)).assertRejected(apierror.RateLimited, "maxInFlight")
		f.startCall("pump", "c", withKey(key), withKeySlot)
		f.assertDispatched("a c")
		if !isGranted.Load() {
			t.Error("onGranted was not called")
		}
	})
}
