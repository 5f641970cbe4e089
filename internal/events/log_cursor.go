package events

import (
	"context"

	"github.com/twoway/twoway/internal/eventlog"
)

// Gap reports that events which follow a reader's last id may be missing.
type Gap struct {
	Code   string `json:"code"`
	Reason string `json:"reason"`
}

var (
	expiredGap = &Gap{"expired",
		"events after the last id have been deleted (events.keep, events.maxStored); the remaining ones follow"}
	unknownIDGap = &Gap{"unknown_id",
		"Last-Event-ID is from another database, or from before a restore; all retained events follow"}
)

// A logCursor is a stream's position in the event log. Only the stream's reader uses it.
type logCursor struct {
	reader   *logReader
	id       eventlog.ID // of the last entry that has been read
	openHead int64       // the head when the stream was opened
	// reportedThrough is the position up to which a gap has reported the deleted entries.
	reportedThrough int64
	pendingGap      *Gap
}

// openCursor starts after the entry lastID or, if that is nil, after the head.
func openCursor(ctx context.Context, reader *logReader, lastID *eventlog.ID) (*logCursor, error) {
	bounds, err := reader.ReadBounds(ctx)
	if err != nil {
		return nil, err
	}
	c := &logCursor{reader: reader, openHead: bounds.Head, reportedThrough: bounds.DeletedThrough}
	if lastID == nil {
		c.id, _, err = reader.FindID(ctx, bounds.Head)
		return c, err
	}
	position := lastID.Position()
	actualID, isRetained, err := reader.FindID(ctx, position)
	switch {
	case position > bounds.Head, actualID != *lastID && (isRetained || position == 0):
		c.pendingGap = unknownIDGap
		return c, err
	case position < bounds.DeletedThrough:
		c.pendingGap = expiredGap
	}
	c.id = *lastID
	return c, err
}

func (c *logCursor) isBehind() bool { return c.id.Position() < max(c.openHead, c.reader.KnownHead()) }

// readPage advances the cursor by one page, and sets pendingGap if entries of that page have been deleted.
func (c *logCursor) readPage(ctx context.Context) ([]*eventlog.Entry, error) {
	after := c.id.Position()
	read := c.reader.readRecent
	if after < c.openHead {
		read = c.reader.readStored
	}
	page, err := read(ctx, after)
	if err != nil {
		return nil, err
	}
	if page.DeletedThrough > c.reportedThrough {
		c.reportedThrough = page.DeletedThrough
		if c.pendingGap == nil {
			c.pendingGap = expiredGap
		}
	}
	switch count := len(page.Entries); {
	case count > 0:
		c.id = page.Entries[count-1].ID()
	case page.Next > after:
		c.id = eventlog.NewDeletedID(page.Next)
	default:
		return nil, errLogRewound
	}
	return page.Entries, nil
}
