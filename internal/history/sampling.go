package history

import (
	"cmp"
	"slices"
)

// Ordinary calls are collected as candidates for one window, at whose end at most Settings.MaxRate are selected. A
// token bucket would spend its tokens on whichever calls come first, not on failures, or on the calls of quiet devices.

const (
	// normalCallCount is how many calls of one group to one device are normal in a window.
	normalCallCount = 4
	// maxCandidatesFactor times Settings.MaxRate bounds the candidates of one group.
	maxCandidatesFactor = 2
	// successReserveDivisor reserves a part of the rate for successes while failures alone exceed it.
	successReserveDivisor = 4
)

// A callGroup is the successes or the failures of one API key.
type callGroup struct {
	key       string
	isFailure bool
}

type candidate struct {
	row *Row
	// rank is first the number of the group's earlier candidates for the same device, and then the index in the group.
	rank int
}

type groupCandidates struct {
	list          []candidate
	countByDevice map[string]int
	isSaturated   bool
}

type candidateSet map[callGroup]*groupCandidates

// addCandidateLocked omits row if its group has Settings.MaxRate candidates, unless its device has had few of them.
func (l *Log) addCandidateLocked(group callGroup, row *Row) {
	if l.candidates == nil {
		l.candidates = candidateSet{}
	}
	candidates := l.candidates[group]
	if candidates == nil {
		candidates = &groupCandidates{countByDevice: map[string]int{}}
		l.candidates[group] = candidates
	}
	rank := candidates.countByDevice[row.DeviceID]
	if len(candidates.list) >= l.options.MaxRate {
		if !candidates.isSaturated {
			candidates.isSaturated = true
			l.saturatedGroups.Store(new(append(slices.Clone(*l.saturatedGroups.Load()), group)))
		}
		if rank >= normalCallCount || len(candidates.list)/maxCandidatesFactor >= l.options.MaxRate {
			l.omitLocked(row)
			return
		}
	}
	row.Share = selectCallShare(group, rank)
	candidates.list = append(candidates.list, candidate{row, rank})
	candidates.countByDevice[row.DeviceID]++
	l.pendingCounts[row.DeviceID]++
}

func selectCallShare(group callGroup, rank int) string {
	switch {
	case rank >= normalCallCount:
		return shareFrequentCalls + group.key
	case group.isFailure:
		return shareFailures + group.key
	}
	return shareSuccesses + group.key
}

// selectCandidatesLocked queues up to Settings.MaxRate candidates, omits the others, and starts a new window.
func (l *Log) selectCandidatesLocked() {
	if l.candidates == nil {
		return
	}
	failures := l.candidates.sortFairly(true)
	successes := l.candidates.sortFairly(false)
	l.candidates = nil
	l.saturatedGroups.Store(new([]callGroup))

	maxRate := l.options.MaxRate
	failureCount := len(failures)
	if failureCount >= maxRate {
		failureCount = maxRate - min(len(successes), maxRate/successReserveDivisor)
	}
	l.enqueueFirstLocked(failures, failureCount)
	l.enqueueFirstLocked(successes, maxRate-failureCount)
}

func (l *Log) enqueueFirstLocked(candidates []candidate, count int) {
	for index, c := range candidates {
		if index < count {
			l.enqueueLocked(c.row)
		} else {
			l.omitLocked(c.row)
		}
		l.releasePendingLocked(c.row.DeviceID)
	}
}

// sortFairly returns the failures or the successes. Keys take turns, and so do the devices of each key.
func (s candidateSet) sortFairly(isFailure bool) (sorted []candidate) {
	compareRanks := func(a, b candidate) int { return cmp.Compare(a.rank, b.rank) }
	for group, candidates := range s {
		if group.isFailure != isFailure {
			continue
		}
		slices.SortStableFunc(candidates.list, compareRanks)
		for index, c := range candidates.list {
			sorted = append(sorted, candidate{c.row, index})
		}
	}
	slices.SortFunc(sorted, compareRanks)
	return sorted
}
