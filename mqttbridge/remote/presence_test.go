package remote

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
)

// A countingStore counts the queries for devices.
type countingStore struct {
	*store.Store
	queryCount atomic.Int64
}

func (s *countingStore) Device(ctx context.Context, id string) (*registry.Device, error) {
	s.queryCount.Add(1)
	return s.Store.Device(ctx, id)
}

func (s *countingStore) DeviceIDs(ctx context.Context, query registry.DeviceQuery, maxCount int) ([]string, error) {
	s.queryCount.Add(1)
	return s.Store.DeviceIDs(ctx, query, maxCount)
}

// newOnlineFleet returns a ready Transport without a broker, with deviceCount online devices that are registered but
// not cached.
func newOnlineFleet(tb testing.TB, deviceCount int) (*Transport, *countingStore) {
	ctx := tb.Context()
	profiles := profile.BuiltIn()
	database := &countingStore{Store: must(store.Open(ctx, tb.TempDir()))}
	tb.Cleanup(func() { _ = database.Close() })
	changes := func(yield func(registry.DeviceChange, error) bool) {
		for i := range deviceCount {
			if !yield(registry.DeviceChange{ID: fmt.Sprint("device-", i)}, nil) {
				return
			}
		}
	}
	must(must(registry.OpenDevices(ctx, database, profiles, nil)).Import(ctx, changes, false))
	options := transport.Options{Devices: must(registry.OpenDevices(ctx, database, profiles, nil))}
	bridge := mqttbridge.New(options, profiles, 1<<20)
	r := must(New(ctx, Settings{URL: "mqtt://127.0.0.1:0"}, bridge, slog.New(slog.DiscardHandler)))
	r.current = &connection{lookups: newPresenceLookups()}
	r.unavailableErr = nil
	for i := range deviceCount {
		r.storeOnline(fmt.Sprint("device-", i))
	}
	database.queryCount.Store(0)
	return r, database
}

func (t *Transport) storeOnline(name string) {
	key := deviceKey{t.bridge.Profiles.Get(registry.DefaultProfile), name}
	t.storePresence(t.current, key, &inboundMessage{Payload: []byte("online"), isRetained: true}, false)
}

func (t *Transport) countOnline() (count int) {
	t.EachOnline(func(string) { count++ })
	return count
}

func TestEachOnlineQueriesInBatchesAndOnlyOnce(t *testing.T) {
	const deviceCount = registrationBatchSize + 10
	r, database := newOnlineFleet(t, deviceCount)
	r.storeOnline("unregistered")
	assertCounts := func(expectedOnline int, expectedQueries int64) {
		t.Helper()
		database.queryCount.Store(0)
		if online := r.countOnline(); online != expectedOnline || database.queryCount.Load() != expectedQueries {
			t.Errorf("counted %d devices with %d queries, expected %d with %d",
				online, database.queryCount.Load(), expectedOnline, expectedQueries)
		}
	}
	assertCounts(deviceCount, 2)
	assertCounts(deviceCount, 0)
	mustSucceed(r.bridge.Devices.Create(t.Context(), registry.DeviceChange{ID: "unregistered"}))
	assertCounts(deviceCount+1, 0)
	mustSucceed(r.bridge.Devices.Delete(t.Context(), "device-0"))
	assertCounts(deviceCount, 0)
}

func measureHeapBytes() int64 {
	runtime.GC()
	var statistics runtime.MemStats
	runtime.ReadMemStats(&statistics)
	return int64(statistics.HeapAlloc)
}

// floodPresence stores count names of nameBytes each, and returns the growth of the heap.
func (t *Transport) floodPresence(count, nameBytes int) (heapBytes int64) {
	before := measureHeapBytes()
	padding := strings.Repeat("x", nameBytes-8)
	for i := range count {
		t.storeOnline(fmt.Sprintf("%08d%s", i, padding))
	}
	t.presence.CleanUp()
	defer runtime.KeepAlive(t)
	return measureHeapBytes() - before
}

func TestPresenceCacheIsBoundedInBytes(t *testing.T) {
	const maxBytes = 8 << 20
	r, _ := newOnlineFleet(t, 1)
	r.presence.SetMaximum(maxBytes)
	if heapBytes := r.floodPresence(30_000, 1000); heapBytes > maxBytes*3/2 {
		t.Errorf("the heap grew by %d bytes, expected about %d", heapBytes, maxBytes)
	}
	if !r.hasEvictedPresence.Load() {
		t.Error("the evictions did not enable presence lookups")
	}
}

func BenchmarkPresenceFlood(b *testing.B) {
	for _, nameBytes := range []int{16, 1000} {
		b.Run(fmt.Sprint(nameBytes, "ByteNames"), func(b *testing.B) {
			for b.Loop() {
				r, _ := newOnlineFleet(b, 1)
				b.ReportMetric(float64(r.floodPresence(600_000, nameBytes))/(1<<20), "heap-MiB")
			}
		})
	}
}

func BenchmarkEachOnline(b *testing.B) {
	const deviceCount = 50_000
	r, database := newOnlineFleet(b, deviceCount)
	callCount := 1
	for r.countOnline() < deviceCount {
		callCount++
	}
	b.Logf("the first complete count took %d calls and %d queries", callCount, database.queryCount.Load())
	for b.Loop() {
		r.countOnline()
	}
}
