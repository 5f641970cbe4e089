package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/twoway/twoway/client"
)

type limitsCommand struct {
	Show  showLimitsCommand  `cmd:"" default:"withargs" help:"Show the limits in force."`
	Set   setLimitsCommand   `cmd:"" help:"Override limits, at once and across restarts."`
	Clear clearLimitsCommand `cmd:"" help:"Return limits to their configured values."`
	Flags `embed:""`
}

func (*limitsCommand) Help() string {
	return `Examples:

    gateway limits set device=1 bytes=64MiB
    gateway limits clear device`
}

type showLimitsCommand struct{}

func (showLimitsCommand) Run(ctx context.Context, s *Session) error {
	limits, err := s.Limits(ctx)
	if err != nil {
		return err
	}
	return s.printLimits(limits)
}

type setLimitsCommand struct {
	Values []string `arg:"" sep:"none" name:"name=value"`
}

func (c *setLimitsCommand) Run(ctx context.Context, s *Session) error {
	values, err := parsePairs(c.Values, "=", "device=1")
	if err != nil {
		return err
	}
	limits, err := s.SetLimits(ctx, values)
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printLimits(limits)
}

type clearLimitsCommand struct {
	Names []string `arg:"" name:"name"`
}

func (c *clearLimitsCommand) Run(ctx context.Context, s *Session) error {
	limits, err := s.ClearLimits(ctx, c.Names...)
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printLimits(limits)
}

func (s *Session) printLimits(l *client.Limits) error {
	return printValue(s, l, func(t *table) {
		t.addRow("NAME", "VALUE", "FROM")
		for _, limit := range [][2]string{
			{"device", strconv.Itoa(l.Device)}, {"deviceQueue", strconv.Itoa(l.DeviceQueue)}, {"global", strconv.Itoa(l.Global)},
			{"oneway", strconv.Itoa(l.OneWay)}, {"globalQueue", strconv.Itoa(l.GlobalQueue)},
			{"bytes", humanize.IBytes(uint64(l.Bytes))}, {"deviceRate", fmt.Sprint(l.DeviceRate)},
		} {
			source := "config"
			if slices.Contains(l.Overrides, limit[0]) {
				source = "override"
			}
			t.addRow(limit[0], limit[1], source)
		}
	})
}
