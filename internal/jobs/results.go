package jobs

import (
	"context"
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

// ResultQuery selects results, in the order of device ids.
type ResultQuery struct {
	State TargetState   // "" for all
	Code  apierror.Code // "" for all
	After string        // ResultPage.Next of the previous page
	Limit int           // required
}

func (q *ResultQuery) matches(state TargetState, code apierror.Code) bool {
	return (q.State == "" || q.State == state) && (q.Code == "" || q.Code == code)
}

// ResultPage is a page of results. Next is "" on the last one.
type ResultPage struct {
	Results []Result
	Next    string
}

// Results returns a page of the results of the job id, without the devices that have left the principal's scope.
func (s *Service) Results(
	ctx context.Context, principal auth.Principal, id string, query ResultQuery,
) (page ResultPage, err error) {
	switch {
	case query.State != "" && !slices.Contains(TargetStates, query.State):
		return page, apierror.Invalidf("state must be one of %v", TargetStates)
	case query.After != "" && registry.CheckID(query.After) != nil:
		return page, apierror.Invalidf("after must be the value of next from the previous page")
	}
	job, err := s.findJob(ctx, principal, id)
	if err != nil {
		return page, err
	}
	maxCount := max(1, query.Limit)
	query.Limit = maxCount + 1
	page.Results, err = s.listResultsInScope(ctx, principal, job, query)
	if len(page.Results) > maxCount {
		page.Results = page.Results[:maxCount]
		page.Next = page.Results[maxCount-1].Device
	}
	return page, err
}

func (s *Service) listResultsInScope(
	ctx context.Context, principal auth.Principal, job *StoredJob, query ResultQuery,
) (visible []Result, err error) {
	for minCount := query.Limit; len(visible) < minCount; query.Limit = pageSize {
		results, err := s.listResults(ctx, job, query)
		if err != nil {
			return nil, err
		}
		for _, result := range results {
			query.After = result.Device
			if principal.AllowsDevice(result.Device) {
				visible = append(visible, result)
			}
		}
		if len(results) < query.Limit {
			break
		}
	}
	return visible, nil
}

// listResults returns fewer than query.Limit results only if no more follow.
func (s *Service) listResults(ctx context.Context, job *StoredJob, query ResultQuery) (matches []Result, err error) {
	if query.State != "" && *job.Counts.getCounter(query.State) == 0 {
		return nil, nil
	}
	isMatchingCause := func(cause Cause) bool { return query.matches(cause.State, cause.Code) }
	if query.Code != "" && !slices.ContainsFunc(job.ListCauses(), isMatchingCause) {
		return nil, nil
	}
	if remainder := job.getDefaultResult(""); !query.matches(remainder.State, remainder.Code) {
		return s.Store.ListJobResults(ctx, job.ID, query)
	}
	firstIndex, err := s.Store.FindJobPage(ctx, job.ID, query.After)
	if err != nil {
		return nil, err
	}
	err = s.eachResultPage(ctx, job, firstIndex, &query, func(results []Result) (bool, error) {
		for _, result := range results {
			if result.Device > query.After && query.matches(result.State, result.Code) {
				matches = append(matches, result)
			}
		}
		return len(matches) < query.Limit, nil
	})
	return matches, err
}

// eachResultPage visits the result of each target, one page at a time from firstIndex on, until visit returns false.
// It may omit a page in which filter matches nothing, and reuses the slice that visit receives.
func (s *Service) eachResultPage(
	ctx context.Context, job *StoredJob, firstIndex int, filter *ResultQuery,
	visit func([]Result) (shouldContinue bool, err error),
) error {
	var results []Result
	for pageIndex := firstIndex; pageIndex*pageSize < job.Counts.Total; pageIndex++ {
		devices, err := s.readPage(ctx, job.ID, pageIndex)
		if err != nil {
			return err
		}
		firstDevice, lastDevice := devices[0], devices[len(devices)-1]
		if filter.State != "" || filter.Code != "" {
			excludedCount, err := s.Store.CountExcludedJobResults(ctx, job.ID, firstDevice, lastDevice, *filter)
			if err != nil {
				return err
			}
			if excludedCount == len(devices) {
				continue
			}
		}
		stored, err := s.Store.ListJobResultRange(ctx, job.ID, firstDevice, lastDevice)
		if err != nil {
			return err
		}
		results = results[:0]
		for _, device := range devices {
			result := job.getDefaultResult(device)
			if len(stored) > 0 && stored[0].Device == device {
				result = stored[0]
				stored = stored[1:]
			}
			results = append(results, result)
		}
		shouldContinue, err := visit(results)
		if err != nil || !shouldContinue {
			return err
		}
	}
	return nil
}

// readPage fails if the job has been deleted.
func (s *Service) readPage(ctx context.Context, id string, pageIndex int) (devices []string, err error) {
	devices, err = s.Store.ReadJobPage(ctx, id, pageIndex)
	if err == nil && devices == nil {
		return nil, newNotFoundError(id)
	}
	return devices, err
}
