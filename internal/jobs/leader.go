package jobs

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/base/election"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	leaseName = "jobs"
	// electionInterval, added to election.TTL, is the longest time for which jobs have no leader.
	electionInterval = time.Second
	// pollInterval is how often the leader of a cluster looks for the changes of other nodes.
	pollInterval = 250 * time.Millisecond
	// errorRetryDelay follows a failure of the database or of Redis.
	errorRetryDelay = time.Second

	minPruneInterval = time.Second
	maxPruneInterval = time.Minute
)

// A leader has a runner for each open job, for one term of the lease.
type leader struct {
	service     *Service
	jobsChanged chan struct{}
	runners     atomic.Pointer[map[string]*runner] // by job id; copy-on-write

	twoWaySlots, oneWaySlots slotPool
	slotsByKey               sync.Map // from the id of a key with maxInFlight to its *slotPool
}

// Start runs the open jobs whenever this node holds their lease, until Close.
func (s *Service) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	s.stop = cancel
	lease := election.Lease{Store: s.Store, Name: leaseName, Holder: s.NodeID}
	s.goroutines.Go(func() {
		errorLimiter := rate.Sometimes{Interval: errorLogInterval}
		for ctx.Err() == nil {
			var err error
			if s.canMakeCalls() {
				err = lease.RunTerm(ctx, s.runTerm)
			}
			if err != nil && ctx.Err() == nil {
				errorLimiter.Do(func() { s.Log.Warn("cannot update the lease of the jobs", "error", err) })
			}
			timeutil.Sleep(ctx, electionInterval)
		}
	})
}

// canMakeCalls reports false for a node that should leave the lease to the others.
func (s *Service) canMakeCalls() bool {
	return s.Calls.RPC.Ready() == nil && s.CheckMembership() == nil
}

// Close stops running jobs. The next leader reads the results of their open commands from the stored calls.
func (s *Service) Close() {
	s.stop()
	s.goroutines.Wait()
}

func (s *Service) runTerm(ctx context.Context) {
	l := &leader{service: s, jobsChanged: make(chan struct{}, 1)}
	l.runners.Store(&map[string]*runner{})
	s.leader.Store(l)
	defer s.leader.Store(nil)
	defer s.Metrics.SetOpenCount(0)
	var pruner sync.WaitGroup
	defer pruner.Wait()
	ctx, endTerm := context.WithCancel(ctx)
	defer endTerm()
	pruner.Go(func() { s.runPruner(ctx) })
	for ctx.Err() == nil && (!s.Store.IsShared() || s.canMakeCalls()) {
		var poll <-chan time.Time
		err := l.syncRunners(ctx)
		if err != nil || s.Store.IsShared() {
			poll = time.After(pollInterval)
		}
		select {
		case <-l.jobsChanged:
		case <-poll:
		case <-ctx.Done():
		}
	}
}

// syncRunners starts the runners of new jobs, and makes the others read what users have changed.
func (l *leader) syncRunners(ctx context.Context) error {
	revisions, err := l.service.Store.ListOpenJobs(ctx)
	if err != nil {
		return err
	}
	previous := *l.runners.Load()
	runners := maps.Clone(previous)
	for id, r := range previous {
		revision, isOpen := revisions[id]
		if !isOpen {
			delete(runners, id)
		}
		if !isOpen || revision != r.notifiedRevision {
			r.notifiedRevision = revision
			r.isJobStale.Store(true)
			r.wakeUp()
		}
	}
	var added []*runner
	for id, revision := range revisions {
		if runners[id] == nil {
			runners[id] = newRunner(ctx, l, id, revision)
			added = append(added, runners[id])
		}
	}
	l.runners.Store(&runners) // before a new runner reads any presence
	for _, r := range added {
		go r.run()
	}
	l.service.Metrics.SetOpenCount(len(runners))
	return nil
}

func (s *Service) runPruner(ctx context.Context) {
	for timeutil.Sleep(ctx, min(max(s.Settings.Keep, minPruneInterval), maxPruneInterval)) {
		err := s.Store.PruneJobs(ctx, time.Now().Add(-s.Settings.Keep), s.Settings.MaxStoredTargets)
		if err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot delete ended jobs", "error", err)
		}
	}
}

func (s *Service) notifyJobsChanged() {
	if l := s.leader.Load(); l != nil {
		workerpool.SendSignal(l.jobsChanged)
	}
}

// getRunners returns nil unless this node is the leader.
func (s *Service) getRunners() map[string]*runner {
	if l := s.leader.Load(); l != nil {
		return *l.runners.Load()
	}
	return nil
}

// NotifyDeviceChanged wakes the jobs that wait for a device that may have become reachable. It does not block.
func (s *Service) NotifyDeviceChanged(device string) { s.markDevice(device, statusCandidate) }

// NotifyDeviceDeleted makes the jobs that wait for device skip it. It does not block.
func (s *Service) NotifyDeviceDeleted(device string) { s.markDevice(device, statusUnverified) }

func (s *Service) markDevice(device string, status targetStatus) {
	for _, r := range s.getRunners() {
		isMarked := r.index.Load().markDevice(device, status)
		if isMarked {
			r.wakeUp()
		}
	}
}

// NotifyAllDevicesChanged is NotifyDeviceChanged for all devices.
func (s *Service) NotifyAllDevicesChanged() {
	for _, r := range s.getRunners() {
		r.isRescanRequested.Store(true)
		r.wakeUp()
	}
}
