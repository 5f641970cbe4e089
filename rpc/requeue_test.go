package rpc

import (
	"context"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

var errLinkClosed = NewLinkClosedError("the link closed")

func (f *fixture) replaceLink() {
	f.transport.update(func(f *fakeTransport) { f.since = f.since.Add(time.Second) })
}

func TestUnwrittenCallsReturnToTheQueueInOrderWhenTheLinkCloses(t *testing.T) {
	runScenario(t, func(f *fixture) {
		first := f.startCall("lamp", "a", withWaitForDevice)
		second := f.startCall("lamp", "b")
		third := f.startCall("lamp", "c", withWaitForDevice)
		staleReporter := first.command().Reporter
		staleReporter.Fail(errLinkClosed)
		second.assertResult(apierror.DeviceOffline, NotSent)
		first.assertOpen()
		f.assertStatus(Status{Waiting: 2, Bytes: 2})

		f.replaceLink()
		f.connect("lamp")
		f.assertDispatched("a b c a c")
		if staleReporter.TryBeginWrite() {
			t.Error("the closed link may still write the command")
		}
		staleReporter.Fail(errLinkClosed)
		for _, command := range f.transport.commands()[3:] {
			command.Reporter.TryBeginWrite()
			f.HandleReply("lamp", command.CorrelationID, Reply{Body: []byte(command.ID)})
		}
		first.assertReply("a")
		third.assertReply("c")
	})
}

func TestCommandOnANewLinkDoesNotOvertakeUnwrittenOnes(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.startCall("lamp", "a", withWaitForDevice).beginWrite()
		f.startCall("lamp", "b", withWaitForDevice)
		f.replaceLink()
		f.startCall("lamp", "c")
		f.assertDispatched("a b b c")
	})
}

func TestRejectedCallIsRequeuedOnceLaterCommandsAreRejectedToo(t *testing.T) {
	for name, options := range map[string][]requestOption{"waitForDevice": {withWaitForDevice}, "ordinary": nil} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, func(f *fixture) {
				first := f.startCall("lamp", "a", withWaitForDevice).beginWrite()
				second := f.startCall("lamp", "b", options...).beginWrite()
				first.command().Reporter.Reject(errLinkClosed)
				first.assertOpen()
				second.command().Reporter.Reject(errLinkClosed)
				first.assertOpen()

				f.replaceLink()
				f.connect("lamp")
				if options == nil {
					second.assertResult(apierror.DeviceOffline, NotSent)
					f.assertDispatched("a b a")
				} else {
					f.assertDispatched("a b a b")
				}
			})
		})
	}
}

func TestRejectedCallDoesNotFollowALaterCommandThatRan(t *testing.T) {
	runScenario(t, func(f *fixture) {
		first := f.startCall("lamp", "a", withWaitForDevice).beginWrite()
		second := f.startCall("lamp", "b").beginWrite()
		first.command().Reporter.Reject(errLinkClosed)
		f.HandleReply("lamp", second.command().CorrelationID, Reply{Body: []byte("b")})
		second.assertReply("b")
		first.assertResult(apierror.DeviceOffline, NotSent)
		f.assertDispatched("a b")
	})
}

func TestRequeuedCallIsJournaledOnce(t *testing.T) {
	runScenario(t, func(f *fixture) {
		var journal manualJournal
		c := f.startCall("lamp", "a", withWaitForDevice, journal.attachTo)
		journal.proceed(nil)
		journal.proceed = nil
		f.replaceLink()
		c.command().Reporter.Fail(errLinkClosed)
		f.assertDispatched("a a")
		if journal.proceed != nil {
			t.Error("the command was journaled a second time")
		}
	})
}

type unscopedAuthorization struct{ context.Context }

func (unscopedAuthorization) CheckCall(_, _ string) error { return nil }

func TestRevocationWithdrawsEveryUnsentCommand(t *testing.T) {
	runScenario(t, func(f *fixture) {
		ctx, revoke := context.WithCancelCause(f.t.Context())
		authorized := func(request *Request) { request.Authorization = unscopedAuthorization{ctx} }
		f.disconnect("pump")
		sent := f.startCall("lamp", "sent", authorized).beginWrite()
		unwritten := f.startCall("lamp", "unwritten", authorized)
		queued := f.startCall("pump", "queued", authorized, withWaitForDevice)

		revoke(apierror.Errorf(apierror.Unauthorized, "revoked"))
		queued.assertRejected(apierror.Unauthorized, "revoked")
		if unwritten.command().Reporter.TryBeginWrite() {
			t.Error("a revoked key's command may be written")
		}
		unwritten.assertRejected(apierror.Unauthorized, "revoked")
		f.startCall("lamp", "new", authorized).assertRejected(apierror.Unauthorized, "revoked")
		sent.assertOpen()
	})
}

func TestFailDeviceCallsCompletesQueuedAndSentCalls(t *testing.T) {
	runScenario(t, func(f *fixture) {
		sent := f.startCall("lamp", "sent", withWeight(4)).beginWrite()
		queued := f.startCall("lamp", "queued")
		f.FailDeviceCalls("lamp", apierror.Errorf(apierror.UnknownDevice, "deleted"))
		sent.assertResult(apierror.UnknownDevice, Sent)
		queued.assertRejected(apierror.UnknownDevice, "deleted")
		f.assertDispatched("sent")
	})
}
