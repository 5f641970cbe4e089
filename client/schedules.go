package client

import (
	"bytes"
	"context"
	jsonv2 "encoding/json/v2"
	"iter"
	"net/http"
	"time"
)

// ScheduleSpec describes a schedule: a job for each occurrence of a cron expression. A zero field selects the gateway's
// default.
type ScheduleSpec struct {
	Name             string   `json:"name"`
	Cron             string   `json:"cron"`                      // five fields, such as "0 3 * * *"
	TimeZone         string   `json:"timeZone,omitzero"`         // an IANA name; UTC by default
	StartingDeadline Duration `json:"startingDeadline,omitzero"` // how late a run may start; 1 h by default
	Paused           bool     `json:"paused"`
	Job              JobSpec  `json:"job,omitzero"` // without NotBefore
}

// Schedule is a snapshot of a schedule. Its Job has no params for a viewer.
type Schedule struct {
	ScheduleSpec
	ID          string        `json:"id"`               // a name that is used again gets a new one
	Key         string        `json:"key"`              // the name of the API key under which its jobs run
	Subject     string        `json:"subject,omitzero"` // of the user, if a token of the identity provider was used
	CreatedAt   time.Time     `json:"createdAt"`
	PauseReason string        `json:"pauseReason,omitzero"` // set if the gateway has paused the schedule
	NextRunAt   time.Time     `json:"nextRunAt,omitzero"`   // zero while it is paused
	NextRuns    []time.Time   `json:"nextRuns"`             // NextRunAt and the four occurrences after it
	Runs        []ScheduleRun `json:"runs"`                 // the latest, newest first
	Plan        *JobPlan      `json:"plan,omitzero"`        // the job that a run would create now; only in a dry run
}

// RunState is whether an occurrence has created a job.
type RunState string

// The states of a ScheduleRun. All but RunStarting are final.
const (
	RunStarting RunState = "starting"
	RunStarted  RunState = "started"
	RunSkipped  RunState = "skipped"
	RunFailed   RunState = "failed"
)

// ScheduleRun is the record of one occurrence.
type ScheduleRun struct {
	ScheduledAt time.Time `json:"scheduledAt"`
	State       RunState  `json:"state"`
	JobID       string    `json:"jobId,omitzero"`
	Code        Code      `json:"code,omitzero"`   // of the failure to create the job
	Reason      string    `json:"reason,omitzero"` // why there is no job
}

// ScheduleChange holds the fields of a schedule to change. A zero field keeps its value.
type ScheduleChange struct {
	Cron             string   `json:"cron,omitzero"`
	TimeZone         string   `json:"timeZone,omitzero"`
	StartingDeadline Duration `json:"startingDeadline,omitzero"`
	Paused           *bool    `json:"paused"`
	Job              *JobSpec `json:"-"` // replaces the whole job
}

// CreateSchedule creates a schedule, whose jobs run under the client's API key.
func (c *Client) CreateSchedule(ctx context.Context, spec ScheduleSpec) (*Schedule, error) {
	return c.postSchedule(ctx, spec, false)
}

// PlanSchedule is a dry run of [Client.CreateSchedule].
func (c *Client) PlanSchedule(ctx context.Context, spec ScheduleSpec) (*Schedule, error) {
	return c.postSchedule(ctx, spec, true)
}

func (c *Client) postSchedule(ctx context.Context, spec ScheduleSpec, isDryRun bool) (*Schedule, error) {
	job := spec.Job
	spec.Job = JobSpec{}
	r := request{method: http.MethodPost, path: "/schedules", query: buildDryRunQuery(isDryRun)}
	return c.sendSchedule(ctx, r, spec, &job)
}

// UpdateSchedule changes a schedule, which keeps its API key and its runs.
func (c *Client) UpdateSchedule(ctx context.Context, name string, change ScheduleChange) (*Schedule, error) {
	return c.patchSchedule(ctx, name, change, false)
}

// PlanScheduleUpdate is a dry run of [Client.UpdateSchedule].
func (c *Client) PlanScheduleUpdate(ctx context.Context, name string, change ScheduleChange) (*Schedule, error) {
	return c.patchSchedule(ctx, name, change, true)
}

func (c *Client) patchSchedule(
	ctx context.Context, name string, change ScheduleChange, isDryRun bool,
) (*Schedule, error) {
	r := request{method: http.MethodPatch, path: buildPath("schedules", name), query: buildDryRunQuery(isDryRun)}
	return c.sendSchedule(ctx, r, change, change.Job)
}

// sendSchedule sends r with a body of fields and job. job may be nil, and its params stay byte for byte.
func (c *Client) sendSchedule(ctx context.Context, r request, fields any, job *JobSpec) (*Schedule, error) {
	body, err := jsonv2.Marshal(fields)
	if err != nil {
		return nil, newInvalidRequestError("the schedule cannot be encoded: %v", err)
	}
	if job != nil {
		encodedJob, err := job.encode()
		if err != nil {
			return nil, err
		}
		body, err = appendRawMember(body, "job", encodedJob)
		if err != nil {
			return nil, err
		}
	}
	r.body = bytes.NewReader(body)
	return doJSON[Schedule](ctx, c, r)
}

// Schedules lists the schedules in order of name.
func (c *Client) Schedules(ctx context.Context) iter.Seq2[*Schedule, error] {
	return iteratePages[*Schedule](ctx, c, "/schedules", newEmptyQuery, 0)
}

// Schedule returns one schedule.
func (c *Client) Schedule(ctx context.Context, name string) (*Schedule, error) {
	return doJSON[Schedule](ctx, c, newGetRequest(buildPath("schedules", name), nil))
}

// PauseSchedule stops a schedule from creating jobs. Occurrences during the pause never run.
func (c *Client) PauseSchedule(ctx context.Context, name string) (*Schedule, error) {
	return c.UpdateSchedule(ctx, name, ScheduleChange{Paused: new(true)})
}

// ResumeSchedule continues a schedule with its next occurrence.
func (c *Client) ResumeSchedule(ctx context.Context, name string) (*Schedule, error) {
	return c.UpdateSchedule(ctx, name, ScheduleChange{Paused: new(false)})
}

// DeleteSchedule deletes a schedule. The jobs that it has created continue.
func (c *Client) DeleteSchedule(ctx context.Context, name string) error {
	return c.doDelete(ctx, buildPath("schedules", name))
}
