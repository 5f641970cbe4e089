package rpc

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

const (
	testConnectTimeout = 20 * time.Second
	testReplyTimeout   = 5 * time.Second
)

func withSeparateTimeouts(request *Request) {
	request.WaitForDevice = true
	request.Timeout = testConnectTimeout + testReplyTimeout
	request.ReplyTimeout = testReplyTimeout
}

func TestReplyTimeoutIsNotSpentWaitingForTheDevice(t *testing.T) {
	runScenario(t, func(f *fixture) {
		f.disconnect("lamp")
		c := f.startCall("lamp", "a", withSeparateTimeouts)
		synctest.Sleep(testConnectTimeout - 1)
		c.assertOpen()
		synctest.Sleep(1)
		c.assertResult(apierror.DeviceOffline, NotSent)
		f.connect("lamp")
		f.assertDispatched("")
	})
}

func TestReplyTimeoutStartsWhenTheCommandIsDispatched(t *testing.T) {
	for _, offlineTime := range []time.Duration{0, time.Second, testConnectTimeout - 1} {
		runScenario(t, func(f *fixture) {
			f.disconnect("lamp")
			c := f.startCall("lamp", "a", withSeparateTimeouts)
			synctest.Sleep(offlineTime)
			f.connect("lamp")
			c.beginWrite()
			synctest.Sleep(testReplyTimeout - 1)
			c.assertOpen()
			synctest.Sleep(1)
			if detail := c.assertResult(apierror.Timeout, Sent).Err.Detail; !strings.Contains(detail, "within 5s") {
				t.Errorf("the detail is %q, expected it to name the reply timeout", detail)
			}
		})
	}
}

func TestReplyTimeoutDoesNotExtendTheTimeout(t *testing.T) {
	runScenario(t, func(f *fixture) {
		blocker := f.startCall("lamp", "a", withWeight(4), withTimeout(time.Hour)).beginWrite()
		c := f.startCall("lamp", "b", withSeparateTimeouts, withWait(time.Hour))
		synctest.Sleep(testConnectTimeout + testReplyTimeout - time.Second)
		blocker.sendReply("true")
		c.beginWrite()
		synctest.Sleep(time.Second)
		c.assertResult(apierror.Timeout, Sent)
	})
}
