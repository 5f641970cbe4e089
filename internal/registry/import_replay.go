package registry

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	// replayPageSize is how many imported devices are applied before another change gets the lock.
	replayPageSize = 500
	// replayWaitTimeout limits how long a request waits for a replay.
	replayWaitTimeout = 2 * time.Minute
	// replayRetryInterval applies while a request waits for a replay that cannot read the database.
	replayRetryInterval = 200 * time.Millisecond
)

// errReplayPending aborts a transaction that needs the complete prefix index. It is retried after the replay.
var errReplayPending = errors.New("an import is being replayed")

// An importReplay is a committed import whose changes this node has not all applied to its indexes and listeners.
//
// They are applied in the background, in order of id, so that later changes need not wait. A later change to a device
// that the replay has not reached applies the import's change to that device first.
type importReplay struct {
	importID     int64
	lastID       string          // the replay has passed the ids up to this one
	appliedEarly map[string]bool // ids above lastID
}

func (r *importReplay) isApplied(id string) bool { return id <= r.lastID || r.appliedEarly[id] }

// replayQueue holds the importReplays in order of commit. Devices.applyLock guards pending and its elements.
type replayQueue struct {
	pending []*importReplay
	length  atomic.Int64
	hasGap  atomic.Bool // the database no longer has the changes of pending[0]
}

func (q *replayQueue) isPending() bool { return q.length.Load() > 0 }

func (q *replayQueue) setPending(pending []*importReplay) {
	q.pending = pending
	q.length.Store(int64(len(pending)))
}

// prependImportedChanges returns changes, preceded by the unapplied imported changes to the same devices. changes must
// not have a KindImportCommitted before a KindDevice. The caller holds applyLock until it has applied the result.
func (d *Devices) prependImportedChanges(ctx context.Context, log ChangeReader, changes []Change) ([]Change, error) {
	var imported []Change
	for _, replay := range d.replays.pending {
		var ids []string
		for _, c := range changes {
			if c.Kind == KindDevice && !replay.isApplied(c.getDeviceID()) {
				ids = append(ids, c.getDeviceID())
			}
		}
		if len(ids) == 0 {
			continue
		}
		found, err := log.FindImportedChanges(ctx, replay.importID, ids)
		if err != nil {
			return nil, err
		}
		imported = append(imported, found...)
	}
	return append(imported, changes...), nil
}

// markAppliedEarly makes the replay of c's import skip c.
func (q *replayQueue) markAppliedEarly(c Change) {
	for _, replay := range q.pending {
		if replay.importID == c.ImportID {
			replay.appliedEarly[c.getDeviceID()] = true
		}
	}
}

// resumeReplay starts the background replay, if one is pending and not running. It stops at the first error.
func (d *Devices) resumeReplay() {
	if d.replays.isPending() {
		d.replayer.Trigger()
	}
}

func (d *Devices) runReplay() {
	ctx := context.Background() // the lock and the store have timeouts
	for d.replays.isPending() {
		err := d.replayNextPage(ctx)
		if errors.Is(err, ErrChangeLogGap) {
			d.replays.hasGap.Store(true)
		}
		if err != nil {
			return
		}
	}
}

// replayNextPage reads under no lock: only its goroutine changes lastID and removes replays.
func (d *Devices) replayNextPage(ctx context.Context) error {
	if err := d.applyLock.acquire(ctx); err != nil {
		return err
	}
	replay := d.replays.pending[0]
	d.applyLock.release()
	page, err := d.store.ListImportedChanges(ctx, replay.importID, replay.lastID, replayPageSize)
	if err != nil {
		return err
	}
	if err := d.applyLock.acquire(ctx); err != nil {
		return err
	}
	if len(page) == 0 {
		d.labels.endImport(replay.importID)
		d.replays.setPending(d.replays.pending[1:])
		d.applyLock.release()
		_ = d.store.ReleaseImportedChanges(ctx, replay.importID) // otherwise they expire
		return nil
	}
	defer d.applyLock.release()
	replay.lastID = page[len(page)-1].getDeviceID()
	page = slices.DeleteFunc(page, func(c Change) bool { return replay.appliedEarly[c.getDeviceID()] })
	d.mu.Lock()
	for _, c := range page {
		d.reindexLocked(c.After.ID, c.After)
	}
	d.mu.Unlock()
	d.notifyListeners(page)
	return nil
}

// waitForReplay waits until no replay is pending, and at most replayWaitTimeout.
func (d *Devices) waitForReplay(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, replayWaitTimeout)
	defer cancel()
	for d.replays.isPending() {
		d.replayer.Trigger()
		select {
		case <-d.replayer.Idle():
		case <-ctx.Done():
		}
		if d.replays.isPending() && !timeutil.Sleep(ctx, replayRetryInterval) {
			return newWaitError("this node to apply a large import", ctx.Err())
		}
	}
	return nil
}
