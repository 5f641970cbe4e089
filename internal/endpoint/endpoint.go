// Package endpoint holds the HTTP endpoints that the gateway posts to, webhooks and handlers, and sends signed requests
// to them.
package endpoint

import (
	"context"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/auth"
)

// Kind is what an endpoint receives. Each kind has its own names.
type Kind string

// The kinds of endpoint.
const (
	Webhook Kind = "webhook" // receives events
	Handler Kind = "handler" // receives calls from devices
)

// The event types that a webhook can subscribe to.
const (
	EventCall     = "call"
	EventJob      = "job"
	EventPresence = "presence"
)

// Settings limit the endpoints.
type Settings struct {
	MaxWebhooks int           `json:"maxWebhooks"`
	MaxHandlers int           `json:"maxHandlers"`
	MaxSize     int           `json:"maxSize" unit:"bytes" min:"1"` // of one endpoint's URL and patterns
	MaxTimeout  time.Duration `json:"maxTimeout" min:"1"`           // of a handler
}

// DefaultSettings returns the default limits.
func DefaultSettings() Settings {
	return Settings{MaxWebhooks: 100, MaxHandlers: 100, MaxSize: 16 << 10, MaxTimeout: time.Minute}
}

// Endpoint is a webhook or a handler. The Registry never modifies one that it has returned: a change replaces it with
// another that has the same ID.
type Endpoint struct {
	ID        string // random, so a name that is used again has a new one
	Kind      Kind
	Name      string
	URL       string // with its credentials masked; its path or query may still hold a token, so do not log it
	CreatedAt time.Time

	// Of a webhook.
	Events        []string
	Devices       auth.Scope
	StartPosition int64 // from Deliveries.GetStartPosition

	// Of a handler.
	Methods auth.Scope
	Timeout time.Duration

	// SecretErr is why this node cannot decrypt the signing secret, or nil. Sender.Post returns it and sends nothing.
	SecretErr error

	ciphertext string
	target     *target // nil if SecretErr is set
}

// Subscribes reports whether a webhook receives the events of eventType about device, which is empty for an event that
// concerns no single device.
func (e *Endpoint) Subscribes(eventType, device string) bool {
	return slices.Contains(e.Events, eventType) && (device == "" || e.Devices.Allows(device))
}

// Change lists the fields to set in an endpoint. A nil field is unchanged, and a zero value selects the default.
type Change struct {
	URL     *string
	Events  *[]string
	Devices *[]string
	Methods *[]string
	Timeout *time.Duration
}

// Deliveries is what the administration of webhooks needs from their delivery.
type Deliveries interface {
	// GetStartPosition returns the position after which a new webhook receives events. It is called before the webhook
	// is stored, outside any transaction, so the position precedes every event that follows the creation.
	GetStartPosition(ctx context.Context) (int64, error)
	GetStatus(ctx context.Context, webhook *Endpoint) (DeliveryStatus, error)
}

// DeliveryStatus is the state of a webhook's delivery.
type DeliveryStatus struct {
	Backlog     int64     // events that are not delivered yet
	LastError   string    // empty if there is none
	LastErrorAt time.Time // zero if there is none
}
