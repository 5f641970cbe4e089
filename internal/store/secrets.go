package store

import (
	"context"
	"database/sql"
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/registry"
)

// A secretSource is a column that holds encrypted secrets.
type secretSource struct {
	table, column string
	owner         string // the expressions for StoredSecret.OwnerKind and OwnerName
	// extractCiphertext returns the newest ciphertext of a value that is not empty.
	extractCiphertext func(value string) (string, error)
}

var secretSources = []secretSource{
	{"endpoints", "ciphertext", "kind, name", func(value string) (string, error) { return value, nil }},
	{"devices", "sas_keys", "'device', id", func(value string) (string, error) {
		return registry.EncryptedSASKeys(value).ListCiphertexts()[0], nil
	}},
	{"api_keys", "sas_keys", "'key', name", func(value string) (string, error) {
		keys, err := decodeOptionalJSON[[]auth.EncryptedSASKey](value)
		if len(keys) == 0 {
			return "", err
		}
		return keys[len(keys)-1].Ciphertext, err
	}},
}

func (s secretSource) buildQuery() string {
	return "SELECT " + s.owner + ", " + s.column + " FROM " + s.table + " WHERE " + s.column + " <> ''"
}

func (s secretSource) scanSecret(rows *sql.Rows) (secret registry.StoredSecret, err error) {
	var value string
	if err := rows.Scan(&secret.OwnerKind, &secret.OwnerName, &value); err != nil {
		return secret, err
	}
	secret.Ciphertext, err = s.extractCiphertext(value)
	return secret, err
}

// SampleSecrets implements registry.SecretSampler.
func (w *registryWriter) SampleSecrets(ctx context.Context) (secrets []registry.StoredSecret, err error) {
	for _, source := range secretSources {
		sample, err := selectAll(ctx, w.tx, source.scanSecret, source.buildQuery()+" LIMIT 1")
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, sample...)
	}
	return secrets, nil
}

// ReadSecretKeyIDs returns the ids of the keys that encrypt the secrets in the SQLite database at path, which may
// have an earlier format.
func ReadSecretKeyIDs(ctx context.Context, path string) (keyIDs []string, err error) {
	addKeyID := func(secret registry.StoredSecret) bool {
		if keyID := secretbox.GetKeyID(secret.Ciphertext); !slices.Contains(keyIDs, keyID) {
			keyIDs = append(keyIDs, keyID)
		}
		return true
	}
	err = withSQLiteFile(path, "rw", func(db *database) error { // "ro" would leave -wal and -shm files behind
		for _, source := range secretSources {
			const findColumn = "SELECT TRUE FROM pragma_table_info($1) WHERE name = $2"
			hasColumn, err := selectOne(ctx, db, scanOne[bool], findColumn, source.table, source.column)
			if hasColumn {
				err = selectEach(ctx, db, source.scanSecret, addKeyID, source.buildQuery())
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return keyIDs, err
}
