package jobs

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
)

// Pause stops the job id from starting commands. It is idempotent, and fails with NotCancellable for a final job.
func (s *Service) Pause(ctx context.Context, principal auth.Principal, id string) (*Job, error) {
	return s.controlJob(ctx, principal, id, "paused", func(job *StoredJob, _ time.Time) (isAllowed bool) {
		if job.State == Running || job.State == Scheduled {
			job.State = Paused
			job.Reason = fmt.Sprintf("the job was paused by key %q", principal.Name)
		}
		return job.State == Paused
	})
}

// Resume continues the job id, and fails with NotCancellable for a final job. Unless stage is 0, it also fails for a
// job that is paused at another stage, so that a repeated request cannot pass a second manual pause.
func (s *Service) Resume(ctx context.Context, principal auth.Principal, id string, stage int) (*Job, error) {
	return s.controlJob(ctx, principal, id, "resumed", func(job *StoredJob, now time.Time) (isAllowed bool) {
		if job.State != Paused {
			return !job.State.IsFinal()
		}
		if stage != 0 && stage != job.GetResumeStage() {
			return false
		}
		job.Reason = ""
		job.State = Scheduled
		if !now.Before(job.Spec.NotBefore) {
			job.start(now)
		}
		if job.IsAwaitingResume {
			job.IsAwaitingResume = false
			job.Stage++
		}
		return true
	})
}

// Cancel skips the pending targets of the job id. It is idempotent, and fails with NotCancellable for a job that has
// succeeded or failed.
func (s *Service) Cancel(ctx context.Context, principal auth.Principal, id string) (*Job, error) {
	return s.controlJob(ctx, principal, id, "cancelled", func(job *StoredJob, now time.Time) (isAllowed bool) {
		if !job.State.IsFinal() {
			job.stop(Cancelled, apierror.Cancelled, fmt.Sprintf("the job was cancelled by key %q", principal.Name))
			job.endIfIdle(now)
		}
		return job.State == Cancelled
	})
}

// controlJob applies change, which participle names. The commit itself keeps a job that is no longer Running from
// sending, so the node that runs it may learn of the change later.
func (s *Service) controlJob(
	ctx context.Context, principal auth.Principal, id, participle string,
	change func(job *StoredJob, now time.Time) (isAllowed bool),
) (*Job, error) {
	job, err := s.findJob(ctx, principal, id)
	if err != nil {
		return nil, err
	}
	if err := principal.CheckMethod(job.Spec.Method); err != nil {
		return nil, err
	}
	isChanged := false
	job, err = s.Store.ChangeJob(ctx, id, func(job *StoredJob) (ResultChanges, error) {
		previousState := job.State
		isAllowed := change(job, getTime())
		if !isAllowed && job.State == Paused {
			return ResultChanges{}, apierror.Errorf(apierror.NotCancellable,
				"the job was not resumed, because it now waits to run stage %d", job.GetResumeStage())
		}
		if !isAllowed {
			return ResultChanges{}, apierror.Errorf(apierror.NotCancellable,
				"the job cannot be %s, because its state is %s; retry creates a job for its remaining devices",
				participle, job.State)
		}
		isChanged = job.State != previousState
		job.Revision++
		return ResultChanges{}, nil
	})
	s.notifyJobsChanged()
	if err != nil {
		return nil, err
	}
	if job == nil {
		return nil, newNotFoundError(id)
	}
	if isChanged {
		s.Audit.LogChange(principal, "job "+participle, slog.String("job", id))
	}
	if isChanged && job.HasEnded() {
		s.reportEnd(job)
	}
	return s.loadView(ctx, principal, job)
}
