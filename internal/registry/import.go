package registry

import (
	"context"
	"crypto/rand"
	"iter"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// ImportStore stores imports that are too large for one transaction. Their devices are staged, invisibly, by many short
// transactions, and become visible through one small commit.
type ImportStore interface {
	// BeginImport waits until no other import is staging, on any node, and starts one that owner identifies.
	BeginImport(ctx context.Context, owner string) error
	// ThrottleImport waits briefly if the store needs a pause between an import's transactions.
	ThrottleImport(ctx context.Context)
	// EndImport discards what owner has staged, unless it has been committed.
	EndImport(ctx context.Context, owner string) error
	// ListImportedChanges returns a committed import's first maxCount changes to ids above afterID, in order of id.
	ListImportedChanges(ctx context.Context, importID int64, afterID string, maxCount int) ([]Change, error)
	// ReleaseImportedChanges reports that this node has replayed an import.
	ReleaseImportedChanges(ctx context.Context, importID int64) error
}

// ImportWriter is the part of Writer for imports. JoinImport precedes its other methods.
type ImportWriter interface {
	// JoinImport makes the Writer stage its device changes in owner's import, and read the devices staged so far.
	JoinImport(ctx context.Context, owner string) error
	// IndexStagedTokens indexes the tokens of up to maxCount staged devices, in a store that defers this. It follows the
	// last batch of devices, and must have reported isComplete before the methods below are called.
	IndexStagedTokens(ctx context.Context, maxCount int) (isComplete bool, err error)
	// UnstageDevice removes a device's change from the import and returns it, or nil if there is none.
	UnstageDevice(ctx context.Context, id string) (*Change, error)
	// FindStagedDuplicate returns the id of another, staged device with the token or UUID of device, or "".
	FindStagedDuplicate(ctx context.Context, device *Device) (string, error)
	// PrepareImport logs a KindImportPrepared.
	PrepareImport(ctx context.Context) error
	// CommitImport makes the staged devices visible when the transaction commits, and logs a KindImportCommitted.
	CommitImport(ctx context.Context) (importID int64, err error)
}

// ErrImportExpired is the error of JoinImport for an import that another node has taken for abandoned.
var ErrImportExpired = apierror.Errorf(apierror.Unavailable,
	"the import made no progress for too long, and was rolled back; nothing was changed, so retry")

const (
	// maxDirectSaveSize is the largest number of changes that are saved in one transaction, without staging.
	maxDirectSaveSize = 500

	// The number of devices in a staging transaction adapts, so that it blocks other writes for about targetBatchTime.
	minBatchSize    = 100
	maxBatchSize    = 2000
	targetBatchTime = 50 * time.Millisecond

	// importWaitTimeout limits the wait for other imports.
	importWaitTimeout = 10 * time.Minute
)

// Import creates or updates devices: all of them, or none. It reads changes once, and holds few of them at a time.
// Calls and other changes continue meanwhile; rebaseImport says how such a change combines with the import.
func (d *Devices) Import(ctx context.Context, changes iter.Seq2[DeviceChange, error], dryRun bool) (SaveResult, error) {
	var staging *deviceImport
	defer func() { staging.end(ctx) }()
	var batch []DeviceChange
	batchSize := maxDirectSaveSize
	for change, err := range changes {
		if err == nil && len(batch) == batchSize && staging == nil {
			staging, err = d.beginImport(ctx)
		}
		if err == nil && len(batch) == batchSize {
			batchSize, err = staging.stageBatch(ctx, batch)
			batch = batch[:0]
		}
		if err != nil {
			return SaveResult{}, err
		}
		batch = append(batch, change)
	}
	if staging == nil {
		return d.saveDirectly(ctx, batch, dryRun)
	}
	_, err := staging.stageBatch(ctx, batch)
	if err == nil && !dryRun {
		err = staging.commit(ctx)
	}
	if err != nil {
		return SaveResult{}, err
	}
	return staging.buildResult(dryRun), nil
}

// A deviceImport is an import that is being staged.
type deviceImport struct {
	*saveState
	devices *Devices
	owner   string
}

func (d *Devices) beginImport(ctx context.Context) (*deviceImport, error) {
	ctx, cancel := context.WithTimeout(ctx, importWaitTimeout)
	defer cancel()
	if err := d.importPermit.Acquire(ctx, 1); err != nil {
		return nil, newWaitError("another import", err)
	}
	d.concurrentChanges.start()
	im := &deviceImport{saveState: d.newSaveState(), devices: d, owner: rand.Text()}
	if err := d.waitForReplay(ctx); err != nil {
		return im, err
	}
	return im, d.store.BeginImport(ctx, im.owner)
}

// end releases the import, which may be nil, whether or not it was committed.
func (im *deviceImport) end(ctx context.Context) {
	if im == nil {
		return
	}
	im.devices.concurrentChanges.stop()
	_ = im.devices.store.EndImport(context.WithoutCancel(ctx), im.owner) // otherwise the import expires
	im.devices.importPermit.Release(1)
}

// runTransaction is Devices.runTransaction inside the import.
func (im *deviceImport) runTransaction(ctx context.Context, change func(*deviceTx) error) error {
	return im.devices.runTransaction(ctx, im.saveState, func(tx *deviceTx) error {
		if tx.devices.replays.isPending() {
			return errReplayPending
		}
		tx.isStaging = true
		if err := tx.writer.JoinImport(tx.ctx, im.owner); err != nil {
			return err
		}
		return change(tx)
	})
}

func (im *deviceImport) stageBatch(ctx context.Context, batch []DeviceChange) (nextBatchSize int, err error) {
	return im.runBatch(ctx, len(batch), func(tx *deviceTx) error { return tx.saveDevices(batch) })
}

// runBatch is runTransaction for a change that processes batchSize devices.
func (im *deviceImport) runBatch(
	ctx context.Context, batchSize int, change func(*deviceTx) error,
) (nextBatchSize int, err error) {
	im.devices.store.ThrottleImport(ctx)
	startedAt := time.Now()
	err = im.runTransaction(ctx, change)
	idealSize := batchSize * int(targetBatchTime.Microseconds()) / int(1+time.Since(startedAt).Microseconds())
	return max(minBatchSize, min(idealSize, 2*batchSize, maxBatchSize)), err
}

func (im *deviceImport) indexTokens(ctx context.Context) (err error) {
	batchSize := maxDirectSaveSize
	for isComplete := false; !isComplete && err == nil; {
		batchSize, err = im.runBatch(ctx, batchSize, func(tx *deviceTx) (err error) {
			isComplete, err = tx.writer.IndexStagedTokens(tx.ctx, batchSize)
			return err
		})
	}
	return err
}

// commit indexes the tokens, rebases the import on the concurrent changes, prepares it, and commits it. It then waits
// for the replay.
func (im *deviceImport) commit(ctx context.Context) error {
	im.seenIDs = nil
	if err := im.indexTokens(ctx); err != nil {
		return err
	}
	for isPrepared, isCommitted := false, false; !isCommitted; {
		err := im.runTransaction(ctx, func(tx *deviceTx) error {
			isCurrent, err := rebaseImport(tx)
			switch {
			case err != nil || !isCurrent:
				return err
			case !isPrepared:
				isPrepared = true
				tx.changes = []Change{{Kind: KindImportPrepared}}
				return tx.writer.PrepareImport(tx.ctx)
			}
			isCommitted = true
			importID, err := tx.writer.CommitImport(tx.ctx)
			tx.changes = []Change{{Kind: KindImportCommitted, ImportID: importID}}
			return err
		})
		if err != nil {
			return err
		}
	}
	im.prefixes = prefixIndex{}
	_ = im.devices.waitForReplay(ctx) // the import is committed, and the replay continues in the background
	return nil
}
