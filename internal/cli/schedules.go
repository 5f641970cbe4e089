package cli

import (
	"cmp"
	"context"
	"reflect"

	"github.com/twoway/twoway/client"
)

type schedulesCommand struct {
	List   listSchedulesCommand  `cmd:"" default:"withargs" help:"List the schedules, with their next and last runs."`
	Create createScheduleCommand `cmd:"" help:"Create a job at each occurrence of a cron expression."`
	Show   showScheduleCommand   `cmd:"" help:"Show a schedule and its latest runs."`
	Update updateScheduleCommand `cmd:"" help:"Change a schedule's times or its job."`
	Pause  pauseScheduleCommand  `cmd:"" help:"Create no jobs until the schedule is resumed."`
	Resume resumeScheduleCommand `cmd:"" help:"Continue a schedule with its next occurrence."`
	Delete deleteScheduleCommand `cmd:"" aliases:"remove" help:"Delete a schedule. Its jobs continue."`
	Flags  `embed:""`
}

type createScheduleCommand struct {
	Name   string  `arg:""`
	Method string  `arg:""`
	Params *string `arg:"" optional:"" help:"JSON, @FILE, or - for standard input."`

	Cron             string    `required:"" placeholder:"EXPRESSION" help:"Minute, hour, day of month, month and day of week."`
	TimeZone         string    `placeholder:"ZONE" help:"An IANA time zone, such as Europe/Berlin (UTC)."`
	StartingDeadline *duration `placeholder:"TIME" help:"Skip a run that is later than this (1h)."`
	Paused           bool      `help:"Create it paused."`
	DryRun           bool      `help:"Show its next runs and the number of its devices, and store nothing."`
	jobFlags         `embed:""`
}

func (*createScheduleCommand) Help() string {
	return `A run is skipped while the previous job waits for an offline device, so keep --deadline below the period.

Example:

    gateway schedules create night-target set '{"target":16}' --cron '0 22 * * MON-FRI' \
        --time-zone Europe/Berlin --label site:berlin --deadline 6h`
}

func (c *createScheduleCommand) Run(ctx context.Context, s *Session) error {
	if err := checkPositive("--starting-deadline", c.StartingDeadline); err != nil {
		return err
	}
	job, err := c.buildSpec(ctx, s, c.Method, c.Params)
	if err != nil {
		return err
	}
	spec := client.ScheduleSpec{
		Name: c.Name, Cron: c.Cron, TimeZone: c.TimeZone, Paused: c.Paused, Job: job,
		StartingDeadline: client.Duration(valueOrZero(c.StartingDeadline)),
	}
	if c.DryRun {
		return s.printPlannedSchedule(s.PlanSchedule(ctx, spec))
	}
	return s.printChangedSchedule(s.CreateSchedule(ctx, spec))
}

type updateScheduleCommand struct {
	Name   string  `arg:""`
	Method string  `arg:"" optional:"" help:"Replaces the whole job, with the params and the job's flags."`
	Params *string `arg:"" optional:"" help:"JSON, @FILE, or - for standard input."`

	Cron             string    `placeholder:"EXPRESSION" help:"Minute, hour, day of month, month and day of week."`
	TimeZone         string    `placeholder:"ZONE" help:"An IANA time zone, such as Europe/Berlin."`
	StartingDeadline *duration `placeholder:"TIME" help:"Skip a run that is later than this."`
	DryRun           bool      `help:"Show its next runs and the number of its devices, and change nothing."`
	jobFlags         `embed:""`
}

func (c *updateScheduleCommand) Run(ctx context.Context, s *Session) error {
	if err := checkPositive("--starting-deadline", c.StartingDeadline); err != nil {
		return err
	}
	change := client.ScheduleChange{
		Cron: c.Cron, TimeZone: c.TimeZone, StartingDeadline: client.Duration(valueOrZero(c.StartingDeadline)),
	}
	if c.Method == "" && !reflect.ValueOf(c.jobFlags).IsZero() {
		return newUsageErrorf("a job is replaced whole, so give its method, its params and all of its flags")
	}
	if c.Method != "" {
		job, err := c.buildSpec(ctx, s, c.Method, c.Params)
		if err != nil {
			return err
		}
		change.Job = &job
	}
	if c.DryRun {
		return s.printPlannedSchedule(s.PlanScheduleUpdate(ctx, c.Name, change))
	}
	return s.printChangedSchedule(s.UpdateSchedule(ctx, c.Name, change))
}

