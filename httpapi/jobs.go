package httpapi

import (
	"cmp"
	"context"
	"math"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/jobs"
)

func (a *API) addJobRoutes(mux *chi.Mux) {
	mux.Post("/jobs", a.newHandler(readerKey, handleCreateJob, "dryRun"))
	mux.Get("/jobs", a.newHandler(readerKey, handleListJobs, "state", "schedule", "limit", "after"))
	mux.Get("/jobs/{id}", a.newHandler(readerKey, handleGetJob, "wait"))
	mux.Get("/jobs/{id}/results", a.newHandler(readerKey, handleListJobResults,
		"state", "code", "format", "limit", "after"))
	mux.Post("/jobs/{id}/pause", a.newHandler(readerKey, newJobActionHandler((*jobs.Service).Pause)))
	mux.Post("/jobs/{id}/resume", a.newHandler(readerKey, handleResumeJob, "stage"))
	mux.Post("/jobs/{id}/cancel", a.newHandler(readerKey, newJobActionHandler((*jobs.Service).Cancel)))
	mux.Post("/jobs/{id}/retry", a.newHandler(readerKey, handleRetryJob, "dryRun", "includeInDoubt"))
}

func handleCreateJob(rc *requestContext) error {
	options, err := rc.parseCreateOptions()
	if err != nil {
		return err
	}
	body, err := rc.ReadBody(rc.Sizes.Batch, "sizes.batch")
	if err != nil {
		return err
	}
	defer body.Release()
	spec, err := rc.decodeJob(body.Bytes)
	if err != nil {
		return err
	}
	creation, err := rc.api.Jobs.Create(rc.Context(), rc.Principal, spec, options)
	if err != nil {
		return err
	}
	return rc.writeCreation(creation, options)
}

func (rc *requestContext) parseCreateOptions() (options jobs.CreateOptions, err error) {
	var errs [2]error
	options.IdempotencyKey, errs[0] = rc.ParseIdempotencyKey()
	options.DryRun, errs[1] = rc.parseBoolParam("dryRun")
	options.Trace = tracecontext.ParseHeader(rc.Request.Header)
	return options, cmp.Or(errs[:]...)
}

func (rc *requestContext) decodeJob(body []byte) (*jobs.Spec, error) {
	var fields jobFields
	err := rc.DecodeJSON(body, func(r *jsondecode.Reader) error {
		return r.ReadObject(jobFieldNames, func(name string, value jsondecode.Value) error {
			if err := rc.checkJobFieldSize(name, value); err != nil {
				return err
			}
			return fields.setField(name, value)
		})
	})
	return fields.buildSpec(), err
}

// checkJobFieldSize bounds the memory of a field's decoded form. Only an array of devices may exceed sizes.body.
func (rc *requestContext) checkJobFieldSize(name string, value jsondecode.Value) error {
	if len(value) <= rc.Sizes.Body {
		return nil
	}
	if name != "devices" {
		return apierror.Errorf(apierror.TooLarge, "the field is over the limit of %d bytes (sizes.body)", rc.Sizes.Body)
	}
	maxCount := rc.api.Jobs.Settings.MaxTargets
	deviceCount := 0
	return value.VisitElements(func(jsondecode.Value) error {
		deviceCount++
		if deviceCount > maxCount {
			return apierror.Errorf(apierror.TooLarge, "the list is over the limit of %d ids (jobs.maxTargets)", maxCount)
		}
		return nil
	})
}

func (rc *requestContext) writeCreation(creation jobs.Creation, options jobs.CreateOptions) error {
	if options.DryRun {
		return rc.WriteJSON(http.StatusOK, newJobPlanJSON(creation))
	}
	header := rc.Writer.Header()
	header.Set("Location", "/jobs/"+creation.Job.ID)
	if creation.Replayed {
		header.Set("Idempotent-Replayed", "true")
	}
	return rc.WriteJSON(http.StatusCreated, newJobJSON(creation.Job))
}

func handleRetryJob(rc *requestContext) error {
	var options jobs.RetryOptions
	var errs [2]error
	options.CreateOptions, errs[0] = rc.parseCreateOptions()
	options.IncludeInDoubt, errs[1] = rc.parseBoolParam("includeInDoubt")
	if err := cmp.Or(errs[0], errs[1], rc.readEmptyBody()); err != nil {
		return err
	}
	creation, err := rc.api.Jobs.Retry(rc.Context(), rc.Principal, rc.GetPathParam("id"), options)
	if err != nil {
		return err
	}
	return rc.writeCreation(creation, options.CreateOptions)
}

type jobAction func(service *jobs.Service, ctx context.Context, principal auth.Principal, id string) (*jobs.Job, error)

func newJobActionHandler(action jobAction) handlerFunc {
	return func(rc *requestContext) error {
		rc.IsPriority = rc.Request.ContentLength == 0 // a job must be stoppable when limits.bytes is reached
		if err := rc.readEmptyBody(); err != nil {
			return err
		}
		job, err := action(rc.api.Jobs, rc.Context(), rc.Principal, rc.GetPathParam("id"))
		if err != nil {
			return err
		}
		return rc.WriteJSON(http.StatusOK, newJobJSON(job))
	}
}

func handleResumeJob(rc *requestContext) error {
	stage, err := rc.parseIntParam("stage", 0, math.MaxInt32)
	if err != nil {
		return err
	}
	resume := func(service *jobs.Service, ctx context.Context, principal auth.Principal, id string) (*jobs.Job, error) {
		return service.Resume(ctx, principal, id, stage)
	}
	return newJobActionHandler(resume)(rc)
}

func handleGetJob(rc *requestContext) error {
	job, err := rc.findJob(rc.GetPathParam("id"))
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, newJobJSON(job))
}

func (rc *requestContext) findJob(id string) (*jobs.Job, error) {
	if !rc.query.Has("wait") {
		return rc.api.Jobs.Get(rc.Context(), rc.Principal, id)
	}
	timeout, err := rc.parseWaitParam()
	if err != nil {
		return nil, err
	}
	ctx, cancel := rc.WithShutdown()
	defer cancel()
	return rc.api.Jobs.Wait(ctx, rc.Principal, id, timeout)
}

// maxJobPageSize is below maxPageSize, because a job may have a hundred stages.
const maxJobPageSize = 1000

type jobPage struct {
	Jobs []*jobJSON `json:"jobs"`
	Next *string    `json:"next"`
}

func handleListJobs(rc *requestContext) error {
	var query jobs.ListQuery
	var errs [4]error
	errs[0] = rc.readTextParam("state", (*string)(&query.State))
	errs[1] = rc.readTextParam("schedule", &query.Schedule)
	query.After, errs[2] = rc.decodeCursor()
	query.Limit, errs[3] = rc.parseIntParam("limit", defaultPageSize, maxPageSize)
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	query.Limit = min(query.Limit, maxJobPageSize)
	return rc.WritePage(func() (any, error) {
		loaded, err := rc.api.Jobs.List(rc.Context(), rc.Principal, query)
		page := &jobPage{Next: encodeOptionalCursor(loaded.Next)}
		for _, job := range loaded.Jobs {
			page.Jobs = append(page.Jobs, newJobSummaryJSON(job))
		}
		return page, err
	})
}
