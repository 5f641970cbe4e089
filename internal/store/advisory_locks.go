package store

import "context"

// A lockClass is the first half of the key of a PostgreSQL advisory lock.
type lockClass string

const (
	registryLock     lockClass = "29815"
	queueLock        lockClass = "29816" // by device; serializes additions to its queue, and its deletion
	jobAdmissionLock lockClass = "29820"
	scheduleLock     lockClass = "29821"
	subDeviceLock    lockClass = "29830" // by gateway device
)

// acquireLock holds the only lock of class until t ends. SQLite has one writer, and needs none.
func (t *transaction) acquireLock(ctx context.Context, class lockClass) error {
	if !t.postgres {
		return nil
	}
	return t.exec(ctx, "SELECT pg_advisory_xact_lock("+string(class)+", 0)")
}

// acquireDeviceLock is acquireLock for a class that has a lock for each device.
func (t *transaction) acquireDeviceLock(ctx context.Context, class lockClass, device string) error {
	if !t.postgres {
		return nil
	}
	return t.exec(ctx, "SELECT pg_advisory_xact_lock("+string(class)+", hashtext($1))", device)
}
