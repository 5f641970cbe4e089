// Package httpio holds what all HTTP routes share: authentication, reading a body within the limits,
// and writing a response.
package httpio

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/base/preauth"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/sso"
	"github.com/twoway/twoway/rpc"
)

// Dependencies holds what every route needs to read requests and write responses.
type Dependencies struct {
	Settings
	Sizes  Sizes
	Memory *rpc.Memory
	Keys   *registry.Keys
	SSO    *sso.Service // nil without single sign-on
	// Anonymous, if set, is the key of requests that have no valid one.
	Anonymous *auth.Key
	// ShutdownContext ends when requests that could wait indefinitely must stop.
	ShutdownContext context.Context

	slots       limit.KeyedGate // of a key's lists, or a device's bodies
	decodeSlots limit.KeyedGate
}

// RequestContext is the state of one request.
type RequestContext struct {
	*Dependencies
	Writer    http.ResponseWriter
	Request   *http.Request
	Principal auth.Principal // without a Key until SetKey
	// IsPriority lets the body overdraw limits.bytes, as replies may.
	IsPriority bool

	memoryOwner string        // see rpc.Memory; empty until the request is authenticated
	identity    *sso.Identity // nil unless a user's token has authenticated the request
}

// NewRequestContext returns the state of a request that is not authenticated yet.
func (d *Dependencies) NewRequestContext(w http.ResponseWriter, r *http.Request) RequestContext {
	return RequestContext{Dependencies: d, Writer: w, Request: r, Principal: auth.Principal{Address: r.RemoteAddr}}
}

// Context returns the request's context.
func (rc *RequestContext) Context() context.Context { return rc.Request.Context() }

// FindKey returns the key with this secret, or else Anonymous, which may be nil.
func (d *Dependencies) FindKey(secret string) *auth.Key {
	return cmp.Or(d.Keys.FindBySecret(secret), d.Anonymous)
}

// FindBearerKey is FindKeyOrToken for the request's header Authorization: Bearer.
func (rc *RequestContext) FindBearerKey() (*auth.Key, error) {
	return rc.FindKeyOrToken(ParseCredential(rc.Request.Header.Get("Authorization"), "Bearer"))
}

// SetKey authenticates the request with key.
func (rc *RequestContext) SetKey(key *auth.Key) {
	rc.Principal.Key = key
	rc.memoryOwner = key.Name
	rc.MarkAuthenticated()
}

// MarkAuthenticated is called for each request with a valid login. The connection of one that has a body
// counts as unauthenticated until that has been read.
func (rc *RequestContext) MarkAuthenticated() {
	if rc.Request.ContentLength == 0 {
		preauth.MarkAuthenticated(rc.Request, rc.memoryOwner)
	}
}

// RunUntilRevoked calls handle with a request context that is cancelled when the principal's key is revoked, or its
// token expires or is revoked. The cause of a revocation replaces any error that handle returns.
func (rc *RequestContext) RunUntilRevoked(handle func() error) error {
	if err := rc.checkRevoked(); err != nil { // a suspended key passes authentication
		return err
	}
	authorization, stopExpiry := rc.Principal.WithTokenExpiry(rc.Principal.Context())
	defer stopExpiry()
	if session := rc.identity.GetSessionContext(); session != nil {
		var stopSession func()
		authorization, stopSession = cancelWith(authorization, session)
		defer stopSession()
	}
	ctx, cancel := cancelWith(rc.Context(), authorization)
	defer cancel()
	rc.Request = rc.Request.WithContext(ctx)
	if err := handle(); err != nil {
		return cmp.Or(rc.checkRevoked(), err)
	}
	return nil
}

// checkRevoked returns the cause with which the request's key or token was revoked, or nil.
func (rc *RequestContext) checkRevoked() error {
	if rc.Principal.Key == nil {
		return nil
	}
	return cmp.Or(rc.Principal.CheckRevoked(), rc.identity.CheckRevoked())
}

// WithShutdown returns a context for a request that could wait indefinitely. It ends with ShutdownContext.
func (rc *RequestContext) WithShutdown() (context.Context, func()) {
	return cancelWith(rc.Context(), rc.ShutdownContext)
}

// cancelWith returns a child of parent that is also cancelled, with the same cause, when other is.
func cancelWith(parent, other context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// ParseCredential returns what follows scheme in an Authorization header, or "".
func ParseCredential(header, scheme string) string {
	actualScheme, secret, _ := strings.Cut(header, " ")
	if !strings.EqualFold(actualScheme, scheme) {
		return ""
	}
	return strings.TrimSpace(secret)
}

// GetPathParam returns a path parameter, decoded exactly once. chi routes by the raw path only if there is one.
func (rc *RequestContext) GetPathParam(name string) string {
	value := chi.URLParam(rc.Request, name)
	if rc.Request.URL.RawPath != "" {
		value, _ = url.PathUnescape(value) // the server has parsed the whole path
	}
	return value
}
