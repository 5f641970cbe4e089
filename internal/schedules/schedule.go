// Package schedules creates one job for each occurrence of a cron expression.
//
// Nodes elect no leader. A node claims an occurrence with a compare-and-swap on the schedule's row, creates the job
// under an idempotency key that is derived from the occurrence, and records the result. Any node completes a claim
// that has expired.
package schedules

import (
	"context"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/jobs"
)

// Settings are under schedules: in the config.
type Settings struct {
	MaxCount    int `json:"maxCount"`
	MaxPerKey   int `json:"maxPerKey"`
	MaxSize     int `json:"maxSize" min:"1" unit:"bytes"`
	MaxRunCount int `json:"keepRuns" min:"1"`
}

// DefaultSettings returns the settings of an empty config.
func DefaultSettings() Settings {
	return Settings{MaxCount: 1000, MaxPerKey: 100, MaxSize: 64 << 10, MaxRunCount: 20}
}

// Definition is the part of a schedule that users set. It is stored as JSON, so its tags must not change.
type Definition struct {
	Cron             string        `json:"cron"`
	TimeZone         string        `json:"timeZone"`
	StartingDeadline time.Duration `json:"startingDeadline"`
	Job              jobs.Spec     `json:"job"`
	DeviceScope      auth.Scope    `json:"deviceScope,omitzero"` // of the owner
	LabelScope       auth.Labels   `json:"labelScope,omitzero"`  // likewise
	Subject          string        `json:"subject,omitzero"`     // of the user who has set Job
	CreatedAt        time.Time     `json:"createdAt"`
}

// Status is the progress of a schedule. It is stored as JSON, so its tags must not change.
type Status struct {
	NextRunAt time.Time `json:"nextRunAt,omitzero"` // the first occurrence that is not in Runs; zero while paused
	ResumedAt time.Time `json:"resumedAt,omitzero"`
	RetryAt   time.Time `json:"retryAt,omitzero"` // when the claim on the run in state Starting expires
	LastJobID string    `json:"lastJobId,omitzero"`
	Runs      []Run     `json:"runs,omitzero"` // newest first; at most one is in state Starting
}

// Owner identifies the API key under which a schedule acts. A later key with the same name has another ID.
type Owner struct{ Name, ID string }

func getOwner(key *auth.Key) Owner { return Owner{key.Name, key.Quota().ID} }

// Schedule is a snapshot of one schedule.
type Schedule struct {
	ID       string // a name that is used again gets a new one
	Name     string
	Owner    Owner
	Revision int64 // incremented by each update
	Definition
	Status
	IsPaused    bool
	PauseReason string // "" unless the gateway has paused the schedule
	IsRedacted  bool   // Job.Params is withheld from the reader

	Plan *jobs.Creation // the job that a run would create now; nil except in a dry run
}

// DueAt returns when the schedule needs to be processed next, or the zero time.
func (s *Schedule) DueAt() time.Time {
	if s.findStartingRun() != nil {
		return s.RetryAt
	}
	return s.NextRunAt
}

// ListNextRuns returns up to count occurrences from NextRunAt on, in UTC.
func (s *Schedule) ListNextRuns(count int) (occurrences []time.Time) {
	table, err := s.loadTimetable()
	if err != nil {
		return nil // the runner logs the error
	}
	for at := s.NextRunAt; !at.IsZero() && len(occurrences) < count; at = table.findNext(at) {
		occurrences = append(occurrences, at)
	}
	return occurrences
}

func (s *Schedule) findStartingRun() *Run {
	index := slices.IndexFunc(s.Runs, func(run Run) bool { return run.State == Starting })
	if index < 0 {
		return nil
	}
	return &s.Runs[index]
}

func (s *Schedule) pause(reason string) {
	s.IsPaused = true
	s.PauseReason = reason
	s.NextRunAt = time.Time{}
}

// RunState is the result of an occurrence.
type RunState string

// The states of a run. All but Starting are final.
const (
	Starting RunState = "starting"
	Started  RunState = "started"
	Skipped  RunState = "skipped"
	Failed   RunState = "failed"
)

// Run is the record of one occurrence. Its JSON is both stored and served.
type Run struct {
	ScheduledAt time.Time     `json:"scheduledAt"`
	State       RunState      `json:"state"`
	JobID       string        `json:"jobId,omitzero"`
	Code        apierror.Code `json:"code,omitzero"`   // of the failure to create the job
	Reason      string        `json:"reason,omitzero"` // why there is no job
}

// Counts are numbers of stored schedules.
type Counts struct{ Total, OfOwner int }

// DueSchedule refers to a schedule whose DueAt has passed.
type DueSchedule struct{ Name, KeyName string }

// Store is the storage that Service needs.
type Store interface {
	// AddSchedule stores schedule unless checkCapacity returns an error, or its name exists, in which case isAdded is
	// false. Additions are serialized across nodes.
	AddSchedule(ctx context.Context, schedule *Schedule, checkCapacity func(Counts) error) (isAdded bool, err error)
	// FindSchedule returns nil if no schedule has that name.
	FindSchedule(ctx context.Context, name string) (*Schedule, error)
	// ListSchedules returns up to limit schedules whose names follow after, in order.
	ListSchedules(ctx context.Context, after string, limit int) ([]*Schedule, error)
	// UpdateSchedule stores the mutable fields and increments Revision, unless the stored revision differs.
	UpdateSchedule(ctx context.Context, schedule *Schedule) (isUpdated bool, err error)
	DeleteSchedule(ctx context.Context, id string) error
	// ListDueSchedules returns the schedules that are due at now, oldest first, and the next later DueAt or zero.
	ListDueSchedules(ctx context.Context, now time.Time) (due []DueSchedule, nextDueAt time.Time, err error)
	// HasValidKey reports whether the API key with id exists and has not expired, even if this node has not loaded it.
	HasValidKey(ctx context.Context, id string) (bool, error)
	// FindJobByKey returns nil if no job has idempotencyKey in scope (see rpc.FormatIdempotencyScope).
	FindJobByKey(ctx context.Context, scope, idempotencyKey string) (*jobs.StoredJob, error)
}
