package store

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/registry"
)

// registryChangeTimeout limits a whole change, such as the deletion of a device with a long queue.
const registryChangeTimeout = time.Minute

// ChangeRegistry implements registry.ChangeStore.
func (s *Store) ChangeRegistry(
	ctx context.Context, origin string, change func(context.Context, registry.Writer) error,
) (version int64, err error) {
	cascade := &cascadingWriter{store: s}
	var writer *registryWriter
	err = s.writeRegistry(ctx, func(ctx context.Context, tx *transaction) (err error) {
		writer, err = s.newRegistryWriter(ctx, tx, origin)
		if err != nil {
			return err
		}
		cascade.Writer = writer
		cascade.tx = tx
		if err := change(ctx, cascade); err != nil {
			return err
		}
		return writer.flush(ctx)
	})
	if err != nil {
		return 0, err
	}
	cascade.notifyCompleted(context.WithoutCancel(ctx))
	if writer.importID == 0 {
		s.cleanupLimiter.Do(s.importCleaner.Trigger)
	}
	return writer.version, nil
}

// writeRegistry is write under the lock that serializes the registry's changes on all nodes. ctx limits only the wait
// for that lock, since an interrupted commit has an unknown result.
func (s *Store) writeRegistry(ctx context.Context, change func(context.Context, *transaction) error) error {
	waitCtx, stopWaiting := s.withTimeout(ctx)
	defer stopWaiting()
	if err := s.registryPermit.Acquire(waitCtx, 1); err != nil {
		return wrapError(err)
	}
	defer s.registryPermit.Release(1)
	txCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), registryChangeTimeout)
	defer cancel()
	detach := context.AfterFunc(ctx, cancel)
	defer detach()
	return s.write(txCtx, func(tx *transaction) error {
		if err := tx.acquireLock(txCtx, registryLock); err != nil {
			return err
		}
		isDetached := detach()
		if !isDetached {
			return wrapError(ctx.Err())
		}
		return change(txCtx, tx)
	})
}
