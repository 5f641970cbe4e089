package store

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/history"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

func newHistoryRow(share, deviceID string, entryType history.Type, at time.Time) *history.Row {
	return &history.Row{Entry: history.Entry{At: at, Type: entryType}, Share: share, DeviceID: deviceID, ID: at.UnixNano()}
}

func writeHistoryRows(t *testing.T, s *Store, rows ...*history.Row) (rowCount int) {
	t.Helper()
	rowCount, err := s.WriteHistory(t.Context(), &history.Batch{Rows: rows})
	must(t, err)
	return rowCount
}

func listHistoryTypes(t *testing.T, s *Store, deviceID string) (types []history.Type) {
	t.Helper()
	rows, err := s.ListHistory(t.Context(), deviceID, time.Time{}, history.Cursor{At: math.MaxInt64}, 10_000)
	must(t, err)
	for _, row := range rows {
		types = append(types, row.Type)
	}
	return types
}

func TestRepeatedHistoryBatchIsStoredOnce(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, s *Store) {
		row := newHistoryRow("share", "a", history.TypeLoginFailed, time.Now())
		row.Reason = "not UTF-8: \xff\x00"
		if counts := []int{writeHistoryRows(t, s, row), writeHistoryRows(t, s, row)}; !slices.Equal(counts, []int{1, 0}) {
			t.Errorf("the attempts stored %v rows, expected 1 and 0", counts)
		}
	})
}

func TestOnlyChangesOfPresenceAreStored(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, s *Store) {
		startTime := time.Now()
		newPresence := func(entryType history.Type, seconds int) *history.Row {
			row := newHistoryRow("share", "a", entryType, startTime.Add(time.Duration(seconds)*time.Second))
			row.IsPresence = true
			return row
		}
		const online, offline = history.TypeConnected, history.TypeDisconnected
		writeHistoryRows(t, s, newPresence(online, 1), newPresence(online, 2), newPresence(offline, 4))
		writeHistoryRows(t, s, newPresence(online, 3), newPresence(offline, 5), newPresence(online, 6))
		if types := listHistoryTypes(t, s, "a"); !slices.Equal(types, []history.Type{online, offline, online}) {
			t.Errorf("the history is %v", types)
		}
	})
}

func TestHistoryIsPrunedByAgeAndThenByShare(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, s *Store) {
		const largeCount = 2500
		startTime := time.Now()
		var rows []*history.Row
		for index := range largeCount {
			at := startTime.Add(time.Duration(index) * time.Second)
			rows = append(rows, newHistoryRow("large", "a", history.TypeConnected, at))
			if index < 10 {
				rows = append(rows, newHistoryRow("small", "b", history.TypeConnected, at))
			}
		}
		writeHistoryRows(t, s, rows...)
		size, err := s.GetHistorySize(t.Context())
		must(t, err)
		rowSize := size / int64(len(rows))
		assertPruned := func(prune func() (int, error), expectedCounts ...int) {
			t.Helper()
			for rowCount := 1; rowCount > 0; {
				rowCount, err = prune()
				must(t, err)
			}
			size, err := s.GetHistorySize(t.Context())
			must(t, err)
			counts := []int{len(listHistoryTypes(t, s, "a")), len(listHistoryTypes(t, s, "b"))}
			if !slices.Equal(counts, expectedCounts) || size != rowSize*int64(counts[0]+counts[1]) {
				t.Fatalf("%v rows of %d bytes remain with a size of %d, expected %v", counts, rowSize, size, expectedCounts)
			}
		}
		expire := func(age time.Duration) func() (int, error) {
			return func() (int, error) { return s.ExpireHistory(t.Context(), startTime.Add(age)) }
		}
		assertPruned(expire(3*time.Second), largeCount-3, 7)
		assertPruned(func() (int, error) { return s.EvictHistory(t.Context(), 100*rowSize) }, 93, 7)
		assertPruned(expire(time.Hour), 0, 0)
	})
}

// BenchmarkHistorySecond writes what one second of calls at the default history.maxRate stores on SQLite.
func BenchmarkHistorySecond(b *testing.B) {
	const deviceCount, rowsPerSecond, initialSeconds = 1500, 200, 500
	s, err := Open(b.Context(), b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = s.Close() }()
	rowCount := 0
	writeSecond := func() {
		batch := &history.Batch{}
		for range rowsPerSecond {
			rowCount++
			row := newHistoryRow("ok:admin", fmt.Sprint("device-", rowCount*7%deviceCount), history.TypeCall, time.Now())
			row.ID = 1<<45 + int64(rowCount)
			row.Call = &history.Call{
				TransactionID: rpc.NewID(), Method: "get", State: record.Succeeded, Delivery: rpc.Sent, Key: "admin",
				CreatedAt: row.At,
			}
			batch.Rows = append(batch.Rows, row)
		}
		if _, err := s.WriteHistory(b.Context(), batch); err != nil {
			b.Fatal(err)
		}
	}
	for range initialSeconds {
		writeSecond()
	}
	for b.Loop() {
		writeSecond()
	}
	for unit, query := range map[string]string{
		"counted-B/row": selectHistorySize,
		"file-B/row":    "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
	} {
		size, err := selectOne(b.Context(), s.reader, scanOne[int64], query)
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(size)/float64(rowCount), unit)
	}
}
