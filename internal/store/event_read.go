package store

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/twoway/twoway/internal/eventlog"
)

// ReadEventBounds implements eventlog.Store.
func (s *Store) ReadEventBounds(ctx context.Context) (eventlog.Bounds, error) {
	if err := s.sequenceEvents(ctx); err != nil {
		return eventlog.Bounds{}, err
	}
	return s.selectEventBounds(ctx)
}

func (s *Store) selectEventBounds(ctx context.Context) (eventlog.Bounds, error) {
	const query = `SELECT head, coalesce((SELECT min(position) FROM event_log), head + 1), deleted_through, size
		FROM event_log_state WHERE id = 1`
	bounds, err := selectOne(ctx, s.reader, func(rows *sql.Rows) (b eventlog.Bounds, err error) {
		err = rows.Scan(&b.Head, &b.Oldest, &b.DeletedThrough, &b.Size)
		return b, err
	}, query)
	bounds.Oldest = cmp.Or(bounds.Oldest, 1)
	return bounds, err
}

// FindEventTime implements eventlog.Store.
func (s *Store) FindEventTime(ctx context.Context, position int64) (time.Time, error) {
	const query = "SELECT event_time FROM event_log WHERE position = $1"
	microseconds, err := selectOne(ctx, s.reader, scanOne[int64], query, position)
	return fromUnixMicro(microseconds), err
}

// ReadEvents implements eventlog.Store.
func (s *Store) ReadEvents(ctx context.Context, after int64, maxCount, maxBytes int) (page eventlog.Page, err error) {
	page.Next, err = s.findEventPageEnd(ctx, after, maxCount, maxBytes)
	if err == nil && page.Next > after {
		const query = "SELECT position, " + eventColumns +
			" FROM event_log WHERE position > $1 AND position <= $2 ORDER BY position"
		page.Entries, err = selectAll(ctx, s.reader, scanEvent, query, after, page.Next)
	}
	if err == nil && int64(len(page.Entries)) < page.Next-after {
		var bounds eventlog.Bounds
		bounds, err = s.selectEventBounds(ctx)
		page.DeletedThrough = bounds.DeletedThrough
	}
	if err != nil {
		return eventlog.Page{Next: after}, err
	}
	return page, nil
}

// findEventPageEnd reads no payload, because PostgreSQL sends all the rows of a query. If every entry that follows
// after has been deleted, the page ends at the head.
func (s *Store) findEventPageEnd(ctx context.Context, after int64, maxCount, maxBytes int) (int64, error) {
	const query = `SELECT coalesce(max(position), (SELECT head FROM event_log_state WHERE id = 1), 0) FROM (
			SELECT position, sum(size) OVER (ORDER BY position) - size AS preceding_size
			FROM (SELECT position, size FROM event_log WHERE position > $1 ORDER BY position LIMIT $2) AS candidates
		) AS sums WHERE preceding_size < $3`
	end, err := selectOne(ctx, s.reader, scanOne[int64], query, after, max(maxCount, 1), max(maxBytes, 1))
	return max(end, after), err
}
