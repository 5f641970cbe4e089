package httpapi

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

func newPrincipal(key auth.Key) auth.Principal {
	key.Name = "test"
	key.Activate("id", nil)
	return auth.Principal{Key: &key}
}

func getError[T any](_ T, err error) error { return err }

func assertAllForbidden(t *testing.T, errorsByOperation map[string]error) {
	t.Helper()
	for operation, err := range errorsByOperation {
		if err == nil || apierror.AsError(err).Code != apierror.Forbidden {
			t.Errorf("%s returned %v, expected %s", operation, err, apierror.Forbidden)
		}
	}
}

func TestServicesRequireAdminRole(t *testing.T) {
	api := newTestAPI(t)
	ctx := t.Context()
	change := registry.DeviceChange{ID: "a", Name: new("changed")}
	changes := func(yield func(registry.DeviceChange, error) bool) { yield(change, nil) }
	for _, role := range []auth.Role{auth.Caller, auth.Viewer} {
		principal := newPrincipal(auth.Key{Role: role})
		assertAllForbidden(t, map[string]error{
			"Import":      getError(api.Devices.Import(ctx, principal, changes, false)),
			"Update":      getError(api.Devices.Update(ctx, principal, change)),
			"Delete":      api.Devices.Delete(ctx, principal, "a"),
			"CreateKey":   getError(api.Admin.CreateKey(ctx, principal, auth.Key{Name: "new", Role: auth.Admin})),
			"ListKeys":    getError(api.Admin.ListKeys(principal)),
			"DeleteKey":   api.Admin.DeleteKey(ctx, principal, "admin"),
			"PatchLimits": api.Admin.PatchLimits(ctx, principal, map[string]*string{"device": new("1")}),
		})
	}
}

func TestServicesRejectCallsOutsideRoleOrScope(t *testing.T) {
	api := newTestAPI(t)
	for name, key := range map[string]auth.Key{
		"viewer":       {Role: auth.Viewer},
		"other device": {Role: auth.Caller, Devices: auth.Scope{"b"}},
		"other method": {Role: auth.Caller, Methods: auth.Scope{"read"}},
	} {
		t.Run(name, func(t *testing.T) {
			principal := newPrincipal(key)
			newInput := func() *calls.Input { return &calls.Input{Device: "a", Method: "unlock"} }
			var startResult record.CallResult
			api.Calls.Start(principal, &newInput().CallRequest, func(result record.CallResult) { startResult = result })
			assertAllForbidden(t, map[string]error{
				"Submit":    submitAndWait(api, principal, newInput()).Err,
				"Start":     startResult.Err,
				"Batch.Add": api.Batches.New(principal, batch.Options{}).Add(t.Context(), newInput(), nil),
			})
		})
	}
}

func TestServicesRejectReadsOutsideScope(t *testing.T) {
	api := newTestAPI(t)
	ctx := t.Context()
	principal := newPrincipal(auth.Key{Role: auth.Caller, Devices: auth.Scope{"b"}})
	_, listErr := api.Calls.ListPage(ctx, principal, record.Query{Device: "a"}, 1)
	_, _, diagnoseErr := api.Devices.Diagnose(principal, "a")
	assertAllForbidden(t, map[string]error{
		"List":              listErr,
		"Watch":             getError(api.Calls.Watch(ctx, principal, events.StreamOptions{Device: "a"})),
		"Get":               getError(api.Devices.Get(principal, "a")),
		"Diagnose":          diagnoseErr,
		"GetProblems":       getError(api.Devices.GetProblems(principal, []string{"b", "a"})),
		"ResolveID":         getError(api.Devices.ResolveID(ctx, principal, "a")),
		"GetMetricsHandler": getError(api.Admin.GetMetricsHandler(principal)),
	})
	ids := must(api.Devices.SelectIDs(ctx, principal, registry.DeviceQuery{}, 10))
	if !slices.Equal(ids, []string{"b"}) {
		t.Errorf("SelectIDs returned %v, expected only b", ids)
	}
}

func TestRejectedCallDoesNotUseCallersID(t *testing.T) {
	input := &calls.Input{ID: rpc.NewID(), Device: "a", Method: "unlock", Persistent: true, IsLenient: true}
	callersID := input.ID
	result := submitAndWait(newTestAPI(t), newPrincipal(auth.Key{Role: auth.Viewer}), input)
	if result.ID == "" || result.ID == callersID {
		t.Errorf("the rejection has the id %q, expected a new one", result.ID)
	}
}

func TestErrorPrecedence(t *testing.T) {
	api := newTestAPI(t)
	api.Anonymous = newPrincipal(auth.Key{Role: auth.Caller, Devices: auth.Scope{"b"}, Methods: auth.Scope{"read"}}).Key
	api.Batches.MaxCallCount = 0
	routes := api.Routes()
	for _, test := range []struct {
		method, target, body string
		expectedStatus       int
	}{
		{http.MethodPost, "/twoway/b", `{"method":"unlock","timeout":"1h"}`, http.StatusBadRequest},
		{http.MethodPost, "/batch", `{"device":"a","method":"read"}`, http.StatusForbidden},
		{http.MethodGet, "/calls?device=a&state=invalid", "", http.StatusForbidden},
		{http.MethodGet, "/calls/unknown?wait=invalid", "", http.StatusNotFound},
	} {
		response := httptest.NewRecorder()
		routes.ServeHTTP(response, httptest.NewRequest(test.method, test.target, strings.NewReader(test.body)))
		if response.Code != test.expectedStatus {
			t.Errorf("%s %s returned %s, expected %d", test.method, test.target, response.Body, test.expectedStatus)
		}
	}
}

func submitAndWait(api *API, principal auth.Principal, input *calls.Input) record.CallResult {
	results := make(chan record.CallResult, 1)
	api.Calls.Submit(principal, input, func(result record.CallResult) { results <- result })
	return <-results
}
