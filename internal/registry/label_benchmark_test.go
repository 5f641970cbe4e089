package registry

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/twoway/twoway/internal/auth"
)

// BenchmarkLabelScopeCheck measures a check, and the memory of the index, when 1,000,000 devices have the key's label.
func BenchmarkLabelScopeCheck(b *testing.B) {
	const deviceCount = 1_000_000
	readHeapBytes := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	ids := make([]string, deviceCount)
	for i := range ids {
		ids[i] = "device-" + strconv.Itoa(i)
	}
	index := newLabelIndex(nil)
	heapBefore := readHeapBytes()
	set := &labelSet{members: map[deviceDigest]struct{}{}}
	for _, id := range ids {
		setMember(set.members, index.computeDigest(id), true)
	}
	index.sets[label{"site", "berlin"}] = set
	heapAfter := readHeapBytes()
	key := &auth.Key{Labels: auth.Labels{"site": "berlin"}}
	key.SetLabelIndex(index)
	for i := 0; b.Loop(); i++ {
		if !key.AllowsDevice(ids[i%deviceCount]) {
			b.Fatalf("device %d is not within the scope", i%deviceCount)
		}
	}
	b.ReportMetric(float64(heapAfter-heapBefore)/deviceCount, "bytes/device")
}
