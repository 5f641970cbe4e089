package rpc

import (
	"errors"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

func TestRepliesCompleteTheirCallsInAnyOrder(t *testing.T) {
	runScenario(t, func(f *fixture) {
		a, b := f.startCall("lamp", "a").beginWrite(), f.startCall("lamp", "b").beginWrite()
		f.assertStatus(Status{InFlight: 2, Pending: 2, Bytes: 2})
		b.sendReply("for b")
		a.assertOpen()
		a.sendReply("for a")
		a.assertReply("for a")
		b.assertReply("for b")
	})
}

func TestResultHasStartSendAndEndTimes(t *testing.T) {
	runScenario(t, func(f *fixture) {
		start := time.Now()
		first, second := f.startCall("lamp", "a", withWeight(4)), f.startCall("lamp", "b")
		synctest.Sleep(time.Second)
		first.complete()
		synctest.Sleep(time.Second)
		second.complete()
		actual := second.result()
		if !actual.StartedAt.Equal(start) || actual.SentAt.Sub(start) != time.Second ||
			actual.EndedAt.Sub(start) != 2*time.Second || actual.BestEffort {
			f.t.Errorf("got %+v", *actual)
		}
	})
}

func TestReplyMayArriveBeforeSendReturns(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.transport.onSend = func(command Command) error {
			command.Reporter.TryBeginWrite()
			go f.HandleReply(command.Device, command.CorrelationID, Reply{Body: []byte("quick")})
			for f.pending.Len() > 0 {
				runtime.Gosched()
			}
			return nil
		}
		f.startCall("lamp", "a").assertReply("quick")
	})
}

func TestDeliveryReportsAfterTheReplyAreIgnored(t *testing.T) {
	runScenario(t, func(f *fixture) {
		c := f.startCall("lamp", "a")
		c.complete()
		c.command().Reporter.Delivered(Sent)
		c.command().Reporter.Delivered(Acknowledged)
		c.command().Reporter.Fail(apierror.Errorf(apierror.DeviceOffline, "gone"))
		c.assertReply("done")
	})
}

func TestReplyToAnUnwrittenCommandIsUnmatched(t *testing.T) {
	runScenario(t, func(f *fixture) {
		c := f.startCall("lamp", "a")
		if c.sendReply("stale") {
			f.t.Error("the reply was matched")
		}
		c.complete()
	})
}

func TestReplyFromAnotherDeviceIsUnmatched(t *testing.T) {
	runScenario(t, func(f *fixture) {
		c := f.startCall("lamp", "a").beginWrite()
		if f.HandleReply("pump", "a", Reply{}) {
			f.t.Error("the reply was matched")
		}
		c.assertOpen()
	})
}

func TestDuplicateAndLateRepliesCompleteNoOtherCall(t *testing.T) {
	runScenario(t, func(f *fixture) {
		late := f.startCall("lamp", "late").beginWrite()
		synctest.Sleep(defaultTimeout)
		replied, unrelated := f.startCall("lamp", "replied"), f.startCall("lamp", "unrelated").beginWrite()
		replied.complete()
		if replied.sendReply("again") || late.sendReply("at last") {
			f.t.Error("a reply was matched")
		}
		replied.assertReply("done")
		late.assertResult(apierror.Timeout, Sent)
		unrelated.assertOpen()
	})
}

func TestReplyAtTheDeadlineIsEitherTheResultOrUnmatched(t *testing.T) {
	runScenario(t, func(f *fixture) {
		for i := range 200 {
			c := f.startCall("lamp", strconv.Itoa(i)).beginWrite()
			time.Sleep(defaultTimeout)
			if f.HandleReply("lamp", c.request.ID, Reply{Body: []byte("just in time")}) {
				c.assertReply("just in time")
			} else if actual := c.result(); getErrorCode(actual) != apierror.Timeout || actual.Delivery == NotSent {
				f.t.Fatalf("an unmatched reply left %+v", *actual)
			}
		}
	})
}

func TestDeviceErrorKeepsTheReply(t *testing.T) {
	runScenario(t, func(f *fixture) {
		c := f.startCall("lamp", "a").beginWrite()
		f.HandleReply("lamp", "a", Reply{Body: []byte("jammed"), Err: apierror.Errorf(apierror.DeviceError, "it failed")})
		if body := c.assertResult(apierror.DeviceError, Acknowledged).Body; string(body) != "jammed" {
			f.t.Errorf("got %q", body)
		}
	})
}

func TestTimeoutReportsTheDelivery(t *testing.T) {
	runScenario(t, func(f *fixture) {
		unwritten, written, acked := f.startCall("lamp", "a"), f.startCall("lamp", "b").beginWrite(), f.startCall("lamp",
			"c").beginWrite()
		written.command().Reporter.Delivered(Sent)
		acked.command().Reporter.Delivered(Acknowledged)
		synctest.Sleep(defaultTimeout - 1)
		f.assertStatus(Status{InFlight: 3, Pending: 3, Bytes: 3})
		synctest.Sleep(1)
		unwritten.assertRejected(apierror.Timeout, "safe to retry")
		written.assertResult(apierror.Timeout, Sent)
		acked.assertResult(apierror.Timeout, Acknowledged)
		if unwritten.command().Reporter.TryBeginWrite() || !unwritten.result().SentAt.IsZero() {
			f.t.Error("a command reported as not sent may still be written, or has a time of sending")
		}
	})
}

