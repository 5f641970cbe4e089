package registry

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	labelLoadPageSize      = 8192
	labelLoadRetryInterval = 500 * time.Millisecond
	labelLoadPollInterval  = 2 * time.Millisecond
)

// A labelLoad is one attempt to read a labelSet from the database, while devices keep changing.
type labelLoad struct {
	importID  int64                 // the last import that was pending at its start, or 0
	overrides map[deviceDigest]bool // the memberships that have changed since its start
}

func (x *labelIndex) startLoaderLocked(l label) {
	set := x.sets[l]
	if !set.isLoading {
		set.isLoading = true
		go x.runLoader(l, set)
	}
}

func (x *labelIndex) needsLoadLocked(l label, set *labelSet) bool {
	return x.ctx.Err() == nil && x.sets[l] == set && !x.isCurrentLocked(set)
}

func (x *labelIndex) needsLoad(l label, set *labelSet) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.needsLoadLocked(l, set)
}

// runLoader returns once set is current, or no key names l.
func (x *labelIndex) runLoader(l label, set *labelSet) {
	for {
		isStarted := x.tryStartLoad(l, set)
		if !isStarted {
			return
		}
		members, err := x.readMembers(l, set)
		if err != nil {
			timeutil.Sleep(x.ctx, labelLoadRetryInterval)
		} else if members != nil {
			x.completeLoad(l, set, members)
		}
	}
}

func (x *labelIndex) tryStartLoad(l label, set *labelSet) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	set.load = nil
	set.isLoading = x.needsLoadLocked(l, set)
	if !set.isLoading {
		return false
	}
	set.load = &labelLoad{overrides: map[deviceDigest]bool{}}
	if count := len(x.pendingImports); count > 0 {
		set.load.importID = x.pendingImports[count-1].id
	}
	return true
}

// readMembers returns nil if set no longer needs the load.
func (x *labelIndex) readMembers(l label, set *labelSet) (map[deviceDigest]struct{}, error) {
	members := map[deviceDigest]struct{}{}
	query := DeviceQuery{Labels: map[string]string{l.name: l.value}}
	for {
		if err := x.readPermit.Acquire(x.ctx, 1); err != nil {
			return nil, err
		}
		if !x.needsLoad(l, set) {
			x.readPermit.Release(1)
			return nil, nil
		}
		ids, err := x.store.DeviceIDs(x.ctx, query, labelLoadPageSize)
		x.readPermit.Release(1)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			members[x.computeDigest(id)] = struct{}{}
		}
		if len(ids) < labelLoadPageSize {
			return members, nil
		}
		query.After = ids[len(ids)-1]
	}
}

func (x *labelIndex) completeLoad(l label, set *labelSet, members map[deviceDigest]struct{}) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for digest, isMember := range set.load.overrides {
		setMember(members, digest, isMember)
	}
	set.members = members
	set.importID = set.load.importID
	x.markChangedLocked(l)
}

// waitUntilLoaded waits until the first load of each of labels has completed, or ctx ends.
func (x *labelIndex) waitUntilLoaded(ctx context.Context, labels map[label]bool) error {
	for l := range labels {
		for !x.isLoaded(l) {
			if !timeutil.Sleep(ctx, labelLoadPollInterval) {
				return ctx.Err()
			}
		}
	}
	return nil
}

func (x *labelIndex) isLoaded(l label) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.sets[l] != nil && x.sets[l].members != nil
}
