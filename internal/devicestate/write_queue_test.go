package devicestate

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// batchRecorder is a write function that takes writeDuration, and records the batches that succeed.
type batchRecorder struct {
	mu        sync.Mutex
	isFailing bool
	batches   [][]string
}

const writeDuration = 10 * time.Millisecond

func (r *batchRecorder) write(_ context.Context, values []string) error {
	time.Sleep(writeDuration)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isFailing {
		return errors.New("the database is down")
	}
	r.batches = append(r.batches, values)
	return nil
}

func (r *batchRecorder) setFailing(isFailing bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isFailing = isFailing
}

func (r *batchRecorder) assertBatches(t *testing.T, expected ...[]string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.EqualFunc(r.batches, expected, slices.Equal) {
		t.Errorf("the batches are %v, expected %v", r.batches, expected)
	}
}

func runQueueTest(t *testing.T, test func(*testing.T, *writeQueue[string], *batchRecorder)) {
	synctest.Test(t, func(t *testing.T) {
		recorder := &batchRecorder{}
		queue := newWriteQueue(t.Context(), recorder.write, slog.New(slog.DiscardHandler))
		test(t, queue, recorder)
	})
}

func TestWriteQueueBatchesTheLatestValuesThatArriveDuringAWrite(t *testing.T) {
	runQueueTest(t, func(t *testing.T, queue *writeQueue[string], recorder *batchRecorder) {
		queue.put("a", "a1")
		synctest.Wait()
		queue.put("b", "b1")
		queue.put("a", "a2")
		queue.put("deleted", "d1")
		queue.discard("deleted")
		queue.put("a", "a3").Wait()
		recorder.assertBatches(t, []string{"a1"}, []string{"a3", "b1"})
		if values := queue.listValues(); len(values) != 0 {
			t.Errorf("the queue still holds %v", values)
		}
	})
}

func TestWriteQueueRetriesWithoutBlockingItsCallers(t *testing.T) {
	runQueueTest(t, func(t *testing.T, queue *writeQueue[string], recorder *batchRecorder) {
		recorder.setFailing(true)
		startedAt := time.Now()
		queue.put("a", "a1").Wait()
		queue.put("b", "b1").Wait()
		if elapsed := time.Since(startedAt); elapsed != writeWaitTimeout {
			t.Errorf("two waits took %v, expected %v for the first and nothing for the second",
				elapsed, writeWaitTimeout)
		}
		if value, _ := queue.get("a"); value != "a1" {
			t.Errorf("the unwritten value is %q, expected a1", value)
		}
		recorder.setFailing(false)
		queue.waitUntilIdle()
		recorder.assertBatches(t, []string{"a1", "b1"})
	})
}