func TestTimeoutIncludesTheTimeSpentWaiting(t *testing.T) {
	runScenario(t, func(f *fixture) {
		first, second := f.startCall("lamp", "a", withWeight(4)), f.startCall("lamp", "b")
		synctest.Sleep(3 * time.Second)
		first.complete()
		second.beginWrite()
		synctest.Sleep(defaultTimeout - 3*time.Second)
		second.assertResult(apierror.Timeout, Sent)
	})
}

func TestOneWayCallCompletesOnDeliveryOrReply(t *testing.T) {
	runScenario(t, func(f *fixture) {
		for _, delivery := range []Delivery{Sent, Acknowledged} {
			c := f.startCall("lamp", string(delivery), withOneWay).beginWrite()
			c.assertOpen()
			c.command().Reporter.Delivered(delivery)
			c.assertResult(success, delivery)
		}
		c := f.startCall("lamp", "replied before its ack", withOneWay).beginWrite()
		f.HandleReply("lamp", c.request.ID,
			Reply{Body: []byte("jammed"), Err: apierror.Errorf(apierror.DeviceError, "it failed")})
		c.assertReply("")
	})
}

func TestTransportFailureIsNotSentOnlyBeforeTheWrite(t *testing.T) {
	runScenario(t, func(f *fixture) {
		unwritten, written := f.startCall("lamp", "a"), f.startCall("lamp", "b").beginWrite()
		unwritten.command().Reporter.Fail(apierror.Errorf(apierror.Unavailable, "broker gone"))
		written.command().Reporter.Fail(apierror.Errorf(apierror.Unavailable, "broker gone"))
		unwritten.assertRejected(apierror.Unavailable, "broker gone")
		written.assertResult(apierror.Unavailable, Sent)
	})
}

func TestCommandRejectedByTheLinkDoesNotBlockTheQueue(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.transport.generateID = func(request *Request) (string, error) {
			if request.ID == "b" {
				return "", apierror.Errorf(apierror.InvalidRequest, "bad method")
			}
			return request.ID, nil
		}
		f.transport.onSend = func(command Command) error {
			if command.ID == "c" {
				return errors.New("buffer full")
			}
			return nil
		}
		a, b, c := f.startCall("lamp", "a", withWeight(4)), f.startCall("lamp", "b"), f.startCall("lamp", "c")
		f.startCall("lamp", "d")
		a.complete()
		b.assertRejected(apierror.InvalidRequest, "bad method")
		c.assertRejected(apierror.Unavailable, "buffer full")
		f.assertDispatched("a d")
	})
}

func TestDuplicateCorrelationIDRejectsTheNewerCall(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.transport.generateID = func(*Request) (string, error) { return "7", nil }
		first, otherDevice := f.startCall("lamp", "a"), f.startCall("pump", "b")
		f.startCall("lamp", "c").assertRejected(apierror.DeviceBusy, "id 7")
		first.complete()
		otherDevice.complete()
	})
}

func TestCancelWhileQueuedDispatchesTheNextCall(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.startCall("lamp", "a")
		heavy := f.startCall("lamp", "heavy", withWeight(4))
		f.startCall("lamp", "b")
		if !heavy.Cancel() || heavy.Cancel() {
			f.t.Error("expected true from the first Cancel only")
		}
		heavy.assertResult(apierror.Cancelled, NotSent)
		f.assertDispatched("a b")
	})
}

func TestCancelPreventsAnUnstartedWrite(t *testing.T) {
	runScenario(t, func(f *fixture) {
		c := f.startCall("lamp", "a")
		if !c.Cancel() || c.command().Reporter.TryBeginWrite() {
			f.t.Error("the command may still be written")
		}
		c.assertResult(apierror.Cancelled, NotSent)
	})
}

func TestCancelAfterSendingKeepsThePermitsUntilTheReply(t *testing.T) {
	runScenario(t, func(f *fixture) {
		c := f.startCall("lamp", "a", withWeight(4)).beginWrite()
		f.startCall("lamp", "b")
		if c.Cancel() {
			f.t.Error("a sent call was cancelled")
		}
		f.assertDispatched("a")
		c.sendReply("done")
		c.assertReply("done")
		f.assertDispatched("a b")
	})
}

func TestCancelAfterRejectionDoesNothing(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Bytes = 1 })
		if f.startCall("lamp", "oversized", withSize(2)).Cancel() || f.startCall("unknown", "unknown device").Cancel() {
			f.t.Error("a rejected call was cancelled")
		}
	})
}

func TestPermitsAreReleasedBeforeTheCallback(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.updateLimits(func(l *Limits) { l.Device, l.Global, l.Bytes = 1, 1, 1 })
		key := withKey(Quota{Name: "app", MaxInFlight: 1})
		f.startWithCallback(newRequest("lamp", "a", key), func() { f.startCall("lamp", "b", key, withWait(0)) }).complete()
		f.assertDispatched("a b")
	})
}
