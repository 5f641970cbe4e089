package client

import (
	"context"
	"net/http"
	"reflect"
	"time"
)

// KeyChange edits a key. A nil field keeps the stored value, and a pointer to the zero value removes that scope, limit
// or expiry. So a pointer to a nil scope allows everything, and one to an empty scope nothing.
type KeyChange struct {
	Role        *Role
	Devices     *[]string
	Labels      *map[string]string // replaces all of them
	Methods     *[]string
	Rate        *float64
	MaxInFlight *int
	ExpiresAt   *time.Time
}

// UpdateKey edits a key, whose secret stays the same. Calls, persistent commands and job targets that it no longer
// allows are not sent.
func (c *Client) UpdateKey(ctx context.Context, name string, change KeyChange) (*Key, error) {
	if change.Rate != nil {
		if err := checkRate(*change.Rate); err != nil {
			return nil, err
		}
	}
	body := map[string]any{}
	setMember(body, "role", change.Role)
	setMember(body, "devices", change.Devices)
	setMember(body, "labels", change.Labels)
	setMember(body, "methods", change.Methods)
	setMember(body, "rate", change.Rate)
	setMember(body, "maxInFlight", change.MaxInFlight)
	setMember(body, "expiresAt", change.ExpiresAt)
	return doJSON[Key](ctx, c, newJSONRequest(http.MethodPatch, buildPath("keys", name), body))
}

// setMember omits a nil value, and writes null for a pointer to the zero value.
func setMember[T any](body map[string]any, name string, value *T) {
	switch {
	case value == nil:
	case reflect.ValueOf(*value).IsZero():
		body[name] = nil
	default:
		body[name] = *value
	}
}

// RotateKey gives a key a new secret, which is never shown again. Its earlier secrets work for at most grace, and share
// its limits, idempotency keys, commands, jobs and schedules.
func (c *Client) RotateKey(ctx context.Context, name string, grace time.Duration) (secret string, err error) {
	return extractSecret(c.RotateKeyCredentials(ctx, name, grace))
}

// RotateKeyCredentials is RotateKey, and also returns the new connection string of a key with SAS.
func (c *Client) RotateKeyCredentials(ctx context.Context, name string, grace time.Duration) (*KeyCredentials, error) {
	return doJSON[KeyCredentials](ctx, c, newRotationRequest("keys", name, grace))
}
