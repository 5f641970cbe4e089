package endpoint

import (
	"context"
	"slices"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

// A previousSecret is a signing secret that a rotation has replaced. Its JSON is stored, in encrypted form.
type previousSecret struct {
	Secret    string    `json:"secret"`
	ExpiresAt time.Time `json:"expiresAt"` // the end of its grace period
}

// Rotate gives an endpoint a new signing secret. Each earlier one also signs requests, for at most grace.
func (r *Registry) Rotate(
	ctx context.Context, kind Kind, name string, grace time.Duration,
) (_ *Endpoint, secret string, err error) {
	secret = newSecret()
	e := &Endpoint{}
	err = r.save(ctx, e, func(context.Context, registry.SecretSampler) error {
		current, err := r.Get(kind, name)
		if err != nil {
			return err
		}
		if current.SecretErr != nil {
			return apierror.Errorf(apierror.Unavailable, "%v", current.SecretErr)
		}
		rotated, err := current.target.rotate(secret, grace)
		if err != nil {
			return err
		}
		*e = *current
		return e.setCredentials(r.options.Secrets, rotated)
	})
	if err != nil {
		return nil, "", err
	}
	return e, secret, nil
}

// GetGraceEnd returns until when an earlier secret signs requests, or the zero time if none does.
func (e *Endpoint) GetGraceEnd(now time.Time) time.Time {
	if e.target == nil {
		return time.Time{}
	}
	return e.target.hashPreviousSecrets().GetGraceEnd(now)
}

func (c credentials) hashPreviousSecrets() (hashes auth.PreviousSecrets) {
	for _, previous := range c.PreviousSecrets {
		hashes = append(hashes, auth.PreviousSecret{Hash: auth.HashSecret(previous.Secret), ExpiresAt: previous.ExpiresAt})
	}
	return hashes
}

// rotate follows the rules for the grace periods of an API key.
func (c credentials) rotate(secret string, grace time.Duration) (credentials, error) {
	hashes, err := c.hashPreviousSecrets().Rotate(auth.HashSecret(c.Secret), auth.HashSecret(secret), grace)
	if err != nil {
		return c, err
	}
	rotated := credentials{Secret: secret, URL: c.URL}
	for _, previous := range slices.Concat(c.PreviousSecrets, []previousSecret{{Secret: c.Secret}}) {
		previous.ExpiresAt = hashes.FindExpiry(auth.HashSecret(previous.Secret))
		if !previous.ExpiresAt.IsZero() {
			rotated.PreviousSecrets = append(rotated.PreviousSecrets, previous)
		}
	}
	return rotated, nil
}

// A signer signs with one secret.
type signer struct {
	*standardwebhooks.Webhook
	expiresAt time.Time // zero for the current secret
}

func newSigners(c credentials) (signers []signer, err error) {
	for _, secret := range slices.Concat([]previousSecret{{Secret: c.Secret}}, c.PreviousSecrets) {
		webhook, err := standardwebhooks.NewWebhook(secret.Secret)
		if err != nil {
			return nil, err
		}
		signers = append(signers, signer{webhook, secret.ExpiresAt})
	}
	return signers, nil
}

// signRequest returns the header webhook-signature. A receiver accepts a request if any of its signatures is valid.
func (t *target) signRequest(request Request, now time.Time) (string, error) {
	var signatures []string
	for _, s := range t.signers {
		if !s.expiresAt.IsZero() && !now.Before(s.expiresAt) {
			continue
		}
		signature, err := s.Sign(request.ID, now, request.Body)
		if err != nil {
			return "", err
		}
		signatures = append(signatures, signature)
	}
	return strings.Join(signatures, " "), nil
}
