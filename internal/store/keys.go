package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json/v2"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

// isKeyRevoked is a condition on the columns key_name and key_id. $1 is the current time.
const isKeyRevoked = `(key_id <> '' AND NOT EXISTS (SELECT 1 FROM api_keys k
	WHERE k.name = key_name AND k.id = key_id AND (k.expires_at = 0 OR k.expires_at > $1)))`

// Keys implements registry.KeyStore.
func (s *Store) Keys(ctx context.Context) ([]*auth.Key, error) {
	const query = "SELECT id, secret_hash, previous_secrets, sas_keys, definition FROM api_keys"
	return selectAll(ctx, s.reader, scanKey, query)
}

// HasValidKey reports whether the key with id is stored and has not expired.
func (s *Store) HasValidKey(ctx context.Context, id string) (bool, error) {
	const query = "SELECT EXISTS (SELECT 1 FROM api_keys WHERE id = $1 AND (expires_at = 0 OR expires_at > $2))"
	return selectOne(ctx, s.reader, scanOne[bool], query, id, toUnixMicro(time.Now()))
}

func scanKey(rows *sql.Rows) (*auth.Key, error) {
	var key auth.Key
	var hash, previousSecrets, sasKeys, definition string
	err := rows.Scan(&key.ID, &hash, &previousSecrets, &sasKeys, &definition)
	if err != nil {
		return nil, err
	}
	key.Hash, err = parseHash(hash)
	if err != nil {
		return nil, err
	}
	key.PreviousSecrets, err = decodeOptionalJSON[auth.PreviousSecrets](previousSecrets)
	if err != nil {
		return nil, err
	}
	key.SASKeys, err = decodeOptionalJSON[[]auth.EncryptedSASKey](sasKeys)
	if err != nil {
		return nil, err
	}
	return &key, json.Unmarshal([]byte(definition), &key)
}

// encodeOptionalJSON returns "" for an empty list.
func encodeOptionalJSON[List ~[]T, T any](list List) (string, error) {
	if len(list) == 0 {
		return "", nil
	}
	text, err := json.Marshal(list)
	return string(text), err
}

func decodeOptionalJSON[List ~[]T, T any](text string) (List, error) {
	if text == "" {
		return nil, nil
	}
	var list List
	err := json.Unmarshal([]byte(text), &list)
	return list, err
}

// SaveKey implements registry.Writer.
func (w *registryWriter) SaveKey(ctx context.Context, key *auth.Key) error {
	definition, errDefinition := json.Marshal(key)
	previousSecrets, errSecrets := encodeOptionalJSON(key.PreviousSecrets)
	sasKeys, errSASKeys := encodeOptionalJSON(key.SASKeys)
	if err := cmp.Or(errDefinition, errSecrets, errSASKeys); err != nil {
		return err
	}
	const upsert = `INSERT INTO api_keys (name, id, secret_hash, previous_secrets, expires_at, definition, sas_keys)
		VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (name) DO UPDATE SET id = excluded.id, secret_hash = excluded.secret_hash,
			previous_secrets = excluded.previous_secrets, expires_at = excluded.expires_at, definition = excluded.definition,
			sas_keys = excluded.sas_keys`
	err := w.tx.exec(ctx, upsert,
		key.Name, key.ID, formatHash(key.Hash), previousSecrets, toUnixMicro(key.ExpiresAt), string(definition), sasKeys)
	if err != nil {
		return err
	}
	return w.logChanges(ctx, registry.Change{Kind: registry.KindKeys})
}

// DeleteKey implements registry.Writer.
func (w *registryWriter) DeleteKey(ctx context.Context, name string) error {
	if err := w.tx.exec(ctx, "DELETE FROM api_keys WHERE name = $1", name); err != nil {
		return err
	}
	return w.logChanges(ctx, registry.Change{Kind: registry.KindKeys})
}
