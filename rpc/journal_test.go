package rpc

import (
	"errors"
	"testing"

	"github.com/twoway/twoway/internal/base/apierror"
)

// A manualJournal completes its write when the test calls proceed.
type manualJournal struct {
	proceed   func(error)
	delivered []Delivery
}

func (j *manualJournal) BeforeSend(_ string, proceed func(error)) { j.proceed = proceed }
func (j *manualJournal) Delivered(delivery Delivery)              { j.delivered = append(j.delivered, delivery) }
func (j *manualJournal) attachTo(request *Request)                { request.Journal = j }

func TestCommandsWaitForTheJournalsBeforeThem(t *testing.T) {
	runScenario(t, func(f *fixture) {
		var first, second manualJournal
		a := f.startCall("lamp", "a", first.attachTo)
		f.startCall("lamp", "b")
		f.startCall("lamp", "c", second.attachTo)
		f.startCall("pump", "d")
		second.proceed(nil)
		f.assertDispatched("d")
		first.proceed(nil)
		f.assertDispatched("d a b c")
		a.beginWrite().command().Reporter.Delivered(Acknowledged)
		if len(first.delivered) != 1 || a.Delivery() != Acknowledged {
			t.Errorf("the journal received %v, and the call is %s", first.delivered, a.Delivery())
		}
	})
}

func TestJournalIsWrittenOnlyOnceTheCommandHasItsPermits(t *testing.T) {
	runScenario(t, func(f *fixture) {
		var journal manualJournal
		exclusive := f.startCall("lamp", "a", withWeight(4))
		f.startCall("lamp", "b", journal.attachTo)
		if journal.proceed != nil {
			t.Fatal("a queued command was recorded as sent")
		}
		exclusive.complete()
		journal.proceed(nil)
		f.assertDispatched("a b")
	})
}

func TestCommandIsNotSentAfterJournalFailureOrCancel(t *testing.T) {
	runScenario(t, func(f *fixture) {
		var failing, slow manualJournal
		a, b := f.startCall("lamp", "a", failing.attachTo), f.startCall("lamp", "b", slow.attachTo)
		failing.proceed(errors.New("disk full"))
		a.assertRejected(apierror.Unavailable, "disk full")
		b.Cancel()
		b.assertResult(apierror.Cancelled, NotSent)
		slow.proceed(nil)
		f.assertDispatched("")
	})
}

func TestExpireEndsASentCallAndFreesItsID(t *testing.T) {
	runScenario(t, func(f *fixture) {
		first := f.startCall("lamp", "a").beginWrite()
		first.Expire()
		first.assertResult(apierror.Timeout, Sent)
		again := f.startCall("lamp", "b", func(request *Request) { request.CorrelationID = "a" }).beginWrite()
		f.HandleReply("lamp", "a", Reply{Body: []byte("done")})
		again.assertReply("done")
	})
}

func TestRejectedCommandIsNotSentUnlessAcknowledged(t *testing.T) {
	runScenario(t, func(f *fixture) {
		rejected, acked := f.startCall("lamp", "a").beginWrite(), f.startCall("lamp", "b").beginWrite()
		acked.command().Reporter.Delivered(Acknowledged)
		for _, c := range []*testCall{rejected, acked} {
			c.command().Reporter.Reject(apierror.Errorf(apierror.DeviceOffline, "no subscribers"))
		}
		rejected.assertResult(apierror.DeviceOffline, NotSent)
		acked.assertOpen()
	})
}
