package schedules

import (
	"context"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
)

// canRead admits the keys that can read the schedule's jobs.
func canRead(principal auth.Principal, schedule *Schedule) bool {
	scope := auth.JobScope{Method: schedule.Job.Method, Devices: schedule.DeviceScope, Labels: schedule.LabelScope}
	return principal.CoversJob(scope)
}

func (s *Service) loadReadable(ctx context.Context, principal auth.Principal, name string) (*Schedule, error) {
	schedule, err := s.Store.FindSchedule(ctx, name)
	if err != nil {
		return nil, err
	}
	if schedule == nil || !canRead(principal, schedule) {
		return nil, apierror.Errorf(apierror.NotFound, "no schedule is named %.128q; list them with GET /schedules", name)
	}
	return schedule, nil
}

// loadChangeable admits only the owner and admins, because a resumed schedule acts under the owner's key.
func (s *Service) loadChangeable(ctx context.Context, principal auth.Principal, name string) (*Schedule, error) {
	schedule, err := s.loadReadable(ctx, principal, name)
	if err != nil {
		return nil, err
	}
	if principal.Role != auth.Admin && getOwner(principal.Key) != schedule.Owner {
		return nil, apierror.Errorf(apierror.Forbidden,
			"key %q cannot change schedule %q; use the key that created it, or an admin key", principal.Name, name)
	}
	return schedule, nil
}

// findOwnerKey returns nil if this node does not know the key.
func (s *Service) findOwnerKey(schedule *Schedule) *auth.Key {
	key := s.FindKey(schedule.Owner.Name)
	if key == nil || getOwner(key) != schedule.Owner {
		return nil
	}
	return key
}

// prepareForReader redacts schedule, and applies the pause that the runner stores only at the next occurrence.
func (s *Service) prepareForReader(principal auth.Principal, schedule *Schedule) *Schedule {
	if s.findOwnerKey(schedule) == nil {
		schedule.pause(keyDeletedReason)
	} else if schedule.IsPaused {
		schedule.pause(schedule.PauseReason)
	}
	if !principal.CanReadPayloads() {
		schedule.Job.Params = nil
		schedule.IsRedacted = true
	}
	return schedule
}
