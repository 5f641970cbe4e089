package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/dustin/go-humanize/english"

	"github.com/twoway/twoway/client"
)

type batchCommand struct {
	Input  string  `arg:"" optional:"" name:"file|method" predictor:"file" help:"A file of calls as POST /batch takes them, or - for standard input. With --label or --device: the method."`
	Params *string `arg:"" optional:"" help:"With a method: JSON, @FILE, or - for standard input."`

	Label          []string       `sep:"none" placeholder:"NAME:VALUE" help:"Call the devices that have this label; if repeated, all of them."`
	Device         []string       `sep:"none" placeholder:"ID" help:"Call this device; it may be repeated."`
	DryRun         bool           `help:"List the targets, and send nothing."`
	MaxFailures    *int           `placeholder:"N" help:"Start no more calls once N that were sent have failed."`
	Concurrency    *int           `placeholder:"N" help:"Calls open at once (256, or --max-failures)."`
	IdempotencyKey idempotencyKey `placeholder:"KEY" help:"Makes it safe to run the same batch again: only what was not sent is sent."`
	commandFlags   `embed:""`
	Flags          `embed:""`
}

func (*batchCommand) Help() string {
	return `Each call gets a line as it ends. Ctrl-C stops what has not been sent.

Examples:

    gateway batch --label site:berlin toggle --dry-run
    gateway batch --label site:berlin set '{"on":true}' --max-failures 3 --idempotency-key lights-on-1
    echo '{"device":"lamp-1","method":"get"}' | gateway batch --json

` + exitCodesHelp
}

func (b *batchCommand) Run(ctx context.Context, s *Session) error {
	if err := b.NotBefore.checkRepeatable(b.IdempotencyKey); err != nil {
		return err
	}
	one := new(1)
	if *cmp.Or(b.MaxFailures, one) < 1 || *cmp.Or(b.Concurrency, one) < 1 {
		return newUsageErrorf("--max-failures and --concurrency must be 1 or more; " +
			"--max-failures 1 stops at the first failure")
	}
	options := client.BatchOptions{
		DryRun: b.DryRun, MaxFailures: valueOrZero(b.MaxFailures), Concurrency: valueOrZero(b.Concurrency),
		IdempotencyKey: string(b.IdempotencyKey),
	}
	input, err := b.buildInput(ctx)
	if err != nil {
		return err
	}
	return s.runBatch(ctx, input, options)
}

func (b *batchCommand) buildInput(ctx context.Context) ([]byte, error) {
	if len(b.Label)+len(b.Device) == 0 {
		switch {
		case b.Params != nil || b.commandFlags != commandFlags{}:
			return nil, newUsageErrorf("PARAMS and flags such as --timeout need --label or --device; " +
				"in a file, each call has its own fields")
		case b.Input == "" && isTerminal(os.Stdin):
			return nil, newUsageErrorf("name a file of calls, or a method with --label or --device")
		}
		input, err := readJSONInput(ctx, cmp.Or(b.Input, "-"))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, newUsageErrorf("%w; if that is a method, select devices with --label or --device", err)
		}
		return input, err
	}
	if b.Input == "" || (b.Label != nil && b.Device != nil) {
		return nil, newUsageErrorf("give a method, and either --label or --device: gateway batch --label site:berlin toggle")
	}
	command, err := b.buildCommand(ctx, b.Input, b.Params)
	if err != nil {
		return nil, err
	}
	var calls []client.BatchCall
	for _, device := range b.Device {
		calls = append(calls, client.BatchCall{Device: device, Command: command})
	}
	if b.Label != nil {
		labels, err := parseLabels(b.Label)
		if err != nil {
			return nil, err
		}
		calls = append(calls, client.BatchCall{Labels: labels, Command: command})
	}
	return client.EncodeBatch(calls...)
}

