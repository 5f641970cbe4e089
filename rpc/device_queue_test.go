package rpc

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

func TestCallToUnreachableDeviceIsRejectedImmediately(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.disconnect("lamp")
		f.transport.linkErrors["pump"] = errors.New("broker down")
		f.startCall("lamp", "a").assertRejected(apierror.DeviceOffline, "lamp is offline")
		f.startCall("pump", "b", withWaitForDevice).assertRejected(apierror.Unavailable, "broker down")
		f.startCall("missing", "c", withWaitForDevice).assertRejected(apierror.UnknownDevice, "missing")
	})
}

func TestCallsWaitingForADeviceHoldNoPermitAndKeepTheirOrder(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.disconnect("lamp")
		f.startCall("lamp", "a", withWaitForDevice, withWait(0))
		f.startCall("lamp", "b", withWaitForDevice)
		synctest.Sleep(defaultWait + time.Second)
		f.assertStatus(Status{Waiting: 2, Bytes: 2})
		f.connect("lamp")
		f.assertDispatched("a b")
	})
}

func TestWaitForDeviceFailsAsOfflineAtTheDeadline(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.disconnect("lamp")
		c := f.startCall("lamp", "a", withWaitForDevice)
		synctest.Sleep(defaultTimeout - 1)
		c.assertOpen()
		synctest.Sleep(1)
		c.assertResult(apierror.DeviceOffline, NotSent)
		f.connect("lamp")
		f.assertDispatched("")
	})
}

func TestWaitForPermitsStartsWhenTheDeviceConnects(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.disconnect("lamp")
		f.startCall("lamp", "a", withWaitForDevice, withWeight(4))
		c := f.startCall("lamp", "b", withWaitForDevice, withWait(time.Second))
		synctest.Sleep(3 * time.Second)
		f.connect("lamp")
		synctest.Sleep(time.Second - 1)
		c.assertOpen()
		synctest.Sleep(1)
		c.assertResult(apierror.DeviceBusy, NotSent)
	})
}

func TestDisconnectEndsOnlyQueuedCallsThatDoNotWaitForTheDevice(t *testing.T) {
	runScenario(t, func(f *fixture) {
		sent, nonWaiting, waiting := f.startCall("lamp", "a", withWeight(4)).beginWrite(), f.startCall("lamp",
			"b"), f.startCall("lamp", "c", withWaitForDevice)
		f.disconnect("lamp")
		nonWaiting.assertResult(apierror.DeviceOffline, NotSent)
		synctest.Sleep(defaultWait + time.Second)
		f.connect("lamp")
		sent.sendReply("back again")
		sent.assertReply("back again")
		waiting.complete()
	})
}

func TestOfflineDeviceLeavesTheGlobalPermitQueue(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Global = 1 })
		a := f.startCall("lamp", "a")
		f.startCall("pump", "b", withWaitForDevice)
		f.startCall("fan", "c")
		f.disconnect("pump")
		a.complete()
		f.assertDispatched("a c")
	})
}

func TestDeletingADeviceEndsTheCallsWaitingForIt(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.disconnect("lamp")
		c := f.startCall("lamp", "a", withWaitForDevice)
		f.transport.update(func(f *fakeTransport) { delete(f.devices, "lamp") })
		f.NotifyDeviceChanged("lamp")
		c.assertResult(apierror.UnknownDevice, NotSent)
	})
}
