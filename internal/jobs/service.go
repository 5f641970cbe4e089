// Package jobs runs one command on many devices, in stages, independently of the client that has asked for it.
// Any node creates, reads and controls jobs through the database. One node at a time runs them.
package jobs

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/devices"
	"github.com/twoway/twoway/internal/metrics"
	"github.com/twoway/twoway/internal/registry"
)

// Settings are under jobs: in the config.
type Settings struct {
	MaxOpen          int           `json:"maxOpen"`
	MaxOpenPerKey    int           `json:"maxOpenPerKey"`
	MaxTargets       int           `json:"maxTargets" min:"1"`
	MaxStoredTargets int           `json:"maxStoredTargets" min:"1"` // for each key
	MaxDeadline      time.Duration `json:"maxDeadline"`
	Keep             time.Duration `json:"keep"`
}

// DefaultSettings returns the settings for an empty config.
func DefaultSettings() Settings {
	const day = 24 * time.Hour
	return Settings{
		MaxOpen: 1000, MaxOpenPerKey: 250, MaxTargets: 2_000_000, MaxStoredTargets: 10_000_000,
		MaxDeadline: 90 * day, Keep: 30 * day,
	}
}

// Service creates, reads, controls and runs jobs. All exported fields are required, and none changes after Start.
type Service struct {
	Settings Settings
	NodeID   string
	Store    Store
	Calls    *calls.Service
	Batches  *batch.Service
	Devices  *devices.Service
	Keys     *registry.Keys
	Metrics  *metrics.JobMetrics
	Audit    *audit.Log
	Log      *slog.Logger
	// CheckMembership returns an error while the node is not part of its cluster.
	CheckMembership func() error

	creations  limit.KeyedGate
	leader     atomic.Pointer[leader] // nil unless this node runs the jobs
	stop       context.CancelFunc
	goroutines sync.WaitGroup
}

var errNoKey = apierror.Errorf(apierror.Unauthorized, "jobs need an API key")

// findJob returns a job without its params. One outside the principal's scope is not found.
func (s *Service) findJob(ctx context.Context, principal auth.Principal, id string) (*StoredJob, error) {
	if principal.Key == nil {
		return nil, errNoKey
	}
	job, err := s.Store.FindJob(ctx, id)
	if err != nil {
		return nil, err
	}
	if job == nil || !principal.CoversJob(job.getScope()) {
		return nil, newNotFoundError(id)
	}
	return job, nil
}

func newNotFoundError(id string) error {
	return apierror.Errorf(apierror.NotFound,
		"no job has the id %.64q; ended jobs are deleted after a while (jobs.keep, jobs.maxStoredTargets)", id)
}

// loadView returns job with its params, unless the principal may not read them.
func (s *Service) loadView(ctx context.Context, principal auth.Principal, job *StoredJob) (_ *Job, err error) {
	view := job.Job
	view.IsRedacted = !principal.CanReadPayloads()
	if !view.IsRedacted {
		view.Spec.Params, err = s.Store.ReadJobParams(ctx, job.ID)
	}
	if err != nil {
		return nil, err
	}
	return &view, nil
}

// reportEnd counts and logs a job that a change on this node has ended.
func (s *Service) reportEnd(job *StoredJob) {
	s.Metrics.CountEnd(string(job.State))
	s.Audit.LogChange(auth.NewStoredPrincipal(job.Key, job.Subject), "job ended",
		slog.String("job", job.ID), slog.String("state", string(job.State)), slog.String("reason", job.Reason),
		slog.Int("succeeded", job.Counts.Succeeded), slog.Int("failed", job.Counts.Failed),
		slog.Int("skipped", job.Counts.Skipped))
}

// getTime returns the current time at the precision of the database.
func getTime() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
