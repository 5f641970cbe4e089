package schedules

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/jobs"
)

const (
	// An edit waits this long for a run in state Starting, which includes the recovery of an expired claim.
	maxEditWait       = 2 * claimDuration
	editRetryInterval = 20 * time.Millisecond
)

// Change holds the fields of a schedule that a request sets. The others are nil.
type Change struct {
	Cron             *string
	TimeZone         *string
	StartingDeadline *time.Duration
	Job              *jobs.Spec // replaces the whole job
	IsPaused         *bool
}

// isEdit reports whether c changes the schedule's Definition.
func (c *Change) isEdit() bool {
	return c.Cron != nil || c.TimeZone != nil || c.StartingDeadline != nil || c.Job != nil
}

// applyDefinition sets the fields of schedule that c has, and gives zero ones their defaults.
func (c *Change) applyDefinition(schedule *Schedule) {
	schedule.Cron = *cmp.Or(c.Cron, &schedule.Cron)
	schedule.TimeZone = cmp.Or(*cmp.Or(c.TimeZone, &schedule.TimeZone), "UTC")
	schedule.StartingDeadline = cmp.Or(*cmp.Or(c.StartingDeadline, &schedule.StartingDeadline), defaultStartingDeadline)
	schedule.Job = *cmp.Or(c.Job, &schedule.Job)
	schedule.Job.Name = cmp.Or(schedule.Job.Name, schedule.Name)
}

// Update changes a schedule, and is idempotent. The schedule keeps its key and its runs. The occurrences during a
// pause never run. A dry run stores nothing, and returns the schedule with its Plan.
func (s *Service) Update(
	ctx context.Context, principal auth.Principal, name string, change Change, isDryRun bool,
) (*Schedule, error) {
	if change == (Change{}) {
		return nil, apierror.Invalidf("give at least one of cron, timeZone, startingDeadline, job and paused")
	}
	defer s.wakeRunner()
	for deadline := time.Now().Add(maxEditWait); ; {
		schedule, err := s.loadChangeable(ctx, principal, name)
		if err != nil {
			return nil, err
		}
		// The recovery of a Starting run finds or creates its job by the Definition under which it was claimed.
		if change.isEdit() && !isDryRun && schedule.findStartingRun() != nil {
			timeutil.Sleep(ctx, editRetryInterval)
			if time.Now().Before(deadline) {
				continue
			}
			return nil, apierror.Errorf(apierror.NotCancellable,
				"schedule %q cannot be edited while it is creating a job; try again, or pause it first", name)
		}
		wasPaused := schedule.IsPaused
		if err := s.applyChange(ctx, principal, schedule, &change, isDryRun); err != nil {
			return nil, err
		}
		if isDryRun || (!change.isEdit() && schedule.IsPaused == wasPaused) {
			return s.prepareForReader(principal, schedule), nil
		}
		isUpdated, err := s.Store.UpdateSchedule(ctx, schedule)
		if err != nil {
			return nil, err
		}
		if isUpdated {
			s.logUpdate(principal, schedule, change.isEdit(), wasPaused)
			return s.prepareForReader(principal, schedule), nil
		}
	}
}

// applyChange changes schedule in memory. Its job is validated for the schedule's key, and not for principal.
func (s *Service) applyChange(
	ctx context.Context, principal auth.Principal, schedule *Schedule, change *Change, isDryRun bool,
) error {
	isPaused := *cmp.Or(change.IsPaused, &schedule.IsPaused)
	if isPaused && !schedule.IsPaused {
		schedule.pause("")
	}
	if isPaused && !change.isEdit() && !isDryRun {
		return nil
	}
	owner := auth.Principal{Key: s.findOwnerKey(schedule), User: principal.User}
	if owner.Key == nil {
		return apierror.Errorf(apierror.NotCancellable,
			"schedule %q cannot be resumed or edited, because %s; delete it and create it again",
			schedule.Name, keyDeletedReason)
	}
	previous := schedule.Definition
	change.applyDefinition(schedule)
	if change.isEdit() {
		if err := s.validateDefinition(schedule); err != nil {
			return err
		}
	}
	if change.Job != nil {
		schedule.setAuthor(owner)
	}
	if change.Job != nil || isDryRun {
		if err := s.planJob(ctx, owner, schedule, isDryRun); err != nil {
			return err
		}
	}
	hasNewTimes := schedule.Cron != previous.Cron || schedule.TimeZone != previous.TimeZone
	if !isPaused && (schedule.IsPaused || hasNewTimes) {
		return schedule.resume(time.Now())
	}
	return nil
}

// resume continues s with its first occurrence after now.
func (s *Schedule) resume(now time.Time) error {
	table, err := s.loadTimetable()
	if err != nil {
		return err
	}
	if len(s.Runs) > 0 && now.Before(s.Runs[0].ScheduledAt) { // this node's clock is behind
		now = s.Runs[0].ScheduledAt
	}
	s.IsPaused = false
	s.PauseReason = ""
	s.ResumedAt = now.UTC()
	s.NextRunAt = table.findNext(now)
	return nil
}

func (s *Service) logUpdate(principal auth.Principal, schedule *Schedule, isEdit, wasPaused bool) {
	if isEdit {
		s.logDefinition(principal, "schedule changed", schedule)
	}
	switch {
	case schedule.IsPaused && !wasPaused:
		s.Audit.LogChange(principal, "schedule paused", slog.String("name", schedule.Name))
	case !schedule.IsPaused && wasPaused:
		s.Audit.LogChange(principal, "schedule resumed", slog.String("name", schedule.Name))
	}
}
