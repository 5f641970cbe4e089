package store

import (
	"context"

	"github.com/twoway/twoway/internal/auth"
)

// GetOrCreateSalt returns the random text that is stored under name, and generates it on first use.
func (s *Store) GetOrCreateSalt(ctx context.Context, name string) (string, error) {
	salt, err := s.selectSalt(ctx, name)
	if salt != "" || err != nil {
		return salt, err
	}
	err = s.write(ctx, func(tx *transaction) error {
		const insert = "INSERT INTO salts (name, salt) VALUES ($1, $2) ON CONFLICT DO NOTHING"
		return tx.exec(ctx, insert, name, auth.NewSecret())
	})
	if err != nil {
		return "", err
	}
	return s.selectSalt(ctx, name) // another node may have inserted first
}

func (s *Store) selectSalt(ctx context.Context, name string) (string, error) {
	return selectOne(ctx, s.reader, scanOne[string], "SELECT salt FROM salts WHERE name = $1", name)
}
