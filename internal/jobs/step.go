package jobs

import (
	"cmp"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/rpc"
)

const (
	// maxBatchSize bounds the starts of one transaction, and so how long it delays other writes.
	maxBatchSize = 512
	// maxConcurrency bounds the memory of a scheduler, whatever limits.global is.
	maxConcurrency = 1 << 14
	// poolShareDivisor leaves the rest of limits.global and limits.oneway to calls that are not part of a job.
	poolShareDivisor = 2
	// burstDuration is the time whose starts a job with a rate may commit at once.
	burstDuration = 20 * time.Millisecond
)

// newRateLimiter applies the job's rate, and leaves a part of the key's rate to its other calls.
func newRateLimiter(job *StoredJob, key *auth.Key) *rate.Limiter {
	keyRate := key.Rate * (1 - 1.0/rpc.CountReserveDivisor)
	perSecond := min(cmp.Or(job.Spec.Rate, keyRate), cmp.Or(keyRate, job.Spec.Rate))
	if perSecond == 0 {
		return rate.NewLimiter(rate.Inf, maxBatchSize)
	}
	burst := int(min(math.Ceil(perSecond*burstDuration.Seconds()), maxBatchSize))
	limiter := rate.NewLimiter(rate.Limit(perSecond), burst)
	if !job.LastStartAt.IsZero() && job.LastStartAt.Before(time.Now()) {
		limiter.AllowN(job.LastStartAt, burst)
	}
	return limiter
}

// runStep does the work that is due, and returns when more will be, or the zero time.
func (r *runner) runStep() (nextAt time.Time, err error) {
	if err := r.refreshJob(); err != nil || r.isDone {
		return time.Time{}, err
	}
	if r.key != r.key.Current() {
		r.refreshKey(r.job)
	}
	now := time.Now()
	if err := r.resolveAttempts(now); err != nil {
		return time.Time{}, err
	}
	r.refreshCandidates(now)
	expected := *r.job
	r.applyResults(&expected, getTime())
	allowedCount, startAt := r.applyRate(min(expected.countStartable(), maxBatchSize), now)
	if err := r.scanCandidates(allowedCount); err != nil {
		return time.Time{}, err
	}
	startCount := r.reserveSlots(expected.Counts.Running, min(allowedCount, len(r.ready)))
	hasTransition := expected.HasTransitioned(r.job) || !expected.NextStageAt.Equal(r.job.NextStageAt)
	if hasTransition || startCount > 0 || len(r.completed) > 0 || len(r.skipped) > 0 {
		r.wakeUp() // the next step computes the time of the one after it
		return time.Time{}, r.commitStep(startCount)
	}
	if len(r.unresolved) == 0 {
		r.resolveAt = time.Time{}
	}
	for _, at := range []time.Time{r.job.getNextTransitionTime(), startAt, r.resolveAt, r.undelayAt, r.rescanAt} {
		if nextAt.IsZero() || (!at.IsZero() && at.Before(nextAt)) {
			nextAt = at
		}
	}
	return nextAt, nil
}

// refreshJob reads what another writer may have changed.
func (r *runner) refreshJob() error {
	isStale := r.isJobStale.Swap(false)
	if r.runnerState == nil {
		return r.loadState()
	}
	if !isStale {
		return nil
	}
	job, err := r.Store.FindJob(r.ctx, r.id)
	if err != nil {
		return err
	}
	if job != nil && job.FencingToken != r.job.FencingToken {
		return errSuperseded
	}
	r.setJob(job)
	return nil
}

// setJob withdraws the unsent commands of a job that has stopped running. job is nil if it has been deleted.
func (r *runner) setJob(job *StoredJob) {
	if job == nil || job.HasEnded() {
		r.isDone = true
		return
	}
	if r.job.State == Running && job.State != Running {
		for call := r.TakeCall(); call != nil; call = r.TakeCall() {
			r.returnAttempt(r.attempts[call])
			delete(r.attempts, call)
		}
		r.scheduler.CancelUnsentCalls()
	}
	r.job = job
}

// applyRate returns how many of count commands may start now. If that is none, startAt is when to ask again.
func (r *runner) applyRate(count int, now time.Time) (allowedCount int, startAt time.Time) {
	switch {
	case count == 0:
		return 0, time.Time{}
	case now.Before(r.holdUntil):
		return 0, r.holdUntil
	case r.key.CheckRevoked() != nil || r.Calls.RPC.Ready() != nil:
		return 0, now.Add(errorRetryDelay)
	case r.limiter.Limit() == rate.Inf:
		return count, time.Time{}
	}
	tokens := r.limiter.TokensAt(now)
	if tokens < 1 {
		return 0, now.Add(limit.ComputeRefillDelay(tokens, float64(r.limiter.Limit())))
	}
	return min(count, int(tokens)), time.Time{}
}

