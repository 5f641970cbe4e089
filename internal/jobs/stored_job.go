package jobs

import (
	"fmt"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/rpc"
)

// StoredJob is a job with the state that only this package and the store need. Its methods are the job's state machine,
// and do no I/O. It is stored as JSON, so its tags must not change.
type StoredJob struct {
	Job            `json:"job"`
	KeyID          string      `json:"keyId,omitzero"`
	DeviceScope    auth.Scope  `json:"deviceScope,omitzero"` // of the API key
	LabelScope     auth.Labels `json:"labelScope,omitzero"`  // likewise
	IdempotencyKey string      `json:"-"`                    // only for Store.AddJob
	Fingerprint    string      `json:"fingerprint,omitzero"`
	Weight         int         `json:"weight"` // what the job counts against jobs.maxStoredTargets

	Trace *tracecontext.Context `json:"trace,omitzero"`

	Revision     int64     `json:"revision"`              // increases with each change that a user makes
	FencingToken string    `json:"fencingToken,omitzero"` // of the only runner that may write results
	LastStartAt  time.Time `json:"lastStartAt,omitzero"`

	retrySelection retrySelection // only for AddRetry
}

// IdempotencyScope is rpc.FormatIdempotencyScope for the job.
func (j *StoredJob) IdempotencyScope() string { return rpc.FormatIdempotencyScope(j.KeyID, j.Subject) }

// Remainder describes the targets that were pending when their job stopped, so that a stop writes one row.
type Remainder struct {
	Code      apierror.Code `json:"code"`
	IsInDoubt bool          `json:"inDoubt,omitzero"`
}

// getDefaultResult returns the result of a target that has none stored.
func (j *Job) getDefaultResult(device string) Result {
	result := Result{Device: device, State: TargetPending, Delivery: rpc.NotSent}
	if !j.State.IsFinal() {
		return result
	}
	result.State = TargetSkipped
	result.Code = j.Remainder.Code
	result.Detail = j.Reason
	if j.Remainder.IsInDoubt {
		result.State = TargetFailed
		result.Delivery = rpc.Sent
	}
	return result
}

func (j *StoredJob) getScope() auth.JobScope {
	return auth.JobScope{Method: j.Spec.Method, Devices: j.DeviceScope, Labels: j.LabelScope}
}

// countStageTargets returns the number of targets of the stages up to and including the current one.
func (j *StoredJob) countStageTargets() (count int) {
	for _, size := range j.StageSizes[:j.Stage] {
		count += size
	}
	return count
}

// countStartable returns how many commands the state, the stage and the concurrency allow to start.
func (j *StoredJob) countStartable() int {
	if j.State != Running {
		return 0
	}
	counts := j.Counts
	stageRemainder := j.countStageTargets() - counts.Running - counts.Succeeded - counts.Failed
	return max(0, min(counts.Pending, stageRemainder, j.Spec.Concurrency-counts.Running))
}

// getNextTransitionTime returns when advance has work without any result, or the zero time.
func (j *StoredJob) getNextTransitionTime() time.Time {
	switch {
	case j.State.IsFinal() || j.Counts.Pending == 0:
		return time.Time{}
	case j.State == Scheduled:
		return j.Spec.NotBefore
	case j.State == Running && !j.NextStageAt.IsZero() && j.NextStageAt.Before(j.DeadlineAt):
		return j.NextStageAt
	}
	return j.DeadlineAt
}

// advance makes the transitions that the counts and now call for. areAllOffline describes the pending targets.
func (j *StoredJob) advance(now time.Time, areAllOffline bool) {
	if j.State == Scheduled && !now.Before(j.Spec.NotBefore) {
		j.start(now)
	}
	counts := j.Counts
	budget := j.Spec.getFailureBudget(j.countStageTargets())
	isComplete := counts.Pending == 0 && counts.Running == 0
	isExpired := counts.Pending > 0 && !now.Before(j.DeadlineAt)
	switch {
	case j.State.IsFinal():
	case budget > 0 && counts.Failed >= budget:
		setting := "maxFailurePercent"
		if budget == j.Spec.MaxFailures {
			setting = "maxFailures"
		}
		j.stop(Failed, apierror.Cancelled, fmt.Sprintf("the job stopped when its failures reached %d (%s)", budget, setting))
	case isComplete && counts.Succeeded == counts.Total:
		j.stop(Succeeded, "", "")
	case isComplete:
		j.stop(Failed, "", fmt.Sprintf("%d of %d devices did not succeed", counts.Total-counts.Succeeded, counts.Total))
	case isExpired && areAllOffline:
		j.stop(Failed, apierror.DeviceOffline, "the deadline passed while the remaining devices were offline")
	case isExpired:
		j.stop(Failed, apierror.Timeout, "the deadline passed before the remaining commands could start")
	case j.State == Running:
		j.advanceStage(now)
	}
	j.endIfIdle(now)
}

func (j *StoredJob) start(now time.Time) {
	j.State = Running
	if j.StartedAt.IsZero() {
		j.StartedAt = now
	}
}

func (j *StoredJob) advanceStage(now time.Time) {
	if j.Stage == len(j.StageSizes) || j.Counts.Succeeded+j.Counts.Failed < j.countStageTargets() {
		return
	}
	stage := j.Spec.Stages[j.Stage-1]
	if stage.IsManual {
		j.State = Paused
		j.Reason = fmt.Sprintf("stage %d has finished, and its pause is manual", j.Stage)
		j.IsAwaitingResume = true
		return
	}
	if j.NextStageAt.IsZero() {
		j.NextStageAt = now.Add(stage.Pause)
	}
	if !now.Before(j.NextStageAt) {
		j.NextStageAt = time.Time{}
		j.Stage++
	}
}

// stop makes the state final, and skips the pending targets with code.
func (j *StoredJob) stop(state State, code apierror.Code, reason string) {
	j.State = state
	j.Reason = reason
	j.Remainder.Code = code
	j.NextStageAt = time.Time{}
	j.Counts.moveTargets(j.Counts.Pending, TargetPending, TargetSkipped)
}

func (j *StoredJob) endIfIdle(now time.Time) {
	if j.State.IsFinal() && j.Counts.Running == 0 && !j.HasEnded() {
		j.EndedAt = now
	}
}

// FailInCopy ends an open job in a copy of its database. The original may go on to run any open target, so all of them
// are in doubt. It returns the result, without Device, that the store must give to the running ones.
func (j *StoredJob) FailInCopy(reason string, now time.Time) Result {
	result := Result{State: TargetFailed, Delivery: rpc.Sent, Code: apierror.Unavailable, Detail: reason, EndedAt: now}
	j.Tally.addResults(&result, j.Counts.Running)
	j.Counts.moveTargets(j.Counts.Running, TargetRunning, TargetFailed)
	if !j.State.IsFinal() {
		j.Counts.moveTargets(j.Counts.Pending, TargetPending, TargetFailed)
		j.stop(Failed, apierror.Unavailable, reason)
		j.Remainder.IsInDoubt = true
	}
	j.endIfIdle(now)
	return result
}
