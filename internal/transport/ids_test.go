package transport

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/twoway/twoway/rpc"
)

// A fakeIDStore is an IDStore and an AwaitedIDs for one device.
type fakeIDStore struct {
	sequence   int64
	err        error
	storedIDs  []string // awaited by stored calls
	awaitedIDs []string // awaited by calls in memory
}

func (s *fakeIDStore) ReserveIDs(_ string, count int, formatID func(int64) string) (ids []string, err error) {
	if s.err != nil {
		return nil, s.err
	}
	for range count {
		if id := formatID(s.sequence); !slices.Contains(s.storedIDs, id) {
			ids = append(ids, id)
		}
		s.sequence++
	}
	return ids, nil
}

func (s *fakeIDStore) IsAwaitingReply(_, id string) bool { return slices.Contains(s.awaitedIDs, id) }

func (s *fakeIDStore) StopAwaitingReply(_, id string) {
	s.awaitedIDs = slices.DeleteFunc(s.awaitedIDs, func(other string) bool { return other == id })
}

func runWithIDStore(t *testing.T, store *fakeIDStore, test func(t *testing.T, m *Multiplexer)) {
	synctest.Test(t, func(t *testing.T) {
		m := New(Options{IDs: store})
		m.ids.awaited = store
		test(t, m)
	})
}

// generateSmallID retries while the reservation is running, as a device queue does.
func generateSmallID(m *Multiplexer) (string, error) {
	for {
		id, err := m.NewCorrelationID(SmallNumbers, &rpc.Request{Device: "lamp"})
		if !errors.Is(err, rpc.ErrIDNotReady) {
			return id, err
		}
		synctest.Wait()
	}
}

func assertNextIDs(t *testing.T, m *Multiplexer, expectedIDs ...int) {
	t.Helper()
	for _, expected := range expectedIDs {
		actual, err := generateSmallID(m)
		if err != nil || actual != strconv.Itoa(expected) {
			t.Fatalf("got the id %q (%v), expected %d", actual, err, expected)
		}
	}
}

func assertIssued(t *testing.T, m *Multiplexer, expected bool, ids ...string) {
	t.Helper()
	for _, id := range ids {
		if m.HasIssuedID("lamp", id) != expected {
			t.Errorf("HasIssuedID(%q) = %v", id, !expected)
		}
	}
}

func TestSmallIDsSkipAwaitedIDs(t *testing.T) {
	store := &fakeIDStore{storedIDs: []string{"2", "5"}, awaitedIDs: []string{"3", "6"}}
	runWithIDStore(t, store, func(t *testing.T, m *Multiplexer) {
		assertNextIDs(t, m, 1, 4, 7)
		if len(store.awaitedIDs) != 2 {
			t.Errorf("only %v are still awaited", store.awaitedIDs)
		}
	})
}

func TestSmallIDIsReusedAfterMaxSkippedIDs(t *testing.T) {
	store := &fakeIDStore{}
	for id := 1; id <= idBlockSize; id++ {
		store.awaitedIDs = append(store.awaitedIDs, strconv.Itoa(id))
	}
	runWithIDStore(t, store, func(t *testing.T, m *Multiplexer) {
		assertNextIDs(t, m, maxSkippedIDs+1)
		if store.IsAwaitingReply("lamp", strconv.Itoa(maxSkippedIDs+1)) || len(store.awaitedIDs) != idBlockSize-1 {
			t.Errorf("expected only the reused id to be no longer awaited; awaited: %v", store.awaitedIDs)
		}
	})
}

func TestHasIssuedIDAcrossTheWraparound(t *testing.T) {
	store := &fakeIDStore{sequence: math.MaxInt16 - 2, storedIDs: []string{"1"}}
	runWithIDStore(t, store, func(t *testing.T, m *Multiplexer) {
		assertNextIDs(t, m, 32766, 32767, 2)
		assertIssued(t, m, true, "32766", "32767", "1", "2")
		assertIssued(t, m, false, "32765", "3", "0", "32768", "-1", "x")

		m.DiscardIDs("lamp")
		assertIssued(t, m, false, "32767", "2")
	})
}

func TestHasIssuedIDCoversEveryIDAfterAFullCycle(t *testing.T) {
	runWithIDStore(t, &fakeIDStore{}, func(t *testing.T, m *Multiplexer) {
		for id := 1; id < math.MaxInt16; id++ {
			assertNextIDs(t, m, id)
		}
		assertIssued(t, m, false, "32767")
		assertNextIDs(t, m, 32767, 1)
		assertIssued(t, m, true, "1", "2", "32767")
	})
}

func TestFailedIDReservationIsReportedAndRetried(t *testing.T) {
	store := &fakeIDStore{err: errors.New("disk full")}
	runWithIDStore(t, store, func(t *testing.T, m *Multiplexer) {
		if _, err := generateSmallID(m); !errors.Is(err, store.err) {
			t.Errorf("got %v, expected %v", err, store.err)
		}
		store.err = nil
		assertNextIDs(t, m, 1)
	})
}
