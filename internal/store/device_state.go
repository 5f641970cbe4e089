package store

import "context"

// DeleteDeviceState implements devicestate.Store.
func (s *Store) DeleteDeviceState(ctx context.Context, deviceID string) error {
	return s.write(ctx, func(tx *transaction) error { return deleteDeviceState(ctx, tx, deviceID) })
}

// deleteDeviceState deletes every row that devicestate has stored about deviceID, as a device or as a gateway, and
// the retained messages on its topics.
func deleteDeviceState(ctx context.Context, tx *transaction, deviceID string) error {
	for _, query := range []string{
		"DELETE FROM device_last_seen WHERE device = $1",
		"DELETE FROM device_sessions WHERE device = $1",
		buildRetainedDeletion(tx, "owner = $1"),
		"DELETE FROM connected_sub_devices WHERE device = $1 OR gateway = $1",
		"DELETE FROM sub_device_reservations WHERE device = $1 OR gateway = $1",
	} {
		if err := tx.exec(ctx, query, deviceID); err != nil {
			return err
		}
	}
	return nil
}

// writeDeviceState is write for a change that may run more than once. SQLite has one writer, so concurrent changes
// share a commit there. PostgreSQL commits them in parallel.
func (s *Store) writeDeviceState(ctx context.Context, change func(*transaction) error) error {
	if s.isPostgres() {
		return s.write(ctx, change)
	}
	return s.writeBatched("", func(_ context.Context, tx *transaction) error { return change(tx) })
}

// writeEach calls write for each of items, in one transaction.
func writeEach[T any](ctx context.Context, s *Store, items []T, write func(*transaction, T) error) error {
	return s.writeDeviceState(ctx, func(tx *transaction) error {
		for _, item := range items {
			if err := write(tx, item); err != nil {
				return err
			}
		}
		return nil
	})
}
