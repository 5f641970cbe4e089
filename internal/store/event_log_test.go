package store

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/eventlog"
	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

func runOnEachDatabase(t *testing.T, test func(*testing.T, *Store)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, openTestSQLite(t, t.TempDir())) })
	t.Run("postgres", func(t *testing.T) { test(t, openTestPostgres(t, pgtest.Start(t).URL(), queryTimeout)) })
}

// newJobEntries returns entries that each count as 1,000 bytes if key has one byte.
func newJobEntries(count int, key string, at time.Time) []*eventlog.Entry {
	payload := `"` + strings.Repeat("x", 1000-eventOverheadBytes-3) + `"`
	return slices.Repeat([]*eventlog.Entry{{Type: eventlog.TypeJob, Time: at, Key: key, Payload: []byte(payload)}}, count)
}

func readEventPage(t *testing.T, s *Store, after int64, maxCount, maxBytes int) eventlog.Page {
	t.Helper()
	_, err := s.ReadEventBounds(t.Context())
	must(t, err)
	page, err := s.ReadEvents(t.Context(), after, maxCount, maxBytes)
	must(t, err)
	return page
}

func pruneAllEvents(t *testing.T, s *Store, expiredBefore time.Time, maxBytes int64) {
	t.Helper()
	for hasPruned := true; hasPruned; {
		var err error
		hasPruned, err = s.PruneEvents(t.Context(), expiredBefore, maxBytes)
		must(t, err)
	}
}

func assertEventBounds(t *testing.T, s *Store, expected eventlog.Bounds) {
	t.Helper()
	actual, err := s.ReadEventBounds(t.Context())
	must(t, err)
	if actual != expected {
		t.Errorf("the bounds are %+v, expected %+v", actual, expected)
	}
}

func TestEventLogHasEachEndAndLateReplyOnceAndOutlivesTheRow(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, s *Store) {
		command := newCommand()
		command.Params = []byte(`{"on":true}`)
		must(t, s.AddCall(command, record.AddConditions{MaxQueued: 1, MaxStored: ampleStorage}))
		_, _, err := s.ChangeCall(command.ID, countAttempt)
		must(t, err)
		var expected []*record.Record
		for _, reply := range []rpc.Reply{{Err: record.ErrInterrupted}, {Body: []byte{0x20, 0xff}}} {
			endedAt := time.Now()
			for range 2 {
				_, _, err := s.ChangeCall(command.ID, func(r *record.Record) bool {
					r.End(reply, endedAt)
					return true
				})
				must(t, err)
			}
			stored, err := s.Call(t.Context(), command.ID)
			must(t, err)
			expected = append(expected, stored)
		}
		must(t, s.DeleteCalls([]string{command.ID}, time.Now()))
		var actual []*record.Record
		for _, entry := range readEventPage(t, s, 0, 10, ampleStorage).Entries {
			actual = append(actual, entry.Call)
		}
		if !reflect.DeepEqual(actual, expected) {
			t.Errorf("the log has %+v, expected %+v", actual, expected)
		}
	})
}

func TestEventPageIsBoundedByCountAndBytes(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, s *Store) {
		assertEventBounds(t, s, eventlog.Bounds{Oldest: 1})
		must(t, s.AppendEvents(newJobEntries(10, "a", time.Now())))
		for _, c := range []struct{ after, maxCount, maxBytes, expectedCount int }{
			{0, 4, ampleStorage, 4}, {2, 10, 3000, 3}, {2, 10, 1, 1}, {8, 10, ampleStorage, 2}, {10, 10, ampleStorage, 0},
		} {
			page := readEventPage(t, s, int64(c.after), c.maxCount, c.maxBytes)
			if len(page.Entries) != c.expectedCount || page.Next != int64(c.after+c.expectedCount) {
				t.Errorf("%+v: got %d entries up to position %d", c, len(page.Entries), page.Next)
			}
		}
	})
}

func TestExpiredEventsAreReportedAsDeleted(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, s *Store) {
		const oldCount = maxEventsPerStep + 1
		now := time.Now()
		must(t, s.AppendEvents(newJobEntries(oldCount, "a", now.Add(-time.Hour))))
		must(t, s.AppendEvents(newJobEntries(2, "b", now)))
		pruneAllEvents(t, s, now, ampleStorage)
		assertEventBounds(t, s,
			eventlog.Bounds{Head: oldCount + 2, Oldest: oldCount + 1, DeletedThrough: oldCount, Size: 2000})
		if page := readEventPage(t, s, oldCount, 10, ampleStorage); len(page.Entries) != 2 || page.DeletedThrough != 0 {
			t.Errorf("the page after the expired entries is %+v", page)
		}
		pruneAllEvents(t, s, now.Add(time.Second), ampleStorage)
		if page := readEventPage(t, s, 1, 10, ampleStorage); page.Next != oldCount+2 || page.DeletedThrough != page.Next {
			t.Errorf("the page of an empty log is %+v", page)
		}
		size, err := selectOne(t.Context(), s.reader, scanOne[int64], selectEventLogSize)
		must(t, err)
		shareCount, err := countRows(t.Context(), s.reader, "event_log_shares")
		must(t, err)
		if size != 0 || shareCount != 0 {
			t.Errorf("an empty log has %d bytes and %d shares", size, shareCount)
		}
	})
}

func TestFullEventLogEvictsOnlyKeysAboveAnEqualShare(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, s *Store) {
		must(t, s.AppendEvents(newJobEntries(30, "a", time.Now())))
		must(t, s.AppendEvents(newJobEntries(maxEventsPerStep+100, "b", time.Now())))
		must(t, s.AppendEvents(newJobEntries(200, "c", time.Now())))
		pruneAllEvents(t, s, time.Time{}, 90_000)
		page := readEventPage(t, s, 0, 1000, ampleStorage)
		countByKey := map[string]int{}
		for _, entry := range page.Entries {
			countByKey[entry.Key]++
		}
		expected := map[string]int{"a": 30, "b": 30, "c": 30}
		if !reflect.DeepEqual(countByKey, expected) || page.DeletedThrough != page.Next-30 {
			t.Errorf("the log has %v, and is deleted through %d of %d", countByKey, page.DeletedThrough, page.Next)
		}
	})
}

func TestEventPositionsFollowTheOrderOfCommits(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL()
	slowNode := openTestPostgres(t, url, time.Minute)
	otherNode := openTestPostgres(t, url, time.Minute)
	ctx := context.Background()
	var first eventlog.Page
	must(t, slowNode.write(ctx, func(tx *transaction) error {
		must(t, appendEvent(ctx, tx, newJobEntries(1, "slow", time.Now())[0]))
		must(t, flushEvents(ctx, tx))
		must(t, otherNode.AppendEvents(newJobEntries(1, "fast", time.Now())))
		first = readEventPage(t, otherNode, 0, 10, ampleStorage)
		return nil
	}))
	second := readEventPage(t, otherNode, first.Next, 10, ampleStorage)
	if len(first.Entries) != 1 || len(second.Entries) != 1 || second.Entries[0].Key != "slow" {
		t.Errorf("the pages are %+v and %+v, expected one entry in each", first, second)
	}
}
