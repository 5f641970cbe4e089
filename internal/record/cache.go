package record

import (
	"hash/maphash"

	"github.com/twoway/twoway/pending"
	"github.com/twoway/twoway/rpc"
)

// A recordCache is a bounded queue of completed calls. It evicts the oldest, except that an API key or a device that
// holds most of the cache has its own records evicted first. Tracker.mu guards it.
type recordCache struct {
	maxCount, maxWeight int

	entries       []cacheEntry // a part of storage
	storage       []cacheEntry
	totalWeight   int
	indexedCount  int // the leading entries that are known to have isIndexed
	keys, devices weightCounter
}

// A cacheEntry holds all that eviction needs, so that it does not dereference record.
type cacheEntry struct {
	record                  *Record
	weight                  int // record.Size(), but at least maxWeight/maxCount, so that it also reflects the count
	keyBucket, deviceBucket uint16
	isIndexed               bool // record has been added to Tracker.completed
}

const weightBucketCount = 4096

// A weightCounter sums weights by the hash of a name, which costs a call less than a map. Names that collide share
// their eviction priority.
type weightCounter struct {
	weights  [weightBucketCount]int
	heaviest uint16 // the last bucket that grew beyond the previous heaviest
}

var bucketSeed = maphash.MakeSeed()

func (w *weightCounter) add(name string, weight int) (bucket uint16) {
	bucket = uint16(maphash.String(bucketSeed, name) % weightBucketCount)
	w.weights[bucket] += weight
	if w.weights[bucket] > w.weights[w.heaviest] {
		w.heaviest = bucket
	}
	return bucket
}

// isMinority reports whether a bucket other than this one holds more than half of totalWeight.
func (w *weightCounter) isMinority(bucket uint16, totalWeight int) bool {
	return bucket != w.heaviest && w.weights[w.heaviest] > totalWeight/2
}

func (c *recordCache) add(r *Record) {
	weight := max(r.Size(), c.maxWeight/max(1, c.maxCount))
	keyBucket := c.keys.add(r.Key, weight)
	deviceBucket := c.devices.add(r.Device, weight)
	c.appendEntry(cacheEntry{record: r, weight: weight, keyBucket: keyBucket, deviceBucket: deviceBucket})
	c.totalWeight += weight
}

// appendEntry reuses the storage that evictions have freed, so that a full cache allocates nothing.
func (c *recordCache) appendEntry(entry cacheEntry) {
	if entryCount := len(c.entries); entryCount == cap(c.entries) {
		if 2*entryCount >= len(c.storage) {
			c.storage = make([]cacheEntry, 3*entryCount+1)
		}
		copy(c.storage, c.entries)
		clear(c.storage[entryCount:])
		c.entries = c.storage[:entryCount]
	}
	c.entries = append(c.entries, entry)
}

func (c *recordCache) isOverLimit() bool {
	return len(c.entries) > c.maxCount || c.totalWeight > c.maxWeight
}

// evictOne removes an entry, and moves those that it skips to the end. The loop ends because a key and a device that
// each hold more than half of the weight have an entry in common.
func (c *recordCache) evictOne() cacheEntry {
	for {
		oldest := c.entries[0]
		c.entries[0] = cacheEntry{}
		c.entries = c.entries[1:]
		c.indexedCount = max(0, c.indexedCount-1)
		if c.keys.isMinority(oldest.keyBucket, c.totalWeight) || c.devices.isMinority(oldest.deviceBucket, c.totalWeight) {
			c.appendEntry(oldest)
			continue
		}
		c.totalWeight -= oldest.weight
		c.keys.weights[oldest.keyBucket] -= oldest.weight
		c.devices.weights[oldest.deviceBucket] -= oldest.weight
		return oldest
	}
}

// selectCache separates the outcomes, so that neither successes nor rejections evict a call that may have run without
// its caller knowing. Calls from devices evict no command.
func (t *Tracker) selectCache(r *Record) *recordCache {
	switch {
	case r.IsInbound:
		return &t.inboundCache
	case r.State == Succeeded && !r.Late:
		return &t.succeededCache
	case r.Delivery == rpc.NotSent:
		return &t.unsentCache
	}
	return &t.failedCache
}

func (t *Tracker) cacheLocked(r *Record) {
	t.moveEndAfterSeal(r)
	cache := t.selectCache(r)
	cache.add(r)
	if r.CorrelationID != "" {
		t.awaitingReply[pending.Key{Device: r.Device, ID: r.CorrelationID}] = r.ID
	}
	if cache != &t.succeededCache { // failures are rare, and a later success with the same id must replace them
		t.indexLocked(cache)
	} else if _, hasTags := t.tags[r.ID]; hasTags { // so that evictLocked deletes them
		t.indexEntryLocked(&cache.entries[len(cache.entries)-1])
	}
	for cache.isOverLimit() {
		evicted := cache.evictOne()
		if evicted.isIndexed {
			t.evictLocked(evicted.record)
		}
	}
}

// evictLocked removes r from the index, unless a late reply has replaced it with a newer record.
func (t *Tracker) evictLocked(r *Record) {
	if t.completed[r.ID] != r {
		return
	}
	delete(t.completed, r.ID)
	delete(t.tags, r.ID)
	if key := (pending.Key{Device: r.Device, ID: r.CorrelationID}); r.CorrelationID != "" && t.awaitingReply[key] == r.ID {
		delete(t.awaitingReply, key)
	}
}

// getCompletedLocked returns the completed calls by id. It indexes successes lazily, because most are evicted before
// any lookup.
func (t *Tracker) getCompletedLocked() map[string]*Record {
	t.indexLocked(&t.succeededCache)
	return t.completed
}

func (t *Tracker) indexLocked(cache *recordCache) {
	for index := cache.indexedCount; index < len(cache.entries); index++ {
		t.indexEntryLocked(&cache.entries[index])
	}
	cache.indexedCount = len(cache.entries)
}

func (t *Tracker) indexEntryLocked(entry *cacheEntry) {
	if !entry.isIndexed {
		entry.isIndexed = true
		t.completed[entry.record.ID] = entry.record
	}
}
