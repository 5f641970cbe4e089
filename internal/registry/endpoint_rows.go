package registry

import "context"

// EndpointRow is the stored form of a webhook or a handler. The package endpoint interprets it.
type EndpointRow struct {
	ID, Kind, Name string
	Definition     string // JSON
	Ciphertext     string // of the credentials
}

// EndpointWriter is the part of Writer that changes endpoints.
type EndpointWriter interface {
	SecretSampler
	// SaveEndpoint adds row, or replaces the row with the same ID.
	SaveEndpoint(ctx context.Context, row EndpointRow) error
	DeleteEndpoint(ctx context.Context, id string) error
}

// EndpointStore is the storage that EndpointRows needs.
type EndpointStore interface {
	Endpoints(ctx context.Context) ([]EndpointRow, error)
	ChangeStore
}

// EndpointRows serializes and replicates the changes to endpoints, in the same way as those to keys.
type EndpointRows struct {
	store   EndpointStore
	runner  txRunner
	replace func([]EndpointRow)
}

// OpenEndpointRows calls replace with all rows, now and after another node has changed any. Calls of replace and of
// Change's functions never overlap.
func OpenEndpointRows(ctx context.Context, store EndpointStore, replace func([]EndpointRow)) (*EndpointRows, error) {
	e := &EndpointRows{store: store, runner: &localRunner{store, newFIFOLock()}, replace: replace}
	if err := e.reload(ctx); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *EndpointRows) reload(ctx context.Context) error {
	rows, err := e.store.Endpoints(ctx)
	if err != nil {
		return err
	}
	e.replace(rows)
	return nil
}

// Change calls write in a transaction, after all earlier changes have taken effect on this node, and then apply if the
// transaction was committed.
func (e *EndpointRows) Change(
	ctx context.Context, write func(context.Context, EndpointWriter) error, apply func(),
) error {
	return e.runner.run(ctx, func(ctx context.Context, writer Writer) error { return write(ctx, writer) }, apply)
}

// FollowEndpoints makes endpoints follow the log too. Call it before they and the Follower are in use.
func (f *Follower) FollowEndpoints(ctx context.Context, endpoints *EndpointRows) error {
	endpoints.runner = f
	f.reloaders[KindEndpoints] = endpoints.reload
	return endpoints.reload(ctx) // they may have been loaded before the Follower's version
}
