package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/twoway/twoway/client"
)

type watchCommand struct {
	Device string `arg:"" optional:"" help:"Only this device, with its packets."`
	After  string `placeholder:"ID" help:"First replay the events of stored calls and jobs after this event id, or all with 0."`
	States bool   `help:"Also show open calls as they are queued, sent and acknowledged."`
	Flags  `embed:""`
}

func (*watchCommand) Help() string {
	return `Examples:

    gateway watch lamp-1
    gateway watch --after 0
    gateway watch --json | jq 'select(.call.state == "failed")'`
}

func (w *watchCommand) Run(ctx context.Context, s *Session) error {
	events, err := s.WatchWithOptions(ctx, client.WatchOptions{Device: w.Device, LastID: w.After, States: w.States})
	if err != nil {
		return err
	}
	defer events.Close()
	// The gateway allows any id, since a device may be about to be registered.
	if w.Device != "" {
		if _, err := s.Device(ctx, w.Device); errors.Is(err, client.UnknownDevice) {
			printStderr("No device has the id %q yet.", w.Device)
		}
	}
	printStderr("Watching %s. Ctrl-C stops.", cmp.Or(w.Device, "all devices"))
	defer func() { printStderr("To continue from here, add --after %s.", events.LastID()) }()
	for {
		event, err := events.Next()
		if err == nil {
			err = printData(s.formatEvent(event))
		}
		if ctx.Err() != nil {
			return nil // Ctrl-C is the usual way to stop
		}
		if err != nil {
			return err
		}
	}
}

func (s *Session) formatEvent(event *client.Event) []byte {
	formatRow := func(at time.Time, device, kind string, details ...string) []byte {
		timestamp := at.Local().Format("15:04:05.000")
		return formatStreamedRow("%s  %-20s  %-8s  %s", timestamp, device, kind, joinNonEmpty(details...))
	}
	switch call, packet, presence := event.Call, event.Packet, event.Presence; {
	case s.isJSON:
		return marshalJSONLine(event)
	case event.Gap != nil:
		return formatRow(time.Now(), "", "gap", event.Gap.Reason)
	case call != nil && call.Code != "":
		return formatRow(call.EndedAt, call.Device, cmp.Or(call.Direction, "call"), call.Method, string(call.Code),
			"("+string(call.Delivery)+")", formatExcerpt(call.Body()))
	case call != nil:
		return formatRow(call.EndedAt, call.Device, cmp.Or(call.Direction, "call"), call.Method, string(call.State),
			formatExcerpt(call.Body()))
	case event.State != nil:
		open := event.State
		return formatRow(time.Now(), open.Device, "state", open.Method, string(open.State), "("+string(open.Delivery)+")")
	case event.Progress != nil:
		progress := event.Progress
		return formatRow(progress.ProgressAt, progress.Device, "progress", progress.Method,
			formatExcerpt(progress.ProgressBody()))
	case event.Job != nil:
		job := event.Job
		return formatRow(job.At, job.Name, "job", job.ID,
			formatJobStatus(&job.JobStatus, strconv.Itoa(job.Stage)))
	case packet != nil:
		return formatRow(packet.At, packet.Device, packet.Direction, packet.Type, packet.Topic,
			formatExcerpt([]byte(packet.Payload)), formatExcerpt(packet.PayloadBase64))
	default:
		return formatRow(presence.At, presence.Device, formatOnline(presence.Online))
	}
}
