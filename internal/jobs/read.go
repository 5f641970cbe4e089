package jobs

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	// Wait reads a job at a tenth of the time that it has waited, within these bounds.
	minWaitInterval = 10 * time.Millisecond
	maxWaitInterval = 500 * time.Millisecond

	listPageSize = 256
)

// ListQuery selects jobs, newest first. Zero values match all.
type ListQuery struct {
	State    State
	Schedule string
	After    string // Page.Next of the previous page
	Limit    int    // required
}

// Page is a page of jobs. Next is "" on the last one.
type Page struct {
	Jobs []*Job
	Next string
}

// Get returns a job. One outside the principal's scope is not found.
func (s *Service) Get(ctx context.Context, principal auth.Principal, id string) (*Job, error) {
	job, err := s.findJob(ctx, principal, id)
	if err != nil {
		return nil, err
	}
	return s.loadView(ctx, principal, job)
}

// Wait returns a job once it has ended, or its current state after timeout or when ctx ends.
func (s *Service) Wait(ctx context.Context, principal auth.Principal, id string, timeout time.Duration) (*Job, error) {
	if maxTimeout := s.Calls.Ordinary.MaxTimeout; timeout > maxTimeout {
		return nil, apierror.Invalidf("wait is over the limit of %v (calls.maxTimeout)", maxTimeout)
	}
	readCtx := context.WithoutCancel(ctx)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for startedAt := time.Now(); ; {
		job, err := s.findJob(readCtx, principal, id)
		if err == nil {
			err = principal.CheckRevoked()
		}
		if err != nil {
			return nil, err
		}
		if job.HasEnded() || ctx.Err() != nil {
			return s.loadView(readCtx, principal, job)
		}
		timeutil.Sleep(ctx, min(max(time.Since(startedAt)/10, minWaitInterval), maxWaitInterval))
	}
}

// List returns a page of the jobs within the principal's scope.
func (s *Service) List(ctx context.Context, principal auth.Principal, query ListQuery) (page Page, err error) {
	switch {
	case principal.Key == nil:
		return page, errNoKey
	case query.State != "" && !slices.Contains(States, query.State):
		return page, apierror.Invalidf("state must be one of %v", States)
	case query.After != "" && uuid.Validate(query.After) != nil:
		return page, apierror.Invalidf("after must be the value of next from the previous page")
	}
	maxCount := max(1, query.Limit)
	for query.Limit = min(maxCount+1, listPageSize); ; query.Limit = listPageSize {
		jobs, err := s.Store.ListJobs(ctx, query)
		if err != nil {
			return Page{}, err
		}
		for _, job := range jobs {
			query.After = job.ID
			if !principal.CoversJob(job.getScope()) {
				continue
			}
			if len(page.Jobs) == maxCount {
				page.Next = page.Jobs[maxCount-1].ID
				return page, nil
			}
			job.IsRedacted = !principal.CanReadPayloads()
			page.Jobs = append(page.Jobs, &job.Job)
		}
		if len(jobs) < query.Limit {
			return page, nil
		}
	}
}
