package store

import (
	"context"
	"database/sql"

	"github.com/twoway/twoway/internal/auth"
)

// CountKeyUsage implements admin.UsageStore.
func (s *Store) CountKeyUsage(ctx context.Context, keyID string) (auth.KeyUsage, error) {
	commands := s.buildCommandsByKey() + "AND key_id = $1"
	if keyID == "" { // the built-in key, which calls_by_key_id omits
		commands = "FROM " + s.useIndex("calls_by_time") + " WHERE in_outbox = TRUE AND key_id = $1"
	}
	query := `SELECT count(*), count(DISTINCT device),
		(SELECT count(*) FROM jobs WHERE ended_at = 0 AND key_id = $1),
		(SELECT count(*) FROM schedules WHERE NOT paused AND key_id = $1) ` + commands
	return selectOne(ctx, s.reader, func(rows *sql.Rows) (usage auth.KeyUsage, err error) {
		err = rows.Scan(&usage.CommandCount, &usage.DeviceCount, &usage.JobCount, &usage.ScheduleCount)
		return usage, err
	}, query, keyID)
}
