package registry

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
)

// Writer reads and writes inside one transaction.
type Writer interface {
	DeviceReader
	IDUsageReader
	ChangeReader
	ImportWriter
	EndpointWriter
	// Prefetch names the devices that are about to be saved, so that a store can read them all at once.
	Prefetch(ctx context.Context, changes []DeviceChange) error
	// ReplaceDevice stores after in place of before. Either may be nil. Call it once for each device.
	ReplaceDevice(ctx context.Context, before, after *Device) error
	// SaveKey adds key, or replaces the one with its name.
	SaveKey(ctx context.Context, key *auth.Key) error
	DeleteKey(ctx context.Context, name string) error
	SetLimitOverrides(ctx context.Context, overrides map[string]string) error
	// SaveSignOut revokes the sessions that precede firstValid. For AllSubjects it deletes the other sign-outs.
	SaveSignOut(ctx context.Context, firstValid SessionID) error
}

// ChangeStore stores the changes to devices, keys, limits and endpoints.
type ChangeStore interface {
	// ChangeRegistry durably commits what change wrote, unless change returns an error. No other change runs meanwhile, on
	// any node. ctx limits the wait for that; change gets a context that only a timeout ends, so that a committed change
	// is also applied in memory. A store with a change log records the change under origin, and returns the log's version.
	ChangeRegistry(
		ctx context.Context, origin string, change func(context.Context, Writer) error,
	) (version int64, err error)
}

// A txRunner serializes changes, from their validation to the update of memory. It is a localRunner or a Follower.
type txRunner interface {
	// run calls write in a transaction, and then apply if the transaction was committed.
	run(ctx context.Context, write func(context.Context, Writer) error, apply func()) error
}

// localRunner is the txRunner for a store that has no other writer.
type localRunner struct {
	store ChangeStore
	lock  fifoLock
}

func (r *localRunner) run(ctx context.Context, write func(context.Context, Writer) error, apply func()) error {
	if err := r.lock.acquire(ctx); err != nil {
		return err
	}
	defer r.lock.release()
	_, err := r.store.ChangeRegistry(ctx, "", write)
	if err == nil {
		apply()
	}
	return err
}

// lockTimeout limits the wait for a fifoLock.
const lockTimeout = 10 * time.Second

// A fifoLock is a mutex that waiters get in order of arrival, so an import's transactions cannot starve another change.
type fifoLock struct{ semaphore *semaphore.Weighted }

func newFIFOLock() fifoLock { return fifoLock{semaphore.NewWeighted(1)} }

// acquire waits until ctx ends, and at most lockTimeout.
func (l fifoLock) acquire(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	if err := l.semaphore.Acquire(ctx, 1); err != nil {
		return newWaitError("earlier changes to devices, keys or limits", err)
	}
	return nil
}

func (l fifoLock) release() { l.semaphore.Release(1) }

func newWaitError(awaited string, cause error) error {
	return apierror.Errorf(apierror.Unavailable,
		"the wait for %s ended (%v); nothing was changed, so retry", awaited, cause)
}
