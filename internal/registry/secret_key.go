package registry

import (
	"context"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/secretbox"
)

// StoredSecret is an encrypted secret in the database.
type StoredSecret struct {
	OwnerKind, OwnerName string // such as "device" and its id
	Ciphertext           string
}

// SecretSampler reads stored secrets.
type SecretSampler interface {
	// SampleSecrets returns one secret of each kind of owner that has any.
	SampleSecrets(ctx context.Context) ([]StoredSecret, error)
}

// CheckSecretKey returns an error if a stored secret has another key than box. With secrets under two keys, no node
// could read all of them.
func CheckSecretKey(ctx context.Context, sampler SecretSampler, box *secretbox.Box) error {
	secrets, err := sampler.SampleSecrets(ctx)
	if err != nil {
		return err
	}
	for _, secret := range secrets {
		if err := box.CheckKey(secret.Ciphertext); err != nil {
			return apierror.Errorf(apierror.Unavailable,
				"cannot store a secret, because of %s %q: %v. If that key is lost, first replace or delete that secret",
				secret.OwnerKind, secret.OwnerName, err)
		}
	}
	return nil
}
