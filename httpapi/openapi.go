package httpapi

import (
	_ "embed"
	"net/http"
	"sync"

	"github.com/goccy/go-yaml"

	"github.com/twoway/twoway/httpapi/httpio"
)

//go:embed openapi.yaml
var openAPISource []byte

// OpenAPI returns the API's description as JSON. Its source is YAML, whose anchors avoid repetition.
var OpenAPI = sync.OnceValues(func() ([]byte, error) { return yaml.YAMLToJSON(openAPISource) })

func handleGetOpenAPI(rc *requestContext) error {
	document, err := OpenAPI()
	if err == nil {
		rc.Write(http.StatusOK, httpio.ContentTypeJSON, document)
	}
	return err
}
