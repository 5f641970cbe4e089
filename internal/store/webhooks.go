package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"time"

	"github.com/twoway/twoway/internal/webhook"
)

// maxWebhookWriteCount bounds the connections to PostgreSQL that checkpoints occupy.
const maxWebhookWriteCount = 2

// writeWebhookState shares the calls' commits on SQLite. On PostgreSQL it may wait for another node's row lock, so it
// has a transaction of its own.
func (s *Store) writeWebhookState(ctx context.Context, change batchedChange) error {
	if !s.postgres {
		return s.writeBatchedContext(ctx, "", change)
	}
	if err := s.webhookPermits.Acquire(ctx, 1); err != nil {
		return wrapError(err)
	}
	defer s.webhookPermits.Release(1)
	return s.write(ctx, func(tx *transaction) error { return change(ctx, tx) })
}

// ClaimCheckpoint implements webhook.Store.
func (s *Store) ClaimCheckpoint(ctx context.Context, claim webhook.Claim) (checkpoint webhook.Checkpoint, err error) {
	err = s.writeWebhookState(ctx, func(ctx context.Context, tx *transaction) error {
		// The row lock orders this write with the webhook's deletion.
		id, err := selectOne(ctx, tx, scanOne[string], "SELECT id FROM endpoints WHERE id = $1"+tx.forUpdate(),
			claim.WebhookID)
		if err != nil || id == "" {
			return err
		}
		const upsert = `INSERT INTO webhook_checkpoints (webhook_id, fencing_token, checkpoint) VALUES ($1, $2, '{}')
			ON CONFLICT (webhook_id) DO UPDATE SET fencing_token = excluded.fencing_token RETURNING checkpoint`
		checkpoint, err = selectOne(ctx, tx, scanCheckpoint, upsert, id, claim.FencingToken)
		return err
	})
	return checkpoint, err
}

// ReadCheckpoint implements webhook.Store.
func (s *Store) ReadCheckpoint(ctx context.Context, webhookID string) (webhook.Checkpoint, error) {
	const query = "SELECT checkpoint FROM webhook_checkpoints WHERE webhook_id = $1"
	return selectOne(ctx, s.reader, scanCheckpoint, query, webhookID)
}

func scanCheckpoint(rows *sql.Rows) (checkpoint webhook.Checkpoint, err error) {
	text, err := scanOne[[]byte](rows)
	if err == nil {
		err = json.Unmarshal(text, &checkpoint)
	}
	return checkpoint, err
}

// SaveCheckpoint implements webhook.Store.
func (s *Store) SaveCheckpoint(
	ctx context.Context, claim webhook.Claim, checkpoint webhook.Checkpoint, changes webhook.RetryChanges,
) (isClaimed bool, err error) {
	text, err := json.Marshal(checkpoint)
	if err != nil {
		return false, err
	}
	err = s.writeWebhookState(ctx, func(ctx context.Context, tx *transaction) error {
		const update = "UPDATE webhook_checkpoints SET checkpoint = $1 WHERE webhook_id = $2 AND fencing_token = $3"
		rowCount, err := tx.execAndCount(ctx, update, string(text), claim.WebhookID, claim.FencingToken)
		isClaimed = rowCount > 0
		if !isClaimed {
			return err
		}
		return applyRetryChanges(ctx, tx, claim.WebhookID, changes)
	})
	return isClaimed, err
}

func applyRetryChanges(ctx context.Context, tx *transaction, webhookID string, changes webhook.RetryChanges) error {
	var saved, deleted [][]any
	for position, retry := range changes {
		if retry == nil {
			deleted = append(deleted, []any{webhookID, position})
			continue
		}
		saved = append(saved, []any{
			webhookID, position, retry.FailureCount, toUnixMicro(retry.FirstFailedAt), toUnixMicro(retry.DueAt),
		})
	}
	const upsert = `INSERT INTO webhook_retries (webhook_id, position, failure_count, first_failed_at, due_at) {rows}
		ON CONFLICT (webhook_id, position) DO UPDATE SET failure_count = excluded.failure_count,
			first_failed_at = excluded.first_failed_at, due_at = excluded.due_at`
	if err := tx.execForRows(ctx, upsert, "text bigint bigint bigint bigint", saved); err != nil {
		return err
	}
	const remove = "DELETE FROM webhook_retries WHERE (webhook_id, position) IN ({rows})"
	return tx.execForRows(ctx, remove, "text bigint", deleted)
}

// ListRetries implements webhook.Store.
func (s *Store) ListRetries(ctx context.Context, webhookID string, maxCount int) ([]webhook.Retry, error) {
	const query = `SELECT position, failure_count, first_failed_at, due_at FROM webhook_retries
		WHERE webhook_id = $1 ORDER BY due_at LIMIT $2`
	return selectAll(ctx, s.reader, func(rows *sql.Rows) (retry webhook.Retry, err error) {
		var firstFailedAt, dueAt int64
		err = rows.Scan(&retry.Position, &retry.FailureCount, &firstFailedAt, &dueAt)
		retry.FirstFailedAt = fromUnixMicro(firstFailedAt)
		retry.DueAt = fromUnixMicro(dueAt)
		return retry, err
	}, query, webhookID, maxCount)
}

// ExpediteRetries implements webhook.Store.
func (s *Store) ExpediteRetries(ctx context.Context, webhookID string, maxCount int) error {
	return s.writeWebhookState(ctx, func(ctx context.Context, tx *transaction) error {
		const update = `UPDATE webhook_retries SET due_at = $1 WHERE webhook_id = $2 AND position IN (
			SELECT position FROM webhook_retries WHERE webhook_id = $2 AND due_at > $1 ORDER BY due_at LIMIT $3)`
		return tx.exec(ctx, update, toUnixMicro(time.Now()), webhookID, maxCount)
	})
}

// CountEvents implements webhook.Store.
func (s *Store) CountEvents(
	ctx context.Context, after, through int64, matches func(eventType, device string) bool,
) (total int64, err error) {
	const query = `SELECT type, device, count(*) FROM event_log WHERE position > $1 AND position <= $2
		GROUP BY type, device`
	var eventType, device string
	err = selectEach(ctx, s.reader, func(rows *sql.Rows) (count int64, err error) {
		err = rows.Scan(&eventType, &device, &count)
		return count, err
	}, func(count int64) bool {
		if matches(eventType, device) {
			total += count
		}
		return true
	}, query, after, through)
	return total, err
}

func deleteWebhookState(ctx context.Context, tx *transaction, webhookID string) error {
	if err := tx.exec(ctx, "DELETE FROM webhook_checkpoints WHERE webhook_id = $1", webhookID); err != nil {
		return err
	}
	return tx.exec(ctx, "DELETE FROM webhook_retries WHERE webhook_id = $1", webhookID)
}
