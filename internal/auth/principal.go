// Package auth decides what an API key may do and see: roles, scopes, redaction and revocation.
package auth

import (
	"context"

	"github.com/twoway/twoway/rpc"
)

// Principal is the originator of a request. Key is nil if the request is not authenticated.
type Principal struct {
	*Key
	Address string    // the client's, for the audit log
	User    *rpc.User // nil unless a token of the identity provider stands for Key
}

// NewStoredPrincipal returns the principal of an audit line about stored work. It has no rights.
func NewStoredPrincipal(keyName, subject string) Principal {
	return Principal{Key: &Key{Name: keyName}, User: rpc.NewStoredUser(subject)}
}

// CheckRevoked is Key.CheckRevoked, but also fails once the user's token has expired.
func (p Principal) CheckRevoked() error {
	if p.User.ExpiresWithin(0) {
		return rpc.ErrTokenExpired
	}
	return p.Key.CheckRevoked()
}

// WithTokenExpiry returns a context that ends with ctx, or with rpc.ErrTokenExpired when the user's token expires.
func (p Principal) WithTokenExpiry(ctx context.Context) (context.Context, context.CancelFunc) {
	if !p.User.HasExpiry() {
		return ctx, func() {}
	}
	return context.WithDeadlineCause(ctx, p.User.ExpiresAt, rpc.ErrTokenExpired)
}
