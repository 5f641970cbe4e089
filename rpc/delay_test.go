package rpc

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

const testQuietTime = 100 * time.Millisecond

// idMatcher accepts a payload that equals the request's id.
type idMatcher struct{}

func (idMatcher) BootQuietTime() time.Duration { return 0 }

func (idMatcher) ExpectReply(request *Request) *ExpectedReply {
	accepts := func(message *RawMessage) bool { return string(message.Payload) == request.ID }
	return &ExpectedReply{Accepts: accepts, QuietTime: testQuietTime}
}

func runMatcherScenario(t *testing.T, test func(f *fixture, publish func(payload string) bool)) {
	t.Helper()
	runScenario(t, func(f *fixture) {
		f.transport.devices["plug"] = Device{ID: "plug", Pause: plugPause, Matcher: idMatcher{}}
		test(f, func(payload string) bool {
			metadata := &ReplyMetadata{Raw: &RawMessage{Payload: []byte(payload)}}
			return f.HandleReply("plug", "", Reply{Body: []byte(payload), Metadata: metadata})
		})
	})
}

func TestRejectedMessageNeitherCompletesACallNorEndsAPause(t *testing.T) {
	runMatcherScenario(t, func(f *fixture, publish func(string) bool) {
		first := f.startCall("plug", "a", withTimeout(time.Second)).beginWrite()
		f.startCall("plug", "b")
		publish("event")
		synctest.Sleep(time.Second)
		first.assertResult(apierror.Timeout, Sent)
		publish("event")
		synctest.Sleep(time.Second)
		publish("a")
		f.assertDispatched("a")
		synctest.Sleep(testQuietTime)
		f.assertDispatched("a b")
	})
}

func TestQuietPeriodRestartsWithEachMessageAndDoesNotCountAsWait(t *testing.T) {
	runMatcherScenario(t, func(f *fixture, publish func(string) bool) {
		first := f.startCall("plug", "a").beginWrite()
		publish("a")
		first.assertReply("a")
		f.startCall("plug", "b", withWait(0))
		for range 3 {
			synctest.Sleep(testQuietTime - 1)
			publish("a")
		}
		f.assertDispatched("a")
		synctest.Sleep(testQuietTime)
		f.assertDispatched("a b")
	})
}

func TestQueueTimerThatFiresBeforeTheDelayEndsRejectsNoCall(t *testing.T) {
	runMatcherScenario(t, func(f *fixture, publish func(string) bool) {
		f.startCall("plug", "a").beginWrite()
		publish("a")
		f.startCall("plug", "b", withWait(0))
		q := f.queues["plug"]
		q.mu.Lock()
		head := q.head()
		head.queueDeadline = head.queueDeadline.Add(-time.Microsecond) // a real clock advances between two readings
		head.queueTimer.Reset(time.Until(head.queueDeadline))
		q.mu.Unlock()
		synctest.Sleep(testQuietTime)
		f.assertDispatched("a b")
	})
}

func TestContinuousMessagesDelayACommandForABoundedTime(t *testing.T) {
	runMatcherScenario(t, func(f *fixture, publish func(string) bool) {
		f.startCall("plug", "a").beginWrite()
		f.startCall("plug", "b")
		for range 2 * maxQuietTimeFactor {
			publish("a")
			f.assertDispatched("a")
			synctest.Sleep(testQuietTime / 2)
		}
		f.assertDispatched("a b")
	})
}
