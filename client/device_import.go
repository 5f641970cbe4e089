package client

import (
	"context"
	"io"
	"net/http"
)

// SavedDevice is a device as an import would leave it.
type SavedDevice struct {
	ID            string            `json:"id"`
	Action        string            `json:"action"`        // created, updated or unchanged
	ChangedFields []string          `json:"changedFields"` // of an updated device
	Name          string            `json:"name,omitzero"`
	Profile       string            `json:"profile"`
	Labels        map[string]string `json:"labels"`
}

// ImportOptions are the options of ImportDevicesWithOptions.
type ImportOptions struct {
	DryRun bool
	// CreateOnly rejects the import if one of its devices exists.
	CreateOnly bool
	// TokenSeed is a random secret, such as the result of crypto/rand.Text, that determines the generated tokens. A repeat
	// of the import with the same seed returns them again, so a lost response loses none.
	TokenSeed string
}

// ImportDevicesWithOptions is ImportDevices with all options.
func (c *Client) ImportDevicesWithOptions(
	ctx context.Context, file io.Reader, format Format, options ImportOptions,
) (*Saved, error) {
	query := buildDryRunQuery(options.DryRun)
	if options.CreateOnly {
		query.Set("createOnly", "true")
	}
	return doJSON[Saved](ctx, c, request{
		method: http.MethodPost, path: "/devices", query: query, body: file, contentType: string(format),
		headers: map[string]string{"X-Token-Seed": options.TokenSeed},
	})
}

// Saved is the result of saving or importing devices.
type Saved struct {
	Created        int               `json:"created"`
	Updated        int               `json:"updated"`
	Unchanged      int               `json:"unchanged"`
	ReplacedTokens int               `json:"replacedTokens"`    // existing devices whose token or SAS key is replaced
	Tokens         map[string]string `json:"tokens"`            // those that were generated, by id; shown only once
	IDColumn       string            `json:"idColumn,omitzero"` // the header of the CSV column that holds the ids
	IgnoredColumns []string          `json:"ignoredColumns"`
	Warnings       []string          `json:"warnings,omitempty"` // what was not imported of an Azure IoT Hub's export
	DryRun         bool              `json:"dryRun,omitzero"`

	// Only a dry run sets these.
	GeneratedTokens  int           `json:"generatedTokens,omitzero"`
	ReplacedTokenIDs []string      `json:"replacedTokenIds,omitzero"` // the first 100
	Sample           []SavedDevice `json:"sample,omitzero"`           // the first five devices of each action
}

// SaveDevices creates or updates devices atomically. With dryRun, it only validates changes.
func (c *Client) SaveDevices(ctx context.Context, changes []DeviceChange, dryRun bool) (*Saved, error) {
	r := newJSONRequest(http.MethodPost, "/devices", changes)
	r.query = buildDryRunQuery(dryRun)
	return doJSON[Saved](ctx, c, r)
}

// Format is the media type of a device file.
type Format string

// The formats.
const (
	CSV  Format = "text/csv"
	JSON Format = "application/json"
)

// ImportDevices is SaveDevices for a file.
func (c *Client) ImportDevices(ctx context.Context, file io.Reader, format Format, dryRun bool) (*Saved, error) {
	return c.ImportDevicesWithOptions(ctx, file, format, ImportOptions{DryRun: dryRun})
}
