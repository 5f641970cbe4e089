package limit

import (
	"maps"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// maxRetryAfter prevents the delay for a very low rate from overflowing time.Duration.
const maxRetryAfter = 365 * 24 * time.Hour

// KeyedRateLimiter keeps a token bucket for each name in recent use. A bucket holds one
// second's worth of tokens. The zero value is ready.
type KeyedRateLimiter struct {
	mu             sync.Mutex
	buckets        map[string]*rate.Limiter
	sweepThreshold int // the bucket count that triggers the next eviction
	latestTime     time.Time
}

// TryAcquire consumes one token from name's bucket. If the bucket is empty, it returns the time until the next token. A
// perSecond of zero means no limit.
func (r *KeyedRateLimiter) TryAcquire(
	name string, perSecond float64, now time.Time,
) (retryAfter time.Duration, ok bool) {
	if perSecond == 0 {
		return 0, true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// Timestamps arrive out of order, and a bucket whose time went backward would refill twice for the same interval.
	if now.Before(r.latestTime) {
		now = r.latestTime
	}
	r.latestTime = now
	bucket := r.buckets[name]
	if bucket == nil || bucket.Limit() != rate.Limit(perSecond) {
		r.evictFullBuckets(now)
		bucket = rate.NewLimiter(rate.Limit(perSecond), int(math.Ceil(min(perSecond, math.MaxInt32))))
		r.buckets[name] = bucket
	}
	if bucket.AllowN(now, 1) {
		return 0, true
	}
	return ComputeRefillDelay(bucket.TokensAt(now), perSecond), false
}

// ComputeRefillDelay returns the time that a bucket with tokens < 1 needs to refill to one token.
func ComputeRefillDelay(tokens, perSecond float64) time.Duration {
	return time.Duration(min((1-tokens)/perSecond, maxRetryAfter.Seconds()) * float64(time.Second))
}

// evictFullBuckets deletes full buckets, which are equivalent to new ones. It scans only when the map has doubled, so
// its amortized cost is constant.
func (r *KeyedRateLimiter) evictFullBuckets(now time.Time) {
	if r.buckets == nil {
		r.buckets = map[string]*rate.Limiter{}
	}
	if len(r.buckets) < r.sweepThreshold {
		return
	}
	maps.DeleteFunc(r.buckets, func(_ string, bucket *rate.Limiter) bool {
		return bucket.TokensAt(now) >= float64(bucket.Burst())
	})
	r.sweepThreshold = 2*len(r.buckets) + 64
}
