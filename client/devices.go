package client

import (
	"bytes"
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Device is a registered device.
type Device struct {
	ID          string            `json:"id"`
	Name        string            `json:"name,omitzero"`
	Profile     string            `json:"profile"`
	Topic       string            `json:"topic,omitzero"`
	Labels      map[string]string `json:"labels"`
	MaxInFlight int               `json:"maxInFlight,omitzero"`
	Gateway     bool              `json:"gateway,omitzero"`
	Via         string            `json:"via,omitzero"`
	UUID        string            `json:"uuid"`
	Username    string            `json:"username,omitzero"`
	ClientID    string            `json:"clientId,omitzero"`
	Disabled    bool              `json:"disabled,omitzero"` // it cannot log in
	SASKeyCount int               `json:"sasKeyCount,omitzero"`

	Online bool `json:"online"`
	// Problem is the reason why the device is offline: never_connected, disconnected, not_subscribed or unavailable.
	Problem string `json:"problem,omitzero"`
	// LastSeenAt is the device's last sign of life, or zero if there has been none.
	LastSeenAt time.Time `json:"lastSeenAt,omitzero"`
}

// Diagnosis is a device with the details of its connection.
type Diagnosis struct {
	Device
	Detail               string         `json:"detail,omitzero"`   // a description of Problem
	Token                string         `json:"token,omitzero"`    // only if an update had to generate one
	Presence             string         `json:"presence,omitzero"` // on an external broker: online, offline or unknown
	ConnectedSince       time.Time      `json:"connectedSince,omitzero"`
	Address              string         `json:"address,omitzero"`
	Protocol             string         `json:"protocol,omitzero"`
	Subscriptions        []Subscription `json:"subscriptions"`
	RefusedSubscriptions []Note         `json:"refusedSubscriptions"`
	LastPacketAt         time.Time      `json:"lastPacketAt,omitzero"`
	LastDisconnect       Note           `json:"lastDisconnect,omitzero"`
	LastFailedLogin      Note           `json:"lastFailedLogin,omitzero"` // of an offline device
	RefusedPublishes     []Note         `json:"refusedPublishes"`
	UnmatchedReplies     []Note         `json:"unmatchedReplies"`
	Unsupported          []Note         `json:"unsupported"`
	InFlight             int            `json:"inFlight"`
	Limit                int            `json:"limit,omitzero"` // on InFlight; 0 while the device has no calls
	Waiting              int            `json:"waiting"`
	Queued               *int           `json:"queued,omitzero"`      // open persistent commands; nil if unknown
	GraceEndsAt          time.Time      `json:"graceEndsAt,omitzero"` // until when a replaced token still works
	Revision             string         `json:"revision,omitzero"`    // for DeviceChange.Revision; admin keys only
}

// Subscription is a filter that a device was granted.
type Subscription struct {
	Filter string `json:"filter"`
	QoS    int    `json:"qos"`
}

// Note is a diagnostic event of a device, such as a rejected subscription.
type Note struct {
	At     time.Time `json:"at"` // of the latest occurrence
	Topic  string    `json:"topic,omitzero"`
	Reason string    `json:"reason"`
	Count  int       `json:"count,omitzero"`
}

// DeviceChange creates or updates a device. A nil field keeps the stored value, and a pointer to the zero value clears
// it.
type DeviceChange struct {
	ID          string             `json:"id"`
	Token       string             `json:"token,omitzero"` // if empty, a new device gets a generated one
	Name        *string            `json:"name,omitzero"`
	Profile     *string            `json:"profile,omitzero"`
	Topic       *string            `json:"topic,omitzero"`
	Labels      map[string]*string `json:"labels,omitempty"` // nil removes a label; those not named stay
	MaxInFlight *int               `json:"maxInFlight,omitzero"`
	Gateway     *bool              `json:"gateway,omitzero"`
	Via         *string            `json:"via,omitzero"`
	UUID        *string            `json:"uuid,omitzero"`
	Username    *string            `json:"username,omitzero"`
	ClientID    *string            `json:"clientId,omitzero"`
	Disabled    *bool              `json:"disabled,omitzero"`
	// SASKeys are one or two keys in base64, which sign an Azure device's tokens. They cannot be read back.
	SASKeys *[]string `json:"sasKeys,omitzero"`
	// Revision, unless it is empty, makes UpdateDevice fail with PreconditionFailed if the device has another.
	Revision string `json:"-"`
}

// DeviceFilter selects devices. The zero value selects all.
type DeviceFilter struct {
	Labels   map[string]string
	Online   *bool
	Problem  string // as in a listed Device
	Search   string // in the id or the name
	PageSize int    // how many to fetch at a time; 100 if zero
}

func (f DeviceFilter) buildQuery() url.Values {
	query := buildQuery(map[string]string{"problem": f.Problem, "q": f.Search})
	for name, value := range f.Labels {
		query.Add("label", name+":"+value)
	}
	if f.Online != nil {
		query.Set("online", strconv.FormatBool(*f.Online))
	}
	return query
}

// Devices lists devices in order of id.
func (c *Client) Devices(ctx context.Context, filter DeviceFilter) iter.Seq2[*Device, error] {
	return iteratePages[*Device](ctx, c, "/devices", filter.buildQuery, filter.PageSize)
}

// Device returns one device with its diagnosis.
func (c *Client) Device(ctx context.Context, id string) (*Diagnosis, error) {
	return doJSON[Diagnosis](ctx, c, newGetRequest(buildPath("devices", id), nil))
}

// ExportDevices returns CSV that imports back unchanged. It holds no tokens.
func (c *Client) ExportDevices(ctx context.Context, filter DeviceFilter) ([]byte, error) {
	var file bytes.Buffer
	if err := c.exportCSV(ctx, "/devices", filter.buildQuery(), &file); err != nil {
		return nil, err
	}
	return file.Bytes(), nil
}

// UpdateDevice changes a device that exists.
func (c *Client) UpdateDevice(ctx context.Context, change DeviceChange) (*Diagnosis, error) {
	r := newJSONRequest(http.MethodPatch, buildPath("devices", change.ID), change)
	if change.Revision != "" {
		r.headers = map[string]string{"If-Match": `"` + change.Revision + `"`}
	}
	return doJSON[Diagnosis](ctx, c, r)
}

// NewToken replaces a device's token with a generated one, which is never shown again, and closes its connection.
func (c *Client) NewToken(ctx context.Context, id string) (string, error) {
	return c.RotateToken(ctx, id, 0)
}

// RotateToken is NewToken, but the device's earlier tokens and their connections remain for at most grace.
func (c *Client) RotateToken(ctx context.Context, id string, grace time.Duration) (string, error) {
	decoded, err := doJSON[struct{ Token string }](ctx, c,
		newJSONRequest(http.MethodPost, buildPath("devices", id)+"/token", rotation{Duration(grace)}))
	if err != nil {
		return "", err
	}
	return decoded.Token, nil
}

// DeleteDevice deletes a device, closes its connection, and fails its persistent commands.
func (c *Client) DeleteDevice(ctx context.Context, id string) error {
	return c.doDelete(ctx, buildPath("devices", id))
}
