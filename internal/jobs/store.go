package jobs

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/election"
	"github.com/twoway/twoway/internal/record"
)

// Store holds jobs, their targets in immutable pages, and a result for each target that has left TargetPending.
//
// It stores the call of a job as sent only if the job is Running and the target's result is TargetRunning with that
// call's id, and in the same transaction sets the result's Delivery. Otherwise the call fails with ErrFenced.
type Store interface {
	election.Store
	// IsShared reports whether other nodes use the store too.
	IsShared() bool
	// HasValidKey reports whether the API key with id exists and has not expired, even if this node has not loaded it.
	HasValidKey(ctx context.Context, id string) (bool, error)

	// AddJobPages stores sorted pages of device ids, from the page firstIndex on, for a job that AddJob has yet to store.
	AddJobPages(ctx context.Context, id string, firstIndex int, pages [][]string) error
	// AddJob stores a job whose pages are stored, unless admit fails. If an earlier job has its idempotency key, AddJob
	// returns that one instead. A retry is stored atomically with the original job's AddRetry, unless that fails.
	AddJob(ctx context.Context, job *StoredJob, admit func(Usage) error) (earlier *StoredJob, err error)
	// DiscardJobDraft deletes the pages of a job that AddJob has not stored.
	DiscardJobDraft(ctx context.Context, id string) error
	// ChangeJob atomically reads a job without its params, applies change, and stores the result with its event. change
	// may run more than once. ChangeJob returns nil if there is no such job, and stores nothing if change fails.
	ChangeJob(ctx context.Context, id string, change func(*StoredJob) (ResultChanges, error)) (*StoredJob, error)
	// FenceJobCalls prevents the calls of running results from being sent, and reports on each.
	FenceJobCalls(ctx context.Context, id string, running []Result) ([]FencedCall, error)
	// PruneJobs deletes the jobs that ended before endedBefore, and each key's oldest ended jobs beyond maxWeight.
	PruneJobs(ctx context.Context, endedBefore time.Time, maxWeight int) error

	// FindJob returns a job without its params, or nil.
	FindJob(ctx context.Context, id string) (*StoredJob, error)
	// FindJobByKey is FindJob for an idempotency key within a StoredJob.IdempotencyScope.
	FindJobByKey(ctx context.Context, scope, idempotencyKey string) (*StoredJob, error)
	ReadJobParams(ctx context.Context, id string) ([]byte, error)
	// ListJobs returns at most query.Limit jobs without their params.
	ListJobs(ctx context.Context, query ListQuery) ([]*StoredJob, error)
	// ListOpenJobs returns the Revision of each job that has not ended, by id.
	ListOpenJobs(ctx context.Context) (map[string]int64, error)
	// FindJobPage returns the index of the page that would hold device.
	FindJobPage(ctx context.Context, id, device string) (pageIndex int, err error)
	// ReadJobPage returns nil if there is no such page.
	ReadJobPage(ctx context.Context, id string, pageIndex int) (devices []string, err error)
	// ListJobResults returns at most query.Limit stored results that match query.
	ListJobResults(ctx context.Context, id string, query ResultQuery) ([]Result, error)
	// CountExcludedJobResults counts the stored results from firstDevice through lastDevice that do not match the State
	// and Code of filter.
	CountExcludedJobResults(ctx context.Context, id, firstDevice, lastDevice string, filter ResultQuery) (int, error)
	// ListJobResultRange returns the stored results from firstDevice through lastDevice.
	ListJobResultRange(ctx context.Context, id, firstDevice, lastDevice string) ([]Result, error)
}

// ErrFenced rejects the call of a job that has stopped, or that another runner has taken over.
var ErrFenced = apierror.Errorf(apierror.Cancelled,
	"the job was paused, stopped or moved to another node before this command was sent")

// ResultChanges are the writes to a job's results that accompany a change of its counts.
type ResultChanges struct {
	Saved          []Result
	DeletedDevices []string
}

// FencedCall is the state of a call that can no longer become sent.
type FencedCall struct {
	IsClaimed bool           // it was stored as sent before the fence
	Record    *record.Record // nil unless IsClaimed, and also if the record has expired
}

// Usage is what the open jobs hold.
type Usage struct {
	JobCount    int
	KeyJobCount int // of one API key
	KeyWeight   int // the sum of their StoredJob.Weight
}
