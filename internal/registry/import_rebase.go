package registry

import (
	"cmp"
	"maps"
	"sync"

	"github.com/twoway/twoway/internal/base/apierror"
)

const (
	// maxConcurrentChanges is how many device changes may be made while one import is staged.
	maxConcurrentChanges = 100_000
	// rebasePageSize is how many of them one transaction rebases the import on.
	rebasePageSize = 50
)

// A changeQueue collects the device changes that take effect while this node stages an import.
type changeQueue struct {
	mu            sync.Mutex
	isCollecting  bool
	hasOverflowed bool
	changes       []Change
}

func (q *changeQueue) start() { q.reset(true) }

func (q *changeQueue) stop() { q.reset(false) }

func (q *changeQueue) reset(isCollecting bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.isCollecting = isCollecting
	q.hasOverflowed = false
	q.changes = nil
}

func (q *changeQueue) add(c Change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case len(q.changes) >= maxConcurrentChanges:
		q.hasOverflowed = true
	case q.isCollecting:
		q.changes = append(q.changes, c)
	}
}

func (q *changeQueue) takePage() (page []Change, isLast bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.hasOverflowed {
		return nil, false, apierror.Errorf(apierror.Unavailable,
			"more than %d devices were changed during the import; nothing was imported, so retry", maxConcurrentChanges)
	}
	page = q.changes[:min(len(q.changes), rebasePageSize)]
	q.changes = q.changes[len(page):]
	return page, len(q.changes) == 0, nil
}

// rebaseImport applies a page of the concurrent changes to the staged devices, as if the import had preceded them. So
// an import never restores a revoked token or a deleted device. It fails if a change could not follow the import.
func rebaseImport(tx *deviceTx) (isCurrent bool, err error) {
	page, isLast, err := tx.devices.concurrentChanges.takePage()
	if err != nil {
		return false, err
	}
	for _, c := range page {
		if err := cmp.Or(tx.rebaseDevice(c), tx.checkStagedConflicts(c)); err != nil {
			return false, err
		}
	}
	return isLast, nil
}

func (tx *deviceTx) rebaseDevice(c Change) error {
	id := c.getDeviceID()
	staged, err := tx.writer.UnstageDevice(tx.ctx, id)
	switch {
	case staged == nil || err != nil:
		return err
	case c.After == nil:
		tx.discardGeneratedToken(id)
		tx.devices.mu.RLock()
		defer tx.devices.mu.RUnlock()
		tx.prefixes.release(staged.After, tx.devices.profiles)
		tx.prefixes.claimUnchecked(c.Before, tx.devices.profiles) // the base has released them too
		return nil
	case c.Before == nil && staged.Before == nil:
		return newImportConflictError(id, "was registered")
	case c.Before != nil && !hasSameTopics(c.Before, c.After):
		return newImportConflictError(id, "got other topics")
	}
	rebased := staged.After
	if c.Before != nil {
		rebased = copyDifferences(c.Before, c.After, staged.After)
	}
	if rebased.TokenHash != staged.After.TokenHash {
		tx.discardGeneratedToken(id)
	}
	if rebased.validate() != nil {
		return newImportConflictError(id, "got too many labels")
	}
	current, err := tx.writer.Device(tx.ctx, id)
	if err != nil {
		return err
	}
	return tx.writer.ReplaceDevice(tx.ctx, current, rebased)
}

// copyDifferences returns a copy of target with the fields of after that differ from before, apart from the topics.
func copyDifferences(before, after, target *Device) *Device {
	d := *target
	copyIfChanged(&d.Name, before.Name, after.Name)
	copyIfChanged(&d.MaxInFlight, before.MaxInFlight, after.MaxInFlight)
	copyIfChanged(&d.Gateway, before.Gateway, after.Gateway)
	copyIfChanged(&d.Via, before.Via, after.Via)
	copyIfChanged(&d.UUID, before.UUID, after.UUID)
	copyIfChanged(&d.Username, before.Username, after.Username)
	copyIfChanged(&d.ClientID, before.ClientID, after.ClientID)
	copyIfChanged(&d.Disabled, before.Disabled, after.Disabled)
	copyIfChanged(&d.SASKeys, before.SASKeys, after.SASKeys)
	if before.TokenHash != after.TokenHash {
		d.TokenHash = after.TokenHash
		d.Via = after.Via // a new token also sets it; see DeviceChange.applyTo
		d.PreviousTokens = after.PreviousTokens
	} else if d.TokenHash == after.TokenHash {
		d.PreviousTokens = after.PreviousTokens // an import that keeps the token does not change them
	}
	d.Labels = map[string]string{}
	maps.Copy(d.Labels, target.Labels)
	for name := range before.Labels {
		if _, isKept := after.Labels[name]; !isKept {
			delete(d.Labels, name)
		}
	}
	for name, value := range after.Labels {
		if previous, existed := before.Labels[name]; !existed || previous != value {
			d.Labels[name] = value
		}
	}
	return &d
}

func copyIfChanged[T comparable](target *T, before, after T) {
	if before != after {
		*target = after
	}
}

// checkStagedConflicts returns an error if c has taken a token, UUID or topic that the import gives another device.
func (tx *deviceTx) checkStagedConflicts(c Change) error {
	if c.After == nil {
		return nil
	}
	taken := *c.After
	if c.Before != nil && c.Before.TokenHash == taken.TokenHash {
		clear(taken.TokenHash[:]) // the import may move it to another device
	}
	if c.Before != nil && c.Before.UUID == taken.UUID {
		taken.UUID = ""
	}
	duplicateID, err := tx.writer.FindStagedDuplicate(tx.ctx, &taken)
	switch {
	case err != nil:
		return err
	case duplicateID != "":
		return newImportConflictError(taken.ID, "got the token or uuid of an imported device")
	case c.Before != nil && hasSameTopics(c.Before, c.After):
		return nil
	}
	stagedPrefixes := tx.prefixes
	stagedPrefixes.base = nil
	_, overlapErr := stagedPrefixes.checkOverlap(c.After, tx.devices.profiles)
	err = tx.checkDefaultPrefixes(c.After)
	if overlapErr != nil || isFieldError(err) {
		return newImportConflictError(taken.ID, "got topics that overlap those of an imported device")
	}
	return err
}

func newImportConflictError(id, event string) error {
	return apierror.Errorf(apierror.Unavailable,
		"during the import, device %q %s through another request; nothing was imported, so retry", id, event)
}
