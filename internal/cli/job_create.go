package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/twoway/twoway/client"
)

// creationFlags are common to the commands that create a job.
type creationFlags struct {
	DryRun         bool           `xor:"watch" help:"List the devices and their stages, and send nothing."`
	Watch          bool           `xor:"watch" help:"Follow the job to its end, as gateway jobs watch does."`
	IdempotencyKey idempotencyKey `placeholder:"KEY" help:"Makes a repeat safe: only the first request with this key creates a job."`
}

type createJobCommand struct {
	Method string  `arg:""`
	Params *string `arg:"" optional:"" help:"JSON, @FILE, or - for standard input."`

	Name          string `help:"A name for lists and events."`
	jobFlags      `embed:""`
	NotBefore     timestamp `placeholder:"WHEN" help:"Start no earlier: an RFC 3339 time, or an offset such as +8h."`
	creationFlags `embed:""`
}

func (*createJobCommand) Help() string {
	return `It prints the job's id. The devices that no --stage takes form a last stage.

Examples:

    gateway jobs create set '{"target":20}' --label site:berlin --stage 20:10m --stage 10% --max-failures 5 --dry-run
    gateway jobs create reboot --devices-file pumps.csv --stage 1:manual --rate 10 --deadline 7d --watch

` + jobExitCodesHelp
}

func (c *createJobCommand) Run(ctx context.Context, s *Session) error {
	if err := c.NotBefore.checkRepeatable(c.IdempotencyKey); err != nil {
		return err
	}
	spec, err := c.buildSpec(ctx, s, c.Method, c.Params)
	if err != nil {
		return err
	}
	spec.Name = c.Name
	spec.NotBefore = c.NotBefore.value
	if c.DryRun {
		return s.reportJobPlan(s.PlanJob(ctx, spec))
	}
	job, err := s.CreateJob(ctx, spec, string(c.IdempotencyKey))
	if err != nil {
		return s.reportCreationError(err)
	}
	return s.reportCreation(ctx, job, c.Watch)
}

type retryJobCommand struct {
	jobArgument    `embed:""`
	IncludeInDoubt bool `help:"Also repeat the commands that may have run without a reply."`
	creationFlags  `embed:""`
}

func (c *retryJobCommand) Run(ctx context.Context, s *Session) error {
	options := client.RetryOptions{IncludeInDoubt: c.IncludeInDoubt, IdempotencyKey: string(c.IdempotencyKey)}
	if c.DryRun {
		return s.reportJobPlan(s.PlanRetry(ctx, c.ID, options))
	}
	job, err := s.RetryJob(ctx, c.ID, options)
	if errors.Is(err, client.NotCancellable) {
		err = markNotSent(err)
	}
	if err != nil {
		return s.reportCreationError(err)
	}
	return s.reportCreation(ctx, job, c.Watch)
}

func (s *Session) reportCreationError(err error) error {
	if client.MayHaveRun(err) {
		err = fmt.Errorf("%w; gateway jobs list shows whether the job exists", err)
	}
	return s.reportCommandError(err)
}

func (s *Session) reportCreation(ctx context.Context, job *client.Job, shouldWatch bool) error {
	if err := printValue(s, job, func(t *table) { t.addRow(job.ID) }); err != nil {
		return newExitError(exitMayHaveRun, "job %s was created, but could not be printed: %w", job.ID, err)
	}
	if job.Replayed {
		printStderr("An earlier request with the same key has created this job.")
	} else {
		printStderr("Created a job for %s.", formatJobSize(job.Counts.Total, job.StageSizes))
	}
	if !shouldWatch {
		return nil
	}
	return s.watchJob(ctx, job)
}

func (s *Session) reportJobPlan(plan *client.JobPlan, err error) error {
	if err != nil {
		return s.reportCommandError(markNotSent(err))
	}
	err = printValue(s, plan, func(t *table) {
		t.addRow("DEVICE", "STAGE", "STATE")
		for _, target := range plan.Targets {
			t.addRow(target.Device, strconv.Itoa(target.Stage), formatOnline(target.Online))
		}
	})
	if len(plan.Targets) < plan.Counts.Total {
		printStderr("Only the first %d devices are listed.", len(plan.Targets))
	}
	printStderr("The job would have %s, with %d online now. Nothing was sent.",
		formatJobSize(plan.Counts.Total, plan.StageSizes), plan.Online)
	return err
}

func formatJobSize(total int, stageSizes []int) string {
	devices := english.Plural(total, "device", "")
	if len(stageSizes) == 1 {
		return devices
	}
	return devices + " in stages of " + formatStageSizes(stageSizes)
}

func formatStageSizes(stageSizes []int) string {
	texts := make([]string, len(stageSizes))
	for index, size := range stageSizes {
		texts[index] = strconv.Itoa(size)
	}
	return english.WordSeries(texts, "and")
}
