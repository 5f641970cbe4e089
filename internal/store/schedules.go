package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"errors"
	"time"

	"github.com/twoway/twoway/internal/schedules"
)

const (
	scheduleColumns = "id, name, key_name, key_id, revision, paused, pause_reason, status, definition"
	selectSchedules = "SELECT " + scheduleColumns + " FROM schedules "
)

func scanSchedule(rows *sql.Rows) (*schedules.Schedule, error) {
	var s schedules.Schedule
	var status, definition []byte
	err := rows.Scan(&s.ID, &s.Name, &s.Owner.Name, &s.Owner.ID, &s.Revision, &s.IsPaused, &s.PauseReason,
		&status, &definition)
	if err != nil {
		return nil, err
	}
	return &s, errors.Join(
		json.Unmarshal(status, &s.Status), json.Unmarshal(definition, &s.Definition, jobJSONOptions))
}

func encodeSchedule(schedule *schedules.Schedule) (status, definition []byte, err error) {
	status, statusErr := json.Marshal(schedule.Status)
	definition, definitionErr := json.Marshal(schedule.Definition, jobJSONOptions)
	return status, definition, errors.Join(statusErr, definitionErr)
}

// writeSchedules is write for one transaction at a time, so that schedules occupy only one of writer's connections.
func (s *Store) writeSchedules(ctx context.Context, change func(*transaction) error) error {
	if err := s.schedulePermit.Acquire(ctx, 1); err != nil {
		return wrapError(err)
	}
	defer s.schedulePermit.Release(1)
	return s.write(ctx, change)
}

// AddSchedule implements schedules.Store.
func (s *Store) AddSchedule(
	ctx context.Context, schedule *schedules.Schedule, checkCapacity func(schedules.Counts) error,
) (isAdded bool, err error) {
	status, definition, err := encodeSchedule(schedule)
	if err != nil {
		return false, err
	}
	var rowCount int64
	err = s.writeSchedules(ctx, func(tx *transaction) error {
		if err := tx.acquireLock(ctx, scheduleLock); err != nil {
			return err
		}
		owner := schedule.Owner
		const count = "SELECT count(*), count(*) FILTER (WHERE key_name = $1 AND key_id = $2) FROM schedules"
		counts, err := selectOne(ctx, tx, scanScheduleCounts, count, owner.Name, owner.ID)
		if err != nil {
			return err
		}
		if err := checkCapacity(counts); err != nil {
			return err
		}
		const insert = "INSERT INTO schedules (" + scheduleColumns + `, due_at)
			VALUES ($1, $2, $3, $4, 0, $5, '', $6, $7, $8) ON CONFLICT (name) DO NOTHING`
		rowCount, err = tx.execAndCount(ctx, insert, schedule.ID, schedule.Name, owner.Name, owner.ID,
			schedule.IsPaused, string(status), string(definition), toUnixMicro(schedule.DueAt()))
		return err
	})
	return err == nil && rowCount > 0, err
}

func scanScheduleCounts(rows *sql.Rows) (counts schedules.Counts, err error) {
	err = rows.Scan(&counts.Total, &counts.OfOwner)
	return counts, err
}

// CountSchedules returns the number of stored schedules.
func (s *Store) CountSchedules(ctx context.Context) (int, error) {
	return selectOne(ctx, s.reader, scanOne[int], "SELECT count(*) FROM schedules")
}

// FindSchedule implements schedules.Store.
func (s *Store) FindSchedule(ctx context.Context, name string) (*schedules.Schedule, error) {
	return selectOne(ctx, s.reader, scanSchedule, selectSchedules+"WHERE name = $1", name)
}

// ListSchedules implements schedules.Store.
func (s *Store) ListSchedules(ctx context.Context, after string, limit int) ([]*schedules.Schedule, error) {
	return selectAll(ctx, s.reader, scanSchedule, selectSchedules+"WHERE name > $1 ORDER BY name LIMIT $2", after, limit)
}

// UpdateSchedule implements schedules.Store.
func (s *Store) UpdateSchedule(ctx context.Context, schedule *schedules.Schedule) (isUpdated bool, err error) {
	status, definition, err := encodeSchedule(schedule)
	if err != nil {
		return false, err
	}
	const update = `UPDATE schedules SET revision = revision + 1, paused = $1, pause_reason = $2, due_at = $3,
		status = $4, definition = $5 WHERE id = $6 AND revision = $7`
	var rowCount int64
	err = s.writeSchedules(ctx, func(tx *transaction) (err error) {
		rowCount, err = tx.execAndCount(ctx, update, schedule.IsPaused, schedule.PauseReason,
			toUnixMicro(schedule.DueAt()), string(status), string(definition), schedule.ID, schedule.Revision)
		return err
	})
	if err != nil || rowCount == 0 {
		return false, err
	}
	schedule.Revision++
	return true, nil
}

// DeleteSchedule implements schedules.Store.
func (s *Store) DeleteSchedule(ctx context.Context, id string) error {
	return s.writeSchedules(ctx, func(tx *transaction) error {
		return tx.exec(ctx, "DELETE FROM schedules WHERE id = $1", id)
	})
}

// ListDueSchedules implements schedules.Store.
func (s *Store) ListDueSchedules(
	ctx context.Context, now time.Time,
) (due []schedules.DueSchedule, nextDueAt time.Time, err error) {
	scan := func(rows *sql.Rows) (schedule schedules.DueSchedule, err error) {
		err = rows.Scan(&schedule.Name, &schedule.KeyName)
		return schedule, err
	}
	const selectDue = "SELECT name, key_name FROM schedules WHERE due_at BETWEEN 1 AND $1 ORDER BY due_at"
	due, err = selectAll(ctx, s.reader, scan, selectDue, toUnixMicro(now))
	if err != nil {
		return nil, time.Time{}, err
	}
	const selectNext = "SELECT due_at FROM schedules WHERE due_at > $1 ORDER BY due_at LIMIT 1"
	next, err := selectOne(ctx, s.reader, scanOne[int64], selectNext, toUnixMicro(now))
	return due, fromUnixMicro(next), err
}
