package httpapi

import (
	"encoding/json/jsontext"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/jobs"
	"github.com/twoway/twoway/rpc"
)

// jobSpecJSON is the JSON form of a jobs.Spec, which jobFields reads back.
type jobSpecJSON struct {
	Name              string            `json:"name,omitzero"`
	Labels            map[string]string `json:"labels,omitzero"`
	Devices           []string          `json:"devices,omitzero"`
	MaxDevices        int               `json:"maxDevices,omitzero"`
	Method            string            `json:"method"`
	Params            jsontext.Value    `json:"params,omitzero"`
	ParamsBase64      []byte            `json:"paramsBase64,omitzero"`
	OneWay            bool              `json:"oneway,omitzero"`
	Timeout           string            `json:"timeout,omitzero"`
	NotBefore         time.Time         `json:"notBefore,omitzero"`
	Deadline          string            `json:"deadline,omitzero"`
	Stages            []stageJSON       `json:"stages,omitzero"`
	MaxFailures       int               `json:"maxFailures,omitzero"`
	MaxFailurePercent float64           `json:"maxFailurePercent,omitzero"`
	Concurrency       int               `json:"concurrency,omitzero"`
	Rate              float64           `json:"rate,omitzero"`
}

type stageJSON struct {
	Count   int     `json:"count,omitzero"`
	Percent float64 `json:"percent,omitzero"`
	Pause   string  `json:"pause,omitzero"`
}

// newJobSpecJSON omits the params unless hasParams is set, since empty binary params differ from withheld ones.
func newJobSpecJSON(spec *jobs.Spec, hasParams bool) jobSpecJSON {
	view := jobSpecJSON{
		Name: spec.Name, Labels: spec.Labels, Devices: spec.Devices, Method: spec.Method, OneWay: spec.OneWay,
		Timeout: formatOptionalDuration(spec.Timeout), NotBefore: spec.NotBefore.UTC(),
		Deadline: formatOptionalDuration(spec.Deadline), MaxFailures: spec.MaxFailures,
		MaxFailurePercent: spec.MaxFailurePercent, Concurrency: spec.Concurrency, Rate: spec.Rate,
		MaxDevices: spec.MaxDevices,
	}
	if hasParams && spec.IsBinary {
		view.ParamsBase64 = append([]byte{}, spec.Params...)
	} else if hasParams && len(spec.Params) > 0 {
		view.Params = spec.Params
	}
	for _, stage := range spec.Stages {
		pause := formatOptionalDuration(stage.Pause)
		if stage.IsManual {
			pause = manualPause
		}
		view.Stages = append(view.Stages, stageJSON{Count: stage.Count, Percent: stage.Percent, Pause: pause})
	}
	return view
}

func formatOptionalDuration(duration time.Duration) string {
	if duration == 0 {
		return ""
	}
	return duration.String()
}

type jobJSON struct {
	ID          string        `json:"id"`
	State       jobs.State    `json:"state"`
	Reason      string        `json:"reason,omitzero"`
	Stage       int           `json:"stage"`
	StageSizes  []int         `json:"stageSizes"`
	NextStageAt time.Time     `json:"nextStageAt,omitzero"`
	ResumeStage int           `json:"resumeStage,omitzero"`
	Counts      jobs.Counts   `json:"counts"`
	StageCounts []jobs.Counts `json:"stageCounts,omitempty"`
	Causes      []jobs.Cause  `json:"causes,omitempty"`
	jobSpecJSON
	Key              string    `json:"key"`
	Subject          string    `json:"subject,omitzero"`
	Schedule         string    `json:"schedule,omitzero"`
	RetryOf          string    `json:"retryOf,omitzero"`
	RetriedBy        string    `json:"retriedBy,omitzero"`
	InDoubtRetriedBy string    `json:"inDoubtRetriedBy,omitzero"`
	CreatedAt        time.Time `json:"createdAt"`
	StartedAt        time.Time `json:"startedAt,omitzero"`
	DeadlineAt       time.Time `json:"deadlineAt"`
	EndedAt          time.Time `json:"endedAt,omitzero"`
}

// newJobSummaryJSON returns the JSON form of job without its params, stage counts and causes.
func newJobSummaryJSON(job *jobs.Job) *jobJSON {
	return &jobJSON{
		ID: job.ID, State: job.State, Reason: job.Reason, Counts: job.Counts,
		Stage: job.Stage, StageSizes: job.StageSizes, NextStageAt: job.NextStageAt.UTC(),
		jobSpecJSON: newJobSpecJSON(&job.Spec, false), Key: job.Key, Schedule: job.Schedule, RetryOf: job.RetryOf,
		Subject: job.Subject, CreatedAt: job.CreatedAt.UTC(), StartedAt: job.StartedAt.UTC(),
		DeadlineAt: job.DeadlineAt.UTC(), EndedAt: job.EndedAt.UTC(), RetriedBy: job.RetriedBy,
		InDoubtRetriedBy: job.InDoubtRetriedBy, ResumeStage: job.GetResumeStage(),
	}
}

func newJobJSON(job *jobs.Job) *jobJSON {
	view := newJobSummaryJSON(job)
	view.jobSpecJSON = newJobSpecJSON(&job.Spec, !job.IsRedacted)
	view.StageCounts = job.CountByStage()
	view.Causes = job.ListCauses()
	return view
}

// jobPlanJSON is the response to a dry run.
type jobPlanJSON struct {
	DryRun     bool        `json:"dryRun"`
	StageSizes []int       `json:"stageSizes"`
	Counts     jobs.Counts `json:"counts"`
	Online     int         `json:"online"`
	jobSpecJSON
	Targets []plannedTargetJSON `json:"targets"`
}

type plannedTargetJSON struct {
	Device   string `json:"device"`
	Stage    int    `json:"stage"`
	IsOnline bool   `json:"online"`
}

func newJobPlanJSON(creation jobs.Creation) *jobPlanJSON {
	job := creation.Job
	view := &jobPlanJSON{
		DryRun: true, StageSizes: job.StageSizes, Counts: job.Counts, Online: creation.OnlineCount,
		jobSpecJSON: newJobSpecJSON(&job.Spec, !job.IsRedacted), Targets: make([]plannedTargetJSON, len(creation.Targets)),
	}
	for index, target := range creation.Targets {
		view.Targets[index] = plannedTargetJSON(target)
	}
	return view
}

type jobResultJSON struct {
	Device        string           `json:"device"`
	State         jobs.TargetState `json:"state"`
	Delivery      rpc.Delivery     `json:"delivery"`
	Code          apierror.Code    `json:"code,omitzero"`
	Detail        string           `json:"detail,omitzero"`
	TransactionID string           `json:"transactionId,omitzero"`
	Stage         int              `json:"stage,omitzero"`
	EndedAt       time.Time        `json:"endedAt,omitzero"`
}

func newJobResultJSON(result jobs.Result) jobResultJSON {
	result.EndedAt = result.EndedAt.UTC()
	return jobResultJSON(result)
}
