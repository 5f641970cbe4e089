package history

import (
	"hash/maphash"
	"maps"
	"time"
)

var (
	hashSeed  = maphash.MakeSeed()
	startTime = time.Now()
)

// hashID returns a map key that is smaller than deviceID, and that the garbage collector does not scan.
func hashID(deviceID string) uint64 { return maphash.String(hashSeed, deviceID) }

// A deviceLimiter is a token bucket for each device. Unlike a rate.Limiter, a bucket is one integer, and a full one
// takes no memory.
type deviceLimiter struct {
	burst      int
	interval   time.Duration            // for one token
	refilledAt map[uint64]time.Duration // by hashID: when the bucket will be full, after startTime
}

// tryAcquire takes a token of deviceID. isLow is true if over half of its bucket is used.
func (d *deviceLimiter) tryAcquire(deviceID string, now time.Time) (isAcquired, isLow bool) {
	idHash := hashID(deviceID)
	elapsed := now.Sub(startTime)
	debt := max(d.refilledAt[idHash]-elapsed, 0) + d.interval
	capacity := time.Duration(d.burst) * d.interval
	if debt > capacity {
		return false, true
	}
	if d.refilledAt == nil {
		d.refilledAt = map[uint64]time.Duration{}
	}
	d.refilledAt[idHash] = elapsed + debt
	return true, debt > capacity/2
}

// deleteFullBuckets copies the remaining buckets, because a map does not shrink.
func (d *deviceLimiter) deleteFullBuckets(now time.Time) {
	elapsed := now.Sub(startTime)
	maps.DeleteFunc(d.refilledAt, func(_ uint64, refilledAt time.Duration) bool { return refilledAt <= elapsed })
	d.refilledAt = maps.Collect(maps.All(d.refilledAt))
}
