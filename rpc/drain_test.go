package rpc

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

const drainTimeout = 3 * time.Second

// startDrain returns whether Drain has returned.
func (f *fixture) startDrain() *atomic.Bool {
	var drained atomic.Bool
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		f.Drain(ctx)
		drained.Store(true)
	}()
	synctest.Sleep(0)
	return &drained
}

func TestDrainRejectsNewAndQueuedCallsAndWaitsForSentOnes(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.disconnect("pump")
		sent, queued, awaitingDevice := f.startCall("lamp", "a", withWeight(4)), f.startCall("lamp",
			"b"), f.startCall("pump", "c", withWaitForDevice)
		drained := f.startDrain()
		for _, c := range []*testCall{queued, awaitingDevice, f.startCall("fan", "d")} {
			c.assertRejected(apierror.Unavailable, "shutting down")
		}
		if f.Ready() == nil || drained.Load() {
			f.t.Error("the service is still ready, or Drain left a call behind")
		}
		sent.complete()
		if !drained.Load() {
			f.t.Error("Drain has not returned although no call is open")
		}
		f.assertDispatched("a")
	})
}

func TestDrainFailsOpenCallsAtItsTimeout(t *testing.T) {
	runScenario(t, func(f *fixture) {
		written, unwritten := f.startCall("lamp", "a").beginWrite(), f.startCall("lamp", "b")
		drained := f.startDrain()
		synctest.Sleep(drainTimeout)
		written.assertResult(apierror.Unavailable, Sent)
		unwritten.assertResult(apierror.Unavailable, NotSent)
		if !drained.Load() || unwritten.command().Reporter.TryBeginWrite() {
			f.t.Error("Drain has not returned, or a failed command may still be written")
		}
	})
}

func TestDrainDoesNotWaitForAPause(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.startCall("plug", "a", withOneWay).beginWrite().command().Reporter.Delivered(Sent)
		if !f.startDrain().Load() {
			f.t.Error("Drain has not returned")
		}
	})
}
