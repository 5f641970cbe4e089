package registry

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	// maxImportLag is how long a labelSet may be used without a committed import. With the second that a node may need to
	// learn of the commit, it keeps the guarantee that a device leaves a scope within 5 s.
	maxImportLag = 3 * time.Second
	// removalNotificationInterval limits how often the open work of a key is examined while devices keep losing labels.
	// No access check waits for it.
	removalNotificationInterval = time.Second
)

type label struct{ name, value string }

// A deviceDigest is a 128-bit hash of a device id, with random seeds. Unlike the id, it has a fixed size and no pointer
// for the garbage collector to follow.
type deviceDigest [2]uint64

// A labelSet holds the devices that have one label.
type labelSet struct {
	refCount  int
	members   map[deviceDigest]struct{} // nil until the first load has completed
	importID  int64                     // members was loaded after the commit of this import, or of none that is pending
	isLoading bool                      // runLoader is running
	load      *labelLoad                // its current attempt, or nil
}

// A pendingImport is a committed import whose replay has not ended.
type pendingImport struct {
	id       int64
	deadline time.Time // see maxImportLag
}

// labelIndex implements auth.LabelIndex. It has a labelSet for each label that a key names, so it is empty unless a key
// has labels, and never has more entries than the database's index of labels.
type labelIndex struct {
	store           DeviceStore
	seeds           [2]maphash.Seed
	readPermit      *semaphore.Weighted // the loads take turns, one page at a time
	notifier        *workerpool.Coalescer
	removalNotifier *workerpool.Coalescer // see removalNotificationInterval
	ctx             context.Context
	stop            context.CancelFunc

	mu             sync.RWMutex // a leaf lock
	sets           map[label]*labelSet
	keyLabels      map[label]bool  // see setLabels
	pendingImports []pendingImport // in order of commit
	// listener receives the labels that a device may have lost, or whose result of checkUsable may have changed.
	listener      func(map[label]bool)
	changedLabels map[label]bool // for its next call
}

func newLabelIndex(store DeviceStore) *labelIndex {
	x := &labelIndex{
		store: store, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, readPermit: semaphore.NewWeighted(1),
		sets: map[label]*labelSet{}, changedLabels: map[label]bool{},
	}
	x.notifier = workerpool.NewCoalescer(x.notifyListener)
	x.removalNotifier = workerpool.NewCoalescer(func() {
		x.notifier.Trigger()
		timeutil.Sleep(x.ctx, removalNotificationInterval)
	})
	x.ctx, x.stop = context.WithCancel(context.Background())
	return x
}

func (x *labelIndex) computeDigest(id string) deviceDigest {
	return deviceDigest{maphash.String(x.seeds[0], id), maphash.String(x.seeds[1], id)}
}

// MatchLabels implements auth.LabelIndex.
func (x *labelIndex) MatchLabels(device string, labels auth.Labels) (isMatch, isKnown bool) {
	digest := x.computeDigest(device)
	x.mu.RLock()
	defer x.mu.RUnlock()
	for name, value := range labels {
		set := x.sets[label{name, value}]
		if set == nil {
			return false, false
		}
		if _, isMember := set.members[digest]; !isMember {
			return false, x.isCurrentLocked(set)
		}
	}
	return true, true
}

// ListCandidates implements auth.LabelIndex.
func (x *labelIndex) ListCandidates(ctx context.Context, labels auth.Labels, maxCount int) ([]string, error) {
	query, _ := x.narrowQuery(DeviceQuery{ScopeLabels: labels})
	return x.store.DeviceIDs(ctx, query, maxCount)
}

// findMissingImportLocked returns the first pending import that set may lack, or nil.
func (x *labelIndex) findMissingImportLocked(set *labelSet) *pendingImport {
	for i := range x.pendingImports {
		if x.pendingImports[i].id > set.importID {
			return &x.pendingImports[i]
		}
	}
	return nil
}

func (x *labelIndex) isCurrentLocked(set *labelSet) bool {
	return set.members != nil && x.findMissingImportLocked(set) == nil
}

