// Package thingsboard serves ThingsBoard's RPC routes with its JSON formats, so that
// scripts and HTTP devices written for it work unchanged.
package thingsboard

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/devices"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport/httppoll"
	"github.com/twoway/twoway/mqttbridge"
	deviceapi "github.com/twoway/twoway/mqttbridge/thingsboard"
)

// API holds the services behind the routes.
type API struct {
	*httpio.Dependencies
	Calls   *calls.Service
	Devices *devices.Service
	Bridge  *mqttbridge.Bridge
	Polls   *httppoll.Transport
	// Provisioner serves /api/v1/provision.
	Provisioner deviceapi.Provisioner
	// Report republishes a device's telemetry or attributes. It is nil without the bundled broker.
	Report func(device, name string, payload []byte) error
	// TokenSalt prevents the holder of a login token from forging others, or guessing the admin key offline.
	TokenSalt string
	Logins    *Logins
	Audit     *audit.Log

	attributePolls limit.KeyedGate // by device id
}

// CallPathPrefixes start the paths of the routes that use httpio.RequestContext.SubmitCall.
var CallPathPrefixes = []string{"/api/rpc/", "/api/plugins/rpc/"}

// AddRoutes adds the routes under /api.
func (a *API) AddRoutes(mux chi.Router) {
	mux.Post("/api/rpc/twoway/{device}", a.newCallHandler(false, currentStatusCodes))
	mux.Post("/api/rpc/oneway/{device}", a.newCallHandler(true, currentStatusCodes))
	mux.Post("/api/plugins/rpc/twoway/{device}", a.newCallHandler(false, pluginStatusCodes))
	mux.Post("/api/plugins/rpc/oneway/{device}", a.newCallHandler(true, pluginStatusCodes))
	mux.Get("/api/rpc/persistent/{id}", a.withAPIKey(handleGetPersistent))
	mux.Delete("/api/rpc/persistent/{id}", a.withAPIKey(handleDeletePersistent))
	mux.Get("/api/rpc/persistent/device/{device}", a.withAPIKey(handleListPersistent))
	mux.Get("/api/device/{device}", a.withAPIKey(handleGetDevice))
	mux.Get("/api/tenant/devices", a.withAPIKey(handleListDevices))
	mux.Get("/api/tenant/device", a.withAPIKey(handleFindDevice))
	mux.Post("/api/auth/login", a.newHandler(handleLogin))
	mux.Post("/api/auth/token", a.newHandler(handleRefreshToken))
	mux.Post("/api/auth/logout", a.withAPIKey(handleLogout))
	mux.Get("/api/auth/user", a.withAPIKey(handleGetUser))

	mux.Post("/api/v1/provision", a.newHandler(handleProvision))
	mux.Get("/api/v1/{token}/rpc", a.withDevice(handlePoll))
	mux.Post("/api/v1/{token}/rpc/{id}", a.withDevice(handleReply))
	mux.Post("/api/v1/{token}/rpc", a.withDevice(handleClientRPC))
	for _, name := range []string{"telemetry", "attributes"} {
		handle := func(rc *requestContext) error { return handleReport(rc, name) }
		mux.Post("/api/v1/{token}/"+name, a.withDevice(handle))
	}
	mux.Get("/api/v1/{token}/attributes", a.withDevice(handleGetAttributes))
	mux.Get("/api/v1/{token}/attributes/updates", a.withDevice(handlePollAttributes))
	mux.Post("/api/v1/{token}/claim", a.withDevice(handleClaim))
}

// requestContext is the state of one request.
type requestContext struct {
	httpio.RequestContext
	api     *API
	device  *registry.Device // set by withDevice
	loginID string           // set by verifyToken; empty for a token of an earlier release
}

type handlerFunc func(*requestContext) error

// newHandler adapts handle, and writes its error in ThingsBoard's format. It does not authenticate.
func (a *API) newHandler(handle handlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		rc := &requestContext{RequestContext: a.NewRequestContext(w, r), api: a}
		if err := handle(rc); err != nil {
			rc.writeError(apierror.AsError(err))
		}
	}
}
