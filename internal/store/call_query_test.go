package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

var filterEpoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func afterEpoch(seconds int) time.Time { return filterEpoch.Add(time.Duration(seconds) * time.Second) }

// newFilterCall returns calls that end in another order than they were created in, and of which many end together.
func newFilterCall(index int) *record.Record {
	r := newStoredCall(fmt.Sprint("app-", index%3), fmt.Sprint("pump-", index%5))
	r.CreatedAt = afterEpoch(index)
	r.EndedAt = afterEpoch(1_000_000 + index*7%11)
	r.IdempotencyKey = fmt.Sprint("order-", index/3)
	r.Persistent = index%2 == 0
	if index%4 == 0 {
		r.State = record.Queued
		r.EndedAt = time.Time{}
	}
	if index%100 == 3 {
		r.End(rpc.Reply{Err: record.ErrInterrupted}, r.EndedAt)
	}
	if index == 4 {
		r.State = record.Running
	}
	if index%1000 < 2 {
		r.Job = "rollout"
		r.Method = "\x00\"endedAt\":1"
	}
	return r
}

var filterTests = []struct {
	name    string
	query   record.Query
	index   string // that the query must use
	matches func(r *record.Record) bool
}{
	{"method", record.Query{Method: "\x00\"endedAt\":1"}, "calls_by_time",
		func(r *record.Record) bool { return r.Method != "set" }},
	{"not persistent", record.Query{Persistent: new(false), Device: "pump-1"}, "calls_by_device",
		func(r *record.Record) bool { return !r.Persistent && r.Device == "pump-1" }},
	{"idempotency key", record.Query{IdempotencyKey: "order-1"}, "calls_by_key",
		func(r *record.Record) bool { return r.IdempotencyKey == "order-1" }},
	{"state", record.Query{State: record.Running}, "calls_by_time",
		func(r *record.Record) bool { return r.State == record.Running }},
	{"job", record.Query{Job: "rollout"}, "calls_by_job",
		func(r *record.Record) bool { return r.Job != "" }},
	{"job and state", record.Query{Job: "rollout", State: record.Queued}, "calls_by_job",
		func(r *record.Record) bool { return r.Job != "" && r.State == record.Queued }},
	{"since and until", record.Query{Since: afterEpoch(10), Until: afterEpoch(250)}, "calls_by_time",
		func(r *record.Record) bool {
			return !r.CreatedAt.Before(afterEpoch(10)) && r.CreatedAt.Before(afterEpoch(250))
		}},
	{"ended after", record.Query{EndedAfter: afterEpoch(1_000_008)}, "calls_by_end",
		func(r *record.Record) bool { return r.EndedAt.After(afterEpoch(1_000_008)) }},
	{"ended after and job", record.Query{EndedAfter: filterEpoch, Job: "rollout"}, "calls_by_end",
		func(r *record.Record) bool { return r.State.IsFinal() && r.Job != "" }},
	{"ended before", record.Query{EndedBefore: afterEpoch(1_000_002)}, "calls_by_end",
		func(r *record.Record) bool { return r.State.IsFinal() && r.EndedAt.Before(afterEpoch(1_000_002)) }},
	{"ended between", record.Query{EndedAfter: afterEpoch(1_000_002), EndedBefore: afterEpoch(1_000_004)}, "calls_by_end",
		func(r *record.Record) bool { return r.EndedAt.Equal(afterEpoch(1_000_003)) }},
	{"failed before", record.Query{EndedBefore: afterEpoch(2_000_000), State: record.Failed}, "failures_by_end",
		func(r *record.Record) bool { return r.State == record.Failed }},
}

func insertFilterCalls(t testing.TB, s *Store, callCount int) (records []*record.Record) {
	for index := range callCount {
		records = append(records, newFilterCall(index))
	}
	insertCalls(t, s, records)
	return records
}

func TestListFiltersReturnEachMatchOnceWithBoundedWork(t *testing.T) {
	for _, kind := range callStoreKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := openCallStore(t, kind)
			records := insertFilterCalls(t, s, 6000)
			for _, test := range filterTests {
				matches := slices.DeleteFunc(slices.Clone(records), func(r *record.Record) bool { return !test.matches(r) })
				slices.Reverse(matches)
				if test.query.IsOrderedByEnd() {
					slices.SortFunc(matches, func(a, b *record.Record) int {
						return cmp.Or(a.EndedAt.Compare(b.EndedAt), cmp.Compare(a.ID, b.ID))
					})
				}
				if test.query.IsOrderedByEnd() && !test.query.IsAscending() {
					slices.Reverse(matches)
				}
				actual, _ := listAll(t, s, listTest{query: test.query})
				hasID := func(id string, r *record.Record) bool { return id == r.ID }
				if len(matches) == 0 || !slices.EqualFunc(actual, matches, hasID) {
					t.Errorf("%s: listed %d calls, expected %d in order", test.name, len(actual), len(matches))
				}
				text, args := s.buildSummaryQuery(record.SummaryQuery{Query: test.query}, test.query.Device, 0, 100)
				if plan := explainQuery(t, s, text, args); !s.postgres && !strings.Contains(plan, test.index) {
					t.Errorf("%s: the plan does not use %s:\n%s", test.name, test.index, plan)
				}
			}
		})
	}
}

func explainQuery(t *testing.T, s *Store, text string, args []any) string {
	if s.postgres {
		return ""
	}
	steps, err := selectAll(t.Context(), s.reader, func(rows *sql.Rows) (step string, err error) {
		err = rows.Scan(new(int), new(int), new(int), &step)
		return step, err
	}, "EXPLAIN QUERY PLAN "+text, args...)
	must(t, err)
	return strings.Join(steps, "\n")
}

