package httpapi

import (
	"errors"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/schedules"
)

func (a *API) addScheduleRoutes(mux *chi.Mux) {
	mux.Post("/schedules", a.newHandler(readerKey, handleCreateSchedule, "dryRun"))
	mux.Get("/schedules", a.newHandler(readerKey, handleListSchedules, "limit", "after"))
	mux.Get("/schedules/{name}", a.newHandler(readerKey, handleGetSchedule))
	mux.Patch("/schedules/{name}", a.newHandler(readerKey, handlePatchSchedule, "dryRun"))
	mux.Delete("/schedules/{name}", a.newHandler(readerKey, handleDeleteSchedule))
}

var scheduleFieldNames = []string{"name", "cron", "timeZone", "startingDeadline", "paused", "job"}

// scheduleFields decodes the fields of a schedule's body. A null field counts as omitted.
type scheduleFields struct {
	name string
	schedules.Change
}

func (f *scheduleFields) setField(name string, value jsondecode.Value) (err error) {
	if value.IsNull() {
		return nil
	}
	switch name {
	case "name":
		f.name, err = value.AsString()
	case "cron":
		f.Cron, err = toPointer(value.AsString())
	case "timeZone":
		f.TimeZone, err = toPointer(value.AsString())
	case "startingDeadline":
		f.StartingDeadline, err = toPointer(httpio.DecodeTimeout(value))
	case "paused":
		f.IsPaused, err = toPointer(value.AsBool())
	case "job":
		var job jobFields
		err = value.VisitFields(jobFieldNames, job.setField)
		f.Job = job.buildSpec()
	}
	return err
}

// nextRunCount is the length of a schedule's nextRuns.
const nextRunCount = 5

type scheduleJSON struct {
	Name             string          `json:"name"`
	ID               string          `json:"id"`
	Cron             string          `json:"cron"`
	TimeZone         string          `json:"timeZone"`
	StartingDeadline string          `json:"startingDeadline"`
	IsPaused         bool            `json:"paused"`
	PauseReason      string          `json:"pauseReason,omitzero"`
	NextRunAt        time.Time       `json:"nextRunAt,omitzero"`
	NextRuns         []time.Time     `json:"nextRuns"`
	Job              jobSpecJSON     `json:"job"`
	Key              string          `json:"key"`
	Subject          string          `json:"subject,omitzero"`
	CreatedAt        time.Time       `json:"createdAt"`
	Runs             []schedules.Run `json:"runs"`
	Plan             *jobPlanJSON    `json:"plan,omitzero"`
}

func newScheduleJSON(s *schedules.Schedule) *scheduleJSON {
	view := &scheduleJSON{
		Name: s.Name, ID: s.ID, Cron: s.Cron, TimeZone: s.TimeZone, StartingDeadline: s.StartingDeadline.String(),
		IsPaused: s.IsPaused, PauseReason: s.PauseReason, NextRunAt: s.NextRunAt,
		Job: newJobSpecJSON(&s.Job, !s.IsRedacted), Key: s.Owner.Name, Subject: s.Subject, CreatedAt: s.CreatedAt,
		Runs: s.Runs, NextRuns: s.ListNextRuns(nextRunCount),
	}
	if s.Plan != nil {
		view.Plan = newJobPlanJSON(*s.Plan)
	}
	return view
}

func handleCreateSchedule(rc *requestContext) error {
	isDryRun, err := rc.parseBoolParam("dryRun")
	if err != nil {
		return err
	}
	var fields scheduleFields
	if err := rc.ReadObject(scheduleFieldNames, fields.setField); err != nil {
		return err
	}
	if fields.Job == nil {
		return apierror.Invalidf(`job is required, such as {"labels":{"site":"berlin"},"method":"reboot"}`)
	}
	schedule, err := rc.api.Schedules.Create(rc.Context(), rc.Principal, fields.name, fields.Change, isDryRun)
	if err != nil {
		return err
	}
	if isDryRun {
		return rc.WriteJSON(http.StatusOK, newScheduleJSON(schedule))
	}
	rc.Writer.Header().Set("Location", "/schedules/"+schedule.Name)
	return rc.WriteJSON(http.StatusCreated, newScheduleJSON(schedule))
}

func handleListSchedules(rc *requestContext) error {
	limit, err := rc.parseIntParam("limit", defaultPageSize, maxPageSize)
	if err != nil {
		return err
	}
	after, err := rc.decodeCursor()
	if err != nil {
		return err
	}
	return rc.WritePage(func() (any, error) {
		page, next, err := rc.api.Schedules.List(rc.Context(), rc.Principal, after, limit)
		var views []*scheduleJSON
		for _, schedule := range page {
			views = append(views, newScheduleJSON(schedule))
		}
		return map[string]any{"schedules": views, "next": encodeOptionalCursor(next)}, err
	})
}

func handleGetSchedule(rc *requestContext) error {
	schedule, err := rc.api.Schedules.Get(rc.Context(), rc.Principal, rc.GetPathParam("name"))
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, newScheduleJSON(schedule))
}

func handlePatchSchedule(rc *requestContext) error {
	isDryRun, err := rc.parseBoolParam("dryRun")
	if err != nil {
		return err
	}
	var fields scheduleFields
	err = rc.ReadObject(scheduleFieldNames, func(name string, value jsondecode.Value) error {
		if name == "name" {
			return errors.New("cannot be changed; delete the schedule and create it again")
		}
		return fields.setField(name, value)
	})
	if err != nil {
		return err
	}
	schedule, err := rc.api.Schedules.Update(rc.Context(), rc.Principal, rc.GetPathParam("name"), fields.Change, isDryRun)
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, newScheduleJSON(schedule))
}

func handleDeleteSchedule(rc *requestContext) error {
	if err := rc.api.Schedules.Delete(rc.Context(), rc.Principal, rc.GetPathParam("name")); err != nil {
		return err
	}
	return rc.WriteStatus(http.StatusNoContent)
}
