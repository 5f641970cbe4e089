package status

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/auth"
)

// A slowStore's count is the number of times that it has been counted.
type slowStore struct {
	CommandStore
	duration                 time.Duration
	scannedCount, queryCount int
}

func (s *slowStore) CountCommands(context.Context, auth.DeviceScope) (count, scannedCount int, err error) {
	time.Sleep(s.duration)
	s.queryCount++
	return s.queryCount, s.scannedCount, nil
}

func assertCount(t *testing.T, counter *QueuedCounter, scope auth.Scope, expected int) {
	t.Helper()
	if actual := counter.CountInScope(auth.DeviceScope{Patterns: scope}); actual == nil {
		t.Errorf("got no count, expected %d", expected)
	} else if *actual != expected {
		t.Errorf("got the count %d, expected %d", *actual, expected)
	}
}

func TestOnlyALargeCountIsReusedForItsScope(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &slowStore{duration: 100 * time.Millisecond, scannedCount: maxUncachedCount}
		counter := NewQueuedCounter(store)
		assertCount(t, counter, nil, 1)
		store.scannedCount++
		assertCount(t, counter, nil, 2)
		assertCount(t, counter, nil, 2)
		assertCount(t, counter, auth.Scope{}, 3)
		time.Sleep(countTTLFactor * store.duration)
		assertCount(t, counter, nil, 4)
	})
}

func TestStalledCountDelaysResponsesByOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &slowStore{duration: time.Minute}
		counter := NewQueuedCounter(store)
		startedAt := time.Now()
		for range 3 {
			if count := counter.CountInScope(auth.DeviceScope{}); count != nil || time.Since(startedAt) != countTimeout {
				t.Errorf("got the count %v after %v, expected nil after %v", count, time.Since(startedAt), countTimeout)
			}
		}
		time.Sleep(store.duration)
		assertCount(t, counter, nil, 1)
		time.Sleep(store.duration)
	})
}
