package store

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"time"

	"github.com/twoway/twoway/internal/record"
)

const (
	// callPageSize is the number of rows that a listing reads before it releases the connection.
	callPageSize = 256
	// queuePageSize is small because PostgreSQL sends a whole page, and the outbox mostly needs only the first row.
	queuePageSize = 32
	// writeQueueTimeout bounds how long a change to a stored call waits for a busy writer.
	writeQueueTimeout = 10 * time.Second

	// callScope is rpc.FormatIdempotencyScope, as in the index calls_by_key.
	callScope   = "(CASE WHEN subject = '' THEN key_name ELSE '/' || subject END)"
	selectByKey = selectCalls + "WHERE " + callScope + " = $1 AND idempotency_key = $2 AND idempotency_key <> ''"
)

// HasCalls implements record.Store.
func (s *Store) HasCalls() bool { return s.hasCalls.Load() }

// IsShared implements idempotency.Store.
func (s *Store) IsShared() bool { return s.postgres }

// Call implements record.Store.
func (s *Store) Call(ctx context.Context, id string) (*record.Record, error) {
	return selectOne(ctx, s.reader, scanCall, selectCalls+"WHERE id = $1", id)
}

// FindCallAwaitingReply implements record.Store. Small correlation ids are reused, so it returns the newest match.
func (s *Store) FindCallAwaitingReply(ctx context.Context, device, correlationID string) (*record.Record, error) {
	const where = "WHERE device = $1 AND wire_id = $2 AND wire_id <> '' ORDER BY created_at + 0 DESC LIMIT 1"
	return selectOne(ctx, s.reader, scanCall, selectCalls+where, device, correlationID)
}

// FindCallByKey implements idempotency.Store.
func (s *Store) FindCallByKey(ctx context.Context, scope, key string) (*record.Record, error) {
	return selectOne(ctx, s.reader, scanCall, selectByKey, scope, key)
}

// EachCall implements record.Store.
func (s *Store) EachCall(ctx context.Context, device string, inOutbox bool, visit func(*record.Record) bool) error {
	text := selectCalls + "WHERE in_outbox = $1 AND created_at <= $2 AND (created_at < $2 OR id < $3)"
	args := []any{inOutbox, int64(math.MaxInt64), ""}
	if device != "" {
		text += " AND device = $4"
		args = append(args, device)
	}
	text += " ORDER BY created_at DESC, id DESC"
	return s.visitCallPages(ctx, selectEach, text, callPageSize, visit, func(last *record.Record) []any {
		if last != nil {
			args[1], args[2] = toUnixMicro(last.CreatedAt), last.ID
		}
		return args
	})
}

// A callPageReader is selectEach or lookUpEach.
type callPageReader func(
	ctx context.Context, db preparer, scan func(*sql.Rows) (*record.Record, error), visit func(*record.Record) bool,
	query string, args ...any,
) error

// visitCallPages runs query once per page, until visit returns false or a page is not full. buildArgs returns the
// arguments of the page that follows last, which is nil for the first page.
func (s *Store) visitCallPages(
	ctx context.Context, readPage callPageReader, query string, pageSize int,
	visit func(*record.Record) bool, buildArgs func(last *record.Record) []any,
) error {
	query += fmt.Sprint(" LIMIT ", pageSize)
	var last *record.Record
	for {
		rowCount := 0
		shouldContinue := true
		err := readPage(ctx, s.reader, scanCall, func(r *record.Record) bool {
			rowCount++
			last = r
			shouldContinue = visit(r)
			return shouldContinue
		}, query, buildArgs(last)...)
		if err != nil || !shouldContinue || rowCount < pageSize {
			return err
		}
	}
}

// writeWithQueueTimeout is writeBatched, but fails if change has not begun within writeQueueTimeout.
func (s *Store) writeWithQueueTimeout(lockKey string, change batchedChange) error {
	ctx, cancel := context.WithTimeout(context.Background(), writeQueueTimeout)
	defer cancel()
	return s.writeBatchedContext(ctx, lockKey, change)
}

// ChangeCall implements record.Store.
func (s *Store) ChangeCall(id string, change func(*record.Record) bool) (r *record.Record, changed bool, err error) {
	err = s.writeWithQueueTimeout(id, func(ctx context.Context, tx *transaction) (err error) {
		r, changed, err = changeCall(ctx, tx, id, func(r *record.Record) bool {
			previousSize := r.Size()
			changed := change(r)
			s.recordGrowth(r, r.Size()-previousSize)
			return changed
		})
		return err
	})
	if err != nil {
		return nil, false, err
	}
	return r, changed, nil
}

// changeCall is the only way to change a stored call, since it also writes the event log.
func changeCall(
	ctx context.Context, tx *transaction, id string, change func(*record.Record) bool,
) (r *record.Record, changed bool, err error) {
	r, err = selectOne(ctx, tx, scanCall, selectCalls+"WHERE id = $1"+tx.forUpdate(), id)
	if r == nil {
		return nil, false, err
	}
	previousOutcome := getCallOutcome(r)
	wasInOutbox := isInOutbox(r)
	changed = change(r)
	if !changed {
		return r, false, nil
	}
	values, err := encodeCallColumns(r)
	if err != nil {
		return nil, false, err
	}
	// SQLite rewrites the entry of each index that has an assigned column, and most have in_outbox.
	update := "UPDATE calls SET (" + callStateColumns + ") = ($1, $2, $3, $4, $5, $6) WHERE id = $7"
	args := values[inOutboxIndex+1:]
	if isInOutbox(r) != wasInOutbox {
		update = "UPDATE calls SET (in_outbox, " + callStateColumns + ") = ($1, $2, $3, $4, $5, $6, $7) WHERE id = $8"
		args = values[inOutboxIndex:]
	}
	if err := tx.exec(ctx, update, append(args, r.ID)...); err != nil {
		return nil, false, err
	}
	return r, true, appendCallEvent(ctx, tx, r, values, previousOutcome)
}
