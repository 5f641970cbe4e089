package schedules

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/jobs"
	"github.com/twoway/twoway/rpc"
)

const (
	// claimDuration is how long other nodes leave an occurrence to the node that has claimed it.
	claimDuration = 5 * time.Second
	// attemptTimeout keeps a node that was frozen from acting on a claim that is long obsolete.
	attemptTimeout = time.Minute
)

// processSchedule claims the due occurrence of a schedule, and creates its job.
func (s *Service) processSchedule(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	schedule, err := s.Store.FindSchedule(ctx, name)
	if err != nil || schedule == nil {
		return err
	}
	now := time.Now()
	if dueAt := schedule.DueAt(); dueAt.IsZero() || now.Before(dueAt) {
		return nil // another node has processed it
	}
	key, err := s.loadOwnerKey(ctx, schedule)
	if err != nil {
		return err
	}
	principal := auth.Principal{Key: key, User: rpc.NewStoredUser(schedule.Subject)}
	var finalRuns []Run
	switch {
	case schedule.findStartingRun() != nil:
		finalRuns, err = s.recoverRun(ctx, schedule, now)
	case schedule.IsPaused:
		schedule.pause(schedule.PauseReason) // a backup sets only IsPaused
	default:
		finalRuns, err = s.addDueRuns(ctx, schedule, now)
	}
	if err != nil {
		return err
	}
	schedule.RetryAt = now.Add(claimDuration).UTC()
	isUpdated, err := s.storeRuns(ctx, schedule, finalRuns)
	if !isUpdated || schedule.findStartingRun() == nil {
		return err
	}
	return s.createJob(ctx, principal, schedule)
}

// loadOwnerKey returns the key of schedule. If that is deleted or expired, it pauses schedule and returns nil.
func (s *Service) loadOwnerKey(ctx context.Context, schedule *Schedule) (*auth.Key, error) {
	if key := s.findOwnerKey(schedule); key != nil {
		return key, key.CheckRevoked()
	}
	exists, err := s.Store.HasValidKey(ctx, schedule.Owner.ID)
	if err != nil {
		return nil, err
	}
	if exists {
		return nil, fmt.Errorf("this node has not loaded key %q of schedule %q yet", schedule.Owner.Name, schedule.Name)
	}
	schedule.pause(keyDeletedReason)
	return nil, nil
}

// addDueRuns adds a run for each due occurrence, of which at most one is Starting, and returns the skipped ones.
func (s *Service) addDueRuns(ctx context.Context, schedule *Schedule, now time.Time) (skippedRuns []Run, err error) {
	table, err := schedule.loadTimetable()
	if err != nil {
		return nil, err
	}
	overlapReason, err := s.describeOpenPredecessor(ctx, schedule)
	if err != nil {
		return nil, err
	}
	var runs []Run
	for _, occurrence := range table.listLatest(schedule.NextRunAt, now, s.MaxRunCount) {
		run := Run{ScheduledAt: occurrence, State: Skipped, Reason: overlapReason}
		switch {
		case schedule.isMissed(occurrence, now):
			run.Reason = schedule.describeMiss()
		case overlapReason == "":
			run.State = Starting
			overlapReason = "the previous run, which was late, had not ended"
		}
		runs = append(runs, run)
		if run.State == Skipped {
			skippedRuns = append(skippedRuns, run)
		}
	}
	slices.Reverse(runs)
	runs = append(runs, schedule.Runs...)
	schedule.Runs = runs[:min(len(runs), s.MaxRunCount)]
	schedule.NextRunAt = table.findNext(now)
	return skippedRuns, nil
}

func (s *Schedule) isMissed(occurrence, now time.Time) bool {
	return now.Sub(occurrence) > s.StartingDeadline
}

func (s *Schedule) describeMiss() string {
	return fmt.Sprintf("missed by more than the startingDeadline of %v", s.StartingDeadline)
}

// describeOpenPredecessor returns "" unless the schedule's last job has yet to end.
func (s *Service) describeOpenPredecessor(ctx context.Context, schedule *Schedule) (reason string, err error) {
	if schedule.LastJobID == "" {
		return "", nil
	}
	// The owner's scope may have been narrowed, and would then hide the job.
	unscoped := auth.Principal{Key: &auth.Key{Role: auth.Viewer}}
	job, err := s.Jobs.Get(ctx, unscoped, schedule.LastJobID)
	switch {
	case err != nil && apierror.AsError(err).Code == apierror.NotFound: // only a job that has ended is pruned
		return "", nil
	case err != nil || job.HasEnded():
		return "", err
	}
	return fmt.Sprintf("the previous job, %s, had not ended", job.ID), nil
}

