package jobs

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
)

// targetStatus is what a runner knows about a target that is pending, or statusTaken for any other.
type targetStatus uint8

const (
	statusOffline    targetStatus = iota // until its device changes
	statusCandidate                      // its device may be online
	statusUnverified                     // the same, and its device may have been deleted
	statusDelayed                        // its command was not sent, and waits for a retry
	statusTaken
)

var hashSeed = maphash.MakeSeed()

func hashDevice(device string) uint32 { return uint32(maphash.String(hashSeed, device)) }

// A targetIndex finds a job's target for a device that has changed. It holds five bytes for each target, and leaves the
// ids in the database. A collision of hashes only makes another target a candidate.
type targetIndex struct {
	mu            sync.Mutex
	pages         []*indexPage
	nextPageIndex int // where takeCandidates continues, so that busy pages do not starve the others
}

type indexPage struct {
	firstDevice   string
	hashes        []uint32
	statuses      []targetStatus
	hasCandidates bool
}

// A candidate is a target that takeCandidates has returned.
type candidate struct {
	index        int // among all of the job's targets
	isUnverified bool
}

// addPage appends a page, whose pending targets are candidates.
func (x *targetIndex) addPage(results []Result) {
	page := &indexPage{
		firstDevice: strings.Clone(results[0].Device), // it shares the memory of all the page's ids
		hashes:      make([]uint32, len(results)), statuses: make([]targetStatus, len(results)),
	}
	for i, result := range results {
		page.hashes[i] = hashDevice(result.Device)
		page.statuses[i] = statusTaken
		if result.State == TargetPending {
			page.setStatus(i, statusCandidate)
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.pages = append(x.pages, page)
}

func (p *indexPage) setStatus(offset int, status targetStatus) {
	p.statuses[offset] = status
	if status == statusCandidate || status == statusUnverified {
		p.hasCandidates = true
	}
}

func (x *targetIndex) setStatus(index int, status targetStatus) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.pages[index/pageSize].setStatus(index%pageSize, status)
}

// markDevice gives status to the pending target of device, and reports whether there is one.
func (x *targetIndex) markDevice(device string, status targetStatus) (isMarked bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	pageIndex, isFirst := slices.BinarySearchFunc(x.pages, device, func(page *indexPage, device string) int {
		return strings.Compare(page.firstDevice, device)
	})
	if !isFirst {
		pageIndex--
	}
	if pageIndex < 0 {
		return false
	}
	page := x.pages[pageIndex]
	deviceHash := hashDevice(device)
	for offset, hash := range page.hashes {
		if hash == deviceHash && page.statuses[offset] != statusTaken && page.statuses[offset] != statusUnverified {
			page.setStatus(offset, status)
			isMarked = true
		}
	}
	return isMarked
}

func (x *targetIndex) replaceStatus(previous, next targetStatus) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, page := range x.pages {
		for offset, status := range page.statuses {
			if status == previous {
				page.setStatus(offset, next)
			}
		}
	}
}

// takeCandidates returns the candidates of one page, or nil. It sets them to statusOffline before the caller reads
// their presence, so a device that connects meanwhile becomes a candidate again.
func (x *targetIndex) takeCandidates() (candidates []candidate) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for range x.pages {
		pageIndex := x.nextPageIndex % len(x.pages)
		x.nextPageIndex = pageIndex + 1
		page := x.pages[pageIndex]
		if !page.hasCandidates {
			continue
		}
		page.hasCandidates = false
		for offset, status := range page.statuses {
			if status == statusCandidate || status == statusUnverified {
				page.statuses[offset] = statusOffline
				candidates = append(candidates, candidate{pageIndex*pageSize + offset, status == statusUnverified})
			}
		}
		if candidates != nil {
			return candidates
		}
	}
	return nil
}
