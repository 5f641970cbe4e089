package store

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

var callStoreKinds = []string{"SQLite", "PostgreSQL"}

func openCallStore(t testing.TB, kind string) *Store {
	t.Helper()
	var s *Store
	var err error
	if kind == "SQLite" {
		s, err = Open(t.Context(), t.TempDir())
	} else {
		s, err = OpenPostgres(t.Context(), pgtest.Start(t).URL())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func newStoredCall(key, device string) *record.Record {
	return &record.Record{
		ID: rpc.NewID(), Key: key, Device: device, Method: "set", State: record.Succeeded, Delivery: rpc.Acknowledged,
		CreatedAt: time.Now(), PersistedState: &record.PersistedState{},
	}
}

// insertTestCalls stores callCount calls to 1,000 devices, and returns them newest first. The oldest has the method
// "get", the device "door" and the state failed.
func insertTestCalls(t testing.TB, s *Store, callCount int) (records []*record.Record) {
	t.Helper()
	startedAt := time.Now()
	for index := range callCount {
		r := newStoredCall("app", fmt.Sprintf("pump-%03d", index%1000))
		r.CreatedAt = startedAt.Add(time.Duration(index/2) * time.Millisecond) // the id decides between two
		if index%7 == 1 {
			r.Persistent = true
			r.State = record.Queued
		}
		records = append(records, r)
	}
	records[0].Method = "get"
	records[0].Device = "door"
	records[0].State = record.Failed
	insertCalls(t, s, records)
	slices.Reverse(records)
	return records
}

func insertCalls(t testing.TB, s *Store, records []*record.Record) {
	t.Helper()
	s.hasCalls.Store(true)
	err := s.write(t.Context(), func(tx *transaction) error {
		for _, r := range records {
			if err := insertCall(t.Context(), tx, r); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// countingStore counts what a listing reads.
type countingStore struct {
	*Store
	summaryCount, loadedBytes int
}

func (s *countingStore) ListCallSummaries(
	ctx context.Context, query record.SummaryQuery, maxCount int,
) ([]record.Summary, error) {
	summaries, err := s.Store.ListCallSummaries(ctx, query, maxCount)
	s.summaryCount += len(summaries)
	return summaries, err
}

func (s *countingStore) LoadCalls(ctx context.Context, ids []string) ([]*record.Record, error) {
	records, err := s.Store.LoadCalls(ctx, ids)
	for _, r := range records {
		s.loadedBytes += r.Size()
	}
	return records, err
}

// listAll follows Page.Next to the end, and checks that no page reads more than its bounds allow.
func listAll(t *testing.T, s *Store, test listTest) (ids []string, pageCount int) {
	t.Helper()
	counter := &countingStore{Store: s}
	tracker := record.NewTracker(record.DefaultSettings(), nil, counter, "node")
	for query := test.query; ; {
		*counter = countingStore{Store: s}
		page, err := tracker.List(t.Context(), query, 100, &test.key)
		must(t, err)
		if len(page.Records) > 100 || counter.summaryCount > 2*5200 || counter.loadedBytes > 4<<20 {
			t.Errorf("a page of %d records read %d summaries and %d bytes",
				len(page.Records), counter.summaryCount, counter.loadedBytes)
		}
		for _, r := range page.Records {
			ids = append(ids, r.ID)
		}
		pageCount++
		query.After = page.Next
		if page.Next == (record.Cursor{}) {
			return ids, pageCount
		}
	}
}

type listTest struct {
	name              string
	key               auth.Key
	query             record.Query
	expectedPageCount int
}

var listTests = []listTest{
	{name: "unscoped", expectedPageCount: 60},
	{name: "no device", key: auth.Key{Devices: auth.Scope{"lamp-*"}}, expectedPageCount: 1},
	{name: "one old device", key: auth.Key{Devices: auth.Scope{"door"}}, expectedPageCount: 1},
	{name: "100 devices", key: auth.Key{Devices: auth.Scope{"pump-1*", "pump-100"}}, expectedPageCount: 6},
	{name: "device suffix", key: auth.Key{Devices: auth.Scope{"*r"}}, expectedPageCount: 2},
	{name: "one old method", key: auth.Key{Methods: auth.Scope{"get"}}, expectedPageCount: 2},
	{name: "one old failure", query: record.Query{State: record.Failed}, expectedPageCount: 1},
}

func TestListReturnsEachCallInScopeOnceWithBoundedWork(t *testing.T) {
	for _, kind := range callStoreKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := openCallStore(t, kind)
			records := insertTestCalls(t, s, 6000)
			for _, test := range listTests {
				var expected []string
				for _, r := range records {
					if r.IsVisibleTo(&test.key) && (test.query.State == "" || r.State == test.query.State) {
						expected = append(expected, r.ID)
					}
				}
				actual, pageCount := listAll(t, s, test)
				if !slices.Equal(actual, expected) || pageCount != test.expectedPageCount {
					t.Errorf("%s: listed %d calls on %d pages, expected %d on %d, newest first",
						test.name, len(actual), pageCount, len(expected), test.expectedPageCount)
				}
			}
		})
	}
}

func TestListEndsAPageOfLargeRepliesEarly(t *testing.T) {
	s := openCallStore(t, "SQLite")
	var records []*record.Record
	for range 7 {
		r := newStoredCall("app", "camera")
		r.Body = make([]byte, 1<<20)
		records = append(records, r)
	}
	insertCalls(t, s, records)
	ids, pageCount := listAll(t, s, listTest{})
	if len(ids) != len(records) || pageCount != 3 {
		t.Errorf("listed %d calls on %d pages, expected %d on 3", len(ids), pageCount, len(records))
	}
}

// BenchmarkListCalls measures the first page of 100 over 200,000 stored calls.
func BenchmarkListCalls(b *testing.B) {
	for _, kind := range callStoreKinds {
		b.Run(kind, func(b *testing.B) {
			s := openCallStore(b, kind)
			insertTestCalls(b, s, 200_000)
			tracker := record.NewTracker(record.DefaultSettings(), nil, s, "node")
			for _, test := range listTests {
				b.Run(test.name, func(b *testing.B) {
					for b.Loop() {
						if _, err := tracker.List(b.Context(), test.query, 100, &test.key); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		})
	}
}
