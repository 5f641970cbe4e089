package store

import (
	"context"
	"time"
)

const postgresNowMicroseconds = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"

// AcquireLease implements election.Store. It is one statement outside a transaction, so a paused node holds no lock.
// On SQLite the lock on the data directory excludes other nodes.
func (s *Store) AcquireLease(ctx context.Context, name, holder string, ttl time.Duration) (isHeld bool, err error) {
	if !s.postgres {
		return true, nil
	}
	const upsert = `INSERT INTO leases (name, holder, expires_at) VALUES ($1, $2, ` + postgresNowMicroseconds + ` + $3)
		ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
		WHERE leases.holder = excluded.holder OR leases.expires_at < ` + postgresNowMicroseconds + ` RETURNING TRUE`
	return selectOne(ctx, s.writer, scanOne[bool], upsert, name, holder, ttl.Microseconds())
}

// ReleaseLease implements election.Store.
func (s *Store) ReleaseLease(ctx context.Context, name, holder string) error {
	if !s.postgres {
		return nil
	}
	const remove = "DELETE FROM leases WHERE name = $1 AND holder = $2 RETURNING TRUE"
	_, err := selectOne(ctx, s.writer, scanOne[bool], remove, name, holder)
	return err
}
