package metrics

import (
	"slices"
	"testing"
	"time"
)

func TestLatencyBucketsAreNarrowAndContainTheirDurations(t *testing.T) {
	for duration := 300 * time.Microsecond; duration < 30*time.Minute; duration += duration / 50 {
		var histogram latencyHistogram
		histogram.observe(duration)
		bounds, counts := histogram.readBuckets()
		index := slices.Index(counts, 1)
		lower := bounds[index-1]
		upper := bounds[index]
		if seconds := duration.Seconds(); seconds < lower || seconds > upper || upper/lower > 1.063 {
			t.Fatalf("%v is in the bucket from %v to %v s", duration, lower, upper)
		}
	}
}

func TestLatencyOutsideTheBoundsIsCountedInTheOuterBuckets(t *testing.T) {
	var histogram latencyHistogram
	histogram.observe(-time.Second)
	histogram.observe(1000 * time.Hour)
	_, counts := histogram.readBuckets()
	if counts[0] != 1 || counts[len(counts)-1] != 1 {
		t.Errorf("counts are %v, expected 1 in the first and the last bucket", counts)
	}
}
