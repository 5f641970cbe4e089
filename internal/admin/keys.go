package admin

import (
	"context"
	"log/slog"
	"time"

	"github.com/twoway/twoway/internal/auth"
)

// CreateKey stores a key and returns its secret, which cannot be read again.
func (s *Service) CreateKey(ctx context.Context, principal auth.Principal, key auth.Key) (secret string, err error) {
	if err := principal.CheckAdmin(); err != nil {
		return "", err
	}
	secret, err = s.Keys.Create(ctx, key)
	if err != nil {
		return "", err
	}
	s.Audit.LogChange(principal, "key created", describeKey(&key)...)
	return secret, nil
}

// ListKeys returns the keys in order of name.
func (s *Service) ListKeys(principal auth.Principal) ([]*auth.Key, error) {
	if err := principal.CheckAdmin(); err != nil {
		return nil, err
	}
	return s.Keys.List(), nil
}

// DeleteKey revokes a key and cancels its persistent commands.
func (s *Service) DeleteKey(ctx context.Context, principal auth.Principal, name string) error {
	if err := principal.CheckAdmin(); err != nil {
		return err
	}
	if err := s.Keys.Delete(ctx, name); err != nil {
		return err
	}
	s.Audit.LogChange(principal, "key deleted", slog.String("name", name))
	_ = s.Outbox.CancelCommandsOfDeletedKeys() // the outbox retries it, and sends none of them meanwhile
	return nil
}

// UpdateKey applies edit to a copy of the key, and cancels the persistent commands that the result does not allow.
func (s *Service) UpdateKey(
	ctx context.Context, principal auth.Principal, name string, edit func(*auth.Key) error,
) (*auth.Key, error) {
	if err := principal.CheckAdmin(); err != nil {
		return nil, err
	}
	key, err := s.Keys.Update(ctx, name, edit)
	if err != nil {
		return nil, err
	}
	s.Audit.LogChange(principal, "key changed", describeKey(key)...)
	if err := s.Outbox.CancelForbiddenCommands(key); err != nil {
		s.Outbox.NotifyRightsChanged(key) // the outbox retries it, and sends none of them meanwhile
	}
	return key, nil
}

// RotateKey returns the key with its new secret, which cannot be read again. Earlier secrets work for at most grace.
func (s *Service) RotateKey(
	ctx context.Context, principal auth.Principal, name string, grace time.Duration,
) (_ *auth.Key, secret string, _ error) {
	if err := principal.CheckAdmin(); err != nil {
		return nil, "", err
	}
	key, secret, err := s.Keys.Rotate(ctx, name, grace)
	if err != nil {
		return nil, "", err
	}
	s.Audit.LogChange(principal, "key rotated", slog.String("name", name), slog.String("grace", grace.String()))
	return key, secret, nil
}

// describeKey returns the details of the audit line for a key that has been created or changed.
func describeKey(key *auth.Key) []slog.Attr {
	details := []slog.Attr{
		slog.String("name", key.Name), slog.String("role", string(key.Role)),
		slog.Any("devices", key.Devices), slog.Any("methods", key.Methods),
		slog.Float64("rate", key.Rate), slog.Int("maxInFlight", key.MaxInFlight),
	}
	if key.Labels != nil {
		details = append(details, slog.Any("labels", map[string]string(key.Labels)))
	}
	if key.SAS {
		details = append(details, slog.Bool("sas", true))
	}
	if !key.ExpiresAt.IsZero() {
		details = append(details, slog.Time("expiresAt", key.ExpiresAt))
	}
	return details
}

// UsageStore counts the stored work of keys.
type UsageStore interface {
	CountKeyUsage(ctx context.Context, keyID string) (auth.KeyUsage, error)
}

// GetKeyUsage returns the stored work that ends if the key is deleted.
func (s *Service) GetKeyUsage(ctx context.Context, principal auth.Principal, name string) (auth.KeyUsage, error) {
	if err := principal.CheckAdmin(); err != nil {
		return auth.KeyUsage{}, err
	}
	key, err := s.Keys.Get(name)
	if err != nil {
		return auth.KeyUsage{}, err
	}
	return s.Usage.CountKeyUsage(ctx, key.ID)
}
