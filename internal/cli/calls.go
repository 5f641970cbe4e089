package cli

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twoway/twoway/client"
)

type callsCommand struct {
	List   listCallsCommand  `cmd:"" default:"withargs" help:"List calls, newest first."`
	Show   showCallCommand   `cmd:"" help:"Show a call's record."`
	Reply  showReplyCommand  `cmd:"" help:"Print the exact bytes of a call's reply."`
	Cancel cancelCallCommand `cmd:"" help:"Cancel a call that is still queued, or all those of a device."`
	Flags  `embed:""`
}

func (*callsCommand) Help() string {
	return `Examples:

    gateway calls list --device lamp-1 --state failed
    gateway calls show "$(gateway call valve-7 close --persistent)" --wait 5m`
}

type listCallsCommand struct {
	Device         string        `placeholder:"ID" help:"Only this device's."`
	State          *client.State `enum:"queued,running,succeeded,failed,cancelled" placeholder:"STATE" help:"Only those that are queued, running, succeeded, failed or cancelled."`
	Method         string        `placeholder:"NAME" help:"Only those of this method."`
	Persistent     *bool         `negatable:"" help:"Only persistent commands, or only other calls."`
	Direction      *string       `enum:"inbound,outbound" placeholder:"DIRECTION" help:"Only calls from devices (inbound), or only commands (outbound)."`
	IdempotencyKey string        `placeholder:"KEY" help:"Only those with this idempotency key."`
	Job            string        `placeholder:"ID" help:"Only this job's."`
	Since          pastTime      `placeholder:"WHEN" help:"Only those created then or later: a duration before now such as 1h, or an RFC 3339 time."`
	Until          pastTime      `placeholder:"WHEN" help:"Only those created earlier."`
	EndedAfter     pastTime      `placeholder:"WHEN" help:"Only those that have ended later, in order of ending."`
	EndedBefore    pastTime      `placeholder:"WHEN" help:"Only those that have ended earlier, the latest end first."`
	Limit          uint          `default:"50" help:"At most this many; 0 is all."`
}

func (l *listCallsCommand) Run(ctx context.Context, s *Session) error {
	filter := client.RecordFilter{
		Device: l.Device, State: valueOrZero(l.State), Method: l.Method, Persistent: l.Persistent,
		IdempotencyKey: l.IdempotencyKey, Job: l.Job, Direction: valueOrZero(l.Direction),
		Since: l.Since.value, Until: l.Until.value, EndedAfter: l.EndedAfter.value, EndedBefore: l.EndedBefore.value,
		PageSize: selectPageSize(l.Limit),
	}
	records, err := collectItems(s.Records(ctx, filter), l.Limit)
	if err != nil {
		return err
	}
	return printValue(s, map[string][]*client.Record{"calls": records}, func(t *table) {
		t.addRow("TRANSACTION", "CREATED", "DEVICE", "METHOD", "STATE", "DELIVERY", "CODE")
		for _, r := range records {
			t.addRow(r.TransactionID, formatTime(r.CreatedAt), r.Device, formatMethod(r), string(r.State),
				string(r.Delivery), string(r.Code))
		}
	})
}

// formatMethod marks a call from a device, so that it is not taken for a command.
func formatMethod(r *client.Record) string {
	if r.Direction == client.Inbound {
		return "(inbound) " + formatExcerpt([]byte(r.Method))
	}
	return formatExcerpt([]byte(r.Method))
}

type showCallCommand struct {
	ID   string   `arg:"" help:"Its transaction id."`
	Wait duration `placeholder:"TIME" help:"Wait up to this long for it to end."`
}

func (c *showCallCommand) Run(ctx context.Context, s *Session) error {
	record, err := s.Record(ctx, c.ID, time.Duration(c.Wait))
	if err != nil {
		return err
	}
	return s.printRecord(record)
}

type showReplyCommand showCallCommand

func (c *showReplyCommand) Run(ctx context.Context, s *Session) error {
	reply, err := s.GetReply(ctx, c.ID, time.Duration(c.Wait))
	if err != nil {
		return err
	}
	return printData(reply)
}

type cancelCallCommand struct {
	ID     string `arg:"" optional:"" help:"Its transaction id."`
	Device string `placeholder:"ID" help:"Cancel all of this device's unsent calls instead."`
}

func (c *cancelCallCommand) Run(ctx context.Context, s *Session) error {
	if (c.ID == "") == (c.Device == "") {
		return newUsageErrorf("give either a transaction id or --device")
	}
	if c.Device != "" {
		return s.cancelDeviceCalls(ctx, c.Device)
	}
	record, err := s.Cancel(ctx, c.ID)
	if errors.Is(err, client.NotCancellable) {
		return s.reportCommandError(err)
	} else if err != nil {
		return err
	}
	return s.printRecord(record)
}

func (s *Session) cancelDeviceCalls(ctx context.Context, device string) error {
	cancelledCount, err := s.CancelDeviceCalls(ctx, device)
	if err != nil {
		return err
	}
	return printValue(s, map[string]int{"cancelled": cancelledCount}, func(t *table) {
		t.addField("cancelled", strconv.Itoa(cancelledCount))
	})
}

func (s *Session) printRecord(r *client.Record) error {
	return printValue(s, r, func(t *table) {
		t.addField("transaction", r.TransactionID)
		t.addField("device", r.Device)
		t.addField("direction", r.Direction)
		t.addField("method", r.Method)
		t.addField("params", string(r.Params))
		t.addField("params (base64)", base64.StdEncoding.EncodeToString(r.ParamsBase64))
		t.addField("one-way", formatNonZero(r.OneWay))
		t.addField("key", r.Key)
		t.addField("subject", r.Subject)
		t.addField("job", r.Job)
		t.addField("trace", r.TraceID)
		t.addField("state", string(r.State))
		t.addField("delivery", string(r.Delivery))
		t.addField("code", string(r.Code))
		t.addField("detail", r.Detail)
		if r.DeviceStatus != nil {
			t.addField("device status", fmt.Sprint(*r.DeviceStatus))
		}
		t.addField("created", formatTime(r.CreatedAt))
		t.addField("sent", formatTime(r.SentAt))
		t.addField("ended", formatTime(r.EndedAt))
		if r.Persistent {
			t.addField("not before", formatTime(r.NotBefore))
			t.addField("replace key", r.ReplaceKey)
			t.addField("replaced by", r.ReplacedBy)
			t.addField("expires", formatTime(r.ExpiresAt))
			t.addField("attempts", fmt.Sprintf("%d of %d", r.Attempts, r.Retries+1))
			t.addField("additional info", string(r.AdditionalInfo))
		}
		t.addField("progress", string(r.ProgressBody()))
		t.addField("progress at", formatTime(r.ProgressAt))
		t.addField("late", formatNonZero(r.Late))
		t.addField("best effort", formatNonZero(r.BestEffort))
		if r.ReplyBase64 != nil {
			t.addField("reply (base64)", base64.StdEncoding.EncodeToString(r.ReplyBase64))
		} else {
			t.addField("reply", string(r.Body()))
		}
	})
}
