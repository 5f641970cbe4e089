package devices

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/history"
	"github.com/twoway/twoway/internal/transport"
)

// activityTimeout keeps a stalled database from failing the diagnosis of a device.
const activityTimeout = time.Second

// ListHistory returns one page of a device's history, without the calls and gateways outside the principal's scope.
func (s *Service) ListHistory(
	ctx context.Context, principal auth.Principal, query history.Query,
) (*history.Page, error) {
	if _, err := s.Get(principal, query.DeviceID); err != nil {
		return nil, err
	}
	page, err := s.History.List(ctx, query, func(entry *history.Entry) bool {
		return entry.Call == nil || principal.AllowsMethod(entry.Method)
	})
	if err != nil {
		return nil, err
	}
	for _, entry := range page.Entries {
		if entry.Via != "" && !principal.AllowsDevice(entry.Via) {
			entry.Via = ""
		}
	}
	return page, nil
}

// FindLastSeen returns when each of ids, which Each has visited, was last seen, or the zero time.
func (s *Service) FindLastSeen(ctx context.Context, ids []string) ([]time.Time, error) {
	return s.History.FindLastSeen(ctx, ids)
}

// Activity is the part of a device's diagnosis that comes from its history.
type Activity struct {
	LastSeenAt      time.Time
	LastFailedLogin *history.FailedLogin // nil for a device that is online
}

// GetActivity completes the result of Diagnose, which includes other nodes. Without the database, it returns what the
// nodes have in memory.
func (s *Service) GetActivity(ctx context.Context, id string, diagnosis *transport.Diagnosis) Activity {
	ctx, cancel := context.WithTimeout(ctx, activityTimeout)
	defer cancel()
	times, _ := s.History.FindLastSeen(ctx, []string{id})
	activity := Activity{LastSeenAt: times[0]}
	if live := diagnosis.GetLastSeen(); live.After(activity.LastSeenAt) {
		activity.LastSeenAt = live
	}
	if !diagnosis.Online {
		activity.LastFailedLogin, _ = s.History.FindLastFailedLogin(ctx, id)
	}
	return activity
}
