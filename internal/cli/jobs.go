package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twoway/twoway/client"
)

type jobsCommand struct {
	List    listJobsCommand   `cmd:"" default:"withargs" help:"List jobs, newest first."`
	Create  createJobCommand  `cmd:"" help:"Start a job: one command for many devices, in stages."`
	Show    showJobCommand    `cmd:"" help:"Show a job."`
	Watch   watchJobCommand   `cmd:"" help:"Follow a job to its end."`
	Results jobResultsCommand `cmd:"" help:"List a job's result for each device."`
	Pause   pauseJobCommand   `cmd:"" help:"Start no more of a job's commands until it is resumed."`
	Resume  resumeJobCommand  `cmd:"" help:"Continue a paused job."`
	Cancel  cancelJobCommand  `cmd:"" help:"Skip a job's pending devices."`
	Retry   retryJobCommand   `cmd:"" help:"Start a job for the skipped and failed devices of one that has ended."`
	Flags   `embed:""`
}

func (*jobsCommand) Help() string {
	return `Examples:

    id=$(gateway jobs create set '{"target":20}' --label site:berlin --stage 20:10m --max-failures 5)
    gateway jobs watch "$id"
    gateway jobs results "$id" --state failed
    gateway jobs retry "$id"`
}

type jobArgument struct {
	ID string `arg:"" help:"The job's id."`
}

// Validate is called by kong. An empty id is usually an unset variable.
func (a *jobArgument) Validate() error {
	if a.ID == "" {
		return errors.New("give a job's id; gateway jobs list shows them")
	}
	return nil
}

type listJobsCommand struct {
	State    *client.JobState `enum:"scheduled,running,paused,succeeded,failed,cancelled" placeholder:"STATE" help:"Only those that are scheduled, running, paused, succeeded, failed or cancelled."`
	Schedule string           `placeholder:"NAME" help:"Only those of this schedule."`
	Limit    uint             `default:"50" help:"At most this many; 0 is all."`
}

func (c *listJobsCommand) Run(ctx context.Context, s *Session) error {
	filter := client.JobFilter{State: valueOrZero(c.State), Schedule: c.Schedule, PageSize: selectPageSize(c.Limit)}
	jobs, err := collectItems(s.Jobs(ctx, filter), c.Limit)
	if err != nil {
		return err
	}
	return printValue(s, map[string][]*client.Job{"jobs": jobs}, func(t *table) {
		t.addRow("JOB", "CREATED", "NAME", "METHOD", "STATE", "STAGE", "DEVICES")
		for _, job := range jobs {
			t.addRow(job.ID, formatTime(job.CreatedAt), job.Name, formatExcerpt([]byte(job.Method)), string(job.State),
				formatCurrentStage(job), formatJobCounts(job.Counts))
		}
	})
}

type showJobCommand struct {
	jobArgument `embed:""`
	Wait        duration `placeholder:"TIME" help:"Wait up to this long for it to end."`
}

func (c *showJobCommand) Run(ctx context.Context, s *Session) error {
	job, err := s.Job(ctx, c.ID, time.Duration(c.Wait))
	if err != nil {
		return err
	}
	return printValue(s, job, func(t *table) {
		t.addField("job", job.ID)
		t.addField("state", string(job.State))
		t.addField("reason", job.Reason)
		t.addField("devices", formatJobCounts(job.Counts))
		t.addField("stage", formatCurrentStage(job))
		t.addField("stage sizes", formatStageSizes(job.StageSizes))
		addJobProgressFields(t, job)
		t.addField("next stage", formatTime(job.NextStageAt))
		addJobSpecFields(t, &job.JobSpec)
		t.addField("key", job.Key)
		t.addField("subject", job.Subject)
		t.addField("schedule", job.Schedule)
		t.addField("retry of", job.RetryOf)
		t.addField("retried by", job.RetriedBy)
		t.addField("in doubt retried by", job.InDoubtRetriedBy)
		t.addField("created", formatTime(job.CreatedAt))
		t.addField("started", formatTime(job.StartedAt))
		t.addField("expires", formatTime(job.DeadlineAt))
		t.addField("ended", formatTime(job.EndedAt))
	})
}

func addJobProgressFields(t *table, job *client.Job) {
	if len(job.StageCounts) > 1 {
		for index, counts := range job.StageCounts {
			t.addField(fmt.Sprint("stage ", index+1), formatJobCounts(counts))
		}
	}
	for _, cause := range job.Causes {
		text := fmt.Sprintf("%d with %s", cause.Count, cause.Code)
		if cause.InDoubt {
			text += "; the command may have run"
		}
		t.addField(string(cause.State), text)
	}
}

