package main

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

const mebibyte = 1 << 20

// pointerHeap is a heap of 100 MiB that holds only pointers.
var pointerHeap = heapSizes{live: 100*mebibyte - 1, scannable: 100 * mebibyte}

func TestGCPercentFollowsScannableSize(t *testing.T) {
	for name, c := range map[string]struct {
		live, scannable, stacks uint64
		expected                int
	}{
		"an empty heap":    {0, 0, 0, 300},
		"a small heap":     {23, 10, 1, 245},
		"a large fleet":    {500, 500, 0, 109},
		"waiting requests": {150, 50, 50, 73},
		"large replies":    {1000, 10, 0, 15},
	} {
		sizes := heapSizes{live: c.live * mebibyte, scannable: c.scannable * mebibyte, stacks: c.stacks * mebibyte}
		if actual := computeGCPercent(sizes, workload{load: 2}); actual != c.expected {
			t.Errorf("%s: %d%%, expected %d%%", name, actual, c.expected)
		}
	}
}

func TestGCPercentFollowsCallsAndAllocations(t *testing.T) {
	const seconds = 10
	for name, c := range map[string]struct {
		callRate, allocationRate uint64
		openCount, expected      int
	}{
		"idle":                       {0, 0, 0, 15},
		"a fleet that connects":      {0, 45 * mebibyte, 0, 15},
		"calls on a slow processor":  {4_500, 20 * mebibyte, 256, 148},
		"a moderate rate of calls":   {3_000, 14 * mebibyte, 0, 26},
		"many slow calls":            {6_000, 27 * mebibyte, 8_000, 26},
		"few calls, which are large": {1_000, 200 * mebibyte, 0, 148},
	} {
		current := workload{}.advance(seconds*c.callRate, seconds*c.allocationRate, c.openCount, seconds*time.Second)
		if actual := computeGCPercent(pointerHeap, current); actual != c.expected {
			t.Errorf("%s: %d%%, expected %d%%", name, actual, c.expected)
		}
	}
}

func TestGCPercentDiscountsABurst(t *testing.T) {
	burst := workload{}.advance(4_000, 50*mebibyte, 4_000, 100*time.Millisecond)
	if percent := computeGCPercent(pointerHeap, burst); percent != 15 {
		t.Errorf("after a burst: %d%%, expected 15%%", percent)
	}
}

func TestGCPercentLetsASmallHeapReachTheMinimumGoal(t *testing.T) {
	if percent := computeGCPercent(heapSizes{live: minHeapGoalBytes/2 - 1}, workload{}); percent != 100 {
		t.Errorf("at half of minHeapGoalBytes: %d%%, expected 100%%", percent)
	}
}

func TestGCPercentCoversOneSecondOfALastingLoad(t *testing.T) {
	const bytesPerSecond = 30 * mebibyte
	current := workload{}.advance(0, 3600*bytesPerSecond, 0, time.Hour)
	if percent := computeGCPercent(pointerHeap, current); percent != 30 {
		t.Errorf("%d%%, expected 30%%", percent)
	}
}

func TestHeapSizesChangeOnlyWithACollection(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var sizes heapSizes
	runtime.GC()
	sizes.refresh()
	before := sizes
	pointers := make([]*byte, 8*mebibyte)
	sizes.refresh()
	if sizes != before {
		t.Errorf("without a collection the sizes changed from %+v to %+v", before, sizes)
	}
	runtime.GC()
	sizes.refresh()
	if min(sizes.live, sizes.scannable) < 64*mebibyte {
		t.Errorf("after a collection the sizes are %+v, expected at least the 64 MiB of pointers", sizes)
	}
	runtime.KeepAlive(pointers)
}

func TestOutdatedPercentDoesNotMultiplyABurst(t *testing.T) {
	const percent = 300
	defer debug.SetGCPercent(debug.SetGCPercent(percent))
	var sizes heapSizes
	runtime.GC()
	sizes.refresh()
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(computeMemoryLimit(sizes, percent, readOverheadBytes())))
	burst := make([]byte, 100*mebibyte)
	runtime.GC()
	if goal := readMetric("/gc/heap/goal:bytes"); goal > 200*mebibyte {
		t.Errorf("the heap goal is %d MiB, expected at most twice the burst of 100 MiB", goal/mebibyte)
	}
	runtime.KeepAlive(burst)
}

func TestMemoryLimitStaysAboveThePlannedHeap(t *testing.T) {
	const percent, overheadBytes = 100, 50 * mebibyte
	for _, live := range []uint64{0, 30 * mebibyte, 8000 * mebibyte} {
		planned := int64(2*live + overheadBytes)
		// The runtime keeps 3% of the limit free.
		if limit := computeMemoryLimit(heapSizes{live: live}, percent, overheadBytes); limit*97/100 < planned+32*mebibyte {
			t.Errorf("for %d live bytes the limit is %d, expected well above %d", live, limit, planned)
		}
	}
}
