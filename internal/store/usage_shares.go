package store

import (
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

const (
	// An owner is large if it holds more than one part in largeShareDivisor of the stored calls' bytes.
	largeShareDivisor = 16
	shareBucketCount  = 1 << 14
	shareScanPageSize = 1024
	// After a scan, the next one starts no sooner than shareScanPauseFactor times its duration, or minShareScanPause.
	shareScanPauseFactor = 10
	minShareScanPause    = time.Second
)

// A shareOwner is an API key, a device, or the calls of one key to one device.
type shareOwner struct{ key, device string }

func (o shareOwner) String() string {
	switch {
	case o.device == "":
		return fmt.Sprintf("the calls of key %q", o.key)
	case o.key == "":
		return fmt.Sprintf("the calls to device %q", o.device)
	}
	return fmt.Sprintf("the calls of key %q to device %q", o.key, o.device)
}

// A shareLimit rejects the calls of a large owner once the stored bytes exceed eighths/8 of records.maxStored.
type shareLimit struct {
	owner   shareOwner
	eighths int64
}

// listShareLimits stops the pair first, so that its key can still call other devices, and other keys its device.
func listShareLimits(key, device string) [3]shareLimit {
	return [...]shareLimit{{shareOwner{key, device}, 6}, {shareOwner{key: key}, 7}, {shareOwner{device: device}, 7}}
}

// A shareSketch is a count-min sketch of the bytes of each shareOwner. Its size does not depend on their number.
type shareSketch struct {
	totalBytes int64
	bytes      [2][shareBucketCount]int64
}

var shareSeed = maphash.MakeSeed()

func (s *shareSketch) getCounters(owner shareOwner) (first, second *int64) {
	hash := maphash.Comparable(shareSeed, owner)
	return &s.bytes[0][hash%shareBucketCount], &s.bytes[1][(hash>>32)%shareBucketCount]
}

// add does nothing if s is nil.
func (s *shareSketch) add(key, device string, size int64) {
	if s == nil {
		return
	}
	s.totalBytes += size
	for _, limit := range listShareLimits(key, device) {
		first, second := s.getCounters(limit.owner)
		*first += size
		*second += size
	}
}

func (s *shareSketch) isLarge(owner shareOwner) bool {
	first, second := s.getCounters(owner)
	return min(*first, *second) > s.totalBytes/largeShareDivisor
}

// storageShares keeps one key or device from filling records.maxStored. It does nothing until half of that is used.
// From then on it scans the calls in the background, and adds this node's writes to the last result.
type storageShares struct {
	mu         sync.Mutex
	current    *shareSketch // nil until half of records.maxStored has been used
	scanning   *shareSketch // set during a scan
	nextScanAt time.Time
}

// recordWrite counts size more bytes for the key and the device of r.
func (s *storageShares) recordWrite(r *record.Record, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.add(r.Key, r.Device, int64(size))
	s.scanning.add(r.Key, r.Device, int64(size))
}

// checkShares returns the rejection of r, or nil. usedBytes includes r.
func (s *Store) checkShares(r *record.Record, usedBytes, maxStored int64) error {
	if usedBytes <= maxStored/2 {
		return nil
	}
	shares := &s.usage.shares
	shares.mu.Lock()
	defer shares.mu.Unlock()
	if shares.current == nil {
		shares.current = &shareSketch{totalBytes: usedBytes} // these bytes have no owner until the scan ends
	}
	if now := time.Now(); shares.scanning == nil && now.After(shares.nextScanAt) {
		shares.scanning = &shareSketch{}
		go s.refreshShares(now)
	}
	for _, limit := range listShareLimits(r.Key, r.Device) {
		if usedBytes > maxStored/8*limit.eighths && shares.current.isLarge(limit.owner) {
			return apierror.Errorf(apierror.Unavailable, "the stored calls use over %d/8 of %d bytes (records.maxStored), "+
				"and %v are over 1/%d of them, so the rest is reserved for others; retry when older records have been deleted",
				limit.eighths, maxStored, limit.owner, largeShareDivisor)
		}
	}
	return nil
}

// refreshShares keeps the previous result if the scan fails, as it does when the store is closed.
func (s *Store) refreshShares(startedAt time.Time) {
	err := s.scanCallSizes(context.Background(), startedAt)
	shares := &s.usage.shares
	shares.mu.Lock()
	defer shares.mu.Unlock()
	if err == nil {
		shares.current = shares.scanning
	}
	shares.scanning = nil
	shares.nextScanAt = time.Now().Add(max(minShareScanPause, shareScanPauseFactor*time.Since(startedAt)))
}

type callSize struct {
	id, key, device string
	createdAt, size int64
}

func scanCallSize(rows *sql.Rows) (c callSize, err error) {
	err = rows.Scan(&c.id, &c.key, &c.device, &c.createdAt, &c.size)
	return c, err
}

// scanCallSizes adds to storageShares.scanning the calls that were created before startedAt. recordWrite adds the rest.
func (s *Store) scanCallSizes(ctx context.Context, startedAt time.Time) error {
	const query = "SELECT id, key_name, device, created_at, " + callSizeExpression +
		" FROM calls WHERE id > $1 ORDER BY id LIMIT $2"
	shares := &s.usage.shares
	for afterID := ""; ; {
		page, err := selectAll(ctx, s.reader, scanCallSize, query, afterID, shareScanPageSize)
		if len(page) == 0 {
			return err
		}
		shares.mu.Lock()
		for _, call := range page {
			if call.createdAt < toUnixMicro(startedAt) {
				shares.scanning.add(call.key, call.device, call.size)
			}
		}
		shares.mu.Unlock()
		afterID = page[len(page)-1].id
	}
}
