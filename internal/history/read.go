package history

import (
	"context"
	"math"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	// maxReadDelay is how long a read waits for the device's unwritten events.
	maxReadDelay = 2 * windowDuration
	// maxScannedRows bounds the work for one page, of whose rows few may be visible.
	maxScannedRows = 20_000
	minScanSize    = 256
)

// Query selects entries of one device.
type Query struct {
	DeviceID     string
	Since, Until time.Time // Until is exclusive; either may be zero
	After        *Cursor   // nil for the first page
	MaxCount     int
}

// Page holds entries, newest first.
type Page struct {
	Entries []*Entry
	Omitted Counts  // in the time that the page covers
	Next    *Cursor // nil on the last page
}

// waitingReaders are the reads that wait for the end of the current window.
type waitingReaders struct {
	deviceIDs map[string]bool
	done      chan struct{} // is closed after the write that follows the window
}

func newWaitingReaders() *waitingReaders {
	return &waitingReaders{deviceIDs: map[string]bool{}, done: make(chan struct{})}
}

// waitForWrite waits until the events that this node has for deviceID are written, for at most maxReadDelay.
func (l *Log) waitForWrite(ctx context.Context, deviceID string) {
	l.mu.Lock()
	readers := l.readers
	isPending := l.pendingCounts[deviceID] > 0 || l.findCounter(deviceID) != nil
	if isPending {
		readers.deviceIDs[deviceID] = true
	}
	l.mu.Unlock()
	if !isPending {
		return
	}
	select {
	case <-readers.done:
	case <-time.After(maxReadDelay):
	case <-ctx.Done():
	}
}

// List returns one page of the entries that isVisible accepts. It omits those of a deleted device with the same id.
func (l *Log) List(ctx context.Context, query Query, isVisible func(*Entry) bool) (*Page, error) {
	position := Cursor{At: math.MaxInt64}
	if !query.Until.IsZero() {
		position = Cursor{At: roundUpTime(query.Until).UnixMicro(), ID: math.MinInt64}
	}
	if query.After == nil {
		l.waitForWrite(ctx, query.DeviceID)
	} else if query.After.At < position.At {
		position = *query.After
	}
	deletedAt, err := l.options.Store.GetDeletionTime(ctx, query.DeviceID)
	if err != nil {
		return nil, err
	}
	retainedSince := timeutil.SelectLater(deletedAt, time.Now().Add(-l.options.Keep))
	since := timeutil.SelectLater(roundUpTime(query.Since), retainedSince)
	scanSize := max(query.MaxCount+1, minScanSize)
	page := &Page{}
	for scannedCount := 0; scannedCount < maxScannedRows; scannedCount += scanSize {
		rows, err := l.options.Store.ListHistory(ctx, query.DeviceID, since, position, scanSize)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			switch {
			case !row.getStartTime().After(deletedAt):
			case row.Omission != nil:
				page.Omitted.add(row.Omission.Counts)
			case !isVisible(&row.Entry):
			case len(page.Entries) == query.MaxCount:
				page.Next = &position
				return page, nil
			default:
				page.Entries = append(page.Entries, &row.Entry)
			}
			position = Cursor{At: row.At.UnixMicro(), ID: row.ID}
		}
		if len(rows) < scanSize {
			return page, nil
		}
	}
	page.Next = &position
	return page, nil
}

// roundUpTime rounds t up to the store's precision.
func roundUpTime(t time.Time) time.Time { return normalizeTime(t.Add(time.Microsecond - 1)) }
