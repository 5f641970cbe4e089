package events

import (
	"context"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/eventlog"
)

const (
	// A page is what one stream holds of the log while it writes to its reader.
	maxPageCount = 512
	maxPageBytes = 256 << 10
	maxTailBytes = 2 << 20
)

// A logReader reads the event log for all streams, with at most two queries at a time. The streams that follow the
// head share a cache of the newest entries, and never wait for those that replay older ones.
type logReader struct {
	*eventlog.Log
	replayPermit *semaphore.Weighted

	tailPermit *semaphore.Weighted // guards the rest
	tail       []*eventlog.Entry   // consecutive
	tailAfter  int64               // the position that precedes tail
	tailBytes  int
}

func newLogReader(log *eventlog.Log) *logReader {
	return &logReader{Log: log, replayPermit: semaphore.NewWeighted(1), tailPermit: semaphore.NewWeighted(1)}
}

// readStored returns the page that follows the position after, from the database.
func (r *logReader) readStored(ctx context.Context, after int64) (eventlog.Page, error) {
	if err := r.replayPermit.Acquire(ctx, 1); err != nil {
		return eventlog.Page{}, err
	}
	defer r.replayPermit.Release(1)
	return r.Read(ctx, after, maxPageCount, maxPageBytes)
}

// readRecent is readStored for entries that are probably cached, and that may have been deleted since.
func (r *logReader) readRecent(ctx context.Context, after int64) (eventlog.Page, error) {
	if err := r.tailPermit.Acquire(ctx, 1); err != nil {
		return eventlog.Page{}, err
	}
	if after < r.tailAfter {
		r.tailPermit.Release(1)
		return r.readStored(ctx, after)
	}
	defer r.tailPermit.Release(1)
	if index := after - r.tailAfter; index < int64(len(r.tail)) {
		return copyPage(r.tail[index:]), nil
	}
	page, err := r.Read(ctx, after, maxPageCount, maxPageBytes)
	if err == nil && page.DeletedThrough == 0 {
		r.extendTail(after, page.Entries)
	}
	return page, err
}

// copyPage returns the first page of entries, which must not be empty.
func copyPage(entries []*eventlog.Entry) eventlog.Page {
	count := 0
	for size := 0; count < min(len(entries), maxPageCount) && size < maxPageBytes; count++ {
		size += entries[count].Size()
	}
	return eventlog.Page{Entries: slices.Clone(entries[:count]), Next: entries[count-1].Position}
}

func (r *logReader) extendTail(after int64, entries []*eventlog.Entry) {
	if after != r.tailAfter+int64(len(r.tail)) {
		r.tail = nil
		r.tailAfter = after
		r.tailBytes = 0
	}
	r.tail = append(r.tail, entries...)
	r.tailBytes += sumSizes(entries)
	for r.tailBytes > maxTailBytes {
		r.tailBytes -= r.tail[0].Size()
		r.tail[0] = nil
		r.tail = r.tail[1:]
		r.tailAfter++
	}
}

func sumSizes(entries []*eventlog.Entry) (size int) {
	for _, entry := range entries {
		size += entry.Size()
	}
	return size
}
