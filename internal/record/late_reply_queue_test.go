package record

import (
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/pending"
)

const (
	testReplyBytes    = 1000
	testQueueLength   = 64
	testWriteDuration = 10 * time.Millisecond
)

// lateReplyFixture has a queue for testQueueLength replies.
type lateReplyFixture struct {
	queue       *lateReplyQueue
	isFailing   atomic.Bool
	storedCount atomic.Int64
}

func runLateReplyTest(t *testing.T, test func(*testing.T, *lateReplyFixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &lateReplyFixture{queue: newLateReplyQueue(testQueueLength*testReplyBytes - 1)}
		test(t, f)
		f.queue.close()
		time.Sleep(2 * lateReplyRetryInterval) // the last retries end
		if q := f.queue; q.totalBytes != 0 || len(q.queued) > 0 || len(q.byDevice) > 0 {
			t.Errorf("the closed queue holds %d bytes: %v, %v", q.totalBytes, q.queued, q.byDevice)
		}
	})
}

func (f *lateReplyFixture) addReply(device, correlationID string) (isQueued bool) {
	bodySize := testReplyBytes - lateReplyOverhead - len(correlationID)
	return f.queue.add(pending.Key{Device: device, ID: correlationID}, bodySize, func() error {
		time.Sleep(testWriteDuration)
		if f.isFailing.Load() {
			return errors.New("the database is down")
		}
		f.storedCount.Add(1)
		return nil
	})
}

func (f *lateReplyFixture) assertAdd(t *testing.T, device, correlationID string, expected bool) {
	t.Helper()
	startedAt := time.Now()
	actual := f.addReply(device, correlationID)
	if wait := time.Since(startedAt); actual != expected || wait > 0 {
		t.Errorf("add(%s, %s) returned %t after %v, expected %t at once", device, correlationID, actual, wait, expected)
	}
}

func (f *lateReplyFixture) assertStoredCount(t *testing.T, expected int64) {
	t.Helper()
	if actual := f.storedCount.Load(); actual != expected {
		t.Errorf("%d replies are stored, expected %d", actual, expected)
	}
}

func TestLateReplyFloodOfOneDeviceNeitherDelaysNorDisplacesOthers(t *testing.T) {
	runLateReplyTest(t, func(t *testing.T, f *lateReplyFixture) {
		const deviceLimit = testQueueLength * 3 / 4
		for index := range 1000 {
			f.assertAdd(t, "lamp", strconv.Itoa(index), index < deviceLimit)
		}
		f.assertAdd(t, "pump", "1", true)
		time.Sleep(testWriteDuration)
		synctest.Wait()
		f.assertStoredCount(t, maxLateReplyJobsPerDevice+1)
		f.queue.close()
		f.assertStoredCount(t, deviceLimit+1)
	})
}

func TestLateReplyQueueDropsRepliesAtItsTotalLimit(t *testing.T) {
	runLateReplyTest(t, func(t *testing.T, f *lateReplyFixture) {
		for index := range testQueueLength {
			f.assertAdd(t, strconv.Itoa(index), "1", true)
		}
		f.assertAdd(t, "lamp", "1", false)
		time.Sleep(2 * testWriteDuration)
		f.assertAdd(t, "lamp", "1", true)
	})
}

func TestLateReplyQueueDropsDuplicates(t *testing.T) {
	runLateReplyTest(t, func(t *testing.T, f *lateReplyFixture) {
		f.assertAdd(t, "lamp", "1", true)
		f.assertAdd(t, "lamp", "1", false)
		f.assertAdd(t, "lamp", "2", true)
		f.queue.close()
		f.assertStoredCount(t, 2)
	})
}

func TestLateReplyQueueRetriesWhileTheDatabaseFails(t *testing.T) {
	runLateReplyTest(t, func(t *testing.T, f *lateReplyFixture) {
		f.isFailing.Store(true)
		f.assertAdd(t, "lamp", "1", true)
		time.Sleep(time.Minute)
		f.assertStoredCount(t, 0)

		f.isFailing.Store(false)
		time.Sleep(2 * lateReplyRetryInterval)
		f.assertStoredCount(t, 1)
	})
}

func TestLateReplyQueueCloseStoresRepliesAfterTheDatabaseRecovers(t *testing.T) {
	runLateReplyTest(t, func(t *testing.T, f *lateReplyFixture) {
		f.isFailing.Store(true)
		f.assertAdd(t, "lamp", "1", true)
		time.Sleep(lateReplyRetryInterval / 2)
		f.isFailing.Store(false)
		f.queue.close()
		f.assertStoredCount(t, 1)
	})
}

func TestLateReplyQueueCloseReturnsAtTheFirstFailedWrite(t *testing.T) {
	runLateReplyTest(t, func(t *testing.T, f *lateReplyFixture) {
		f.isFailing.Store(true)
		f.assertAdd(t, "lamp", "1", true)
		startedAt := time.Now()
		f.queue.close()
		if elapsed := time.Since(startedAt); elapsed != testWriteDuration {
			t.Errorf("close took %v, expected %v", elapsed, testWriteDuration)
		}
	})
}