// recoverRun ends the Starting run of an expired claim and returns it, unless its job can still be created.
func (s *Service) recoverRun(ctx context.Context, schedule *Schedule, now time.Time) (finalRuns []Run, err error) {
	run := schedule.findStartingRun()
	scope := rpc.FormatIdempotencyScope(schedule.Owner.ID, schedule.Subject)
	job, err := s.Store.FindJobByKey(ctx, scope, schedule.buildIdempotencyKey(run))
	isMissed := schedule.isMissed(run.ScheduledAt, now)
	switch {
	case err != nil:
		return nil, err
	case job != nil:
		schedule.markStarted(run, job.ID)
	case schedule.IsPaused || !run.ScheduledAt.After(schedule.ResumedAt):
		*run = Run{ScheduledAt: run.ScheduledAt, State: Skipped, Reason: "the schedule was paused"}
	case isMissed && run.Code != "":
		run.State = Failed
	case isMissed:
		run.State = Skipped
		run.Reason = schedule.describeMiss()
	default:
		return nil, nil
	}
	return []Run{*run}, nil
}

// buildIdempotencyKey returns a key that no request can use, since a header cannot hold a line break.
func (s *Schedule) buildIdempotencyKey(run *Run) string {
	return "schedule\n" + s.ID + "\n" + run.ScheduledAt.UTC().Format(time.RFC3339Nano)
}

func (s *Schedule) markStarted(run *Run, jobID string) {
	*run = Run{ScheduledAt: run.ScheduledAt, State: Started, JobID: jobID}
	s.LastJobID = jobID
}

// createJob creates the job of the Starting run, and records the result.
func (s *Service) createJob(ctx context.Context, principal auth.Principal, schedule *Schedule) error {
	run := schedule.findStartingRun()
	options := jobs.CreateOptions{IdempotencyKey: schedule.buildIdempotencyKey(run), Schedule: schedule.Name}
	creation, err := s.Jobs.Create(ctx, principal, &schedule.Job, options)
	if err == nil {
		return s.recordJob(ctx, schedule, options.IdempotencyKey, creation.Job.ID)
	}
	cause := apierror.AsError(err)
	run.Code = cause.Code
	run.Reason = fmt.Sprintf("%.1000s", cause.Detail)
	var finalRuns []Run
	if cause.Code != apierror.Unavailable { // after which the job may exist, so recoverRun decides
		run.State = Failed
		finalRuns = []Run{*run}
	}
	_, err = s.storeRuns(ctx, schedule, finalRuns) // recoverRun also follows a lost update
	return err
}

// recordJob marks a run as Started, even if another node has ended it otherwise while the job was being created.
func (s *Service) recordJob(ctx context.Context, schedule *Schedule, idempotencyKey, jobID string) error {
	for schedule != nil {
		index := slices.IndexFunc(schedule.Runs, func(run Run) bool {
			return run.State != Started && schedule.buildIdempotencyKey(&run) == idempotencyKey
		})
		if index < 0 {
			return nil
		}
		schedule.markStarted(&schedule.Runs[index], jobID)
		isUpdated, err := s.storeRuns(ctx, schedule, schedule.Runs[index:index+1])
		if isUpdated || err != nil {
			return err
		}
		schedule, err = s.Store.FindSchedule(ctx, schedule.Name)
		if err != nil {
			return err
		}
	}
	return nil
}

// storeRuns updates schedule, and if that succeeds reports finalRuns, which the update has ended.
func (s *Service) storeRuns(ctx context.Context, schedule *Schedule, finalRuns []Run) (isUpdated bool, err error) {
	isUpdated, err = s.Store.UpdateSchedule(ctx, schedule)
	if !isUpdated || err != nil {
		return false, err
	}
	principal := auth.NewStoredPrincipal(schedule.Owner.Name, schedule.Subject)
	for _, run := range finalRuns {
		s.CountRun(string(run.State))
		detail := slog.String("reason", run.Reason)
		if run.State == Started {
			detail = slog.String("job", run.JobID)
		}
		s.Audit.LogChange(principal, "schedule run "+string(run.State), slog.String("name", schedule.Name),
			slog.Time("scheduledAt", run.ScheduledAt), detail)
	}
	return true, nil
}
