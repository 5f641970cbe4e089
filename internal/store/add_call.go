package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
)

// AddCall implements record.Store.
func (s *Store) AddCall(r *record.Record, conditions record.AddConditions) error {
	s.hasCalls.Store(true)
	waitCtx := context.Background()
	if !conditions.Deadline.IsZero() {
		var cancel context.CancelFunc
		waitCtx, cancel = context.WithDeadline(waitCtx, conditions.Deadline)
		defer cancel()
	}
	hasStarted := false
	var rejection error // not returned from the transaction, which would roll back the rest of the batch
	var replaced *record.Record
	// The prefix sorts the queue lock before the batch's row locks, the order in which a device's deletion takes them.
	err := s.writeBatchedContext(waitCtx, "\x00"+r.Device, func(ctx context.Context, tx *transaction) (err error) {
		hasStarted = true
		replaced = nil
		var predecessor openCommand
		predecessor, rejection, err = admitCommand(ctx, tx, r, conditions)
		if rejection == nil && err == nil {
			rejection, err = s.reserveStorage(ctx, tx, r, conditions.MaxStored)
		}
		if rejection == nil && err == nil {
			rejection, err = claimJobResult(ctx, tx, r)
		}
		if rejection != nil || err != nil {
			return err
		}
		err = insertCall(ctx, tx, r)
		if errors.Is(err, record.ErrKeyTaken) {
			err = replaceKeyHolder(ctx, tx, r, conditions.KeyHolder)
		}
		if err != nil || predecessor.id == "" {
			return err
		}
		changed, isChanged, err := changeCall(ctx, tx, predecessor.id, conditions.Replacement.Change)
		if isChanged {
			replaced = changed
		}
		return err
	})
	if err == nil && replaced != nil {
		conditions.Replacement.Notify(replaced)
	}
	if !hasStarted && waitCtx.Err() != nil {
		return record.ErrStoreTimeout
	}
	return cmp.Or(rejection, err)
}

// insertCall fails with ErrIDTaken for a duplicate id, which only a caller-chosen id can be, and with ErrKeyTaken if
// another call has the idempotency key.
func insertCall(ctx context.Context, tx *transaction, r *record.Record) error {
	values, err := encodeCallColumns(r)
	if err != nil {
		return err
	}
	const insert = "INSERT INTO calls (" + callColumns + ", not_before, replace_key, job) VALUES " +
		"($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19) ON CONFLICT DO NOTHING"
	rowCount, err := tx.execAndCount(ctx, insert, append(values, toUnixMicro(r.NotBefore()), r.ReplaceKey(), r.Job)...)
	if err != nil {
		return err
	}
	if rowCount > 0 {
		return appendCallEvent(ctx, tx, r, values, outcomeOpen)
	}
	// The row with the key may have been uncommitted, and invisible, until the insert waited for it.
	if holder, err := findKeyHolder(ctx, tx, r); holder != nil || err != nil {
		return cmp.Or(err, error(record.ErrKeyTaken))
	}
	// On PostgreSQL, another node may have replaced that row while findKeyHolder waited for its lock.
	isIDTaken, err := selectOne(ctx, tx, scanOne[bool], "SELECT TRUE FROM calls WHERE id = $1", r.ID)
	if !isIDTaken && r.IdempotencyKey != "" {
		return cmp.Or(err, error(record.ErrKeyTaken))
	}
	return record.ErrIDTaken
}

func findKeyHolder(ctx context.Context, tx *transaction, r *record.Record) (*record.Record, error) {
	if r.IdempotencyKey == "" {
		return nil, nil
	}
	return selectOne(ctx, tx, scanCall, selectByKey+tx.forUpdate(), r.IdempotencyScope(), r.IdempotencyKey)
}

// replaceKeyHolder stores r in place of the unsent call that has its idempotency key, so that a key has one row.
func replaceKeyHolder(ctx context.Context, tx *transaction, r *record.Record, expectedHolder string) error {
	holder, err := findKeyHolder(ctx, tx, r)
	if err != nil {
		return err
	}
	if holder == nil || !holder.AllowsKeyReuse(r.Fingerprint) || (r.MayRun() && holder.ID != expectedHolder) {
		return record.ErrKeyTaken
	}
	if err := tx.exec(ctx, "DELETE FROM calls WHERE id = $1", holder.ID); err != nil {
		return err
	}
	return insertCall(ctx, tx, r)
}

// admitCommand checks the conditions of a persistent command, and returns the command that it replaces, if any. It also
// moves r.CreatedAt after that of the newest command in its device's queue, in case the clock has gone backwards.
func admitCommand(
	ctx context.Context, tx *transaction, r *record.Record, conditions record.AddConditions,
) (predecessor openCommand, rejection, err error) {
	if !r.Persistent {
		return predecessor, nil, nil
	}
	if err := tx.acquireDeviceLock(ctx, queueLock, r.Device); err != nil {
		return predecessor, nil, err
	}
	if conditions.RequireDevice {
		id, err := selectOne(ctx, tx, scanOne[string], "SELECT id FROM devices WHERE id = $1", r.Device)
		if err != nil {
			return predecessor, nil, err
		}
		if id == "" {
			return predecessor, registry.NewUnknownDeviceError(r.Device), nil
		}
	}
	if conditions.Replacement != nil {
		predecessor, err = lockPredecessor(ctx, tx, r)
		if err != nil {
			return predecessor, nil, err
		}
	}
	type queue struct{ length, newest int64 }
	query := "SELECT count(*), coalesce(max(created_at), 0) FROM " + tx.useIndex("calls_by_device") +
		" WHERE device = $1 AND in_outbox = TRUE"
	q, err := selectOne(ctx, tx, func(rows *sql.Rows) (q queue, err error) {
		err = rows.Scan(&q.length, &q.newest)
		return q, err
	}, query, r.Device)
	if q.length >= int64(conditions.MaxQueued) && predecessor.state != record.Queued {
		full := apierror.Errorf(apierror.DeviceBusy, "device %q has %d persistent commands open "+
			"(persistent.maxQueued); cancel some, or retry when it has received them", r.Device, conditions.MaxQueued)
		full.Usage = &limit.Usage{Limit: conditions.MaxQueued, Waiting: int(q.length)}
		return predecessor, full, err
	}
	r.CreatedAt = fromUnixMicro(max(toUnixMicro(r.CreatedAt), q.newest+1))
	return predecessor, nil, err
}

type openCommand struct {
	id    string
	state record.State
}

// lockPredecessor returns the newest open command with the device, API key and ReplaceKey of r, or the zero value.
// Each older one was changed when its own successor was stored.
func lockPredecessor(ctx context.Context, tx *transaction, r *record.Record) (openCommand, error) {
	query := "SELECT id, state FROM " + tx.useIndex("outbox_by_replace_key") +
		" WHERE device = $1 AND key_name = $2 AND replace_key = $3 AND in_outbox = TRUE AND replace_key <> ''" +
		" ORDER BY created_at DESC LIMIT 1" + tx.forUpdate()
	return selectOne(ctx, tx, func(rows *sql.Rows) (c openCommand, err error) {
		err = rows.Scan(&c.id, &c.state)
		return c, err
	}, query, r.Device, r.Key, r.ReplaceKey())
}
