package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/go-chi/chi/v5"

	"github.com/twoway/twoway/httpapi"
)

// A specification is the OpenAPI document, with a router for its operations.
type specification struct {
	*openapi3.T
	router *chi.Mux
}

var loadSpecification = sync.OnceValue(func() *specification {
	s := &specification{must(openapi3.NewLoader().LoadFromData(must(httpapi.OpenAPI()))), chi.NewRouter()}
	for path, item := range s.Paths.Map() {
		for method := range item.Operations() {
			s.router.Method(method, path, http.NotFoundHandler())
		}
	}
	// The validator applies OpenAPI 3.0's rule that a schema without a type rejects null.
	_ = s.WalkSchemas(func(_ string, schema *openapi3.SchemaRef) error {
		if schema.Value.Type == nil {
			schema.Value.Type = &openapi3.Types{"object", "array", "string", "number", "boolean", "null"}
		}
		return nil
	})
	return s
})

func init() {
	openapi3filter.RegisterBodyDecoder("application/x-ndjson", decodeNDJSON)
	openapi3filter.RegisterBodyDecoder("text/event-stream", openapi3filter.PlainBodyDecoder)
}

// decodeNDJSON returns a batch's response as text, after validating each line as a BatchLine.
func decodeNDJSON(body io.Reader, _ http.Header, _ *openapi3.SchemaRef, _ openapi3filter.EncodingFn) (any, error) {
	text := string(must(io.ReadAll(body)))
	for line := range strings.Lines(text) {
		var value any
		err := json.Unmarshal([]byte(line), &value)
		if err == nil {
			err = loadSpecification().Components.Schemas["BatchLine"].Value.VisitJSON(value)
		}
		if err != nil {
			return nil, err
		}
	}
	return text, nil
}

// findRoute returns nil for a request that the document does not describe.
func (s *specification) findRoute(r *http.Request) *routers.Route {
	path := s.router.Find(chi.NewRouteContext(), r.Method, r.URL.EscapedPath())
	if path == "" {
		return nil
	}
	item := s.Paths.Value(path)
	return &routers.Route{Spec: s.T, Path: path, PathItem: item, Method: r.Method, Operation: item.GetOperation(r.Method)}
}

// compiledSchemas saves the compilation of a schema for each response, which takes longer than the gateway's work.
var compiledSchemas openapi3.JSONSchema2020Cache

// validateResponse returns an error if the response, or a query parameter of its request, is not documented.
func validateResponse(route *routers.Route, response *http.Response, body string) error {
	isThingsBoard := slices.Contains(route.Operation.Tags, "ThingsBoard")
	// ThingsBoard routes and those that need no API key ignore unknown parameters.
	isStrict := !isThingsBoard && route.Operation.Security == nil
	for name := range response.Request.URL.Query() {
		if isStrict && response.StatusCode < 300 && route.Operation.Parameters.GetByInAndName("query", name) == nil {
			return fmt.Errorf("the parameter %s is not documented", name)
		}
	}
	documented := route.Operation.Responses.Status(response.StatusCode)
	if documented != nil && len(documented.Value.Content) == 0 && body != "" {
		return errors.New("no body is documented")
	}
	return openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: response.Request, Route: route},
		Status:                 response.StatusCode, Header: response.Header, Body: io.NopCloser(strings.NewReader(body)),
		Options: &openapi3filter.Options{
			IncludeResponseStatus: true,
			// OpenAPI cannot mark a response body as optional, which it is on many ThingsBoard routes.
			ExcludeResponseBody:     isThingsBoard && body == "",
			SchemaValidationOptions: []openapi3.SchemaValidationOption{openapi3.WithJSONSchema2020Cache(&compiledSchemas)},
		},
	})
}

// A responseValidator validates a gateway's responses against the document, and reports the errors at cleanup.
type responseValidator struct {
	mu               sync.Mutex
	counts           map[responseKind]int
	validationErrors map[responseKind]error
}

// A responseKind groups the responses that load and polling repeat. Those of equal size rarely differ in their fields.
type responseKind struct {
	method, path string
	status, size int
}

const (
	maxChecksPerKind   = 3
	maxCheckedBodySize = 256 << 10
)

// newResponseValidator returns nil in a benchmark.
func newResponseValidator(t testing.TB) *responseValidator {
	if _, isBenchmark := t.(*testing.B); isBenchmark {
		return nil
	}
	c := &responseValidator{counts: map[responseKind]int{}, validationErrors: map[responseKind]error{}}
	t.Cleanup(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for kind, err := range c.validationErrors {
			t.Errorf("a %d from %s %s does not match openapi.yaml: %.1000v", kind.status, kind.method, kind.path, err)
		}
	})
	return c
}

func (c *responseValidator) add(response *http.Response, body string) {
	if c == nil || len(body) > maxCheckedBodySize {
		return
	}
	// The server rejects large headers, and plain HTTP on a TLS port, before any route is chosen.
	if response.StatusCode == http.StatusRequestHeaderFieldsTooLarge ||
		strings.HasPrefix(body, "Client sent an HTTP request") {
		return
	}
	route := loadSpecification().findRoute(response.Request)
	if route == nil {
		return // not an API route: TestOpenAPIListsEveryRoute checks that each of those is documented
	}
	kind := responseKind{route.Method, route.Path, response.StatusCode, len(body)}
	c.mu.Lock()
	c.counts[kind]++
	isOverLimit := c.counts[kind] > maxChecksPerKind
	c.mu.Unlock()
	if isOverLimit {
		return
	}
	if err := validateResponse(route, response, body); err != nil {
		kind.size = 0 // report each route and status once
		c.mu.Lock()
		defer c.mu.Unlock()
		c.validationErrors[kind] = fmt.Errorf("%.600w in %.300s", err, body)
	}
}
