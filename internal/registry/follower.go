package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync/atomic"
)

// ChangeKind is the kind of resource that a Change affects.
type ChangeKind string

// The kinds of change. Keys, limits, endpoints and sign-outs are few, so a node reloads all of them.
const (
	KindDevice    ChangeKind = "device"
	KindKeys      ChangeKind = "keys"
	KindLimits    ChangeKind = "limits"
	KindEndpoints ChangeKind = "endpoints"
	KindSignOuts  ChangeKind = "sign_outs"
	// KindImportPrepared precedes KindImportCommitted, with which all devices of a large import take effect.
	KindImportPrepared  ChangeKind = "import_prepared"
	KindImportCommitted ChangeKind = "import_committed"
)

// Change is an entry in the log that a cluster's nodes share.
type Change struct {
	Version       int64 // one more than that of the previous entry
	Origin        string
	Kind          ChangeKind
	ImportID      int64 // the import that the entry refers to, or that a change of a device is part of
	Before, After *Device
}

func (c *Change) getDeviceID() string { return cmp.Or(c.Before, c.After).ID }

// ChangeReader reads the log.
type ChangeReader interface {
	// Changes returns one page of the entries whose version is greater than after, in order.
	Changes(ctx context.Context, after int64) ([]Change, error)
	// FindImportedChanges returns the changes that an import makes to the devices with ids.
	FindImportedChanges(ctx context.Context, importID int64, ids []string) ([]Change, error)
}

// ChangeLog is the storage that a Follower needs.
type ChangeLog interface {
	ChangeStore
	ChangeReader
	LatestChange(ctx context.Context) (version int64, err error)
}

// ErrChangeLogGap means that the log does not continue from this node's version. The node must be restarted.
var ErrChangeLogGap = errors.New(
	"this node has missed changes to devices, keys or limits that the database no longer lists; restart it")

// Follower applies the changes of all nodes to this node's registry. It is the replicated txRunner.
type Follower struct {
	log       ChangeLog
	origin    string
	devices   *Devices
	reloaders map[ChangeKind]func(context.Context) error
	listeners []func()

	// The lock order is writeLock, the store's registry lock, Devices.applyLock, which also guards writes of version.
	writeLock fifoLock // serializes the changes that this node makes
	version   atomic.Int64
}

// NewFollower makes devices, keys and limits follow log. Call it before they are in use.
func NewFollower(ctx context.Context, log ChangeLog, devices *Devices, keys *Keys, limits *Limits) (*Follower, error) {
	f := &Follower{log: log, origin: rand.Text(), devices: devices, writeLock: newFIFOLock()}
	f.reloaders = map[ChangeKind]func(context.Context) error{KindKeys: keys.reload, KindLimits: limits.reload}
	f.version.Store(devices.initialVersion)
	devices.runner = f
	keys.runner = f
	limits.runner = f
	// Keys and limits may have been loaded before devices.initialVersion.
	return f, errors.Join(keys.reload(ctx), limits.reload(ctx))
}

// Version returns the version of the last change that has taken effect on this node.
func (f *Follower) Version() int64 { return f.version.Load() }

// OnLocalChange adds a listener, before the registry is in use. Each change that this node makes calls listener
// synchronously, under no lock, after it has taken effect here.
func (f *Follower) OnLocalChange(listener func()) { f.listeners = append(f.listeners, listener) }

// CatchUp applies every change that was committed before it was called. It does not wait for the replay of an
// import.
func (f *Follower) CatchUp(ctx context.Context) error {
	current := f.Version()
	latest, err := f.log.LatestChange(ctx)
	if err != nil {
		return err
	}
	if latest < current { // the database has been restored to an earlier state
		return ErrChangeLogGap
	}
	if f.devices.replays.hasGap.Load() {
		return ErrChangeLogGap
	}
	f.devices.resumeReplay()
	for hasMore := true; hasMore && err == nil && f.Version() < latest; {
		hasMore, err = f.applyNextPage(ctx, f.log)
	}
	return err
}

// Ping reports an error if the log cannot be read.
func (f *Follower) Ping(ctx context.Context) error {
	_, err := f.log.LatestChange(ctx)
	return err
}

func (f *Follower) applyNextPage(ctx context.Context, log ChangeReader) (found bool, err error) {
	if err := f.devices.applyLock.acquire(ctx); err != nil {
		return false, err
	}
	defer f.devices.applyLock.release()
	changes, err := log.Changes(ctx, f.Version())
	if len(changes) == 0 {
		return false, err
	}
	if index := slices.IndexFunc(changes, func(c Change) bool { return c.Kind == KindImportCommitted }); index >= 0 {
		changes = changes[:index+1] // see Devices.prependImportedChanges
	}
	last := changes[len(changes)-1].Version
	if last != f.Version()+int64(len(changes)) {
		return false, ErrChangeLogGap
	}
	// The steps that can fail come first, because device changes must not be replayed twice.
	for kind, reload := range f.reloaders {
		if slices.ContainsFunc(changes, func(c Change) bool { return c.Kind == kind }) {
			if err := reload(ctx); err != nil {
				return false, err
			}
		}
	}
	changes, err = f.devices.prependImportedChanges(ctx, log, changes)
	if err != nil {
		return false, err
	}
	f.devices.applyChanges(changes, false) // they include a change by this node if its commit was unconfirmed
	f.version.Store(last)
	return true, nil
}

func (f *Follower) run(ctx context.Context, write func(context.Context, Writer) error, apply func()) error {
	isLogged, err := f.commit(ctx, write, apply)
	if !isLogged {
		return err
	}
	for _, listener := range f.listeners {
		listener()
	}
	return nil
}

// commit reports whether it has added to the log, which the staging of an import does not.
func (f *Follower) commit(
	ctx context.Context, write func(context.Context, Writer) error, apply func(),
) (isLogged bool, err error) {
	// Catching up first shortens the time for which the store's registry lock is held.
	if err := f.CatchUp(ctx); err != nil {
		return false, err
	}
	if err := f.writeLock.acquire(ctx); err != nil {
		return false, err
	}
	defer f.writeLock.release()
	unlock := func() {}
	defer func() { unlock() }()
	version, err := f.log.ChangeRegistry(ctx, f.origin, func(ctx context.Context, writer Writer) (err error) {
		for hasMore := true; hasMore; {
			hasMore, err = f.applyNextPage(ctx, writer)
			if err != nil {
				return err
			}
		}
		// Without the lock, CatchUp could replay this change before apply has run.
		if err := f.devices.applyLock.acquire(ctx); err != nil {
			return err
		}
		unlock = f.devices.applyLock.release
		return write(ctx, writer)
	})
	if err != nil {
		return false, err
	}
	apply()
	previousVersion := f.version.Swap(version)
	return version != previousVersion, nil
}
