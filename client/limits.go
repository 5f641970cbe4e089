package client

import (
	"context"
	"net/http"
)

// Limits bound the work in flight. docs/api.md describes each.
type Limits struct {
	Device      int      `json:"device"`
	DeviceQueue int      `json:"deviceQueue"`
	Global      int      `json:"global"`
	OneWay      int      `json:"oneway"`
	GlobalQueue int      `json:"globalQueue"`
	Bytes       int64    `json:"bytes"`
	DeviceRate  float64  `json:"deviceRate"`
	Overrides   []string `json:"overrides"` // the names of those that were set while running
}

// Limits returns the limits in force.
func (c *Client) Limits(ctx context.Context) (*Limits, error) {
	return doJSON[Limits](ctx, c, newGetRequest("/limits", nil))
}

// SetLimits overrides limits, with names and values as in the config, such as "device": "1" or "bytes": "64MiB".
// Overrides persist across restarts.
func (c *Client) SetLimits(ctx context.Context, values map[string]string) (*Limits, error) {
	return doJSON[Limits](ctx, c, newJSONRequest(http.MethodPatch, "/limits", values))
}

// ClearLimits returns the named limits to their configured values.
func (c *Client) ClearLimits(ctx context.Context, names ...string) (*Limits, error) {
	nulls := map[string]*string{}
	for _, name := range names {
		nulls[name] = nil
	}
	return doJSON[Limits](ctx, c, newJSONRequest(http.MethodPatch, "/limits", nulls))
}
