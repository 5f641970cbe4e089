package client

import (
	"context"
	"math"
	"net/http"
	"time"
)

// Role is what a key may do.
type Role string

// The roles.
const (
	Admin  Role = "admin"  // everything, on every device
	Caller Role = "caller" // calls and reads, within its scope
	Viewer Role = "viewer" // reads within its scope, but sees no params or replies

	Provisioner Role = "provisioner" // creates devices within its scope, and does nothing else
)

// Key is an API key, without its secret.
type Key struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// In a scope, * matches any text. A nil scope allows everything, and an empty one nothing.
	Devices     []string `json:"devices,omitzero"`
	Methods     []string `json:"methods,omitzero"`
	Rate        float64  `json:"rate,omitzero"` // calls a second
	MaxInFlight int      `json:"maxInFlight,omitzero"`
	// Labels narrows Devices to those that have all of these labels. It is nil, or has at least one.
	Labels map[string]string `json:"labels,omitzero"`
	// ExpiresAt revokes the key as a deletion does. The zero time is never.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// SAS makes the key a shared access policy too, for Azure's service SDKs. See CreateKeyCredentials.
	SAS bool `json:"sas,omitzero"`
	// GraceEndsAt is set by the gateway while a secret that RotateKey has replaced still works.
	GraceEndsAt time.Time `json:"graceEndsAt,omitzero"`
}

// KeyCredentials are the secrets of a new or rotated key, which are never shown again.
type KeyCredentials struct {
	Secret           string `json:"key"`
	ConnectionString string `json:"connectionString,omitzero"` // only for a key with SAS
}

// CreateKey returns the new key's secret, which is never shown again.
func (c *Client) CreateKey(ctx context.Context, key Key) (secret string, err error) {
	return extractSecret(c.CreateKeyCredentials(ctx, key))
}

// CreateKeyCredentials is CreateKey, and also returns the connection string of a key with SAS.
func (c *Client) CreateKeyCredentials(ctx context.Context, key Key) (*KeyCredentials, error) {
	if err := checkRate(key.Rate); err != nil {
		return nil, err
	}
	key.GraceEndsAt = time.Time{} // key may come from Keys
	return doJSON[KeyCredentials](ctx, c, newJSONRequest(http.MethodPost, "/keys", key))
}

func extractSecret(credentials *KeyCredentials, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return credentials.Secret, nil
}

func checkRate(rate float64) error {
	if math.IsNaN(rate) || math.IsInf(rate, 0) {
		return newInvalidRequestError("rate must be a number")
	}
	return nil
}

// Keys lists the keys.
func (c *Client) Keys(ctx context.Context) ([]Key, error) {
	decoded, err := doJSON[struct{ Keys []Key }](ctx, c, newGetRequest("/keys", nil))
	if err != nil {
		return nil, err
	}
	return decoded.Keys, nil
}

// DeleteKey revokes a key. Its connections, streams and batches end at once, and its unsent commands are cancelled.
func (c *Client) DeleteKey(ctx context.Context, name string) error {
	return c.doDelete(ctx, buildPath("keys", name))
}

// KeyUsage counts the stored work that ends when a key is deleted.
type KeyUsage struct {
	Commands  int `json:"commands"`  // open persistent commands, which are cancelled
	Devices   int `json:"devices"`   // the targets of those commands
	Jobs      int `json:"jobs"`      // open jobs, which are cancelled
	Schedules int `json:"schedules"` // active schedules, which are paused
}

// KeyUsage returns what DeleteKey would end.
func (c *Client) KeyUsage(ctx context.Context, name string) (*KeyUsage, error) {
	return doJSON[KeyUsage](ctx, c, newGetRequest(buildPath("keys", name)+"/usage", nil))
}
