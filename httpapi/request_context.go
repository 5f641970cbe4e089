package httpapi

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
)

// requestContext is the state of one request to the API.
type requestContext struct {
	httpio.RequestContext
	api   *API
	query url.Values
}

func (a *API) newRequestContext(w http.ResponseWriter, r *http.Request) *requestContext {
	return &requestContext{RequestContext: a.NewRequestContext(w, r), api: a}
}

type handlerFunc func(*requestContext) error

// accessLevel is the kind of API key that a route requires.
type accessLevel int

const (
	noKey      accessLevel = iota
	readerKey              // of a role that may read
	creatorKey             // of a role that may create devices
	adminKey
)

// checkRole rejects a key whose role does not reach level. The services check the rights for each operation.
func (level accessLevel) checkRole(key *auth.Key) error {
	switch level {
	case readerKey:
		return key.CheckRead()
	case creatorKey:
		return key.CheckCreateDevices()
	default:
		return key.CheckAdmin()
	}
}

// newHandler adapts handle, and writes its error as a problem. queryParams lists the allowed query parameters.
func (a *API) newHandler(level accessLevel, handle handlerFunc, queryParams ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		rc := a.newRequestContext(w, r)
		if err := rc.runHandler(level, handle, queryParams); err != nil {
			rc.writeProblem(newProblem(err))
		}
	}
}

func (rc *requestContext) runHandler(level accessLevel, handle handlerFunc, queryParams []string) error {
	if level == noKey {
		return handle(rc)
	}
	if err := rc.checkRequest(level, queryParams); err != nil {
		return err
	}
	return rc.RunUntilRevoked(func() error { return handle(rc) })
}

var errInvalidKey = apierror.Errorf(apierror.Unauthorized,
	"the API key is not valid; the header must be Authorization: Bearer KEY")

// checkRequest authenticates the request and parses its query.
func (rc *requestContext) checkRequest(level accessLevel, queryParams []string) error {
	key, err := rc.FindBearerKey()
	switch {
	case err != nil:
		return err
	case key == nil && rc.Request.Header.Get("Authorization") == "":
		return apierror.Errorf(apierror.Unauthorized, "send an API key in the header Authorization: Bearer KEY; "+
			"the first one is in admin.key in the data directory, or in GATEWAY_API_KEY")
	case key == nil:
		secret := httpio.ParseCredential(rc.Request.Header.Get("Authorization"), "Bearer")
		return cmp.Or(rc.Keys.ExplainRejection(secret), error(errInvalidKey))
	}
	rc.SetKey(key)
	if err := level.checkRole(key); err != nil {
		return err
	}
	// An admin's change is exempt from limits.bytes, which lets an operator act at any load.
	rc.IsPriority = level != readerKey && key.CheckAdmin() == nil
	return rc.parseQuery(queryParams)
}
