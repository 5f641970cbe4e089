package client

import (
	"bytes"
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// JobState is the lifecycle state of a job.
type JobState string

// The states of a job. It is JobSucceeded only if the command has succeeded on every device.
const (
	JobScheduled JobState = "scheduled"
	JobRunning   JobState = "running"
	JobPaused    JobState = "paused"
	JobSucceeded JobState = "succeeded"
	JobFailed    JobState = "failed"
	JobCancelled JobState = "cancelled"
)

// JobCounts are the numbers of a job's devices by state. Total is the sum of the others.
type JobCounts struct {
	Total     int `json:"total"`
	Pending   int `json:"pending"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Skipped   int `json:"skipped"`
}

// JobStatus holds the fields that a job and its events share.
type JobStatus struct {
	ID        string    `json:"id"`
	State     JobState  `json:"state"`
	Reason    string    `json:"reason,omitzero"` // why the job is paused, failed or cancelled
	Stage     int       `json:"stage"`           // from 1
	Counts    JobCounts `json:"counts"`
	Key       string    `json:"key"`               // the API key's name
	Subject   string    `json:"subject,omitzero"`  // of the user, if a token of the identity provider was used
	Schedule  string    `json:"schedule,omitzero"` // the name of the schedule that has created the job
	CreatedAt time.Time `json:"createdAt"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
}

// HasEnded reports whether the counts are final. A failed or cancelled job ends when its running commands do.
func (s *JobStatus) HasEnded() bool { return !s.EndedAt.IsZero() }

// Job is a snapshot of a job. It has no params for a viewer. In a list it has no params, StageCounts or Causes.
type Job struct {
	JobStatus
	JobSpec
	StageSizes  []int     `json:"stageSizes"`           // the number of devices of each stage, including the last
	NextStageAt time.Time `json:"nextStageAt,omitzero"` // the end of the current pause between two stages
	RetryOf     string    `json:"retryOf,omitzero"`     // the id of the job whose devices it repeats
	StartedAt   time.Time `json:"startedAt,omitzero"`
	DeadlineAt  time.Time `json:"deadlineAt"`
	Replayed    bool      `json:"replayed,omitzero"` // an earlier request with the same idempotency key has created it

	ResumeStage int         `json:"resumeStage,omitzero"` // the stage that a paused job would continue or start
	StageCounts []JobCounts `json:"stageCounts,omitzero"`
	Causes      []JobCause  `json:"causes,omitzero"` // the largest first

	RetriedBy        string `json:"retriedBy,omitzero"`        // the id of the job's first retry
	InDoubtRetriedBy string `json:"inDoubtRetriedBy,omitzero"` // the id of the retry that has its commands in doubt
}

// JobCause is a group of a job's failed or skipped devices. A [JobResultFilter] with its State and Code lists them.
type JobCause struct {
	State   TargetState `json:"state"`
	Code    Code        `json:"code"`
	InDoubt bool        `json:"inDoubt"` // the commands may have run without a reply
	Count   int         `json:"count"`
}

// JobEvent reports that a job has changed its state or stage, or has ended.
type JobEvent struct {
	JobStatus
	At     time.Time `json:"at"`
	Name   string    `json:"name,omitzero"`
	Method string    `json:"method"`
}

// JobPlan is the result of a dry run.
type JobPlan struct {
	DryRun     bool      `json:"dryRun"`
	StageSizes []int     `json:"stageSizes"`
	Counts     JobCounts `json:"counts"`
	Online     int       `json:"online"` // the number of devices that are reachable now
	JobSpec
	Targets []JobTarget `json:"targets"` // the first 100,000
}

// JobTarget is a device of a JobPlan. Its Stage holds if no device connects or disconnects.
type JobTarget struct {
	Device string `json:"device"`
	Stage  int    `json:"stage"`
	Online bool   `json:"online"`
}

// CreateJob starts a job, which then runs without the client. Of all the requests with one idempotencyKey, only the
// first creates a job, and the others return it. The key may be empty.
func (c *Client) CreateJob(ctx context.Context, spec JobSpec, idempotencyKey string) (*Job, error) {
	body, err := spec.encode()
	if err != nil {
		return nil, err
	}
	return c.requestJob(ctx, request{
		method: http.MethodPost, path: "/jobs", body: bytes.NewReader(body), idempotencyKey: idempotencyKey,
	})
}

// PlanJob is a dry run of [Client.CreateJob].
func (c *Client) PlanJob(ctx context.Context, spec JobSpec) (*JobPlan, error) {
	body, err := spec.encode()
	if err != nil {
		return nil, err
	}
	return doJSON[JobPlan](ctx, c, request{
		method: http.MethodPost, path: "/jobs", query: buildDryRunQuery(true), body: bytes.NewReader(body),
	})
}

// RetryOptions configure the retry of a job.
type RetryOptions struct {
	IncludeInDoubt bool   // also repeat the commands that may have run without a reply
	IdempotencyKey string // as for [Client.CreateJob]
}

// RetryJob creates a job for the skipped and failed devices of the job id, which must have ended. It omits the
// devices of an earlier retry, and fails with NotCancellable if that leaves none.
func (c *Client) RetryJob(ctx context.Context, id string, options RetryOptions) (*Job, error) {
	return c.requestJob(ctx, newRetryRequest(id, options, false))
}

// PlanRetry is a dry run of [Client.RetryJob].
func (c *Client) PlanRetry(ctx context.Context, id string, options RetryOptions) (*JobPlan, error) {
	return doJSON[JobPlan](ctx, c, newRetryRequest(id, options, true))
}

func newRetryRequest(id string, options RetryOptions, isDryRun bool) request {
	r := newJobActionRequest(id, "retry")
	r.idempotencyKey = options.IdempotencyKey
	r.query = buildDryRunQuery(isDryRun)
	r.query.Set("includeInDoubt", strconv.FormatBool(options.IncludeInDoubt))
	r.body = bytes.NewReader([]byte("{}")) // net/http may repeat a request that has an Idempotency-Key and no body
	return r
}

func newJobActionRequest(id, action string) request {
	return request{method: http.MethodPost, path: buildPath("jobs", id) + "/" + action}
}

// PauseJob stops a job from starting commands. For a job in a final state it fails with NotCancellable.
func (c *Client) PauseJob(ctx context.Context, id string) (*Job, error) {
	return c.requestJob(ctx, newJobActionRequest(id, "pause"))
}

// ResumeJob continues a job after [Client.PauseJob] or a ManualPause.
func (c *Client) ResumeJob(ctx context.Context, id string) (*Job, error) {
	return c.requestJob(ctx, newJobActionRequest(id, "resume"))
}

// ResumeJobStage is [Client.ResumeJob] for a job whose ResumeStage is stage. If the job is paused at another stage, it
// fails with NotCancellable, so that a repeated request cannot pass a second ManualPause.
func (c *Client) ResumeJobStage(ctx context.Context, id string, stage int) (*Job, error) {
	r := newJobActionRequest(id, "resume")
	r.query = url.Values{"stage": {strconv.Itoa(stage)}}
	return c.requestJob(ctx, r)
}

// CancelJob skips a job's pending devices. The commands that it has sent run to their end.
func (c *Client) CancelJob(ctx context.Context, id string) (*Job, error) {
	return c.requestJob(ctx, newJobActionRequest(id, "cancel"))
}

// Job returns a job. If wait is positive, it waits up to that long for the job to end.
func (c *Client) Job(ctx context.Context, id string, wait time.Duration) (*Job, error) {
	job, err := c.requestJob(ctx, newGetRequest(buildPath("jobs", id), buildWaitQuery(wait)))
	return job, markLookupError(err)
}

// AwaitJob returns a job once it has ended. A job that has failed is a result, not an error.
func (c *Client) AwaitJob(ctx context.Context, id string) (*Job, error) {
	for {
		job, err := c.Job(ctx, id, pollTimeout)
		if err != nil || job.HasEnded() {
			return job, err
		}
	}
}

func (c *Client) requestJob(ctx context.Context, r request) (*Job, error) {
	response, err := c.doRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	defer closeBody(response)
	job, err := decodeResponse[Job](response)
	if err != nil {
		return nil, err
	}
	if job.ID == "" {
		return nil, newUnexpectedResponseError(response)
	}
	job.Replayed = response.Header.Get("Idempotent-Replayed") == "true"
	return job, nil
}

// JobFilter selects jobs. The zero value selects all.
type JobFilter struct {
	State    JobState
	Schedule string
	PageSize int // how many to fetch at a time; 100 if zero
}

// Jobs lists jobs, newest first.
func (c *Client) Jobs(ctx context.Context, filter JobFilter) iter.Seq2[*Job, error] {
	return iteratePages[*Job](ctx, c, "/jobs", func() url.Values {
		return buildQuery(map[string]string{"state": string(filter.State), "schedule": filter.Schedule})
	}, filter.PageSize)
}
