package client

import (
	"context"
	"encoding/json"
)

// Status is the work on a node or, with Nodes, on a whole cluster.
type Status struct {
	InFlight      int             `json:"inFlight"`
	Waiting       int             `json:"waiting"`
	Pending       int             `json:"pending"`         // calls that wait for a reply or an acknowledgement
	Queued        *int            `json:"queued,omitzero"` // open persistent commands; nil in Nodes, or if unknown
	Bytes         int64           `json:"bytes"`
	DevicesOnline int             `json:"devicesOnline"`
	Node          string          `json:"node"`
	Totals        json.RawMessage `json:"totals,omitzero"` // counters since the start, for a key that covers all devices
	Nodes         []Status        `json:"nodes,omitzero"`

	// KeepKeyedSeconds is records.keepKeyed: how long a repeat with an idempotency key is safe. It is zero in Nodes.
	KeepKeyedSeconds float64 `json:"keepKeyedSeconds,omitzero"`
}

// Status returns the work in flight.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	return doJSON[Status](ctx, c, newGetRequest("/status", nil))
}

// Ready returns nil if the gateway can serve calls, and otherwise an error with the reason.
func (c *Client) Ready(ctx context.Context) error {
	_, err := doJSON[struct{}](ctx, c, newGetRequest("/readyz", nil))
	return err
}
