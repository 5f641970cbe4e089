package httpapi

import (
	"iter"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

const (
	tokenSeedHeader    = "X-Token-Seed"
	maxTokenSeedLength = 256
)

// importOptions are the query parameters and headers of POST /devices.
type importOptions struct {
	isDryRun, isCreateOnly bool
	tokenSeed              string
}

func (rc *requestContext) parseImportOptions() (options importOptions, err error) {
	options.isDryRun, err = rc.parseBoolParam("dryRun")
	if err != nil {
		return options, err
	}
	options.tokenSeed = rc.Request.Header.Get(tokenSeedHeader)
	hasSeed := len(rc.Request.Header.Values(tokenSeedHeader)) > 0
	if length := len(options.tokenSeed); hasSeed && (length < registry.MinTokenSeedLength || length > maxTokenSeedLength) {
		return options, apierror.Invalidf("the header %s must be a random secret of %d to %d characters",
			tokenSeedHeader, registry.MinTokenSeedLength, maxTokenSeedLength)
	}
	options.isCreateOnly, err = rc.parseBoolParam("createOnly")
	return options, err
}

func (o importOptions) applyTo(
	changes iter.Seq2[registry.DeviceChange, error],
) iter.Seq2[registry.DeviceChange, error] {
	return func(yield func(registry.DeviceChange, error) bool) {
		for change, err := range changes {
			change.IsCreateOnly = o.isCreateOnly
			change.TokenSeed = o.tokenSeed
			if !yield(change, err) {
				return
			}
		}
	}
}

type importResultJSON struct {
	Created        int               `json:"created"`
	Updated        int               `json:"updated"`
	Unchanged      int               `json:"unchanged"`
	ReplacedTokens int               `json:"replacedTokens"`
	Tokens         map[string]string `json:"tokens"`
	IDColumn       string            `json:"idColumn,omitempty"`
	IgnoredColumns []string          `json:"ignoredColumns"`
	Warnings       []string          `json:"warnings,omitempty"`
	*ImportPreviewJSON
}

// ImportPreviewJSON holds the fields that only the result of a dry run has.
type ImportPreviewJSON struct {
	DryRun           bool                   `json:"dryRun"`
	GeneratedTokens  int                    `json:"generatedTokens"`
	ReplacedTokenIDs []string               `json:"replacedTokenIds"`
	Sample           []registry.SavedDevice `json:"sample"`
}

func newImportResultJSON(saved *registry.SaveResult, file *deviceFile, isDryRun bool) *importResultJSON {
	result := &importResultJSON{
		Created: saved.Created, Updated: saved.Updated, Unchanged: saved.Unchanged, ReplacedTokens: saved.ReplacedTokens,
		Tokens: saved.Tokens, IDColumn: file.idColumn, IgnoredColumns: file.ignoredColumns, Warnings: file.warnings,
	}
	if isDryRun {
		result.ImportPreviewJSON = &ImportPreviewJSON{
			DryRun: true, GeneratedTokens: saved.GeneratedTokens, ReplacedTokenIDs: saved.ReplacedTokenIDs,
			Sample: saved.Sample,
		}
	}
	return result
}
