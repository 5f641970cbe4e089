package store

import (
	"context"
	"database/sql"

	"github.com/twoway/twoway/internal/registry"
)

// SignOuts implements registry.SignOutStore.
func (s *Store) SignOuts(ctx context.Context) ([]registry.SessionID, error) {
	return selectAll(ctx, s.reader, func(rows *sql.Rows) (first registry.SessionID, err error) {
		err = rows.Scan(&first.Subject, &first.Generation)
		return first, err
	}, "SELECT subject, generation FROM sign_outs")
}

// SaveSignOut implements registry.Writer.
func (w *registryWriter) SaveSignOut(ctx context.Context, firstValid registry.SessionID) error {
	const upsert = `INSERT INTO sign_outs (subject, generation) VALUES ($1, $2)
		ON CONFLICT (subject) DO UPDATE SET generation = excluded.generation
		WHERE excluded.generation > sign_outs.generation`
	if err := w.tx.exec(ctx, upsert, firstValid.Subject, firstValid.Generation); err != nil {
		return err
	}
	if firstValid.Subject == registry.AllSubjects {
		if err := w.tx.exec(ctx, "DELETE FROM sign_outs WHERE generation < $1", firstValid.Generation); err != nil {
			return err
		}
	}
	return w.logChanges(ctx, registry.Change{Kind: registry.KindSignOuts})
}
