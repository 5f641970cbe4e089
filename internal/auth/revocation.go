package auth

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// Causes of the end of a key's contexts.
var (
	ErrKeyRevoked     = apierror.Errorf(apierror.Unauthorized, "the API key was deleted")
	ErrSecretReplaced = apierror.Errorf(apierror.Unauthorized,
		"this secret of the API key was replaced by a rotation; use the new secret")
	ErrAdminRoleRemoved = apierror.Errorf(apierror.Forbidden, "the API key no longer has the role admin")
)

// keyState is shared by all revisions of a key, and all its secrets, until the key is revoked.
type keyState struct {
	current  atomic.Pointer[Key]
	validity *validity
	watches  watchList
}

// validity is the one mechanism of revocation. Whatever acts for a key watches one of these contexts.
// A key has one, and so has each of its secrets.
type validity struct {
	lifetime context.Context
	revoke   context.CancelCauseFunc
	access   atomic.Pointer[access] // replaced when a suspension ends
}

// access implements rpc.Authorization.
type access struct {
	context.Context
	suspend context.CancelCauseFunc
	state   *keyState
}

func (a *access) CheckCall(device, method string) error {
	return a.state.current.Load().CheckCall(device, method)
}

// newValidity returns a validity that ends with parent, and is suspended with cause unless that is nil.
func (s *keyState) newValidity(parent context.Context, cause error) *validity {
	v := &validity{}
	v.lifetime, v.revoke = context.WithCancelCause(parent)
	s.setSuspension(v, cause)
	return v
}

func (s *keyState) setSuspension(v *validity, cause error) {
	current := v.access.Load()
	if current == nil || current.Err() != nil {
		current = &access{state: s}
		current.Context, current.suspend = context.WithCancelCause(v.lifetime)
	}
	if cause != nil {
		current.suspend(cause)
	}
	v.access.Store(current)
}

// Current returns the latest revision of the key, which is bound to no secret. A key that was not activated has one
// revision.
func (k *Key) Current() *Key {
	if k.state == nil {
		return k
	}
	return k.state.current.Load()
}

// Context is cancelled, with an *apierror.Error as its cause, when the key is revoked or suspended, or when the secret
// that k is bound to ends. Requests, streams and connections end with it.
func (k *Key) Context() context.Context { return k.validity.access.Load().Context }

// Authorization is Context without the secret, for commands, which belong to the key.
func (k *Key) Authorization() rpc.Authorization { return k.state.validity.access.Load() }

// Lifetime is cancelled when the key is deleted or expires. State that outlasts a suspension ends with it.
func (k *Key) Lifetime() context.Context { return k.state.validity.lifetime }

// HasExpired reports whether k.ExpiresAt is set, and not after now.
func (k *Key) HasExpired(now time.Time) bool {
	return !k.ExpiresAt.IsZero() && !now.Before(k.ExpiresAt)
}

// NewExpiryError returns the reason why the key is rejected from k.ExpiresAt on.
func (k *Key) NewExpiryError() error {
	return apierror.Errorf(apierror.Unauthorized, "the API key expired at %s", k.ExpiresAt.Format(time.RFC3339))
}

// Activate makes a key usable, or suspended if suspension is not nil. id is "" for the built-in key.
func (k *Key) Activate(id string, suspension error) {
	k.ID = id
	k.state = &keyState{}
	k.state.watches.init()
	k.state.validity = k.state.newValidity(context.Background(), suspension)
	k.validity = k.state.validity
	k.state.current.Store(k)
}

// Supersede makes k the current revision of the activated key previous. NotifyChanged must follow it.
func (k *Key) Supersede(previous *Key) {
	k.state = previous.state
	k.validity = k.state.validity
	k.state.current.Store(k)
}

// BindSecret returns a copy of k for requests that present the secret with hash. It shares the Context of earlier,
// the result for an earlier revision. If that is nil, it has a new one, which is suspended unless suspension is nil.
func (k *Key) BindSecret(hash Hash, earlier *Key, suspension error) *Key {
	bound := *k
	bound.Hash = hash
	if earlier == nil {
		bound.validity = k.state.newValidity(k.Lifetime(), suspension)
	} else {
		bound.validity = earlier.validity
	}
	return &bound
}

// SetSuspension suspends the Context of k with cause, or with nil ends its suspension.
func (k *Key) SetSuspension(cause error) {
	k.state.setSuspension(k.validity, cause)
	k.NotifyChanged()
}

// Revoke is RevokeWithCause for a key that has been deleted.
func (k *Key) Revoke() { k.RevokeWithCause(ErrKeyRevoked) }

// RevokeWithCause permanently cancels the Context of a key that is bound to a secret, and all contexts of any other.
func (k *Key) RevokeWithCause(cause error) {
	k.validity.revoke(cause)
	k.NotifyChanged()
}

// NotifyChanged makes every Watch of the key evaluate its access again.
func (k *Key) NotifyChanged() { k.state.watches.notifyAll() }

// CheckRevoked returns the cause of the end of Context, or nil.
func (k *Key) CheckRevoked() error { return context.Cause(k.Context()) }
