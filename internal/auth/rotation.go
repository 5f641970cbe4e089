package auth

import (
	"slices"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

const (
	// MaxGrace bounds the grace period of a rotation.
	MaxGrace = 366 * 24 * time.Hour
	// maxPreviousSecrets bounds the overlapping grace periods of one key or device.
	maxPreviousSecrets = 4
)

// PreviousSecret is a key's secret or a device's token that a rotation has replaced. Its JSON is stored.
type PreviousSecret struct {
	Hash      Hash      `json:"hash"`
	ExpiresAt time.Time `json:"expiresAt"` // the end of its grace period
}

// PreviousSecrets is ordered from oldest to newest, and may include expired secrets. It is never modified.
type PreviousSecrets []PreviousSecret

// Rotate returns the previous secrets after the secret with the hash replaced has been replaced by replacement. None
// outlasts grace, so a rotation can shorten an earlier grace period, and a repeated one does not end it.
func (p PreviousSecrets) Rotate(replaced, replacement Hash, grace time.Duration) (PreviousSecrets, error) {
	now := time.Now()
	graceEndsAt := now.Add(grace).UTC().Truncate(time.Microsecond)
	var secrets PreviousSecrets
	for _, secret := range append(slices.Clip(p), PreviousSecret{replaced, graceEndsAt}) {
		if secret.ExpiresAt.After(graceEndsAt) {
			secret.ExpiresAt = graceEndsAt
		}
		if now.Before(secret.ExpiresAt) && secret.Hash != replacement {
			secrets = append(secrets, secret)
		}
	}
	if len(secrets) > maxPreviousSecrets {
		return nil, apierror.Invalidf("grace: %d earlier rotations are still in their grace periods; "+
			"wait until one ends, or end them all with a rotation without grace", maxPreviousSecrets)
	}
	return secrets, nil
}

// FindExpiry returns the end of the grace period of the secret with hash, or the zero time if there is none.
func (p PreviousSecrets) FindExpiry(hash Hash) time.Time {
	for _, secret := range p {
		if secret.Hash == hash {
			return secret.ExpiresAt
		}
	}
	return time.Time{}
}

// GetGraceEnd returns when the last of the secrets expires, or the zero time if all have expired.
func (p PreviousSecrets) GetGraceEnd(now time.Time) time.Time {
	if len(p) == 0 || !now.Before(p[len(p)-1].ExpiresAt) {
		return time.Time{}
	}
	return p[len(p)-1].ExpiresAt
}
