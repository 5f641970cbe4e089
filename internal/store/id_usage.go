package store

import (
	"context"
	"database/sql"

	"github.com/twoway/twoway/internal/registry"
)

// GetIDUsage implements registry.IDUsageReader.
func (s *Store) GetIDUsage(ctx context.Context, id, name string) (registry.IDUsage, error) {
	return selectIDUsage(ctx, s.reader, id, name)
}

// GetIDUsage implements registry.IDUsageReader.
func (w *registryWriter) GetIDUsage(ctx context.Context, id, name string) (registry.IDUsage, error) {
	return selectIDUsage(ctx, w.tx, id, name)
}

func selectIDUsage(ctx context.Context, db preparer, id, name string) (registry.IDUsage, error) {
	// The comparisons with '' let the planner use the partial indexes.
	const query = `SELECT EXISTS (SELECT 1 FROM devices WHERE name = $1 AND name <> '' AND id <> $1),
		EXISTS (SELECT 1 FROM devices WHERE name = $2 AND name <> '' AND id <> $1)
			OR EXISTS (SELECT 1 FROM devices WHERE id = $2 AND id <> $1),
		EXISTS (SELECT 1 FROM devices WHERE via = $1 AND via <> '')`
	usage, err := selectOne(ctx, db, func(rows *sql.Rows) (usage registry.IDUsage, err error) {
		err = rows.Scan(&usage.IsIDTaken, &usage.IsNameTaken, &usage.HasSubDevices)
		return usage, err
	}, query, id, name)
	if err != nil {
		return usage, err
	}
	deletedAt, err := selectDeletionTime(ctx, db, id)
	usage.IsDeleted = deletedAt.Valid
	return usage, err
}

// CountDevices implements enrollment.DeviceCounter.
func (s *Store) CountDevices(ctx context.Context) (int, error) {
	// selectOne would occupy the connection of single-row lookups for a whole scan.
	counts, err := selectAll(ctx, s.reader, scanOne[int], "SELECT count(*) FROM devices")
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}
