package limit

import (
	"strconv"
	"testing"
	"time"
)

var startTime = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// drainBucket takes every token, and returns their count and the retry delay.
func drainBucket(
	r *KeyedRateLimiter, name string, perSecond float64, now time.Time,
) (taken int, retryAfter time.Duration) {
	for ; taken < 1000; taken++ {
		if retryAfter, ok := r.TryAcquire(name, perSecond, now); !ok {
			return taken, retryAfter
		}
	}
	return taken, 0
}

func TestRateLimiterBurstAndRetryAfter(t *testing.T) {
	for _, c := range []struct {
		perSecond  float64
		burst      int
		retryAfter time.Duration
	}{{4, 4, 250 * time.Millisecond}, {2.5, 3, 400 * time.Millisecond}, {0.5, 1, 2 * time.Second}} {
		var r KeyedRateLimiter
		burst, retryAfter := drainBucket(&r, "app", c.perSecond, startTime)
		if burst != c.burst || retryAfter != c.retryAfter {
			t.Errorf("at %g a second: %d and then a wait of %v; expected %d and %v",
				c.perSecond, burst, retryAfter, c.burst, c.retryAfter)
		}
		if taken, _ := drainBucket(&r, "app", c.perSecond, startTime.Add(c.retryAfter)); taken != 1 {
			t.Errorf("at %g a second: %d after the wait, expected 1", c.perSecond, taken)
		}
	}
}

func TestRateLimiterAppliesRateChangeImmediately(t *testing.T) {
	var r KeyedRateLimiter
	drainBucket(&r, "app", 1, startTime)
	if taken, _ := drainBucket(&r, "app", 5, startTime); taken != 5 {
		t.Errorf("took %d, expected 5", taken)
	}
}

func TestRateLimiterRetryAfterDoesNotOverflow(t *testing.T) {
	var r KeyedRateLimiter
	if _, retryAfter := drainBucket(&r, "app", 1e-12, startTime); retryAfter < time.Hour {
		t.Errorf("retry after %v", retryAfter)
	}
}

// Concurrent callers read the clock first and reach the bucket in any order.
func TestRateLimiterIgnoresOutOfOrderTimestamps(t *testing.T) {
	var r KeyedRateLimiter
	taken := 0
	for i := range 1000 {
		if _, ok := r.TryAcquire("app", 10, startTime.Add(time.Duration(i%2)*200*time.Millisecond)); ok {
			taken++
		}
	}
	if taken > 12 {
		t.Errorf("took %d within 200 ms at 10 a second", taken)
	}
}

func TestRateLimiterEvictsOnlyFullBuckets(t *testing.T) {
	var r KeyedRateLimiter
	const oncePerDay = 1.0 / 86400
	drainBucket(&r, "busy", oncePerDay, startTime)
	now := startTime
	for i := range 5000 {
		now = now.Add(time.Second)
		r.TryAcquire(strconv.Itoa(i), 10, now)
	}
	if len(r.buckets) > 100 {
		t.Errorf("%d buckets are kept", len(r.buckets))
	}
	if _, ok := r.TryAcquire("busy", oncePerDay, now); ok {
		t.Error("an empty bucket was evicted")
	}
}
