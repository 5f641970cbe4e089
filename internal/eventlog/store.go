package eventlog

import (
	"context"
	"time"
)

// Bounds are the range of the log's positions.
type Bounds struct {
	Head   int64 // of the newest entry, even if it has been deleted; 0 if there has been none
	Oldest int64 // of the oldest entry that is retained, or Head+1
	// DeletedThrough is the highest position that has been deleted. It exceeds Oldest if one key's entries have been
	// evicted while older ones of another key remain.
	DeletedThrough int64
	Size           int64 // the bytes that count against Settings.MaxStored
}

// Page is the retained part of a range of positions.
type Page struct {
	Entries []*Entry
	// Next is the end of the range, after which the next read starts. It is the requested position if no entry follows.
	Next int64
	// DeletedThrough is 0 if no entry of the range has been deleted. Otherwise it is Bounds.DeletedThrough.
	DeletedThrough int64
}

// Store is the storage that a Log needs.
type Store interface {
	// AppendEvents durably stores entries in one transaction.
	AppendEvents(entries []*Entry) error
	// OnEventsAppended sets the listener for each transaction of this node that has appended entries. It must not block.
	OnEventsAppended(listener func())
	// ReadEventBounds returns bounds that include every entry that was committed before the call.
	ReadEventBounds(ctx context.Context) (Bounds, error)
	// ReadEvents implements Log.Read.
	ReadEvents(ctx context.Context, after int64, maxCount, maxBytes int) (Page, error)
	// FindEventTime returns the time of the entry at position, or the zero time if there is none.
	FindEventTime(ctx context.Context, position int64) (time.Time, error)
	// PruneEvents deletes one page of the entries that precede expiredBefore or exceed maxBytes. It reports false if
	// there are none.
	PruneEvents(ctx context.Context, expiredBefore time.Time, maxBytes int64) (hasPruned bool, err error)
	// IsShared reports whether other nodes use the store too.
	IsShared() bool
}
