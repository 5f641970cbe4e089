package idempotency

import (
	"time"

	"github.com/twoway/twoway/internal/record"
)

// maxCachedRejections bounds Deduplicator.rejections. An eviction is safe, since the rejected request was not sent.
const maxCachedRejections = 10_000

// A cachedRejection lets a key's reuse for another command be reported, although its first request is not stored.
type cachedRejection struct {
	fingerprint string
	expiresAt   time.Time
}

func (d *Deduplicator) cacheRejection(w *waiter) {
	d.rejections.Set(w.key(), cachedRejection{w.fingerprint, time.Now().Add(d.tracker.Settings().KeepKeyed)})
}

func (d *Deduplicator) conflictsWithRejection(request *record.CallRequest, fingerprint string) bool {
	earlier, isCached := d.rejections.GetIfPresent(scopedKey{request.IdempotencyScope(), request.IdempotencyKey})
	return isCached && earlier.fingerprint != fingerprint && time.Now().Before(earlier.expiresAt)
}
