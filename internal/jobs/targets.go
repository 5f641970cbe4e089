package jobs

import (
	"context"
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

const (
	// pageSize is the number of targets in each stored page of a job but the last. It must not change.
	pageSize      = 1024
	pagesPerWrite = 32
	// The command is validated for as many of the first targets as these allow. It may still fail for a later one.
	maxCheckedTargets = 1000
	maxCheckedBytes   = 16 << 20
)

// A targetSource passes ascending device ids to visit, some at a time. It fails if there are none.
type targetSource func(ctx context.Context, visit func(ids []string) error) error

// selectTargets omits devices outside the principal's scope from a selector, as if they did not exist.
func (s *Service) selectTargets(principal auth.Principal, spec *Spec) targetSource {
	return func(ctx context.Context, visit func([]string) error) error {
		if spec.Labels != nil {
			return s.Devices.EachSelectedID(ctx, principal, spec.Labels, visit)
		}
		for ids := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(spec.Devices))), pageSize) {
			unknownIDs, err := s.Devices.FindUnknownIDs(ctx, ids)
			if err != nil {
				return err
			}
			if len(unknownIDs) > 0 {
				return apierror.Invalidf("devices: no device has the id %q; list them with GET /devices", unknownIDs[0])
			}
			if err := visit(ids); err != nil {
				return err
			}
		}
		return nil
	}
}

// checkTargets adds jobs.maxTargets, maxDevices unless that is 0, and the validation of call for each device's profile
// to source.
func (s *Service) checkTargets(
	principal auth.Principal, call *record.CallRequest, maxDevices int, source targetSource,
) targetSource {
	return func(ctx context.Context, visit func([]string) error) error {
		request := *call
		uncheckedCount := min(maxCheckedTargets, 1+maxCheckedBytes/request.Size())
		targetCount := 0
		return source(ctx, func(ids []string) error {
			targetCount += len(ids)
			if targetCount > s.Settings.MaxTargets {
				return apierror.Errorf(apierror.TooLarge,
					"the job is over the limit of %d devices (jobs.maxTargets)", s.Settings.MaxTargets)
			}
			if maxDevices > 0 && targetCount > maxDevices {
				return apierror.Invalidf("maxDevices: the job would have more than %d devices", maxDevices)
			}
			for _, id := range ids[:min(len(ids), uncheckedCount)] {
				uncheckedCount--
				request.Device = id
				if err := s.Calls.CheckTarget(principal, &request); err != nil {
					return err
				}
			}
			return visit(ids)
		})
	}
}

// A pageWriter stores the targets of a new job.
type pageWriter struct {
	store       Store
	jobID       string
	buffer      []string
	pageCount   int // that it has tried to write
	targetCount int
}

func (w *pageWriter) addTargets(ctx context.Context, ids []string) error {
	w.buffer = append(w.buffer, ids...)
	w.targetCount += len(ids)
	if len(w.buffer) < pagesPerWrite*pageSize {
		return nil
	}
	return w.writePages(ctx, len(w.buffer)/pageSize*pageSize)
}

// writePages stores the first targetCount ids of the buffer.
func (w *pageWriter) writePages(ctx context.Context, targetCount int) error {
	pages := slices.Collect(slices.Chunk(w.buffer[:targetCount], pageSize))
	err := w.store.AddJobPages(ctx, w.jobID, w.pageCount, pages)
	w.pageCount += len(pages)
	w.buffer = slices.Delete(w.buffer, 0, targetCount)
	return err
}
