package httpapi

import (
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/endpoint"
)

// endpointRoutes serves /webhooks or /handlers.
type endpointRoutes struct{ kind endpoint.Kind }

func (r endpointRoutes) getCollectionName() string { return string(r.kind) + "s" }

func (a *API) addEndpointRoutes(mux *chi.Mux, kind endpoint.Kind) {
	r := endpointRoutes{kind}
	path := "/" + r.getCollectionName()
	mux.Get(path, a.newHandler(adminKey, r.handleList, "limit", "after"))
	mux.Post(path, a.newHandler(adminKey, r.handleCreate))
	mux.Get(path+"/{name}", a.newHandler(adminKey, r.handleGet))
	mux.Patch(path+"/{name}", a.newHandler(adminKey, r.handlePatch))
	mux.Delete(path+"/{name}", a.newHandler(adminKey, r.handleDelete))
	mux.Post(path+"/{name}/rotate", a.newHandler(adminKey, r.handleRotate))
	mux.Post(path+"/{name}/test", a.newHandler(adminKey, r.handleTest))
}

type endpointJSON struct {
	Name        string    `json:"name"`
	ID          string    `json:"id"`
	URL         string    `json:"url"`
	Events      []string  `json:"events,omitzero"`
	Devices     []string  `json:"devices,omitzero"`
	Methods     []string  `json:"methods,omitzero"`
	Timeout     string    `json:"timeout,omitzero"`
	CreatedAt   time.Time `json:"createdAt"`
	GraceEndsAt time.Time `json:"graceEndsAt,omitzero"`
	Backlog     *int64    `json:"backlog,omitzero"`
	LastError   string    `json:"lastError,omitzero"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
	SecretError string    `json:"secretError,omitzero"`
	Secret      string    `json:"secret,omitzero"`
}

func newEndpointJSON(e *endpoint.Endpoint) *endpointJSON {
	view := &endpointJSON{
		Name: e.Name, ID: e.ID, URL: e.URL, Events: e.Events, Devices: e.Devices, Methods: e.Methods,
		CreatedAt: e.CreatedAt, GraceEndsAt: e.GetGraceEnd(time.Now()), SecretError: formatError(e.SecretErr),
	}
	if e.Kind == endpoint.Handler {
		view.Timeout = e.Timeout.String()
	}
	return view
}

func formatError(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// loadEndpointJSON adds a webhook's delivery status. With an error, it returns the view without that status.
func (rc *requestContext) loadEndpointJSON(e *endpoint.Endpoint) (*endpointJSON, error) {
	view := newEndpointJSON(e)
	if e.Kind != endpoint.Webhook {
		return view, nil
	}
	status, err := rc.api.Admin.GetDeliveryStatus(rc.Context(), rc.Principal, e)
	if err != nil {
		return view, err
	}
	view.Backlog = &status.Backlog
	view.LastError = status.LastError
	view.LastErrorAt = status.LastErrorAt.UTC()
	return view, nil
}

func (r endpointRoutes) handleCreate(rc *requestContext) error {
	var fields endpointFields
	if err := rc.ReadObject(endpointFieldNames[r.kind], fields.setField); err != nil {
		return err
	}
	e, secret, err := rc.api.Admin.CreateEndpoint(rc.Context(), rc.Principal, r.kind, fields.name, fields.Change)
	if err != nil {
		return err
	}
	view := newEndpointJSON(e)
	view.Secret = secret
	if r.kind == endpoint.Webhook {
		view.Backlog = new(int64)
	}
	return rc.WriteJSON(http.StatusCreated, view)
}

func (r endpointRoutes) handleList(rc *requestContext) error {
	limit, err := rc.parseIntParam("limit", defaultPageSize, maxPageSize)
	if err != nil {
		return err
	}
	after, err := rc.decodeCursor()
	if err != nil {
		return err
	}
	return rc.WritePage(func() (any, error) { return r.loadPage(rc, after, limit) })
}

func (r endpointRoutes) loadPage(rc *requestContext, after string, limit int) (map[string]any, error) {
	endpoints, err := rc.api.Admin.ListEndpoints(rc.Principal, r.kind)
	if err != nil {
		return nil, err
	}
	var views []*endpointJSON
	var next *string
	for _, e := range endpoints {
		if e.Name <= after {
			continue
		}
		if len(views) == limit {
			next = new(encodeCursor(views[limit-1].Name))
			break
		}
		view, err := rc.loadEndpointJSON(e)
		if err != nil {
			return nil, err
		}
		views = append(views, view)
	}
	return map[string]any{r.getCollectionName(): views, "next": next}, nil
}

func (r endpointRoutes) handleGet(rc *requestContext) error {
	e, err := rc.api.Admin.GetEndpoint(rc.Principal, r.kind, rc.GetPathParam("name"))
	if err != nil {
		return err
	}
	view, err := rc.loadEndpointJSON(e)
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, view)
}

func (r endpointRoutes) handlePatch(rc *requestContext) error {
	name := rc.GetPathParam("name")
	fields := endpointFields{name: name}
	if err := rc.ReadObject(endpointFieldNames[r.kind], fields.setField); err != nil {
		return err
	}
	if fields.name != name {
		return apierror.Invalidf("name cannot be changed; create a new %s and delete this one", r.kind)
	}
	e, err := rc.api.Admin.UpdateEndpoint(rc.Context(), rc.Principal, r.kind, name, fields.Change)
	if err != nil {
		return err
	}
	view, _ := rc.loadEndpointJSON(e) // the change is stored, so the response must not report a failure
	return rc.WriteJSON(http.StatusOK, view)
}

func (r endpointRoutes) handleRotate(rc *requestContext) error {
	grace, err := rc.readGrace()
	if err != nil {
		return err
	}
	e, secret, err := rc.api.Admin.RotateEndpoint(rc.Context(), rc.Principal, r.kind, rc.GetPathParam("name"), grace)
	if err != nil {
		return err
	}
	view, _ := rc.loadEndpointJSON(e) // the secret is stored, so the response must not report a failure
	view.Secret = secret
	return rc.WriteJSON(http.StatusOK, view)
}

func (r endpointRoutes) handleDelete(rc *requestContext) error {
	if err := rc.api.Admin.DeleteEndpoint(rc.Context(), rc.Principal, r.kind, rc.GetPathParam("name")); err != nil {
		return err
	}
	return rc.WriteStatus(http.StatusNoContent)
}

func (r endpointRoutes) handleTest(rc *requestContext) error {
	fields := testCallFields{endpoint.TestCall{MaxResponseBytes: rc.Sizes.Reply}}
	if err := rc.readOptionalObject(testCallFieldNames[r.kind], fields.setField); err != nil {
		return err
	}
	ctx, cancel := rc.WithShutdown()
	defer cancel()
	result, err := rc.api.Admin.TestEndpoint(ctx, rc.Principal, r.kind, rc.GetPathParam("name"), fields.TestCall)
	if err != nil {
		return err
	}
	if err := rc.Principal.CheckRevoked(); err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, &struct {
		OK       bool   `json:"ok"`
		Status   int    `json:"status,omitzero"`
		Body     string `json:"body,omitzero"`
		Error    string `json:"error,omitzero"`
		Duration string `json:"duration"`
	}{
		OK: result.Err == nil, Status: result.Status, Body: strings.ToValidUTF8(string(result.Body), "\uFFFD"),
		Error: formatError(result.Err), Duration: result.Duration.Round(time.Microsecond).String(),
	})
}