func (s *Session) runBatch(ctx context.Context, input []byte, options client.BatchOptions) (err error) {
	total := -1
	// The progress bar needs the call count, and only the gateway can expand labels.
	if isTerminal(os.Stderr) && !options.DryRun {
		plan, err := s.Batch(ctx, input, client.BatchOptions{DryRun: true}, func(*client.BatchResult) {})
		if err != nil {
			return s.reportCommandError(markNotSent(err))
		}
		total = plan.Total
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var summary *client.BatchSummary
	exitCodeCounts := map[int]int{} // the number of calls by the exit code of an equivalent single call
	reportedCount := 0
	storedCount := 0
	printErr := runWithProgress(total, stop, func(report func([]byte)) {
		summary, err = s.Batch(ctx, input, options, func(result *client.BatchResult) {
			reportedCount++
			switch {
			case result.Code != "":
				exitCodeCounts[selectExitCode(result.Code, result.Delivery)]++
			case result.Skipped && result.Delivery != client.NotSent:
				exitCodeCounts[exitMayHaveRun]++
			case result.State != "":
				storedCount++
			}
			report(s.formatBatchResult(result))
		})
	})
	if err == nil && printErr == nil && s.isJSON {
		printErr = printJSON(map[string]*client.BatchSummary{"summary": summary})
	}
	switch {
	case options.DryRun && printErr != nil:
		return printErr
	case options.DryRun && err != nil:
		return s.reportCommandError(markNotSent(err))
	case printErr != nil:
		return newExitError(exitMayHaveRun,
			"the batch was stopped, since its results could not be printed: %w; gateway calls list shows what ran", printErr)
	case err != nil && client.MayHaveRun(err):
		count := english.Plural(reportedCount, "call was", "calls were")
		return s.reportCommandError(fmt.Errorf("%w\n%s reported, and %s", err, count, formatInterruptionAdvice(options)))
	case err != nil:
		return s.reportCommandError(err)
	}
	return reportBatchSummary(summary, exitCodeCounts, storedCount)
}

func formatInterruptionAdvice(options client.BatchOptions) string {
	if options.IdempotencyKey != "" {
		return "the same command, with the same key, sends only what was not sent."
	}
	return "gateway calls list shows the state of the others."
}

// formatSuccesses does not count a persistent command as a success: it has only been stored.
func formatSuccesses(summary *client.BatchSummary, storedCount int) string {
	switch storedCount {
	case 0:
		return fmt.Sprintf("%d of %d succeeded", summary.Succeeded, summary.Total)
	case summary.Succeeded:
		return fmt.Sprintf("%d of %d stored", storedCount, summary.Total)
	}
	return fmt.Sprintf("%d of %d succeeded, %d stored", summary.Succeeded-storedCount, summary.Total, storedCount)
}

func reportBatchSummary(summary *client.BatchSummary, exitCodeCounts map[int]int, storedCount int) error {
	if summary.DryRun {
		printStderr("%s would be made. Nothing was sent.", english.Plural(summary.Total, "call", ""))
		return nil
	}
	successes := formatSuccesses(summary, storedCount)
	counts := fmt.Sprintf("%s, %d failed, %d skipped", successes, summary.Failed, summary.Skipped)
	switch {
	case exitCodeCounts[exitMayHaveRun] > 0:
		return newExitError(exitMayHaveRun, "%s; %d of the failed may have run", counts, exitCodeCounts[exitMayHaveRun])
	case exitCodeCounts[exitDeviceError] > 0:
		return newExitError(exitDeviceError, "%s; %d got an error from the device", counts, exitCodeCounts[exitDeviceError])
	case summary.Succeeded == 0:
		return newExitError(exitNotSent, "%s; nothing was sent", counts)
	case summary.Succeeded < summary.Total && storedCount > 0:
		return newExitError(exitPartial, "%s; the others were not sent", counts)
	case summary.Succeeded < summary.Total:
		return newExitError(exitPartial, "%s; only those that succeeded were sent", counts)
	}
	printStderr("%s.", counts)
	return nil
}

func (s *Session) formatBatchResult(r *client.BatchResult) []byte {
	if s.isJSON {
		return marshalJSONLine(r)
	}
	status, details := "ok", formatExcerpt(r.Body())
	switch {
	case r.Online != nil:
		status = formatOnline(*r.Online)
	case r.Skipped:
		status, details = "skipped", r.Detail
	case r.Code != "":
		status, details = string(r.Code), joinNonEmpty("("+string(r.Delivery)+")", cmp.Or(details, r.Detail))
	case r.State != "":
		status, details = string(r.State), r.TransactionID
	}
	if r.Replayed {
		details = joinNonEmpty("(replayed)", details)
	}
	return formatStreamedRow("%-20s  %-14s  %s", r.Device, status, details)
}