func addJobSpecFields(t *table, spec *client.JobSpec) {
	t.addField("name", spec.Name)
	t.addField("labels", formatLabels(spec.Labels))
	t.addField("device ids", formatExcerpt([]byte(strings.Join(spec.Devices, " "))))
	t.addField("max devices", formatNonZero(spec.MaxDevices))
	t.addField("method", spec.Method)
	t.addField("params", string(spec.Params))
	t.addField("params (base64)", base64.StdEncoding.EncodeToString(spec.BinaryParams))
	t.addField("one-way", formatNonZero(spec.OneWay))
	t.addField("timeout", formatNonZero(spec.Timeout))
	t.addField("not before", formatTime(spec.NotBefore))
	t.addField("deadline", formatNonZero(spec.Deadline))
	t.addField("stages", formatStages(spec.Stages))
	t.addField("max failures", formatNonZero(spec.MaxFailures))
	t.addField("max failure percent", formatNonZero(spec.MaxFailurePercent))
	t.addField("concurrency", formatNonZero(spec.Concurrency))
	t.addField("rate", formatNonZero(spec.Rate))
}

func formatCurrentStage(job *client.Job) string {
	return fmt.Sprintf("%d/%d", job.Stage, len(job.StageSizes))
}

// formatJobCounts omits the states, other than succeeded, that no device has.
func formatJobCounts(counts client.JobCounts) string {
	text := fmt.Sprintf("%d of %d succeeded", counts.Succeeded, counts.Total)
	addCount := func(count int, state client.TargetState) {
		if count > 0 {
			text += fmt.Sprintf(", %d %s", count, state)
		}
	}
	addCount(counts.Failed, client.TargetFailed)
	addCount(counts.Skipped, client.TargetSkipped)
	addCount(counts.Running, client.TargetRunning)
	addCount(counts.Pending, client.TargetPending)
	return text
}

type (
	pauseJobCommand  struct{ jobArgument }
	cancelJobCommand struct{ jobArgument }
)

func (c *pauseJobCommand) Run(ctx context.Context, s *Session) error {
	return s.reportJobAction(s.PauseJob(ctx, c.ID))
}

type resumeJobCommand struct {
	jobArgument `embed:""`
	Stage       *int `placeholder:"N" help:"Only if this is the stage that continues or starts, which makes a repeat safe."`
}

func (c *resumeJobCommand) Run(ctx context.Context, s *Session) error {
	if c.Stage != nil {
		return s.reportJobAction(s.ResumeJobStage(ctx, c.ID, *c.Stage))
	}
	return s.reportJobAction(s.ResumeJob(ctx, c.ID))
}

func (c *cancelJobCommand) Run(ctx context.Context, s *Session) error {
	return s.reportJobAction(s.CancelJob(ctx, c.ID))
}

func (s *Session) reportJobAction(job *client.Job, err error) error {
	switch {
	case errors.Is(err, client.NotCancellable):
		return exitError{err, exitMayHaveRun}
	case err != nil:
		return wrapChangeError(err)
	}
	return printValue(s, job, func(t *table) { t.addRow(formatJobStatus(&job.JobStatus, formatCurrentStage(job))) })
}

// formatJobStatus returns one line, with the reason if there is one.
func formatJobStatus(job *client.JobStatus, stage string) string {
	text := fmt.Sprintf("%s, stage %s: %s", job.State, stage, formatJobCounts(job.Counts))
	if job.Reason != "" {
		text += "; " + job.Reason
	}
	return text
}

type jobResultsCommand struct {
	jobArgument `embed:""`
	State       *client.TargetState `enum:"pending,running,succeeded,failed,skipped" placeholder:"STATE" help:"Only those that are pending, running, succeeded, failed or skipped."`
	Code        client.Code         `placeholder:"CODE" help:"Only those with this error code, such as timeout."`
	Limit       uint                `xor:"csv" placeholder:"N" help:"At most this many."`
	CSV         bool                `xor:"csv" name:"csv" help:"Print CSV for a spreadsheet."`
}

func (c *jobResultsCommand) Run(ctx context.Context, s *Session) error {
	filter := client.JobResultFilter{State: valueOrZero(c.State), Code: c.Code, PageSize: selectPageSize(c.Limit)}
	if c.CSV {
		return s.exportJobResults(ctx, c.ID, filter)
	}
	results, err := collectItems(s.JobResults(ctx, c.ID, filter), c.Limit)
	if err != nil {
		return err
	}
	return printValue(s, map[string][]*client.JobResult{"results": results}, func(t *table) {
		t.addRow("DEVICE", "STAGE", "STATE", "DELIVERY", "CODE", "TRANSACTION")
		for _, r := range results {
			t.addRow(r.Device, cmp.Or(formatNonZero(r.Stage), "-"), string(r.State), string(r.Delivery),
				cmp.Or(string(r.Code), "-"), cmp.Or(r.TransactionID, "-"))
		}
	})
}

func (s *Session) exportJobResults(ctx context.Context, id string, filter client.JobResultFilter) error {
	if s.isJSON {
		return newUsageErrorf("give either --csv or --json")
	}
	if !isTerminal(os.Stdout) {
		return s.ExportJobResults(ctx, id, filter, os.Stdout)
	}
	var file bytes.Buffer
	if err := s.ExportJobResults(ctx, id, filter, &file); err != nil {
		return err
	}
	return printData(file.Bytes())
}
