package store

import (
	"context"
	"database/sql"

	"github.com/twoway/twoway/internal/registry"
)

const endpointColumns = "id, kind, name, definition, ciphertext"

// Endpoints implements registry.EndpointStore.
func (s *Store) Endpoints(ctx context.Context) ([]registry.EndpointRow, error) {
	return selectAll(ctx, s.reader, scanEndpoint, "SELECT "+endpointColumns+" FROM endpoints")
}

func scanEndpoint(rows *sql.Rows) (row registry.EndpointRow, err error) {
	err = rows.Scan(&row.ID, &row.Kind, &row.Name, &row.Definition, &row.Ciphertext)
	return row, err
}

// SaveEndpoint implements registry.EndpointWriter.
func (w *registryWriter) SaveEndpoint(ctx context.Context, row registry.EndpointRow) error {
	const upsert = "INSERT INTO endpoints (" + endpointColumns + `) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET definition = excluded.definition, ciphertext = excluded.ciphertext`
	if err := w.tx.exec(ctx, upsert, row.ID, row.Kind, row.Name, row.Definition, row.Ciphertext); err != nil {
		return err
	}
	return w.logChanges(ctx, registry.Change{Kind: registry.KindEndpoints})
}

// DeleteEndpoint implements registry.EndpointWriter.
func (w *registryWriter) DeleteEndpoint(ctx context.Context, id string) error {
	if err := w.tx.exec(ctx, "DELETE FROM endpoints WHERE id = $1", id); err != nil {
		return err
	}
	if err := deleteWebhookState(ctx, w.tx, id); err != nil {
		return err
	}
	return w.logChanges(ctx, registry.Change{Kind: registry.KindEndpoints})
}