type listSchedulesCommand struct{}

func (listSchedulesCommand) Run(ctx context.Context, s *Session) error {
	schedules, err := collectItems(s.Schedules(ctx), 0)
	if err != nil {
		return err
	}
	return printValue(s, map[string][]*client.Schedule{"schedules": schedules}, func(t *table) {
		t.addRow("NAME", "CRON", "TIME ZONE", "METHOD", "NEXT RUN", "LAST RUN")
		for _, schedule := range schedules {
			var lastRun string
			if len(schedule.Runs) > 0 {
				lastRun = joinNonEmpty(formatTime(schedule.Runs[0].ScheduledAt), string(schedule.Runs[0].State))
			}
			t.addRow(schedule.Name, schedule.Cron, schedule.TimeZone, schedule.Job.Method, formatNextRun(schedule), lastRun)
		}
	})
}

func formatNextRun(schedule *client.Schedule) string {
	if schedule.Paused {
		return "paused"
	}
	return formatTime(schedule.NextRunAt)
}

type showScheduleCommand struct {
	Name string `arg:""`
}

func (c *showScheduleCommand) Run(ctx context.Context, s *Session) error {
	schedule, err := s.Schedule(ctx, c.Name)
	if err != nil {
		return err
	}
	return s.printSchedule(schedule)
}

func (s *Session) printSchedule(schedule *client.Schedule) error {
	return printValue(s, schedule, func(t *table) {
		t.addField("name", schedule.Name)
		t.addField("cron", schedule.Cron)
		t.addField("time zone", schedule.TimeZone)
		t.addField("next run", formatNextRun(schedule))
		for _, at := range schedule.NextRuns[min(1, len(schedule.NextRuns)):] {
			t.addField("later run", formatTime(at))
		}
		t.addField("pause reason", schedule.PauseReason)
		t.addField("starting deadline", schedule.StartingDeadline.String())
		t.addField("key", schedule.Key)
		t.addField("subject", schedule.Subject)
		job := schedule.Job
		if job.Name != schedule.Name {
			t.addField("job name", job.Name)
		}
		job.Name = ""
		addJobSpecFields(t, &job)
		for _, run := range schedule.Runs {
			t.addField("run", joinNonEmpty(formatTime(run.ScheduledAt), string(run.State), cmp.Or(run.JobID, run.Reason)))
		}
	})
}

func (s *Session) printChangedSchedule(schedule *client.Schedule, err error) error {
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printSchedule(schedule)
}

func (s *Session) printPlannedSchedule(schedule *client.Schedule, err error) error {
	if err != nil {
		return err
	}
	if plan := schedule.Plan; plan != nil {
		printStderr("A run would now have %s. Nothing was stored.", formatJobSize(plan.Counts.Total, plan.StageSizes))
	}
	return s.printSchedule(schedule)
}

type pauseScheduleCommand struct {
	Name string `arg:""`
}

func (c *pauseScheduleCommand) Run(ctx context.Context, s *Session) error {
	return s.printChangedSchedule(s.PauseSchedule(ctx, c.Name))
}

type resumeScheduleCommand struct {
	Name string `arg:""`
}

func (c *resumeScheduleCommand) Run(ctx context.Context, s *Session) error {
	return s.printChangedSchedule(s.ResumeSchedule(ctx, c.Name))
}

type deleteScheduleCommand struct {
	Name string `arg:""`
}

func (c *deleteScheduleCommand) Run(ctx context.Context, s *Session) error {
	return s.printDeleted(c.Name, s.DeleteSchedule(ctx, c.Name))
}
