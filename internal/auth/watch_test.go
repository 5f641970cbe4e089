package auth

import (
	"slices"
	"testing"
)

type countingWatcher struct {
	Watch
	notificationCount int
}

func (w *countingWatcher) NotifyKeyChanged() { w.notificationCount++ }

func TestWatchIsNotifiedBetweenStartAndStop(t *testing.T) {
	key := &Key{}
	key.Activate("id", nil)
	watchers := make([]countingWatcher, 4)
	for i := range 3 {
		watchers[i].Start(key, &watchers[i])
	}
	watchers[1].Stop()
	key.SetSuspension(ErrKeyRevoked)
	watchers[2].Stop()
	revision := &Key{}
	revision.Supersede(key)
	watchers[3].Start(revision, &watchers[3])
	revision.Revoke()
	var actual []int
	for i := range watchers {
		watchers[i].Stop()
		actual = append(actual, watchers[i].notificationCount)
	}
	if expected := []int{2, 0, 1, 1}; !slices.Equal(actual, expected) {
		t.Errorf("the notification counts are %v, expected %v", actual, expected)
	}
}
