package store

import (
	"context"
	"database/sql"

	"github.com/twoway/twoway/internal/registry"
)

// LimitOverrides implements registry.LimitStore.
func (s *Store) LimitOverrides(ctx context.Context) (map[string]string, error) {
	type override struct{ name, value string }
	rows, err := selectAll(ctx, s.reader, func(rows *sql.Rows) (o override, err error) {
		err = rows.Scan(&o.name, &o.value)
		return o, err
	}, "SELECT name, value FROM limit_overrides")
	overrides := map[string]string{}
	for _, o := range rows {
		overrides[o.name] = o.value
	}
	return overrides, err
}

// SetLimitOverrides implements registry.Writer.
func (w *registryWriter) SetLimitOverrides(ctx context.Context, overrides map[string]string) error {
	if err := w.tx.exec(ctx, "DELETE FROM limit_overrides"); err != nil {
		return err
	}
	for name, value := range overrides {
		const insert = "INSERT INTO limit_overrides (name, value) VALUES ($1, $2)"
		if err := w.tx.exec(ctx, insert, name, value); err != nil {
			return err
		}
	}
	return w.logChanges(ctx, registry.Change{Kind: registry.KindLimits})
}
