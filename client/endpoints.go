package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"time"
)

// Endpoint holds the fields that webhooks and handlers share.
type Endpoint struct {
	Name        string    `json:"name"`
	ID          string    `json:"id"`  // a name that is used again gets a new one
	URL         string    `json:"url"` // with its user name and password masked
	CreatedAt   time.Time `json:"createdAt"`
	GraceEndsAt time.Time `json:"graceEndsAt,omitzero"` // set while a replaced secret still signs requests
	Secret      string    `json:"secret,omitzero"`      // verifies signatures; only a creation or rotation returns it
	SecretError string    `json:"secretError,omitzero"` // why the node cannot decrypt the secret, and sends nothing
}

// Webhook is an endpoint that receives events.
type Webhook struct {
	Endpoint
	Events      []string  `json:"events"`
	Devices     []string  `json:"devices,omitzero"` // nil is every device
	Backlog     int64     `json:"backlog"`          // events that are not delivered yet
	LastError   string    `json:"lastError,omitzero"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
}

// WebhookChange creates or updates a webhook. A zero field keeps the stored value, or the default.
type WebhookChange struct {
	URL     string   `json:"url,omitzero"`
	Events  []string `json:"events,omitzero"`  // any of call, job and presence; only call by default
	Devices []string `json:"devices,omitzero"` // patterns in which * matches any text; every device by default
}

// Handler is an endpoint that receives calls from devices.
type Handler struct {
	Endpoint
	Methods []string `json:"methods"`
	Timeout Duration `json:"timeout"`
}

// HandlerChange creates or updates a handler. A zero field keeps the stored value, or the default.
type HandlerChange struct {
	URL     string   `json:"url,omitzero"`
	Methods []string `json:"methods,omitzero"` // patterns in which * matches any text
	Timeout Duration `json:"timeout,omitzero"` // 5 s by default
}

// TestCall is the call that TestHandler simulates. Every field is optional.
type TestCall struct {
	Device string          `json:"device,omitzero"`
	Method string          `json:"method,omitzero"`
	Params json.RawMessage `json:"params,omitempty"`
}

// TestResult is the result of a test request to an endpoint.
type TestResult struct {
	OK       bool     `json:"ok"`              // the endpoint responded with 2xx
	Status   int      `json:"status,omitzero"` // 0 if it did not respond
	Body     string   `json:"body,omitzero"`   // of a handler's 2xx response
	Error    string   `json:"error,omitzero"`
	Duration Duration `json:"duration"`
}

// CreateWebhook returns the new webhook with its Secret, which is never shown again.
func (c *Client) CreateWebhook(ctx context.Context, name string, fields WebhookChange) (*Webhook, error) {
	return doJSON[Webhook](ctx, c, newJSONRequest(http.MethodPost, "/webhooks", struct {
		Name string `json:"name"`
		WebhookChange
	}{name, fields}))
}

// Webhooks lists the webhooks in order of name.
func (c *Client) Webhooks(ctx context.Context) iter.Seq2[*Webhook, error] {
	return iteratePages[*Webhook](ctx, c, "/webhooks", newEmptyQuery, 0)
}

// Webhook returns one webhook.
func (c *Client) Webhook(ctx context.Context, name string) (*Webhook, error) {
	return doJSON[Webhook](ctx, c, newGetRequest(buildPath("webhooks", name), nil))
}

// UpdateWebhook changes a webhook, which keeps its secret.
func (c *Client) UpdateWebhook(ctx context.Context, name string, change WebhookChange) (*Webhook, error) {
	return doJSON[Webhook](ctx, c, newJSONRequest(http.MethodPatch, buildPath("webhooks", name), change))
}

// RotateWebhook returns a webhook with a new Secret, which is never shown again. For at most grace, each request is
// also signed with the earlier secrets.
func (c *Client) RotateWebhook(ctx context.Context, name string, grace time.Duration) (*Webhook, error) {
	return doJSON[Webhook](ctx, c, newRotationRequest("webhooks", name, grace))
}

// DeleteWebhook deletes a webhook.
func (c *Client) DeleteWebhook(ctx context.Context, name string) error {
	return c.doDelete(ctx, buildPath("webhooks", name))
}

// TestWebhook makes the gateway post an event of the type test. A failure of that request is in the result.
func (c *Client) TestWebhook(ctx context.Context, name string) (*TestResult, error) {
	return doJSON[TestResult](ctx, c, request{method: http.MethodPost, path: buildPath("webhooks", name) + "/test"})
}

// CreateHandler returns the new handler with its Secret, which is never shown again.
func (c *Client) CreateHandler(ctx context.Context, name string, fields HandlerChange) (*Handler, error) {
	return doJSON[Handler](ctx, c, newJSONRequest(http.MethodPost, "/handlers", struct {
		Name string `json:"name"`
		HandlerChange
	}{name, fields}))
}

// Handlers lists the handlers in order of name.
func (c *Client) Handlers(ctx context.Context) iter.Seq2[*Handler, error] {
	return iteratePages[*Handler](ctx, c, "/handlers", newEmptyQuery, 0)
}

// Handler returns one handler.
func (c *Client) Handler(ctx context.Context, name string) (*Handler, error) {
	return doJSON[Handler](ctx, c, newGetRequest(buildPath("handlers", name), nil))
}

// UpdateHandler changes a handler, which keeps its secret.
func (c *Client) UpdateHandler(ctx context.Context, name string, change HandlerChange) (*Handler, error) {
	return doJSON[Handler](ctx, c, newJSONRequest(http.MethodPatch, buildPath("handlers", name), change))
}

// RotateHandler returns a handler with a new Secret, which is never shown again. For at most grace, each request is
// also signed with the earlier secrets.
func (c *Client) RotateHandler(ctx context.Context, name string, grace time.Duration) (*Handler, error) {
	return doJSON[Handler](ctx, c, newRotationRequest("handlers", name, grace))
}

// DeleteHandler deletes a handler.
func (c *Client) DeleteHandler(ctx context.Context, name string) error {
	return c.doDelete(ctx, buildPath("handlers", name))
}

// TestHandler makes the gateway post call, marked as a test. A failure of that request is in the result.
func (c *Client) TestHandler(ctx context.Context, name string, call TestCall) (*TestResult, error) {
	if len(call.Params) > 0 && !json.Valid(call.Params) {
		return nil, newInvalidRequestError("params is not JSON")
	}
	return doJSON[TestResult](ctx, c, newJSONRequest(http.MethodPost, buildPath("handlers", name)+"/test", call))
}
