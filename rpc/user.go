package rpc

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// ErrTokenExpired ends the requests of a User whose token has expired.
var ErrTokenExpired = apierror.Errorf(apierror.Unauthorized, "the token has expired; sign in again, or get a new one")

// User is the user of an identity provider who acts with an API key's rights. It is immutable. A nil *User stands for
// the API key itself, and its methods accept that.
type User struct {
	Subject   string
	ExpiresAt time.Time // of the token; zero for stored work, which outlives it
}

// NewStoredUser returns the User of a persistent command, job or schedule, or nil if subject is "".
func NewStoredUser(subject string) *User {
	if subject == "" {
		return nil
	}
	return &User{Subject: subject}
}

// GetSubject returns Subject, or "".
func (u *User) GetSubject() string {
	if u == nil {
		return ""
	}
	return u.Subject
}

// HasExpiry reports whether ExpiresAt is set.
func (u *User) HasExpiry() bool { return u != nil && !u.ExpiresAt.IsZero() }

// ExpiresWithin reports whether the user's token expires within duration from now, or has expired.
func (u *User) ExpiresWithin(duration time.Duration) bool {
	return u.HasExpiry() && time.Until(u.ExpiresAt) <= duration
}

// FormatIdempotencyScope returns the scope within which an idempotency key is unique: subject if that is set, and
// otherwise apiKey, which is the name or id of an API key and has no slash. A subject's scope does not depend on the
// API key, so a retry is recognized after the subject's groups have changed. The store's indexes compute the same text.
func FormatIdempotencyScope(apiKey, subject string) string {
	if subject == "" {
		return apiKey
	}
	return "/" + subject
}

// IdempotencyScope is FormatIdempotencyScope for the request's API key and user.
func (r *Request) IdempotencyScope() string {
	return FormatIdempotencyScope(r.Key.Name, r.User.GetSubject())
}
