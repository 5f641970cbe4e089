package record

import (
	"context"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// A singleCallStore holds one call, and runs beforeChange in each transaction.
type singleCallStore struct {
	Store
	stored       *Record
	beforeChange func()
}

func (s *singleCallStore) HasCalls() bool { return true }

func (s *singleCallStore) FindCallAwaitingReply(context.Context, string, string) (*Record, error) {
	return s.stored, nil
}

func (s *singleCallStore) ChangeCall(_ string, change func(*Record) bool) (*Record, bool, error) {
	s.beforeChange()
	isChanged := change(s.stored)
	return s.stored, isChanged, nil
}

func TestStoredReplyReachesCallThatWasEndingWhenItArrived(t *testing.T) {
	for name, endsBeforeWrite := range map[string]bool{"ends before the write": true, "ends after it": false} {
		t.Run(name, func(t *testing.T) {
			tracker, transport := newTestTracker(Settings{Count: 10, Bytes: 1 << 20})
			request := newCallRequest()
			tracker.Submit(request, func(CallResult) {})
			reporter := transport.beginWrite(request.ID)
			endCall := func() { reporter.Fail(apierror.Errorf(apierror.Timeout, "no reply")) }
			store := &singleCallStore{stored: New(&request.Request, time.Now()), beforeChange: func() {}}
			store.stored.PersistedState = &PersistedState{}
			store.stored.MarkSent("node", request.ID, time.Now(), time.Minute)
			if endsBeforeWrite {
				store.beforeChange = endCall
			}
			tracker.store = store

			tracker.HandleLateReply("lamp", request.ID, rpc.Reply{Body: []byte("42")}, func() {})
			tracker.Close()
			if !endsBeforeWrite {
				endCall()
			}

			tracker.mu.Lock()
			defer tracker.mu.Unlock()
			if cached := tracker.getCompletedLocked()[request.ID]; cached.State != Succeeded || string(cached.Body) != "42" {
				t.Fatalf("the cached call is %s with the reply %q, expected the stored reply", cached.State, cached.Body)
			}
		})
	}
}
