// Package azure serves Azure IoT Hub's route for direct methods with its JSON formats, so that its service SDKs work
// unchanged.
package azure

import (
	"cmp"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/calls"
)

// PathPrefix starts the path of every route. All of them use httpio.RequestContext.SubmitCall.
const PathPrefix = "/twins/"

// API holds the services behind the routes.
type API struct {
	*httpio.Dependencies
	Calls *calls.Service

	tokens tokenCache
}

var errModulesUnsupported = apierror.Errorf(apierror.NotFound,
	"the gateway has no modules; call the device itself with POST /twins/{id}/methods")

// AddRoutes adds the routes under PathPrefix.
func (a *API) AddRoutes(mux chi.Router) {
	mux.Post(PathPrefix+"{device}/methods", a.newMethodHandler(nil))
	mux.Post(PathPrefix+"{device}/modules/{module}/methods", a.newMethodHandler(errModulesUnsupported))
}

// requestContext is the state of one request.
type requestContext struct{ httpio.RequestContext }

// newMethodHandler returns a handler that rejects each authenticated call with rejection, unless that is nil.
func (a *API) newMethodHandler(rejection error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		rc := &requestContext{a.NewRequestContext(w, r)}
		input := &calls.Input{Device: rc.GetPathParam("device")}
		input.Err = rc.readCall(input, cmp.Or(rc.authenticate(&a.tokens, input.Device), rejection))
		rc.SubmitCall(a.Calls, input, rc)
	}
}
