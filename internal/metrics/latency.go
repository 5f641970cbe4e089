package metrics

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// A latencyHistogram divides each doubling of the duration into 16 buckets, so the middle of a bucket is within about
// 3% of each duration in it. Prometheus would need a series for each bucket, and therefore gets bucketBounds instead.
const (
	subBucketBits  = 4
	subBucketCount = 1 << subBucketBits
	// latencyUnit is the width of the narrowest buckets.
	latencyUnit = 16 * time.Microsecond
	// latencyBucketCount reaches 36 minutes. The last bucket also counts every longer call.
	latencyBucketCount = 24 * subBucketCount
)

type latencyHistogram [latencyBucketCount]atomic.Uint64

func (h *latencyHistogram) observe(duration time.Duration) {
	units := uint64(max(0, duration) / latencyUnit)
	shift := max(0, bits.Len64(units)-subBucketBits-1)
	h[min(shift*subBucketCount+int(units>>shift), latencyBucketCount-1)].Add(1)
}

// readBuckets returns the upper bound of each bucket in seconds, and its count.
func (h *latencyHistogram) readBuckets() (bounds []float64, counts []uint64) {
	for index := range h {
		shift := max(0, index/subBucketCount-1)
		bound := time.Duration(index-shift*subBucketCount+1) << shift * latencyUnit
		bounds = append(bounds, float64(bound.Microseconds())/1e6) // Seconds would add digits by rounding twice
		counts = append(counts, h[index].Load())
	}
	return bounds, counts
}
