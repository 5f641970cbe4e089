package cli

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/twoway/twoway/client"
)

// jobFlags are the fields that a job shares with the job of a schedule. A pointer distinguishes an explicit zero from
// an omitted flag.
type jobFlags struct {
	Label       []string `sep:"none" placeholder:"NAME:VALUE" help:"The devices that have this label; if repeated, all of them."`
	Device      []string `sep:"none" placeholder:"ID" help:"This device; it may be repeated."`
	DevicesFile *string  `placeholder:"FILE" predictor:"file" help:"The devices in a file: one id on each line, or CSV with a column id or device; - is standard input."`
	MaxDevices  *int     `placeholder:"N" help:"Create no job if it would have more than N devices."`

	Stage             []string  `sep:"none" placeholder:"SIZE[:PAUSE]" help:"A stage of that many further devices, such as 20:10m, 10% or 5:manual; it may be repeated."`
	MaxFailures       *int      `placeholder:"N" help:"Stop the job at N failures."`
	MaxFailurePercent *float64  `placeholder:"N" help:"Stop the job when N percent of the devices of the stages so far have failed."`
	Concurrency       *int      `placeholder:"N" help:"Commands that run at once (256, or the failure budget)."`
	Rate              *float64  `placeholder:"N" help:"Start at most N commands per second."`
	Timeout           *duration `placeholder:"TIME" help:"Of each command (10s)."`
	Deadline          *duration `placeholder:"TIME" help:"Skip the devices that remain after this time, such as 7d (24h)."`
	OneWay            bool      `name:"oneway" help:"Expect no reply."`
	paramsFlags       `embed:""`
}

func (f *jobFlags) buildSpec(ctx context.Context, s *Session, method string, params *string) (client.JobSpec, error) {
	spec := client.JobSpec{
		Method: method, OneWay: f.OneWay,
		Timeout: client.Duration(valueOrZero(f.Timeout)), Deadline: client.Duration(valueOrZero(f.Deadline)),
		MaxFailures: valueOrZero(f.MaxFailures), MaxFailurePercent: valueOrZero(f.MaxFailurePercent),
		Concurrency: valueOrZero(f.Concurrency), Rate: valueOrZero(f.Rate), MaxDevices: valueOrZero(f.MaxDevices),
	}
	err := errors.Join(
		checkPositive("--timeout", f.Timeout), checkPositive("--deadline", f.Deadline),
		checkPositive("--max-failures", f.MaxFailures), checkPositive("--max-failure-percent", f.MaxFailurePercent),
		checkPositive("--concurrency", f.Concurrency), checkPositive("--rate", f.Rate),
		checkPositive("--max-devices", f.MaxDevices))
	if err != nil {
		return spec, err
	}
	for _, text := range f.Stage {
		stage, err := s.deps.parseStage(text)
		if err != nil {
			return spec, err
		}
		spec.Stages = append(spec.Stages, stage)
	}
	if err := f.selectDevices(ctx, s, &spec); err != nil {
		return spec, err
	}
	spec.Params, spec.BinaryParams, err = f.loadParams(ctx, params)
	return spec, err
}

// checkPositive rejects an explicit zero, which a JobSpec would take for an omitted field.
func checkPositive[T int | float64 | duration](flagName string, value *T) error {
	if value != nil && !isPositive(float64(*value)) {
		return newUsageErrorf("%s must be more than 0; leave it out for the default", flagName)
	}
	return nil
}

func isPositive(number float64) bool { return number > 0 && !math.IsInf(number, 1) }

func (f *jobFlags) selectDevices(ctx context.Context, s *Session, spec *client.JobSpec) (err error) {
	if (f.Label != nil) == (f.Device != nil || f.DevicesFile != nil) {
		return newUsageErrorf("select the devices either with --label, or with --device and --devices-file")
	}
	if f.Label != nil {
		spec.Labels, err = parseLabels(f.Label)
		return err
	}
	spec.Devices = f.Device
	if f.DevicesFile == nil {
		return nil
	}
	file, err := readInput(ctx, *f.DevicesFile)
	if err != nil {
		return err
	}
	ids, err := s.deps.ReadDeviceIDs(file)
	if err != nil {
		return newUsageErrorf("--devices-file %s: %v", *f.DevicesFile, err)
	}
	spec.Devices = append(spec.Devices, ids...)
	return nil
}

// parseStage parses SIZE[:PAUSE].
func (d *Dependencies) parseStage(text string) (stage client.JobStage, err error) {
	size, pause, hasPause := strings.Cut(text, ":")
	if percent, isPercent := strings.CutSuffix(size, "%"); isPercent {
		stage.Percent, err = strconv.ParseFloat(percent, 64)
	} else {
		stage.Count, err = strconv.Atoi(size)
	}
	if err != nil || !isPositive(float64(stage.Count)+stage.Percent) {
		return stage, newUsageErrorf(
			"--stage %q must be a count or a percentage over 0, with an optional pause: 20:10m, 10%% or 5:manual", text)
	}
	switch {
	case pause == client.ManualPause.String():
		stage.Pause = client.ManualPause
	case hasPause:
		parsed, err := d.ParseDuration(pause)
		if err != nil {
			return stage, newUsageErrorf("--stage %q: the pause %v; manual waits for gateway jobs resume", text, err)
		}
		stage.Pause = client.StagePause(parsed)
	}
	return stage, nil
}

// formatStages returns stages in the syntax of --stage.
func formatStages(stages []client.JobStage) string {
	texts := make([]string, len(stages))
	for index, stage := range stages {
		texts[index] = strconv.Itoa(stage.Count)
		if stage.Count == 0 {
			texts[index] = formatNonZero(stage.Percent) + "%"
		}
		if stage.Pause != 0 {
			texts[index] += ":" + stage.Pause.String()
		}
	}
	return strings.Join(texts, " ")
}
