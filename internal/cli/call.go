package cli

import (
	"context"
	"strings"
	"time"

	"github.com/twoway/twoway/client"
)

// commandFlags are the fields of a call's body. A pointer distinguishes an explicit zero from an omitted flag.
type commandFlags struct {
	paramsFlags   `embed:""`
	Timeout       *duration `placeholder:"TIME" help:"For waiting, sending and the reply, such as 30s or 7d (10s; 24h if persistent)."`
	Wait          *duration `placeholder:"TIME" help:"How long it may queue for permits (half of the timeout); 0 rejects at once."`
	Weight        int       `placeholder:"N" help:"How many of the device's permits it takes (1)."`
	WaitForDevice bool      `help:"Wait for an offline device until the timeout."`
	OneWay        bool      `name:"oneway" help:"Expect no reply."`
	Persistent    bool      `help:"Store it until the device can be reached."`
	Retries       int       `placeholder:"N" help:"How often a persistent command that was not acknowledged is sent again (0)."`
	NotBefore     timestamp `placeholder:"WHEN" help:"Send a persistent command no earlier: an RFC 3339 time, or an offset such as +10m."`
	ReplaceKey    *string   `placeholder:"KEY" help:"Cancel the device's unsent persistent command that has this key."`
}

func (f *commandFlags) buildCommand(
	ctx context.Context, method string, params *string,
) (command client.Command, err error) {
	command = client.Command{
		Method: method, Wait: (*time.Duration)(f.Wait), Weight: f.Weight, WaitForDevice: f.WaitForDevice,
		OneWay: f.OneWay, Persistent: f.Persistent, Retries: f.Retries,
		NotBefore: f.NotBefore.value, ReplaceKey: valueOrZero(f.ReplaceKey),
	}
	if f.ReplaceKey != nil && command.ReplaceKey == "" {
		return command, newUsageErrorf("--replace-key is empty, so no command would be replaced")
	}
	if f.Timeout != nil {
		command.Timeout = time.Duration(*f.Timeout)
		if command.Timeout == 0 {
			return command, newUsageErrorf("--timeout must be more than 0; leave it out for the default")
		}
	}
	command.Params, command.BinaryParams, err = f.loadParams(ctx, params)
	return command, err
}

// An idempotencyKey rejects empty text, such as an unset shell variable, which would silently make a retry unsafe.
type idempotencyKey string

func (k *idempotencyKey) UnmarshalText(text []byte) error {
	*k = idempotencyKey(text)
	if strings.TrimSpace(string(text)) == "" {
		return newUsageErrorf("the key is empty, so a retry would not be safe")
	}
	return nil
}

type callCommand struct {
	Device string  `arg:"" help:"The device's id."`
	Method string  `arg:""`
	Params *string `arg:"" optional:"" help:"JSON, @FILE, or - for standard input."`

	commandFlags   `embed:""`
	IdempotencyKey idempotencyKey `placeholder:"KEY" help:"Of all the calls with one key, at most one is sent."`
	Flags          `embed:""`
}

func (*callCommand) Help() string {
	return `The reply alone goes to standard output, and progress to standard error.
A one-way or persistent command prints its transaction id.

Examples:

    gateway call lamp-1 toggle
    gateway call thermostat-1 set '{"target":21.5}' --timeout 30s
    gateway call meter-1 read --params-file request.bin > reply.bin
    gateway call door-1 unlock --idempotency-key order-1042
    gateway call valve-7 close --persistent --timeout 7d
    gateway call valve-7 set 21.5 --persistent --not-before +8h --replace-key target

` + exitCodesHelp
}

func (c *callCommand) Run(ctx context.Context, s *Session) error {
	if err := c.NotBefore.checkRepeatable(c.IdempotencyKey); err != nil {
		return err
	}
	command, err := c.buildCommand(ctx, c.Method, c.Params)
	if err != nil {
		return err
	}
	command.IdempotencyKey = string(c.IdempotencyKey)
	if command.OneWay || command.Persistent {
		return s.submit(ctx, c.Device, command)
	}
	command.OnProgress = func(event *client.ProgressEvent) {
		printStderr("%s", joinNonEmpty("progress:", formatExcerpt(event.ProgressBody())))
	}
	reply, err := s.Call(ctx, c.Device, command)
	if err != nil {
		return s.reportCommandError(err)
	}
	if reply.Replayed {
		printStderr("This is the reply to an earlier call with the same key. Nothing was sent again.")
	}
	return wrapPrintError(printData(reply.Body), reply.TransactionID)
}

func (s *Session) submit(ctx context.Context, device string, command client.Command) error {
	record, err := s.Submit(ctx, device, command)
	switch {
	case err != nil:
		return s.reportCommandError(err)
	case record.Code != "": // a replayed persistent command that has since failed
		return s.reportCommandError(&client.Error{
			Code: record.Code, Detail: record.Detail, TransactionID: record.TransactionID, Delivery: record.Delivery,
			Answer: record.Answer,
		})
	}
	err = printValue(s, record, func(t *table) { t.addRow(record.TransactionID) })
	return wrapPrintError(err, record.TransactionID)
}

func wrapPrintError(err error, transactionID string) error {
	if err != nil {
		return newExitError(exitMayHaveRun,
			"the call succeeded, but its response could not be printed: %w; see gateway calls show %s", err, transactionID)
	}
	return nil
}
