package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ClusterSaltName names the salt that the first node of a cluster creates.
const ClusterSaltName = "cluster"

// PeekPostgres reads the schema version and the cluster's salt, without migrating or otherwise changing the
// database. salt is "" if the database has none yet.
func PeekPostgres(ctx context.Context, url string) (schemaVersion int64, salt string, err error) {
	config, err := parseURL(url)
	if err != nil {
		return 0, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	connection, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return 0, "", fmt.Errorf("PostgreSQL: %w", err)
	}
	defer func() { _ = connection.Close(ctx) }()
	const query = `SELECT (SELECT coalesce(max(version_id), 0) FROM goose_db_version),
		coalesce((SELECT salt FROM salts WHERE name = $1), '')`
	const undefinedTable = "42P01"
	err = connection.QueryRow(ctx, query, ClusterSaltName).Scan(&schemaVersion, &salt)
	if serverErr, ok := errors.AsType[*pgconn.PgError](err); ok && serverErr.Code == undefinedTable {
		return 0, "", nil
	}
	if err != nil {
		return 0, "", fmt.Errorf("PostgreSQL: %w", err)
	}
	return schemaVersion, salt, nil
}
