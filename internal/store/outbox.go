package store

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/twoway/twoway/internal/record"
)

// startTimeExpression is record.DeliveryOptions.GetStartTime, as it is written in the index outbox_by_device.
const startTimeExpression = "(CASE WHEN not_before > created_at THEN not_before ELSE created_at END)"

// useIndex returns the table calls for a FROM clause. SQLite has no statistics, and would often choose another index.
func (d dialect) useIndex(name string) string {
	if d.postgres {
		return "calls"
	}
	return "calls INDEXED BY " + name
}

// buildQueueQuery selects in order the commands of device $1 that are due at $2, and that satisfy condition.
// "+ 0" keeps PostgreSQL from using outbox_by_not_before.
func (s *Store) buildQueueQuery(columns, condition string) string {
	return "SELECT " + columns + " FROM " + s.useIndex("outbox_by_device") +
		" WHERE device = $1 AND in_outbox = TRUE AND not_before + 0 <= $2 AND " + condition +
		" ORDER BY " + startTimeExpression + ", created_at"
}

// EachQueued implements outbox.Store.
func (s *Store) EachQueued(ctx context.Context, device string, visit func(*record.Record) bool) error {
	query := s.buildQueueQuery(callColumns,
		startTimeExpression+" >= $3 AND ("+startTimeExpression+" > $3 OR created_at > $4)")
	now := toUnixMicro(time.Now())
	return s.visitCallPages(ctx, lookUpEach, query, queuePageSize, visit, func(last *record.Record) []any {
		if last == nil {
			return []any{device, now, 0, 0}
		}
		return []any{device, now, toUnixMicro(last.GetStartTime(last.CreatedAt)), toUnixMicro(last.CreatedAt)}
	})
}

// HasQueue implements outbox.Store.
func (s *Store) HasQueue(ctx context.Context, device string) (bool, error) {
	query := s.buildQueueQuery("TRUE", "TRUE") + " LIMIT 1"
	return selectOne(ctx, s.reader, scanOne[bool], query, device, toUnixMicro(time.Now()))
}

// FindNextNotBefore implements outbox.Store.
func (s *Store) FindNextNotBefore(ctx context.Context, after time.Time) (time.Time, error) {
	query := "SELECT not_before FROM " + s.useIndex("outbox_by_not_before") +
		" WHERE in_outbox = TRUE AND not_before > $1 ORDER BY not_before LIMIT 1"
	next, err := selectOne(ctx, s.reader, scanOne[int64], query, toUnixMicro(after))
	return fromUnixMicro(next), err
}

// EachDueDevice implements outbox.Store.
func (s *Store) EachDueDevice(ctx context.Context, from, until time.Time, visit func(device string)) error {
	type entry struct {
		notBefore int64
		device    string
	}
	query := fmt.Sprint("SELECT not_before, device FROM ", s.useIndex("outbox_by_not_before"),
		" WHERE in_outbox = TRUE AND (not_before, device) > ($1, $2) AND not_before <= $3",
		" ORDER BY not_before, device LIMIT ", callPageSize)
	for last := (entry{notBefore: toUnixMicro(from)}); ; {
		page, err := selectAll(ctx, s.reader, func(rows *sql.Rows) (e entry, err error) {
			err = rows.Scan(&e.notBefore, &e.device)
			return e, err
		}, query, last.notBefore, last.device, toUnixMicro(until))
		for _, e := range page {
			if e.device != last.device {
				visit(e.device)
			}
			last = e
		}
		if len(page) < callPageSize {
			return err
		}
	}
}

// ListDueCalls implements outbox.Store.
func (s *Store) ListDueCalls(ctx context.Context, now time.Time) (open, final []string, err error) {
	type due struct {
		id    string
		state record.State
	}
	query := fmt.Sprint("SELECT id, state FROM calls WHERE due_at <= $1 ORDER BY due_at LIMIT ", callPageSize)
	all, err := selectAll(ctx, s.reader, func(rows *sql.Rows) (d due, err error) {
		err = rows.Scan(&d.id, &d.state)
		return d, err
	}, query, toUnixMicro(now))
	for _, d := range all {
		if d.state.IsFinal() {
			final = append(final, d.id)
		} else {
			open = append(open, d.id)
		}
	}
	return open, final, err
}

// DeleteCalls implements outbox.Store.
func (s *Store) DeleteCalls(ids []string, now time.Time) error {
	return s.writeWithQueueTimeout("", func(ctx context.Context, tx *transaction) error {
		for _, id := range ids {
			const query = "DELETE FROM calls WHERE id = $1 AND due_at <= $2"
			if err := tx.exec(ctx, query, id, toUnixMicro(now)); err != nil {
				return err
			}
		}
		return nil
	})
}

// ListSenderNodes implements outbox.Store.
func (s *Store) ListSenderNodes(ctx context.Context) (nodes []string, err error) {
	return selectAll(ctx, s.reader, scanOne[string], "SELECT DISTINCT sender FROM calls WHERE sender <> ''")
}

// ShortenDeadlines implements outbox.Store.
func (s *Store) ShortenDeadlines(node string, dueAt time.Time) error {
	return s.writeWithQueueTimeout("", func(ctx context.Context, tx *transaction) error {
		const update = "UPDATE calls SET due_at = $1 WHERE sender = $2 AND sender <> '' AND due_at + 0 > $1"
		return tx.exec(ctx, update, toUnixMicro(dueAt), node)
	})
}

// EachPageOfDeletedKeys implements outbox.Store.
func (s *Store) EachPageOfDeletedKeys(ctx context.Context, visit func(ids []string) error) error {
	var keyIDs []string
	for after := ""; ; {
		query := "SELECT key_id " + s.buildCommandsByKey() + "AND key_id > $1 ORDER BY key_id LIMIT 1"
		next, err := selectOne(ctx, s.reader, scanOne[string], query, after)
		if err != nil {
			return err
		}
		if next == "" {
			break
		}
		keyIDs = append(keyIDs, next)
		after = next
	}
	// The keys are read second, because a key is created before its commands.
	keys, err := s.Keys(ctx)
	if err != nil {
		return err
	}
	isValid := map[string]bool{}
	for _, key := range keys {
		isValid[key.ID] = !key.HasExpired(time.Now())
	}
	for _, keyID := range keyIDs {
		if isValid[keyID] {
			continue
		}
		err := s.EachPageOfKey(ctx, keyID, func(commands []record.Summary) error {
			ids := make([]string, len(commands))
			for i, command := range commands {
				ids[i] = command.ID
			}
			return visit(ids)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// EachPageOfKey implements outbox.Store.
func (s *Store) EachPageOfKey(ctx context.Context, keyID string, visit func([]record.Summary) error) error {
	query := fmt.Sprint("SELECT ", summaryColumns, " ", s.buildCommandsByKey(),
		"AND key_id = $1 AND id > $2 ORDER BY id LIMIT ", callPageSize)
	for after := ""; ; {
		commands, err := selectAll(ctx, s.reader, scanSummary, query, keyID, after)
		if err != nil || len(commands) == 0 {
			return err
		}
		if err := visit(commands); err != nil {
			return err
		}
		after = commands[len(commands)-1].ID
	}
}

// buildCommandsByKey returns "FROM ... WHERE ..." for the open commands of stored API keys.
func (s *Store) buildCommandsByKey() string {
	return "FROM " + s.useIndex("calls_by_key_id") + " WHERE in_outbox = TRUE AND key_id <> '' "
}
