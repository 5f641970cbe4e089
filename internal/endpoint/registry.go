package endpoint

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/registry"
)

// Options are the dependencies of a Registry.
type Options struct {
	Settings Settings
	Store    registry.EndpointStore
	Secrets  *secretbox.Box
	Log      *slog.Logger
}

// Registry holds every endpoint in memory. Its lookups take no lock and do no I/O.
type Registry struct {
	options   Options
	rows      *registry.EndpointRows
	listeners []func()
	view      atomic.Pointer[view]
}

// Open loads the stored endpoints. One whose secret cannot be decrypted is logged, and has a SecretErr.
func Open(ctx context.Context, options Options) (_ *Registry, err error) {
	r := &Registry{options: options}
	r.view.Store(newView(nil))
	r.rows, err = registry.OpenEndpointRows(ctx, options.Store, r.replaceAll)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Rows returns the storage that a cluster's registry.Follower must follow.
func (r *Registry) Rows() *registry.EndpointRows { return r.rows }

// OnChange adds a listener, before the Registry is in use. It is called after an endpoint has been created, changed or
// deleted on any node, once the lookups show the change. It must not block or query the database.
func (r *Registry) OnChange(listener func()) { r.listeners = append(r.listeners, listener) }

// replaceAll keeps the pointer of each endpoint that is unchanged.
func (r *Registry) replaceAll(rows []registry.EndpointRow) {
	byID := make(map[string]*Endpoint, len(rows))
	for _, row := range rows {
		e := r.FindByID(row.ID)
		if e == nil || !e.matchesRow(row) {
			e = decodeRow(row, r.options.Secrets)
			if e.SecretErr != nil {
				r.options.Log.Error("this node sends nothing to an endpoint", "error", e.SecretErr)
			}
		}
		byID[row.ID] = e
	}
	r.publish(byID)
}

func (e *Endpoint) matchesRow(row registry.EndpointRow) bool {
	encoded, err := encodeRow(e)
	return err == nil && encoded == row
}

func (r *Registry) publish(byID map[string]*Endpoint) {
	r.view.Store(newView(byID))
	for _, listener := range r.listeners {
		listener()
	}
}

// Get is FindByName with an error for a missing endpoint.
func (r *Registry) Get(kind Kind, name string) (*Endpoint, error) {
	e := r.FindByName(kind, name)
	if e == nil {
		return nil, apierror.Errorf(apierror.NotFound, "no %[1]s is named %.128[2]q; list them with GET /%[1]ss", kind, name)
	}
	return e, nil
}

// Create stores an endpoint, and returns it with its signing secret. startPosition is that of a webhook.
func (r *Registry) Create(
	ctx context.Context, kind Kind, name string, change Change, startPosition int64,
) (_ *Endpoint, secret string, err error) {
	e := &Endpoint{
		ID: rand.Text(), Kind: kind, Name: name, CreatedAt: time.Now().UTC().Truncate(time.Millisecond),
		StartPosition: startPosition,
	}
	if change.URL == nil {
		change.URL = new("")
	}
	if err := e.applyChange(change, r.options.Settings); err != nil {
		return nil, "", err
	}
	secret = newSecret()
	err = r.save(ctx, e, func(ctx context.Context, secrets registry.SecretSampler) error {
		if err := r.checkCanAdd(e); err != nil {
			return err
		}
		if err := registry.CheckSecretKey(ctx, secrets, r.options.Secrets); err != nil {
			return err
		}
		return e.setCredentials(r.options.Secrets, credentials{Secret: secret, URL: *change.URL})
	})
	if err != nil {
		return nil, "", err
	}
	return e, secret, nil
}

func (r *Registry) checkCanAdd(e *Endpoint) error {
	if r.FindByName(e.Kind, e.Name) != nil {
		return apierror.Invalidf("name: a %s named %q exists; change or delete it, or pick another name", e.Kind, e.Name)
	}
	maxCount, setting := r.options.Settings.MaxWebhooks, "endpoints.maxWebhooks"
	if e.Kind == Handler {
		maxCount, setting = r.options.Settings.MaxHandlers, "endpoints.maxHandlers"
	}
	if len(r.List(e.Kind)) >= maxCount {
		return apierror.Errorf(apierror.TooLarge, "a gateway holds at most %d %ss (%s); delete one first",
			maxCount, e.Kind, setting)
	}
	// With secrets under two keys, no node could sign for every endpoint.
	for _, other := range r.view.Load().byID {
		if r.options.Secrets.CheckKey(other.ciphertext) != nil {
			return apierror.Errorf(apierror.Unavailable,
				"%v. If that key is lost, delete every webhook and handler, and create them again", other.SecretErr)
		}
	}
	return nil
}

// Update changes an endpoint, which keeps its ID and its secret.
func (r *Registry) Update(ctx context.Context, kind Kind, name string, change Change) (*Endpoint, error) {
	e := &Endpoint{}
	err := r.save(ctx, e, func(context.Context, registry.SecretSampler) error {
		current, err := r.Get(kind, name)
		if err != nil {
			return err
		}
		*e = *current
		if change.URL != nil && *change.URL == e.URL {
			change.URL = nil // a client has sent back the URL with masked credentials
		}
		if err := e.applyChange(change, r.options.Settings); err != nil || change.URL == nil {
			return err
		}
		if e.SecretErr != nil {
			return apierror.Errorf(apierror.Unavailable, "%v", e.SecretErr)
		}
		changed := e.target.credentials
		changed.URL = *change.URL
		return e.setCredentials(r.options.Secrets, changed)
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}

// save stores e after prepare has completed it. No other change runs meanwhile, on any node.
func (r *Registry) save(
	ctx context.Context, e *Endpoint, prepare func(context.Context, registry.SecretSampler) error,
) error {
	return r.rows.Change(ctx, func(ctx context.Context, writer registry.EndpointWriter) error {
		if err := prepare(ctx, writer); err != nil {
			return err
		}
		row, err := encodeRow(e)
		if err != nil {
			return err
		}
		return writer.SaveEndpoint(ctx, row)
	}, func() {
		byID := maps.Clone(r.view.Load().byID)
		byID[e.ID] = e
		r.publish(byID)
	})
}

// Delete removes an endpoint.
func (r *Registry) Delete(ctx context.Context, kind Kind, name string) error {
	var e *Endpoint
	return r.rows.Change(ctx, func(ctx context.Context, writer registry.EndpointWriter) (err error) {
		e, err = r.Get(kind, name)
		if err != nil {
			return err
		}
		return writer.DeleteEndpoint(ctx, e.ID)
	}, func() {
		byID := maps.Clone(r.view.Load().byID)
		delete(byID, e.ID)
		r.publish(byID)
	})
}
