package store

import "context"

// hasScheduleTable is false for a SQLite file of an earlier format.
func hasScheduleTable(ctx context.Context, db preparer) (bool, error) {
	return selectOne(ctx, db, scanOne[bool], "SELECT TRUE FROM sqlite_schema WHERE name = 'schedules'")
}

// HasSchedules reports whether the SQLite database at path holds a schedule.
func HasSchedules(ctx context.Context, path string) (hasSchedules bool, err error) {
	err = withSQLiteFile(path, "rw", func(db *database) error { // "ro" would leave -wal and -shm files behind
		hasTable, err := hasScheduleTable(ctx, db)
		if hasTable {
			hasSchedules, err = selectOne(ctx, db, scanOne[bool], "SELECT TRUE FROM schedules LIMIT 1")
		}
		return err
	})
	return hasSchedules, err
}
