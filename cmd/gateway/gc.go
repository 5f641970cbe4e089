package main

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	// minBusyHeadroomBytes prevents a collection every few thousand calls when the heap is small.
	minBusyHeadroomBytes = 48 << 20
	// minHeapGoalBytes keeps collections of a small heap rare at any load.
	minHeapGoalBytes = 32 << 20
	// A rate of calls and a rate of allocations, both for one second, are each a full load. The allocation rate alone
	// would not distinguish a slow processor that is saturated with calls from a fleet that connects. Each open call
	// raises that rate of calls by one, because slow calls arrive in bursts, and cost memory more than CPU time.
	minBusyCallRate    = 4_000
	maxBusyCallRate    = 8_000
	busyAllocationRate = 96 << 20
	// loadExponent leaves little headroom below a full load.
	loadExponent = 6
	// loadTimeConstant is long enough that a burst of connections or slow calls does not count as a load.
	loadTimeConstant       = time.Second
	allocationTimeConstant = 30 * time.Second
	tuningInterval         = 250 * time.Millisecond
)

// tuneGC makes the GC headroom proportional to the scannable heap and stacks, instead of Go's default, the live heap.
// Much of the live heap is replies and the bodies of waiting requests, which hold no pointers, and would otherwise
// double in cost. Below a full load the headroom shrinks, which trades idle CPU time for memory.
// Setting GOGC disables the tuning; GOMEMLIMIT applies in both cases.
func tuneGC(countCalls callCounter) {
	if os.Getenv("GOGC") == "" {
		go runGCTuning(countCalls)
	}
}

type callCounter func() (totalCount uint64, openCount int)

// A workload holds exponential moving averages.
type workload struct {
	load           float64 // 1 is a full load
	allocationRate float64 // bytes a second
}

// advance returns the workload after callCount more calls and byteCount more allocated bytes within elapsed.
func (w workload) advance(callCount, byteCount uint64, openCount int, elapsed time.Duration) workload {
	seconds := max(elapsed, time.Microsecond).Seconds()
	updateAverage := func(average, amount float64, timeConstant time.Duration) float64 {
		weight := 1 - math.Exp(-seconds/timeConstant.Seconds())
		return average + weight*(amount/seconds-average)
	}
	busyCallRate := float64(min(minBusyCallRate+openCount, maxBusyCallRate))
	busySeconds := max(float64(callCount)/busyCallRate, float64(byteCount)/busyAllocationRate)
	return workload{
		load:           updateAverage(w.load, busySeconds, loadTimeConstant),
		allocationRate: updateAverage(w.allocationRate, float64(byteCount), allocationTimeConstant),
	}
}

// heapSizes are the bytes that the last collection has found.
type heapSizes struct {
	live, scannable, stacks uint64
	collectionCount         uint64
}

// refresh reads the sizes once for each collection, because the runtime adds each later allocation to scannable.
func (s *heapSizes) refresh() {
	collectionCount := readMetric("/gc/cycles/total:gc-cycles")
	if collectionCount == s.collectionCount {
		return
	}
	s.collectionCount = collectionCount
	s.live = readMetric("/gc/heap/live:bytes")
	s.scannable = min(s.live, readMetric("/gc/scan/heap:bytes"))
	s.stacks = readMetric("/gc/scan/stack:bytes")
}

func readMetric(name string) uint64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

// runGCTuning sets the GC percentage after each collection, and every tuningInterval, so that the headroom of a burst
// shrinks before the heap has grown into it.
func runGCTuning(countCalls callCounter) {
	collections := make(chan struct{}, 1)
	notifyAfterEachCollection(collections)
	ticks := time.Tick(tuningInterval)
	var sizes heapSizes
	var current workload
	var previousCalls, previousBytes uint64
	configuredLimit := debug.SetMemoryLimit(-1)
	for {
		sampledAt := time.Now()
		select {
		case <-collections:
		case <-ticks:
		}
		sizes.refresh()
		totalCalls, openCount := countCalls()
		totalBytes := readMetric("/gc/heap/allocs:bytes")
		current = current.advance(totalCalls-previousCalls, totalBytes-previousBytes, openCount, time.Since(sampledAt))
		previousCalls = totalCalls
		previousBytes = totalBytes
		percent := computeGCPercent(sizes, current)
		if uint64(percent) != readMetric("/gc/gogc:percent") { // SetGCPercent stops the world
			debug.SetGCPercent(percent)
		}
		limit := min(configuredLimit, computeMemoryLimit(sizes, percent, readOverheadBytes()))
		if uint64(limit) != readMetric("/gc/gomemlimit:bytes") { // so does SetMemoryLimit
			debug.SetMemoryLimit(limit)
		}
	}
}

// notifyAfterEachCollection misses a collection that is already running when the previous one is reported.
func notifyAfterEachCollection(collections chan struct{}) {
	runtime.AddCleanup(new(*byte), func(struct{}) {
		workerpool.SendSignal(collections)
		notifyAfterEachCollection(collections)
	}, struct{}{})
}

func computeGCPercent(sizes heapSizes, w workload) int {
	// The result applies until the next collection ends, so it is clamped in case the heap changes before then.
	const minPercent, maxPercent = 15, 300
	scanned := float64(sizes.scannable + sizes.stacks)
	busyHeadroom := math.Pow(min(1, w.load), loadExponent) * (minBusyHeadroomBytes + scanned)
	steadyHeadroom := min(scanned, w.allocationRate) // a lasting moderate load collects about once a second
	headroom := max(minHeapGoalBytes-float64(sizes.live), steadyHeadroom, busyHeadroom)
	percent := 100 * headroom / float64(1+sizes.live+sizes.stacks)
	return min(max(minPercent, int(percent)), maxPercent)
}

// readOverheadBytes returns what the runtime counts against its memory limit, apart from heap objects and free pages.
func readOverheadBytes() uint64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	overhead := samples[0].Value.Uint64()
	for _, sample := range samples[1:] {
		overhead -= sample.Value.Uint64()
	}
	return overhead
}

// computeMemoryLimit returns a soft limit above the heap goal that percent gives. It matters only if a burst multiplies
// the live heap while runGCTuning waits for a processor: percent would then multiply that heap too.
func computeMemoryLimit(sizes heapSizes, percent int, overheadBytes uint64) int64 {
	const step = 64 << 20 // so that the limit seldom changes
	goal := sizes.live + (sizes.live+sizes.stacks)*uint64(percent)/100
	planned := goal + overheadBytes
	return int64((planned+planned/8)/step+2) * step
}
