package rpc

import (
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// recordProgress returns a function that lists the bodies reported so far.
func (f *fixture) recordProgress() (listBodies func() []string) {
	var mu sync.Mutex
	var bodies []string
	f.OnProgress(func(_ *Request, progress *Progress) {
		mu.Lock()
		defer mu.Unlock()
		bodies = append(bodies, string(progress.Body))
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return bodies
	}
}

func (c *testCall) sendProgress(body string) bool {
	return c.fixture.HandleReply(c.request.Device, c.command().CorrelationID, Reply{Body: []byte(body), IsProgress: true})
}

func TestProgressAcknowledgesButNeitherCompletesNorExtendsACall(t *testing.T) {
	runScenario(t, func(f *fixture) {
		c := f.startCall("lamp", "a")
		if c.sendProgress("unwritten") || c.Delivery() != NotSent {
			t.Error("progress matched a command that had not been written")
		}
		c.beginWrite()
		if f.HandleReply("pump", c.command().CorrelationID, Reply{IsProgress: true}) {
			t.Error("progress from another device matched the call")
		}
		synctest.Sleep(defaultTimeout - time.Second)
		c.sendProgress("half")
		c.assertOpen()
		synctest.Sleep(time.Second)
		if actual := c.assertResult(apierror.Timeout, Acknowledged).Progress; string(actual.Body) != "half" {
			t.Errorf("the result has the progress %q, expected half", actual.Body)
		}
	})
}

func TestProgressFloodIsRateLimitedAndKeepsTheLatest(t *testing.T) {
	runScenario(t, func(f *fixture) {
		listBodies := f.recordProgress()
		assertReported := func(expectedCount int, expectedLast string) {
			t.Helper()
			if bodies := listBodies(); len(bodies) != expectedCount || bodies[len(bodies)-1] != expectedLast {
				t.Fatalf("the reported progress is %v, expected %d messages up to %s", bodies, expectedCount, expectedLast)
			}
		}
		c := f.startCall("lamp", "a").beginWrite()
		for index := range 1000 {
			c.sendProgress(strconv.Itoa(index + 1))
		}
		assertReported(progressTokenBurst, strconv.Itoa(progressTokenBurst))
		synctest.Sleep(time.Second / progressTokensPerSecond)
		assertReported(progressTokenBurst+1, "1000")
		c.sendProgress("last")
		c.sendReply("done")
		assertReported(progressTokenBurst+2, "last")
		if usedBytes := f.memory.budget.Used(); usedBytes != 0 {
			t.Errorf("%d bytes remain reserved", usedBytes)
		}
	})
}

type renewingJournal struct{}

func (renewingJournal) BeforeSend(_ string, proceed func(error)) { go proceed(nil) }
func (renewingJournal) Delivered(Delivery)                       {}
func (renewingJournal) RenewTimeout() time.Duration              { return defaultTimeout }

func TestProgressRestartsTheTimeoutOfATimeoutRenewer(t *testing.T) {
	runScenario(t, func(f *fixture) {
		c := f.startCall("lamp", "a", func(request *Request) { request.Journal = renewingJournal{} }).beginWrite()
		for range 3 {
			c.sendProgress("working")
			synctest.Sleep(defaultTimeout - time.Second)
			c.assertOpen()
		}
		synctest.Sleep(time.Second)
		c.assertResult(apierror.Timeout, Acknowledged)
	})
}

func TestProgressAfterATimeoutRestartsThePause(t *testing.T) {
	runScenario(t, func(f *fixture) {
		first := f.startCall("plug", "a").beginWrite()
		synctest.Sleep(defaultTimeout + plugPause/2)
		f.startCall("plug", "b")
		first.sendProgress("working")
		synctest.Sleep(plugPause - time.Millisecond)
		f.assertDispatched("a")
		synctest.Sleep(time.Millisecond)
		f.assertDispatched("a b")
	})
}
