package jobs

import (
	"context"
	"fmt"
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
)

// RetryOptions apply to Retry.
type RetryOptions struct {
	CreateOptions
	IncludeInDoubt bool
}

// A retrySelection is the groups of a job's skipped and failed targets that a retry has. Each group belongs to at most
// one retry, so a repeated request cannot send a command twice.
type retrySelection struct {
	hasCertain bool // the commands that were not sent, or have a reply
	hasInDoubt bool
}

// Retry creates a job for the skipped and failed targets of the job id that no earlier retry has. That job must have
// ended.
func (s *Service) Retry(
	ctx context.Context, principal auth.Principal, id string, options RetryOptions,
) (Creation, error) {
	original, err := s.findJob(ctx, principal, id)
	if err != nil {
		return Creation{}, err
	}
	if err := principal.CheckMethod(original.Spec.Method); err != nil {
		return Creation{}, err
	}
	if !original.HasEnded() {
		return Creation{}, apierror.Errorf(apierror.NotCancellable,
			"only a job that has ended can be retried, and this one has %d pending and %d running commands; "+
				"wait for them, or cancel it", original.Counts.Pending, original.Counts.Running)
	}
	selection := retrySelection{
		hasCertain: original.RetriedBy == "", hasInDoubt: options.IncludeInDoubt && original.canRetryInDoubt(),
	}
	request := &creationRequest{
		Spec: original.Spec, RetryOf: id, IncludeInDoubt: options.IncludeInDoubt, options: options.CreateOptions,
		targets: s.selectRetryTargets(principal, original, selection), retrySelection: selection,
	}
	request.Spec.Params, err = s.Store.ReadJobParams(ctx, id)
	if err != nil {
		return Creation{}, err
	}
	return s.createJob(ctx, principal, request)
}

func (j *Job) canRetryInDoubt() bool {
	isInDoubt := func(cause Cause) bool { return cause.IsInDoubt }
	return j.InDoubtRetriedBy == "" && slices.ContainsFunc(j.ListCauses(), isInDoubt)
}

// AddRetry records that retry repeats targets of j. It fails if another retry has any of them.
func (j *StoredJob) AddRetry(retry *StoredJob) error {
	selection := retry.retrySelection
	if (selection.hasCertain && j.RetriedBy != "") || (selection.hasInDoubt && j.InDoubtRetriedBy != "") {
		return j.newRetriedError()
	}
	if selection.hasCertain {
		j.RetriedBy = retry.ID
	}
	if selection.hasInDoubt {
		j.InDoubtRetriedBy = retry.ID
	}
	return nil
}

func (j *Job) newRetriedError() error {
	detail := "the job has already been retried by job " + j.RetriedBy
	if j.InDoubtRetriedBy != "" && j.InDoubtRetriedBy != j.RetriedBy {
		detail += ", and its commands in doubt by job " + j.InDoubtRetriedBy
	}
	detail += "; to repeat the command where it fails again, retry the new job"
	if j.canRetryInDoubt() {
		detail += ", and add includeInDoubt=true for the devices on which this job's command may have run"
	}
	return apierror.Errorf(apierror.NotCancellable, "%s", detail)
}

// selectRetryTargets omits the devices that have been deleted, or have left the principal's scope. Its errors follow
// the lookup of the idempotency key, so a keyed repeat gets its job instead.
func (s *Service) selectRetryTargets(
	principal auth.Principal, original *StoredJob, selection retrySelection,
) targetSource {
	return func(ctx context.Context, visit func([]string) error) error {
		if selection == (retrySelection{}) {
			return original.newRetriedError()
		}
		var targetCount, omittedCount int
		err := s.eachResultPage(ctx, original, 0, &ResultQuery{}, func(results []Result) (bool, error) {
			var ids []string
			for _, result := range results {
				switch {
				case !principal.AllowsDevice(result.Device) || result.State == TargetSucceeded:
				case result.isInDoubt() && !selection.hasInDoubt:
					omittedCount++
				case result.isInDoubt() || selection.hasCertain:
					ids = append(ids, result.Device)
				}
			}
			unknownIDs, err := s.Devices.FindUnknownIDs(ctx, ids)
			if err != nil {
				return false, err
			}
			ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(unknownIDs, id) })
			targetCount += len(ids)
			return true, visit(ids)
		})
		if err != nil || targetCount > 0 {
			return err
		}
		detail := "the job has no skipped or failed device to retry"
		if omittedCount > 0 {
			detail += fmt.Sprintf(", other than %d whose command may have run; add includeInDoubt=true for those",
				omittedCount)
		}
		return apierror.Invalidf("%s", detail)
	}
}
