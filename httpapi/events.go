package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/eventlog"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/transport"
)

const (
	// heartbeatInterval keeps proxies from closing an idle stream.
	heartbeatInterval = 15 * time.Second
	// finalWriteTimeout bounds the writes after a stream has ended.
	finalWriteTimeout = time.Second

	lastEventIDHeader = "Last-Event-ID"
)

// parseLastEventID returns nil if header has no id.
func parseLastEventID(header http.Header) (*eventlog.ID, error) {
	text := strings.Join(header.Values(lastEventIDHeader), ",")
	if text == "" {
		return nil, nil
	}
	id, err := eventlog.ParseID(lastEventIDHeader, text)
	return &id, err
}

func handleEvents(rc *requestContext) error {
	lastID, idErr := parseLastEventID(rc.Request.Header)
	hasStates, statesErr := rc.parseBoolParam("states")
	if err := cmp.Or(idErr, statesErr); err != nil {
		return err
	}
	ctx, cancel := rc.WithShutdown()
	defer cancel()
	options := events.StreamOptions{Device: rc.query.Get("device"), LastID: lastID, HasStates: hasStates}
	stream, err := rc.api.Calls.Watch(ctx, rc.Principal, options)
	if err != nil {
		return err
	}
	// The connection is not reused, because another goroutine sets its write deadline.
	rc.Writer.Header().Set("Connection", "close")
	// A reader that is disconnected before its first event resumes from here.
	rc.Writer.Header().Set(lastEventIDHeader, cmp.Or(lastID, new(stream.LastID())).String())
	out := rc.StartStream(httpio.ContentTypeEventStream)
	out.OnWriteError = cancel
	// Otherwise a write to a client that has stopped reading would block for http.writeTimeout.
	deadlineSet := make(chan struct{})
	context.AfterFunc(stream, func() {
		_ = http.NewResponseController(rc.Writer).SetWriteDeadline(time.Now().Add(finalWriteTimeout))
		close(deadlineSet)
	})
	copyEvents(out, stream)
	<-deadlineSet
	cause := context.Cause(stream)
	_, isRevoked := errors.AsType[*apierror.Error](cause)
	if isRevoked || errors.Is(cause, events.ErrTooSlow) || errors.Is(cause, events.ErrLogFailed) {
		writeNamedEvent(out, "end", map[string]string{"reason": cause.Error()})
		out.Flush()
	}
	return nil
}

func copyEvents(out *httpio.Stream, stream *events.Stream) {
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	writtenID := stream.LastID()
	writeID := func(id eventlog.ID) {
		if id != 0 && id != writtenID {
			writtenID = id
			out.WriteString("id: " + id.String() + "\n")
		}
	}
	write := func(event *events.Event) {
		writeID(event.ID)
		writeEvent(out, event)
	}
	out.WriteString(": open\n\n")
	for stream.Err() == nil {
		out.Flush()
		select {
		case <-stream.Ready:
		case <-stream.Done():
		case <-heartbeat.C:
			writeID(stream.LastID()) // otherwise the id of a reader that few entries match would expire
			out.WriteString(":\n\n")
		}
		stream.DrainEvents(write)
	}
	stream.DrainEvents(write)
	out.Flush()
}

func writeNamedEvent[T any](out *httpio.Stream, name string, data T) {
	out.WriteString("event: " + name + "\ndata: ")
	httpio.WriteLine(out, data)
	out.WriteByte('\n')
}

func writeEvent(out *httpio.Stream, event *events.Event) {
	switch {
	case event.Gap != nil:
		writeNamedEvent(out, "gap", event.Gap)
	case event.IsStateChange():
		writeNamedEvent(out, "state", httpio.NewRecordJSON(event.Call))
	case event.Call != nil:
		writeNamedEvent(out, "call", httpio.NewRecordJSON(event.Call))
	case event.Progress != nil:
		writeNamedEvent(out, "progress", httpio.NewProgressEventJSON(event.Progress))
	case event.Job != nil:
		writeNamedEvent(out, "job", &event.Job)
	case event.Packet != nil:
		writeNamedEvent(out, "packet", newPacketJSON(event))
	default:
		writeNamedEvent(out, "presence", &struct {
			Device string    `json:"device"`
			At     time.Time `json:"at"`
			Online bool      `json:"online"`
		}{event.Device, event.At.UTC(), event.Online})
	}
}

type packetJSON struct {
	Device        string              `json:"device"`
	At            time.Time           `json:"at"`
	Direction     transport.Direction `json:"direction"`
	Type          string              `json:"type"`
	Topic         string              `json:"topic,omitzero"`
	Size          int                 `json:"size,omitzero"`
	Payload       *string             `json:"payload,omitzero"`
	PayloadBase64 []byte              `json:"payloadBase64,omitzero"`
}

func newPacketJSON(event *events.Event) *packetJSON {
	packet := event.Packet
	payload := httpio.NewReplyJSON(packet.Payload, false)
	return &packetJSON{
		Device: event.Device, At: event.At.UTC(), Direction: packet.Direction, Type: packet.Type,
		Topic: packet.Topic, Size: packet.Size, Payload: payload.ReplyText, PayloadBase64: payload.ReplyBase64,
	}
}
