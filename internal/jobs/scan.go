package jobs

import (
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/transport"
)

const (
	// maxScanDuration bounds how long a scan delays the commit of results.
	maxScanDuration = 20 * time.Millisecond
	// maxPresenceAge is how long a target stays ready without another read of its presence.
	maxPresenceAge = time.Second

	// A target whose command was not sent waits for a delay that doubles while the job sends nothing.
	minRetryDelay = 250 * time.Millisecond
	maxRetryDelay = 8 * time.Second

	// A cluster may lose the notice of a device's connection, so its leader also reads the presence of all pending targets
	// at an interval that grows with their number.
	minRescanInterval       = 10 * time.Second
	rescanIntervalPerTarget = 500 * time.Microsecond
)

// refreshCandidates makes the targets candidates whose presence may have changed without notice.
func (r *runner) refreshCandidates(now time.Time) {
	index := r.index.Load()
	if isDue(r.undelayAt, now) {
		r.undelayAt = time.Time{}
		r.isScanDone = false
		index.replaceStatus(statusDelayed, statusUnverified)
	}
	isRequested := r.isRescanRequested.Swap(false)
	if isRequested || isDue(r.rescanAt, now) {
		r.rescanAt = time.Time{}
		index.replaceStatus(statusOffline, statusCandidate)
	}
	if r.rescanAt.IsZero() && r.Store.IsShared() {
		r.rescanAt = now.Add(minRescanInterval + time.Duration(r.job.Counts.Pending)*rescanIntervalPerTarget)
	}
	if len(r.ready) > 0 && now.Sub(r.readyAt) > maxPresenceAge {
		r.isScanDone = false
		for _, t := range r.ready {
			index.setStatus(t.index, statusUnverified)
		}
		r.ready = nil
	}
}

func isDue(at, now time.Time) bool { return !at.IsZero() && !now.Before(at) }

// delayTarget makes a target whose command was not sent a candidate again after a delay.
func (r *runner) delayTarget(index int, now time.Time) {
	r.index.Load().setStatus(index, statusDelayed)
	if r.undelayAt.IsZero() {
		r.retryDelay = min(max(2*r.retryDelay, minRetryDelay), maxRetryDelay)
		r.undelayAt = now.Add(r.retryDelay)
	}
}

// scanCandidates reads the presence of candidates until neededCount targets are ready, or maxScanDuration has passed.
func (r *runner) scanCandidates(neededCount int) error {
	startedAt := time.Now()
	for len(r.ready) < neededCount {
		if time.Since(startedAt) > maxScanDuration {
			r.wakeUp()
			return nil
		}
		candidates := r.index.Load().takeCandidates()
		r.isScanDone = candidates == nil
		if r.isScanDone {
			return nil
		}
		if err := r.scanPage(candidates); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) scanPage(candidates []candidate) error {
	page, err := r.readPage(r.ctx, r.id, candidates[0].index/pageSize)
	if err != nil {
		return err
	}
	ids := make([]string, len(candidates))
	var unverifiedIDs []string
	for i, c := range candidates {
		ids[i] = page[c.index%pageSize]
		if c.isUnverified {
			unverifiedIDs = append(unverifiedIDs, ids[i])
		}
	}
	deletedIDs, err := r.Devices.FindUnknownIDs(r.ctx, unverifiedIDs)
	if err != nil {
		return err
	}
	now := time.Now()
	problems, presenceErr := r.Devices.Status.GetProblems(ids)
	if presenceErr != nil {
		r.logError(presenceErr)
	}
	if len(r.ready) == 0 {
		r.readyAt = now
	}
	for i, c := range candidates {
		isDeleted := len(deletedIDs) > 0 && deletedIDs[0] == ids[i]
		switch {
		case isDeleted:
			deletedIDs = deletedIDs[1:]
			r.skipTarget(r.takeTarget(c.index, ids[i]), record.ErrDeviceDeleted)
		case r.isOutOfScope(ids[i]):
			r.skipTarget(r.takeTarget(c.index, ids[i]), errOutOfScope)
		case presenceErr != nil || problems[i] == transport.Unavailable:
			r.delayTarget(c.index, now)
		case problems[i] == transport.NoProblem:
			r.ready = append(r.ready, r.takeTarget(c.index, ids[i]))
		}
	}
	return nil
}

var errOutOfScope = apierror.Errorf(apierror.Forbidden, "the device is no longer within the scope of the job's API key")

func (r *runner) isOutOfScope(device string) bool {
	err := r.key.CheckDevice(device)
	return err != nil && apierror.AsError(err).Code == apierror.Forbidden
}

func (r *runner) takeTarget(index int, device string) target {
	r.index.Load().setStatus(index, statusTaken)
	return target{index, strings.Clone(device)} // a record must not retain the page
}

func (r *runner) skipTarget(t target, reason *apierror.Error) {
	r.skipped = append(r.skipped, skippedTarget{t.device, reason})
}
