package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"
)

const lastEventIDHeader = "Last-Event-ID"

// Event has exactly one field set, besides ID.
type Event struct {
	// ID is set for a job, a persistent command or a call with an idempotency key. See [Client.WatchAfter].
	ID       string         `json:"id,omitzero"`
	Gap      *Gap           `json:"gap,omitzero"`
	Call     *Record        `json:"call,omitzero"`  // a call that completed, or received a late reply
	State    *Record        `json:"state,omitzero"` // an open call that has changed; see [WatchOptions]
	Progress *ProgressEvent `json:"progress,omitzero"`
	Job      *JobEvent      `json:"job,omitzero"`
	Presence *Presence      `json:"presence,omitzero"`
	Packet   *Packet        `json:"packet,omitzero"`
}

// Gap reports that events with an ID may have been missed.
type Gap struct {
	Code   string `json:"code"` // expired or unknown_id
	Reason string `json:"reason"`
}

// Presence reports that a device went online or offline.
type Presence struct {
	Device string    `json:"device"`
	At     time.Time `json:"at"`
	Online bool      `json:"online"`
}

// Packet is a packet sent to or received from the watched device.
type Packet struct {
	Device        string    `json:"device"`
	At            time.Time `json:"at"`
	Direction     string    `json:"direction"` // in or out, as the gateway sees it
	Type          string    `json:"type"`
	Topic         string    `json:"topic,omitzero"`
	Size          int       `json:"size,omitzero"`    // of the whole payload
	Payload       string    `json:"payload,omitzero"` // a prefix of the payload, if it is text
	PayloadBase64 []byte    `json:"payloadBase64,omitzero"`
}

// Events is an open stream. It does not reconnect, since that would hide the loss of events without an ID.
type Events struct {
	body   io.Closer
	lines  *bufio.Reader
	lastID string
}

// Watch streams the events of all devices or, if device is set, that device's events and packets. The caller closes the
// stream.
func (c *Client) Watch(ctx context.Context, device string) (*Events, error) {
	return c.WatchAfter(ctx, device, "")
}

// WatchAfter is Watch, but first replays the events with an ID that follow lastID. That is an [Event.ID], or the result
// of [Events.LastID], from any node. "0" replays all that are retained, and "" none.
func (c *Client) WatchAfter(ctx context.Context, device, lastID string) (*Events, error) {
	return c.WatchWithOptions(ctx, WatchOptions{Device: device, LastID: lastID})
}

// WatchOptions select the events of a stream.
type WatchOptions struct {
	Device string // as for [Client.Watch]
	LastID string // as for [Client.WatchAfter]
	// States adds the changes to open calls. They are sampled, so one may be skipped, or follow the call's end.
	States bool
}

// WatchWithOptions is Watch with further options.
func (c *Client) WatchWithOptions(ctx context.Context, options WatchOptions) (*Events, error) {
	query := buildQuery(map[string]string{"device": options.Device})
	if options.States {
		query.Set("states", "true")
	}
	request := newGetRequest("/events", query)
	request.headers = map[string]string{lastEventIDHeader: options.LastID}
	response, err := c.doRequest(ctx, request)
	if err != nil {
		return nil, err
	}
	if !hasContentType(response, eventStreamType) {
		closeBody(response)
		return nil, newUnexpectedResponseError(response)
	}
	lastID := response.Header.Get(lastEventIDHeader)
	return &Events{body: response.Body, lines: bufio.NewReader(response.Body), lastID: lastID}, nil
}

// LastID returns the lastID with which [Client.WatchAfter] continues after the events that Next has returned.
func (e *Events) LastID() string { return e.lastID }

// Close ends the stream.
func (e *Events) Close() { _ = e.body.Close() }

// Next waits for an event. When the stream ends, for whatever reason, it fails with CutOff.
func (e *Events) Next() (*Event, error) {
	for {
		raw, err := readServerSentEvent(e.lines)
		if err != nil {
			return nil, newInterruptedError(err)
		}
		event, err := parseEvent(raw.name, raw.data)
		if err != nil {
			return nil, newInterruptedError(err)
		}
		e.lastID = cmp.Or(raw.id, e.lastID)
		if event != (Event{}) {
			event.ID = raw.id
			return &event, nil
		}
	}
}

const eventStreamType = "text/event-stream"

type serverSentEvent struct {
	id, name string
	data     []byte
}

// readServerSentEvent relies on the gateway writing an event's data as one line, after its other fields.
func readServerSentEvent(lines *bufio.Reader) (event serverSentEvent, err error) {
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return event, err
		}
		field, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": "))
		switch string(field) {
		case "":
			if event.id != "" {
				return event, nil // a heartbeat, which has no name
			}
		case "id":
			event.id = string(value)
		case "event":
			event.name = string(value)
		case "data":
			event.data = value
			return event, nil
		}
	}
}

// parseEvent returns an empty Event for an unknown name.
func parseEvent(name string, data []byte) (event Event, err error) {
	switch name {
	case "call":
		err = json.Unmarshal(data, &event.Call)
	case "state":
		err = json.Unmarshal(data, &event.State)
	case "progress":
		err = json.Unmarshal(data, &event.Progress)
	case "job":
		err = json.Unmarshal(data, &event.Job)
	case "presence":
		err = json.Unmarshal(data, &event.Presence)
	case "packet":
		err = json.Unmarshal(data, &event.Packet)
	case "gap":
		err = json.Unmarshal(data, &event.Gap)
	case "end":
		var end struct{ Reason string }
		err = json.Unmarshal(data, &end)
		if err == nil {
			err = errors.New(end.Reason)
		}
	}
	return event, err
}
