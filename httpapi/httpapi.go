// Package httpapi is the gateway's own HTTP API.
// A handler decodes a request, calls one service, and encodes the result.
package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/admin"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/devices"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/jobs"
	"github.com/twoway/twoway/internal/schedules"
)

// API holds the services behind the routes.
type API struct {
	*httpio.Dependencies
	Calls     *calls.Service
	Batches   *batch.Service
	Jobs      *jobs.Service
	Schedules *schedules.Service
	Devices   *devices.Service
	Admin     *admin.Service
}

const (
	twoWayPrefix = "/twoway/"
	oneWayPrefix = "/oneway/"
)

// CallPathPrefixes start the paths of the routes that use httpio.RequestContext.SubmitCall.
var CallPathPrefixes = []string{twoWayPrefix, oneWayPrefix}

// Routes returns a router that holds the API. Other routes may be added to it.
func (a *API) Routes() *chi.Mux {
	mux := chi.NewRouter()
	mux.Post(twoWayPrefix+"{device}", a.newCallHandler(false))
	mux.Post(oneWayPrefix+"{device}", a.newCallHandler(true))
	mux.Post("/batch", a.newHandler(readerKey, handleBatch, "dryRun", "maxFailures", "concurrency"))
	a.addJobRoutes(mux)
	a.addScheduleRoutes(mux)

	mux.Get("/calls", a.newHandler(readerKey, handleListCalls, callQueryNames...))
	mux.Delete("/calls", a.newHandler(readerKey, handleCancelDeviceCalls, "device"))
	mux.Get("/calls/{id}", a.newHandler(readerKey, handleGetCall, "wait"))
	mux.Get("/calls/{id}/reply", a.newHandler(readerKey, handleGetReply, "wait"))
	mux.Delete("/calls/{id}", a.newHandler(readerKey, handleCancelCall))
	mux.Get("/events", a.newHandler(readerKey, handleEvents, "device", "states"))

	mux.Get("/devices", a.newHandler(readerKey, handleListDevices,
		"label", "online", "problem", "q", "limit", "after", "format"))
	mux.Post("/devices", a.newHandler(creatorKey, handleSaveDevices, "dryRun", "createOnly"))
	mux.Get("/devices/{device}", a.newHandler(readerKey, handleGetDevice))
	mux.Get("/devices/{device}/history", a.newHandler(readerKey, handleListHistory, "since", "until", "limit", "after"))
	mux.Patch("/devices/{device}", a.newHandler(adminKey, handlePatchDevice))
	mux.Delete("/devices/{device}", a.newHandler(adminKey, handleDeleteDevice))
	mux.Post("/devices/{device}/token", a.newHandler(adminKey, handleReplaceToken))

	mux.Get("/keys", a.newHandler(adminKey, handleListKeys))
	mux.Post("/keys", a.newHandler(adminKey, handleCreateKey))
	mux.Get("/keys/{name}/usage", a.newHandler(adminKey, handleGetKeyUsage))
	mux.Patch("/keys/{name}", a.newHandler(adminKey, handlePatchKey))
	mux.Post("/keys/{name}/rotate", a.newHandler(adminKey, handleRotateKey))
	mux.Delete("/keys/{name}", a.newHandler(adminKey, handleDeleteKey))

	a.addEndpointRoutes(mux, endpoint.Webhook)
	a.addEndpointRoutes(mux, endpoint.Handler)

	mux.Post("/oidc/authorize", a.newHandler(noKey, handleBeginSignIn))
	mux.Post("/oidc/token", a.newHandler(noKey, handleCompleteSignIn))
	mux.Delete("/oidc/token", a.newHandler(noKey, handleSignOut))

	mux.Get("/limits", a.newHandler(readerKey, handleGetLimits))
	mux.Patch("/limits", a.newHandler(adminKey, handlePatchLimits))
	mux.Get("/status", a.newHandler(readerKey, handleGetStatus))
	mux.Get("/metrics", a.newHandler(readerKey, handleGetMetrics))
	mux.Get("/openapi.json", a.newHandler(noKey, handleGetOpenAPI))
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		mux.Method(method, "/healthz", a.newHandler(noKey, handleGetHealth))
		mux.Method(method, "/readyz", a.newHandler(noKey, handleGetReadiness))
	}

	handleUnmatched := a.newHandler(noKey, func(rc *requestContext) error { return handleUnmatchedRoute(rc, mux) })
	mux.NotFound(handleUnmatched)
	mux.MethodNotAllowed(handleUnmatched)
	return mux
}

// handleUnmatchedRoute responds with 405 if mux has the path under another method, and otherwise with 404.
func handleUnmatchedRoute(rc *requestContext, mux *chi.Mux) error {
	methods := []string{http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete}
	allowed := slices.DeleteFunc(methods, func(method string) bool {
		return !mux.Match(chi.NewRouteContext(), method, rc.Request.URL.EscapedPath())
	})
	if len(allowed) == 0 {
		return apierror.Errorf(apierror.NotFound, "there is no such route; a call is POST /twoway/{deviceId}")
	}
	rc.Writer.Header().Set("Allow", strings.Join(allowed, ", "))
	p := newProblem(apierror.Invalidf("this route takes %s", strings.Join(allowed, " or ")))
	p.Status = http.StatusMethodNotAllowed
	rc.writeProblem(p)
	return nil
}