func TestCallThatIsStoredLateEndsAfterEarlierLists(t *testing.T) {
	s := openCallStore(t, "SQLite")
	tracker := record.NewTracker(record.DefaultSettings(), nil, s, "node")
	first := newFilterCall(0)
	second := newFilterCall(8)
	insertCalls(t, s, []*record.Record{first, second})
	listEndedAfter := func(endedAfter time.Time) (ids []string) {
		page, err := tracker.List(t.Context(), record.Query{EndedAfter: endedAfter}, 100, &auth.Key{})
		must(t, err)
		for _, r := range page.Records {
			ids = append(ids, r.ID)
		}
		return ids
	}
	cancelledAt := time.Now()
	_, _, err := tracker.Apply(first.ID, record.Cancel{Err: record.ErrCancelled, At: cancelledAt})
	must(t, err)
	ids := listEndedAfter(filterEpoch)
	_, _, err = tracker.Apply(second.ID, record.Cancel{Err: record.ErrCancelled, At: cancelledAt.Add(-time.Minute)})
	must(t, err)
	laterIDs := listEndedAfter(cancelledAt)
	if !slices.Equal(ids, []string{first.ID}) || !slices.Equal(laterIDs, []string{second.ID}) {
		t.Errorf("listed %v and then %v, expected %s and then %s", ids, laterIDs, first.ID, second.ID)
	}
}

func TestListInOrderOfEndingWaitsForOpenTransactions(t *testing.T) {
	s := openCallStore(t, "SQLite")
	tracker := record.NewTracker(record.DefaultSettings(), nil, s, "node")
	query := record.Query{EndedAfter: filterEpoch}
	must(t, s.write(t.Context(), func(*transaction) error {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if _, err := tracker.List(ctx, query, 100, &auth.Key{}); err == nil {
			t.Error("List returned a page during a write")
		}
		return nil
	}))
	_, err := tracker.List(t.Context(), query, 100, &auth.Key{})
	must(t, err)
}

func TestQueueIsOrderedByStartTimeAndOmitsDeferredCommands(t *testing.T) {
	for _, kind := range callStoreKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := openCallStore(t, kind)
			var immediate, due, deferred []*record.Record
			for index := range 3 * queuePageSize * 3 {
				r := newStoredCall("app", "valve")
				r.Persistent = true
				r.State = record.Queued
				r.CreatedAt = afterEpoch(index)
				switch index % 3 {
				case 0:
					immediate = append(immediate, r)
				case 1:
					r.SetQueueOptions(afterEpoch(1000), "")
					due = append(due, r)
				case 2:
					r.SetQueueOptions(time.Now().Add(time.Hour), "")
					deferred = append(deferred, r)
				}
			}
			insertCalls(t, s, deferred)
			if hasQueue, err := s.HasQueue(t.Context(), "valve"); hasQueue || err != nil {
				t.Errorf("HasQueue returned %v and %v for deferred commands", hasQueue, err)
			}
			expected := slices.Concat(immediate, due)
			insertCalls(t, s, expected)
			var actual []*record.Record
			must(t, s.EachQueued(t.Context(), "valve", func(r *record.Record) bool {
				actual = append(actual, r)
				return true
			}))
			if !slices.EqualFunc(actual, expected, func(a, b *record.Record) bool { return a.ID == b.ID }) {
				t.Errorf("visited %d commands, expected %d in order", len(actual), len(expected))
			}
		})
	}
}

func TestCountCommandsCountsEachDeviceInScopeOnce(t *testing.T) {
	for _, kind := range callStoreKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := openCallStore(t, kind)
			insertFilterCalls(t, s, 100)
			for _, test := range []struct {
				scope    auth.Scope
				expected int
			}{{nil, 25}, {auth.Scope{}, 0}, {auth.Scope{"pump"}, 0}, {auth.Scope{"pump-1", "p*1", "*2"}, 10}} {
				scope := auth.DeviceScope{Patterns: test.scope}
				if actual, _, err := s.CountCommands(t.Context(), scope); actual != test.expected || err != nil {
					t.Errorf("scope %q: counted %d with error %v, expected %d", test.scope, actual, err, test.expected)
				}
			}
		})
	}
}

// BenchmarkFilterCalls measures the first page of 100 for each filter, and the outbox's queries, on 1,000,000 calls.
func BenchmarkFilterCalls(b *testing.B) {
	for _, kind := range callStoreKinds {
		b.Run(kind, func(b *testing.B) {
			s := openCallStore(b, kind)
			insertFilterCalls(b, s, 1_000_000)
			tracker := record.NewTracker(record.DefaultSettings(), nil, s, "node")
			measure := func(name string, operation func() error) {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						if err := operation(); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
			for _, test := range filterTests {
				measure(test.name, func() error {
					_, err := tracker.List(b.Context(), test.query, 100, &auth.Key{})
					return err
				})
			}
			measure("head of queue", func() error {
				return s.EachQueued(b.Context(), "pump-1", func(*record.Record) bool { return false })
			})
			measure("count", func() error {
				_, _, err := s.CountCommands(b.Context(), auth.DeviceScope{})
				return err
			})
		})
	}
}

func TestOnlyCommandsOfDeletedKeysAreVisited(t *testing.T) {
	s := openCallStore(t, "SQLite")
	orphan := newFilterCall(0)
	orphan.KeyID = "deleted"
	insertCalls(t, s, []*record.Record{orphan, newFilterCall(8)})
	var actual []string
	must(t, s.EachPageOfDeletedKeys(t.Context(), func(ids []string) error {
		actual = append(actual, ids...)
		return nil
	}))
	if !slices.Equal(actual, []string{orphan.ID}) {
		t.Errorf("visited %v, expected %s", actual, orphan.ID)
	}
}
