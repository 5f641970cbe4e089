package registry

import (
	"context"
	"regexp"
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/secretbox"
)

// policyName matches the names that every SDK reads from a connection string and writes into a token unchanged.
var policyName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

func buildKeyOwnerID(key *auth.Key) string { return "key/" + key.ID }

// SetSecretBox sets the Box for SAS keys, before the keys are in use.
func (k *Keys) SetSecretBox(box *secretbox.Box) { k.secrets = box }

// AuthenticateSAS returns the key with name if isSignedBy accepts the SAS key of one of its secrets. The result is
// bound to that secret. It returns an error if that secret is no longer valid or the secret key is unavailable, and
// neither a key nor an error if nothing matches.
func (k *Keys) AuthenticateSAS(name string, isSignedBy func(sasKey []byte) bool) (*auth.Key, error) {
	index := k.index.Load()
	key := index.byName[name]
	if key == nil {
		return nil, nil
	}
	var decryptErr error
	for _, encrypted := range slices.Backward(key.SASKeys) {
		sasKey, err := k.secrets.Decrypt(encrypted.Ciphertext, buildKeyOwnerID(key))
		if err != nil && encrypted.SecretHash == key.Hash { // a rotation recovers from the loss of the secret key
			decryptErr = apierror.Errorf(apierror.Unavailable, "cannot decrypt the SAS key of key %q: %v", name, err)
		}
		if err != nil || !isSignedBy(sasKey) {
			continue
		}
		if bound := index.byHash[encrypted.SecretHash]; bound != nil && bound.ID == key.ID {
			return bound, nil
		}
		return nil, index.rejections[encrypted.SecretHash]
	}
	return nil, decryptErr
}

// addSASKey gives a key with SAS the SAS key for secret, its newest one, and removes those of secrets that it no longer
// has.
func (k *Keys) addSASKey(ctx context.Context, writer Writer, key *auth.Key, secret string) error {
	if !key.SAS {
		return nil
	}
	isReplacingLostKey := len(key.SASKeys) > 0 && k.secrets.CheckKey(key.SASKeys[len(key.SASKeys)-1].Ciphertext) != nil
	if !isReplacingLostKey {
		if err := CheckSecretKey(ctx, writer, k.secrets); err != nil {
			return err
		}
	}
	ciphertext, err := k.secrets.Encrypt(auth.DeriveSASKey(secret), buildKeyOwnerID(key))
	if err != nil {
		return apierror.Errorf(apierror.Unavailable, "sas: %v", err)
	}
	kept := slices.DeleteFunc(slices.Clone(key.SASKeys), func(encrypted auth.EncryptedSASKey) bool {
		return key.PreviousSecrets.FindExpiry(encrypted.SecretHash).IsZero()
	})
	kept = append(kept, auth.EncryptedSASKey{SecretHash: key.Hash, Ciphertext: ciphertext})
	key.SASKeys = kept
	return nil
}