// checkUsable returns an error if one of labels has not been loaded, or has lacked an import for maxImportLag.
func (x *labelIndex) checkUsable(labels auth.Labels) error {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for name, value := range labels {
		set := x.sets[label{name, value}]
		if set == nil || set.members == nil {
			return auth.ErrLabelsLoading
		}
		if missing := x.findMissingImportLocked(set); missing != nil && !time.Now().Before(missing.deadline) {
			return auth.ErrLabelsLoading
		}
	}
	return nil
}

// setLabels replaces the labels that keys name.
func (x *labelIndex) setLabels(labels map[label]bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.addReferencesLocked(labels, 1)
	x.addReferencesLocked(x.keyLabels, -1)
	x.keyLabels = labels
}

// addReferences changes the reference count of each of labels. A set is loaded for its first reference, and freed with
// its last.
func (x *labelIndex) addReferences(labels map[label]bool, delta int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.addReferencesLocked(labels, delta)
}

func (x *labelIndex) addReferencesLocked(labels map[label]bool, delta int) {
	for l := range labels {
		if x.sets[l] == nil {
			x.sets[l] = &labelSet{}
			x.startLoaderLocked(l)
		}
		x.sets[l].refCount += delta
		if x.sets[l].refCount == 0 {
			delete(x.sets, l)
		}
	}
}

// applyChanges receives every change that takes effect on this node, in order for each device.
func (x *labelIndex) applyChanges(changes []Change) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for i := range changes {
		c := &changes[i]
		if c.Kind == KindImportCommitted {
			x.beginImportLocked(c.ImportID)
		} else if c.Kind == KindDevice && len(x.sets) > 0 {
			x.setMembershipLocked(c, getLabels(c.Before), getLabels(c.After), false)
			x.setMembershipLocked(c, getLabels(c.After), getLabels(c.Before), true)
		}
	}
}

func getLabels(device *Device) map[string]string {
	if device == nil {
		return nil
	}
	return device.Labels
}

// setMembershipLocked updates the device of c in the sets of labels, except for those that are also in unchangedLabels.
func (x *labelIndex) setMembershipLocked(c *Change, labels, unchangedLabels map[string]string, isMember bool) {
	// A load that has read an import may also have read a later one, which the replay of the first must not undo.
	isNewerThan := func(importID int64) bool { return c.ImportID == 0 || c.ImportID > importID }
	for name, value := range labels {
		set := x.sets[label{name, value}]
		if other, ok := unchangedLabels[name]; set == nil || (ok && other == value) {
			continue
		}
		digest := x.computeDigest(c.getDeviceID())
		if set.load != nil && isNewerThan(set.load.importID) {
			set.load.overrides[digest] = isMember
		}
		if set.members != nil && isNewerThan(set.importID) {
			setMember(set.members, digest, isMember)
		}
		if !isMember {
			x.changedLabels[label{name, value}] = true
			x.removalNotifier.Trigger()
		}
	}
}

func setMember(members map[deviceDigest]struct{}, digest deviceDigest, isMember bool) {
	if isMember {
		members[digest] = struct{}{}
	} else {
		delete(members, digest)
	}
}

// beginImportLocked loads every set again, because that is faster than the replay of a very large import.
func (x *labelIndex) beginImportLocked(importID int64) {
	x.pendingImports = append(x.pendingImports, pendingImport{importID, time.Now().Add(maxImportLag)})
	for l := range x.sets {
		x.startLoaderLocked(l)
	}
	time.AfterFunc(maxImportLag, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.markOutdatedSetsLocked()
	})
}

// endImport follows the last replayed change of an import.
func (x *labelIndex) endImport(importID int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.markOutdatedSetsLocked()
	x.pendingImports = slices.DeleteFunc(x.pendingImports, func(p pendingImport) bool { return p.id == importID })
}

func (x *labelIndex) markOutdatedSetsLocked() {
	for l, set := range x.sets {
		if !x.isCurrentLocked(set) {
			x.markChangedLocked(l)
		}
	}
}

func (x *labelIndex) markChangedLocked(l label) {
	x.changedLabels[l] = true
	x.notifier.Trigger()
}

func (x *labelIndex) setListener(listener func(map[label]bool)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.listener = listener
}

func (x *labelIndex) notifyListener() {
	x.mu.Lock()
	listener := x.listener
	changedLabels := x.changedLabels
	x.changedLabels = map[label]bool{}
	x.mu.Unlock()
	if listener != nil && x.ctx.Err() == nil {
		listener(changedLabels)
	}
}
