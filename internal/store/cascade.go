package store

import (
	"context"

	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
)

// deviceDeletion is how the calls of a deleted device change.
type deviceDeletion struct {
	change func(*record.Record) bool
	notify func(*record.Record)
}

// OnDeviceDeletion implements record.Store.
func (s *Store) OnDeviceDeletion(change func(*record.Record) bool, notify func(*record.Record)) {
	s.deviceDeletion = deviceDeletion{change, notify}
}

// cascadingWriter is a registry.Writer whose deletion of a device also ends its calls, deletes its device state, and
// records its id.
type cascadingWriter struct {
	registry.Writer
	store        *Store
	tx           *transaction
	completedIDs []string
}

func (w *cascadingWriter) ReplaceDevice(ctx context.Context, before, after *registry.Device) error {
	if after == nil {
		if err := w.changeCalls(ctx, before.ID); err != nil {
			return err
		}
		if err := deleteDeviceState(ctx, w.tx, before.ID); err != nil {
			return err
		}
		if err := w.store.recordDeletedID(ctx, w.tx, before.ID); err != nil {
			return err
		}
	}
	return w.Writer.ReplaceDevice(ctx, before, after)
}

func (w *cascadingWriter) changeCalls(ctx context.Context, device string) error {
	if w.store.deviceDeletion.change == nil {
		return nil
	}
	if err := w.tx.acquireDeviceLock(ctx, queueLock, device); err != nil {
		return err
	}
	const query = `SELECT id FROM calls WHERE device = $1 AND in_outbox = TRUE
		UNION SELECT id FROM calls WHERE device = $1 AND wire_id <> '' ORDER BY id`
	ids, err := selectAll(ctx, w.tx, scanOne[string], query, device)
	if err != nil {
		return err
	}
	for _, id := range ids {
		wasOpen := false
		_, _, err := changeCall(ctx, w.tx, id, func(r *record.Record) bool {
			wasOpen = !r.State.IsFinal()
			return w.store.deviceDeletion.change(r)
		})
		if err != nil {
			return err
		}
		if wasOpen {
			w.completedIDs = append(w.completedIDs, id)
		}
	}
	return nil
}

// notifyCompleted reads each call again, so that their params are never all in memory at once.
func (w *cascadingWriter) notifyCompleted(ctx context.Context) {
	for _, id := range w.completedIDs {
		r, err := w.store.Call(ctx, id)
		if err != nil {
			return // waiters find the call ended at their next poll
		}
		if r != nil {
			w.store.deviceDeletion.notify(r)
		}
	}
}