// reserveSlots returns how many of requestedCount commands may join the job's openCount. All jobs together leave a part
// of the gateway's limit, and of each key's maxInFlight, to other calls.
func (r *runner) reserveSlots(openCount, requestedCount int) (grantedCount int) {
	grantedCount = min(requestedCount, maxConcurrency-openCount)
	if r.keySlots != nil {
		maxInFlight := cmp.Or(r.key.MaxInFlight, math.MaxInt32) // an edit may have removed the limit
		reserveCount := max(1, maxInFlight/rpc.CountReserveDivisor)
		grantedCount = r.keySlots.resizeHolding(r, max(1, maxInFlight-reserveCount), openCount, grantedCount)
	}
	pool := &r.leader.twoWaySlots
	if r.request.OneWay {
		pool = &r.leader.oneWaySlots
	}
	poolSize := max(1, r.Calls.GetPoolSize(r.request.OneWay)/poolShareDivisor)
	return pool.resizeHolding(r, poolSize, openCount, grantedCount)
}

// applyResults changes job, and not r, by the results that are not committed yet and by the time.
func (r *runner) applyResults(job *StoredJob, now time.Time) {
	for _, a := range r.completed {
		state := a.result.State
		if state == TargetPending {
			state = job.getDefaultResult("").State
		}
		job.Counts.moveTargets(1, TargetRunning, state)
	}
	if !job.State.IsFinal() {
		job.Counts.moveTargets(len(r.skipped), TargetPending, TargetSkipped)
	}
	if !job.State.IsFinal() && r.key.Lifetime().Err() != nil {
		job.stop(Cancelled, apierror.Cancelled, "the job was cancelled because its API key was deleted or has expired")
	}
	if !job.State.IsFinal() && r.key.CheckMethod(job.Spec.Method) != nil {
		job.stop(Cancelled, apierror.Cancelled, "the job was cancelled because its API key may no longer call its method")
	}
	areAllOffline := r.isScanDone && len(r.ready) == 0 && r.undelayAt.IsZero() && job.State == Running &&
		job.NextStageAt.IsZero()
	job.advance(now, areAllOffline)
}

// listResultChanges returns the writes that correspond to applyResults.
func (r *runner) listResultChanges(now time.Time) (changes ResultChanges) {
	for _, a := range r.completed {
		if a.result.State == TargetPending {
			changes.DeletedDevices = append(changes.DeletedDevices, a.result.Device)
		} else {
			changes.Saved = append(changes.Saved, a.result)
		}
	}
	for _, t := range r.skipped {
		changes.Saved = append(changes.Saved, Result{
			Device: t.device, State: TargetSkipped, Delivery: rpc.NotSent, EndedAt: now,
			Code: t.reason.Code, Detail: t.reason.Detail,
		})
	}
	return changes
}

// commitStep stores the results, and marks as many as startCount ready targets as running, if the stored job allows it.
func (r *runner) commitStep(startCount int) error {
	var started []Result
	var hadEnded bool
	job, err := r.Store.ChangeJob(r.ctx, r.id, func(job *StoredJob) (ResultChanges, error) {
		if job.FencingToken != r.job.FencingToken {
			return ResultChanges{}, errSuperseded
		}
		now := getTime()
		hadEnded = job.HasEnded()
		r.applyResults(job, now)
		started = make([]Result, min(startCount, job.countStartable()))
		for i := range started {
			started[i] = Result{
				Device: r.ready[i].device, State: TargetRunning, Delivery: rpc.NotSent,
				TransactionID: rpc.NewID(), Stage: job.Stage,
			}
			job.LastStartAt = now
		}
		job.Counts.moveTargets(len(started), TargetPending, TargetRunning)
		changes := r.listResultChanges(now)
		for i := range changes.Saved {
			job.Tally.addResults(&changes.Saved[i], 1)
		}
		changes.Saved = append(changes.Saved, started...)
		return changes, nil
	})
	if err != nil {
		return err
	}
	now := time.Now()
	for _, a := range r.completed {
		if a.result.State == TargetPending {
			r.delayTarget(a.index, now)
		}
	}
	r.completed = nil
	r.skipped = nil
	r.enqueueCalls(started, now)
	r.setJob(job)
	if job != nil && job.HasEnded() && !hadEnded {
		r.reportEnd(job)
	}
	return nil
}

// enqueueCalls passes the first ready targets, whose results are started, to the scheduler.
func (r *runner) enqueueCalls(started []Result, now time.Time) {
	r.limiter.ReserveN(now, len(started))
	for i, result := range started {
		call := &batch.Call{ID: result.TransactionID, Request: r.request, Device: result.Device}
		r.attempts[call] = newAttempt(r.ready[i].index, result)
		r.queue = append(r.queue, call)
	}
	r.ready = r.ready[len(started):]
}
