package inbound

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"
)

const (
	// maxHistoryBytes bounds the histories of all devices together.
	maxHistoryBytes = 64 << 20
	// maxCompletedEntries is how many of one device's completed calls are recognized when they are repeated.
	maxCompletedEntries = 64
	// maxReplayedBytes is the largest result that is kept for a repeated message.
	maxReplayedBytes = 4 << 10

	// A device's rejected calls are recorded at this rate, so that a flood of them overflows no event stream or log.
	recordedRejectionsPerSecond = 10
	recordedRejectionBurst      = 100
)

// A history holds one device's recent calls. Service.mu guards it.
type history struct {
	entries    []historyEntry // oldest first
	rejections *rate.Limiter
}

// A historyEntry is a completed call whose message may be repeated.
type historyEntry struct {
	fingerprint Fingerprint
	result      Result
	expiresAt   time.Time
}

// Fingerprint identifies the message of a Call. It is zero for one that is never repeated.
type Fingerprint [sha256.Size]byte

func computeFingerprint(call *Call) (sum Fingerprint) {
	if call.Repetition == NeverRepeated {
		return sum
	}
	hash := sha256.New()
	hash.Write([]byte(call.RequestID + "\x00" + call.Trace.TraceID() + "\x00"))
	hash.Write(call.Payload)
	hash.Sum(sum[:0])
	return sum
}

// A historyCache holds the histories by device id.
type historyCache struct {
	cache *otter.Cache[string, *history]
}

func newHistoryCache() historyCache {
	return historyCache{otter.Must(&otter.Options[string, *history]{
		MaximumWeight: maxHistoryBytes,
		Weigher: func(device string, h *history) uint32 {
			const historyOverheadBytes, entryOverheadBytes = 256, 128
			size := historyOverheadBytes + len(device)
			for _, entry := range h.entries {
				size += entryOverheadBytes + cap(entry.result.Body)
			}
			return uint32(size)
		},
	})}
}

func (c historyCache) getOrCreateHistory(device string) *history {
	h, exists := c.cache.GetIfPresent(device)
	if !exists {
		h = &history{rejections: rate.NewLimiter(recordedRejectionsPerSecond, recordedRejectionBurst)}
		c.cache.Set(device, h)
	}
	return h
}

// findResult returns the result of the newest unexpired call of device that has sum, or nil.
func (c historyCache) findResult(device string, sum Fingerprint) *Result {
	h, exists := c.cache.GetIfPresent(device)
	if !exists {
		return nil
	}
	for _, entry := range slices.Backward(h.entries) {
		if entry.fingerprint == sum && time.Now().Before(entry.expiresAt) {
			return &entry.result
		}
	}
	return nil
}

// addResult keeps result for window.
func (c historyCache) addResult(device string, sum Fingerprint, result Result, window time.Duration) {
	if len(result.Body) > maxReplayedBytes {
		result = NewErrorResult(errResultUnknown.Code)
	}
	now := time.Now()
	h := c.getOrCreateHistory(device)
	for len(h.entries) > 0 && (len(h.entries) >= maxCompletedEntries || now.After(h.entries[0].expiresAt)) {
		h.entries[0] = historyEntry{}
		h.entries = h.entries[1:]
	}
	h.entries = append(h.entries, historyEntry{sum, result, now.Add(window)})
	c.cache.Set(device, h) // updates its weight
}

// tryCountRejection reports whether a rejected call of device gets a record.
func (c historyCache) tryCountRejection(device string) bool {
	return c.getOrCreateHistory(device).rejections.Allow()
}

func (c historyCache) deleteHistory(device string) { c.cache.Invalidate(device) }
