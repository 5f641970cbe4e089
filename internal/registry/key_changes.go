package registry

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
)

const (
	maxKeys       = 10_000
	maxExpiryYear = 9999 // the last that RFC 3339 can express
)

// Create stores a key and returns its secret, which cannot be retrieved later.
func (k *Keys) Create(ctx context.Context, key auth.Key) (secret string, err error) {
	if err := checkKeyChange(&auth.Key{}, &key); err != nil {
		return "", err
	}
	release := k.preloadLabels(ctx, localPreloadTimeout, &key)
	defer release()
	secret = auth.NewKeySecret()
	key.ID = rand.Text()
	key.Hash = auth.HashSecret(secret)
	err = k.runner.run(ctx, func(ctx context.Context, writer Writer) error {
		byName := k.index.Load().byName
		if byName[key.Name] != nil {
			return apierror.Invalidf(
				"name: a key named %q exists; rotate it to get a new secret, or pick another name", key.Name)
		}
		if len(byName) >= maxKeys {
			return apierror.Errorf(apierror.TooLarge, "a gateway holds at most %d keys; delete some first", maxKeys)
		}
		if err := k.addSASKey(ctx, writer, &key, secret); err != nil {
			return err
		}
		return writer.SaveKey(ctx, &key)
	}, func() { k.replace(func(byName map[string]*auth.Key) { byName[key.Name] = &key }) })
	if err != nil {
		return "", err
	}
	return secret, nil
}

// Update stores and returns the revision that edit makes of a copy of the key. It can renew an expired key.
// edit is called more than once.
func (k *Keys) Update(ctx context.Context, name string, edit func(*auth.Key) error) (*auth.Key, error) {
	release := k.preloadEditedLabels(ctx, name, edit)
	defer release()
	return k.saveRevision(ctx, name, "", func(key *auth.Key) error {
		before := *key
		if err := edit(key); err != nil {
			return err
		}
		return checkKeyChange(&before, key)
	})
}

// Rotate gives a key a new secret, which cannot be retrieved later. Its earlier secrets work for at most grace.
func (k *Keys) Rotate(ctx context.Context, name string, grace time.Duration) (_ *auth.Key, secret string, _ error) {
	secret = auth.NewKeySecret()
	hash := auth.HashSecret(secret)
	key, err := k.saveRevision(ctx, name, secret, func(key *auth.Key) (err error) {
		if key.HasExpired(time.Now()) {
			return apierror.Invalidf("key %q has expired, so a new secret would not work; "+
				"set its expiresAt with PATCH /keys/{name} first", name)
		}
		key.PreviousSecrets, err = key.PreviousSecrets.Rotate(key.Hash, hash, grace)
		key.Hash = hash
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return key, secret, nil
}

// saveRevision applies edit to the latest revision that any node has stored. newSecret is "" unless edit is a rotation.
func (k *Keys) saveRevision(
	ctx context.Context, name, newSecret string, edit func(*auth.Key) error,
) (*auth.Key, error) {
	participle := "changed"
	if newSecret != "" {
		participle = "rotated"
	}
	var revision auth.Key
	err := k.runner.run(ctx, func(ctx context.Context, writer Writer) error {
		key, err := k.getChangeable(name, participle)
		if err != nil {
			return err
		}
		revision = *key
		if err := edit(&revision); err != nil {
			return err
		}
		if newSecret != "" {
			if err := k.addSASKey(ctx, writer, &revision, newSecret); err != nil {
				return err
			}
		}
		return writer.SaveKey(ctx, &revision)
	}, func() { k.replace(func(byName map[string]*auth.Key) { byName[name] = &revision }) })
	if err != nil {
		return nil, err
	}
	return &revision, nil
}

// Delete revokes a key.
func (k *Keys) Delete(ctx context.Context, name string) error {
	return k.runner.run(ctx, func(ctx context.Context, writer Writer) error {
		if _, err := k.getChangeable(name, "deleted"); err != nil {
			return err
		}
		return writer.DeleteKey(ctx, name)
	}, func() { k.replace(func(byName map[string]*auth.Key) { delete(byName, name) }) })
}

// getChangeable returns a stored key, even if it has expired. The built-in key is not stored, so that no change
// through the API can lock the operator out.
func (k *Keys) getChangeable(name, participle string) (*auth.Key, error) {
	key, err := k.Get(name)
	if key == k.builtIn {
		return nil, apierror.Invalidf("the built-in admin key cannot be %s; "+
			"to replace it, change GATEWAY_API_KEY or remove admin.key, and restart", participle)
	}
	return key, err
}

// Get returns a key, even if it has expired.
func (k *Keys) Get(name string) (*auth.Key, error) {
	key := k.index.Load().byName[name]
	if key == nil {
		return nil, apierror.Errorf(apierror.NotFound, "no key is named %.128q; list them with GET /keys", name)
	}
	return key, nil
}

func checkKeyChange(before, after *auth.Key) error {
	if err := checkKey(after); err != nil {
		return apierror.Invalidf("%v", err)
	}
	// A provisioner's secret may be in firmware, and a reader's open streams check its role only at their start.
	if before.Role != "" && (before.Role == auth.Provisioner) != (after.Role == auth.Provisioner) {
		return apierror.Invalidf("role cannot change to or from provisioner; create another key")
	}
	if before.Role != "" && before.SAS != after.SAS { // its connection string is shown only with a new secret
		return apierror.Invalidf("sas cannot be changed; create another key")
	}
	if after.ExpiresAt.Year() > maxExpiryYear {
		return apierror.Invalidf("expiresAt must be in the year %d or earlier", maxExpiryYear)
	}
	if !after.ExpiresAt.Equal(before.ExpiresAt) && after.HasExpired(time.Now()) {
		return apierror.Invalidf("expiresAt must be in the future; to revoke a key now, delete it")
	}
	return nil
}
