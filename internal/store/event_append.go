package store

import (
	"context"

	"github.com/twoway/twoway/internal/eventlog"
	"github.com/twoway/twoway/internal/record"
)

// maxBufferedEventBytes bounds the entries that a transaction holds in memory.
const maxBufferedEventBytes = 1 << 20

// An eventBuffer collects a transaction's entries, so that they share statements.
type eventBuffer struct {
	rows        []eventRow
	size        int64
	hasAppended bool
}

// OnEventsAppended implements eventlog.Store.
func (s *Store) OnEventsAppended(listener func()) { s.writer.onEventsAppended.Store(&listener) }

// AppendEvents implements eventlog.Store.
func (s *Store) AppendEvents(entries []*eventlog.Entry) error {
	return s.writeWithQueueTimeout("", func(ctx context.Context, tx *transaction) error {
		for _, entry := range entries {
			if err := appendEvent(ctx, tx, entry); err != nil {
				return err
			}
		}
		return nil
	})
}

// appendEvent adds entry to the event log if tx commits.
func appendEvent(ctx context.Context, tx *transaction, entry *eventlog.Entry) error {
	row := newEventRow(entry)
	tx.events.rows = append(tx.events.rows, row)
	tx.events.size += row.size
	tx.events.hasAppended = true
	if tx.events.size < maxBufferedEventBytes {
		return nil
	}
	return flushEvents(ctx, tx)
}

// A callOutcome is how far a call has come. It increases when the call ends, and again with a late reply.
type callOutcome int

const (
	outcomeOpen callOutcome = iota
	outcomeEndedWithoutReply
	outcomeReplied
)

func getCallOutcome(r *record.Record) callOutcome {
	switch {
	case !r.State.IsFinal():
		return outcomeOpen
	case record.IsDeviceReply(r.Reply):
		return outcomeReplied
	}
	return outcomeEndedWithoutReply
}

// appendCallEvent logs r if the write of its row has ended it or added its late reply. A transition that is applied
// twice is therefore logged once. values is the result of encodeCallColumns.
func appendCallEvent(ctx context.Context, tx *transaction, r *record.Record, values []any, previous callOutcome) error {
	if getCallOutcome(r) <= previous {
		return nil
	}
	payload, err := encodeLoggedCall(values)
	if err != nil {
		return err
	}
	entry := eventlog.Entry{Type: eventlog.TypeCall, Time: r.EndedAt, Device: r.Device, Key: r.Key, Payload: payload}
	return appendEvent(ctx, tx, &entry)
}

// flushEvents writes the buffered entries. SQLite has one writer, so they get their positions at once. On PostgreSQL
// that would make all nodes commit one at a time, so sequenceEvents assigns them after the commit.
func flushEvents(ctx context.Context, tx *transaction) error {
	buffer := tx.events
	if len(buffer.rows) == 0 {
		return nil
	}
	tx.events = eventBuffer{hasAppended: true}
	rows := make([][]any, len(buffer.rows))
	for i := range rows {
		rows[i] = buffer.rows[i].listValues()
	}
	if tx.postgres {
		return tx.execForRows(ctx, "INSERT INTO pending_events ("+eventColumns+") {rows}", eventColumnTypes, rows)
	}
	previousHead, err := reservePositions(ctx, tx, buffer.rows)
	if err != nil {
		return err
	}
	for i, row := range rows {
		const insert = "INSERT INTO event_log (" + eventColumns + ", position) VALUES ($1, $2, $3, $4, $5, $6, $7)"
		if err := tx.exec(ctx, insert, append(row, previousHead+int64(i)+1)...); err != nil {
			return err
		}
	}
	return nil
}

// reservePositions advances the head past rows, and adds their sizes to the total and to the shares of their keys.
func reservePositions(ctx context.Context, tx *transaction, rows []eventRow) (previousHead int64, err error) {
	var totalSize int64
	sizeByKey := map[string]int64{}
	for _, row := range rows {
		totalSize += row.size
		sizeByKey[row.key] += row.size
	}
	head, err := advanceHead(ctx, tx, len(rows), totalSize)
	if err != nil {
		return 0, err
	}
	previousHead = head - int64(len(rows))
	var shares [][]any
	for key, size := range sizeByKey {
		shares = append(shares, []any{key, size, previousHead})
	}
	const upsert = `INSERT INTO event_log_shares (key_name, size, deleted_through) {rows}
		ON CONFLICT (key_name) DO UPDATE SET size = event_log_shares.size + excluded.size`
	return previousHead, tx.execForRows(ctx, upsert, "text bigint bigint", shares)
}

// advanceHead also locks the log until tx ends.
func advanceHead(ctx context.Context, tx *transaction, entryCount int, size int64) (head int64, err error) {
	const upsert = `INSERT INTO event_log_state (id, head, deleted_through, size) VALUES (1, $1, 0, $2)
		ON CONFLICT (id) DO UPDATE SET head = event_log_state.head + excluded.head,
			size = event_log_state.size + excluded.size
		RETURNING head`
	return selectOne(ctx, tx, scanOne[int64], upsert, entryCount, size)
}

func lockEventLog(ctx context.Context, tx *transaction) error {
	_, err := advanceHead(ctx, tx, 0, 0)
	return err
}
