package e2e

import (
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/transport"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"
	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/httpapi"
	"github.com/twoway/twoway/httpapi/azure"
	"github.com/twoway/twoway/httpapi/thingsboard"
	"github.com/twoway/twoway/internal/jobs"
	"github.com/twoway/twoway/internal/record"
)

func TestOpenAPIIsValidAndNeedsNoKey(t *testing.T) {
	t.Parallel()
	served := startGateway(t, "").withAPIKey("").get("/openapi.json").assertStatus(http.StatusOK, "openapi", "3.1.0").body
	if !jsontext.Value(served).IsValid() {
		t.Error("/openapi.json is not valid JSON, or a YAML merge has duplicated a member name")
	}
	if err := must(openapi3.NewLoader().LoadFromData([]byte(served))).Validate(t.Context()); err != nil {
		t.Error(err)
	}
}

func listRoutes(router chi.Routes) (routes []string) {
	_ = chi.Walk(router, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		routes = append(routes, method+" "+path)
		return nil
	})
	slices.Sort(routes)
	return routes
}

func TestOpenAPIListsEveryRoute(t *testing.T) {
	t.Parallel()
	router := (&httpapi.API{}).Routes()
	(&thingsboard.API{}).AddRoutes(router)
	(&azure.API{}).AddRoutes(router)
	served := listRoutes(router)
	documented := listRoutes(loadSpecification().router)
	if !slices.Equal(served, documented) {
		t.Errorf("served:\n%q\ndocumented:\n%q", served, documented)
	}
}

func TestOpenAPIListsEveryEnumValue(t *testing.T) {
	t.Parallel()
	for schema, expected := range map[string]string{
		"Code":          fmt.Sprint(apierror.Codes),
		"State":         fmt.Sprint(record.States),
		"JobState":      fmt.Sprint(jobs.States),
		"TargetState":   fmt.Sprint(jobs.TargetStates),
		"DeviceProblem": fmt.Sprint(transport.Problems),
	} {
		if actual := fmt.Sprint(loadSpecification().Components.Schemas[schema].Value.Enum); actual != expected {
			t.Errorf("%s is %s, expected %s", schema, actual, expected)
		}
	}
}

// A generator such as openapi-typescript maps an object without declared members to a type that allows none, and an
// array to a value that its client parses as one JSON document.
func TestOpenAPIGeneratesUsableTypes(t *testing.T) {
	t.Parallel()
	document := gjson.ParseBytes(must(httpapi.OpenAPI()))
	for path, expected := range map[string]string{
		"components.schemas.Call.properties.params.@keys":                     `["description"]`,
		"components.schemas.Record.properties.reply.@keys":                    `["description"]`,
		"paths./batch.post.responses.200.content.application/x-ndjson.schema": `{"type":"string"}`,
	} {
		if actual := document.Get(path + "|@ugly").Raw; actual != expected {
			t.Errorf("%s is %s, expected %s", path, actual, expected)
		}
	}
	var checkObjects func(path string, node gjson.Result)
	checkObjects = func(path string, node gjson.Result) {
		isObject := slices.ContainsFunc(node.Get("type").Array(), func(name gjson.Result) bool {
			return name.Str == "object"
		})
		if isObject && !node.Get("properties").Exists() && !node.Get("additionalProperties").Exists() {
			t.Errorf("%s is an object without properties or additionalProperties", path)
		}
		for name, child := range node.ForEach {
			if child.Type == gjson.JSON {
				checkObjects(path+"."+name.String(), child)
			}
		}
	}
	checkObjects("openapi", document)
}

func TestResponseValidationRejectsUndocumentedResponses(t *testing.T) {
	t.Parallel()
	const (
		page = `{"devices":[{"id":"a","profile":"native","labels":{},"uuid":"",` +
			`"online":false,"problem":"disconnected"}],"next":null}`
		record = `{"transactionId":"01a32c5e-8d42-7c1b-9a55-3f0c2b7e6d10","device":"a","method":"get","state":"succeeded",` +
			`"delivery":"acknowledged","key":"admin","createdAt":"2027-01-05T20:11:02Z","reply":null}`
		summary = `{"summary":{"total":0,"succeeded":0,"failed":0,"skipped":0}}` + "\n"
	)
	for _, c := range []struct {
		request           string
		status            int
		contentType, body string
		isValid           bool
	}{
		{"GET /devices?q=a", 200, "application/json", page, true},
		{"GET /devices?colour=red", 200, "application/json", page, false},
		{"GET /devices", 201, "application/json", page, false},
		{"GET /devices", 200, "text/html", page, false},
		{"GET /devices", 200, "application/json", strings.Replace(page, `"id"`, `"colour":"red","id"`, 1), false},
		{"GET /devices", 200, "application/json", strings.Replace(page, `"id":"a",`, "", 1), false},
		{"GET /devices", 200, "application/json", strings.Replace(page, "disconnected", "asleep", 1), false},
		{"POST /batch", 200, "application/x-ndjson", summary, true},
		{"POST /batch", 200, "application/x-ndjson", `{"index":0,"device":"a","colour":"red"}` + "\n" + summary, false},
		{"POST /batch", 200, "application/x-ndjson", `{"index":0,"device":"a","reply":null}` + "\n" + summary, true},
		{"GET /calls/a", 200, "application/json", record, true},
		{"POST /oneway/a", 202, "application/json", record, false}, // lacks X-Transaction-Id
	} {
		method, target, _ := strings.Cut(c.request, " ")
		response := &http.Response{
			Request:    httptest.NewRequestWithContext(t.Context(), method, target, nil),
			StatusCode: c.status,
			Header:     http.Header{"Content-Type": {c.contentType}},
		}
		err := validateResponse(loadSpecification().findRoute(response.Request), response, c.body)
		if (err == nil) != c.isValid {
			t.Errorf("validateResponse returned %v for %+v", err, c)
		}
	}
}
