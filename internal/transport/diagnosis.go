package transport

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
)

// Diagnosis describes a device's connection and why it is unreachable. It holds no secret, params or reply.
type Diagnosis struct {
	Online               bool              `json:"online"`
	Problem              Problem           `json:"problem,omitempty"`
	Detail               string            `json:"detail,omitempty"`   // the error detail that a call would get
	Presence             string            `json:"presence,omitempty"` // only on an external broker
	ConnectedSince       time.Time         `json:"connectedSince,omitzero"`
	Address              string            `json:"address,omitempty"`
	Protocol             string            `json:"protocol,omitempty"`
	Subscriptions        []Subscription    `json:"subscriptions"`
	RefusedSubscriptions []DiagnosticEvent `json:"refusedSubscriptions"`
	LastPacketAt         time.Time         `json:"lastPacketAt,omitzero"`
	LastDisconnect       Disconnect        `json:"lastDisconnect,omitzero"`
	RefusedPublishes     []DiagnosticEvent `json:"refusedPublishes"`
	UnmatchedReplies     []DiagnosticEvent `json:"unmatchedReplies"`
	Unsupported          []DiagnosticEvent `json:"unsupported"`

	IsShuttingDown bool `json:"-"` // the node that made the diagnosis accepts no commands
}

// The values of Diagnosis.Presence.
const (
	PresenceOnline  = "online"
	PresenceOffline = "offline"
	PresenceUnknown = "unknown"
)

// getEventLists returns the field for each DiagnosticKind.
func (d *Diagnosis) getEventLists() [diagnosticKindCount]*[]DiagnosticEvent {
	return [...]*[]DiagnosticEvent{
		RejectedSubscription: &d.RefusedSubscriptions,
		RejectedPublish:      &d.RefusedPublishes,
		UnmatchedReply:       &d.UnmatchedReplies,
		Unsupported:          &d.Unsupported,
	}
}

// Subscription is a filter that a device was granted.
type Subscription struct {
	Filter string `json:"filter"`
	QoS    byte   `json:"qos"`
}

// Disconnect is the end of a connection.
type Disconnect struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
}

// Diagnose gathers what is known about a device.
func (m *Multiplexer) Diagnose(device string) Diagnosis {
	var d Diagnosis
	for _, transport := range m.transports {
		transport.Describe(device, &d)
	}
	if link, offlineErr := findFirstLink(m.transports, device); link == nil {
		d.Problem = m.ClassifyProblem(device, offlineErr)
		d.Detail = m.explainOffline(device, offlineErr).Error()
	}
	d.Online = d.Problem == NoProblem
	events := m.Diagnostics.copyEvents(device)
	for kind, list := range d.getEventLists() {
		*list = events[kind]
	}
	return d
}

// DiagnosticEvent is an action of a device that was rejected or ignored.
type DiagnosticEvent struct {
	At     time.Time `json:"at"` // the last time
	Topic  string    `json:"topic"`
	Reason string    `json:"reason"`
	Count  int       `json:"count"`
}

// DiagnosticKind is the list in a Diagnosis that an event belongs to.
type DiagnosticKind int

// The kinds of event.
const (
	RejectedSubscription DiagnosticKind = iota
	RejectedPublish
	UnmatchedReply
	Unsupported
	diagnosticKindCount
)

const (
	maxDiagnosticDevices    = 20_000
	maxEventsPerKind        = 8
	maxDiagnosticTopicBytes = 256
)

type eventLists [diagnosticKindCount][]DiagnosticEvent

// DiagnosticLog keeps the last maxEventsPerKind events of each kind for at most maxDiagnosticDevices devices.
type DiagnosticLog struct {
	mu       sync.Mutex
	byDevice *otter.Cache[string, *eventLists]
}

func newDiagnosticLog() *DiagnosticLog {
	return &DiagnosticLog{byDevice: otter.Must(&otter.Options[string, *eventLists]{MaximumSize: maxDiagnosticDevices})}
}

// Add records an event, or increments the Count of an identical one.
func (l *DiagnosticLog) Add(device string, kind DiagnosticKind, topic, reason string) {
	// The copy releases the packet buffer that topic points into.
	topic = strings.Clone(strings.ToValidUTF8(topic[:min(len(topic), maxDiagnosticTopicBytes)], "\uFFFD"))
	event := DiagnosticEvent{At: time.Now().UTC(), Topic: topic, Reason: reason, Count: 1}
	l.mu.Lock()
	defer l.mu.Unlock()
	lists, ok := l.byDevice.GetIfPresent(device)
	if !ok {
		lists = new(eventLists)
		l.byDevice.Set(strings.Clone(device), lists)
	}
	lists[kind] = appendEvent(lists[kind], event)
}

func appendEvent(list []DiagnosticEvent, event DiagnosticEvent) []DiagnosticEvent {
	isSame := func(old DiagnosticEvent) bool { return old.Topic == event.Topic && old.Reason == event.Reason }
	if i := slices.IndexFunc(list, isSame); i >= 0 {
		event.Count += list[i].Count
		list = slices.Delete(list, i, i+1)
	} else if len(list) == maxEventsPerKind {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, event)
}

// Clear deletes a device's events of one kind.
func (l *DiagnosticLog) Clear(device string, kind DiagnosticKind) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lists, ok := l.byDevice.GetIfPresent(device); ok {
		lists[kind] = nil
	}
}

// List returns a device's events of one kind, oldest first.
func (l *DiagnosticLog) List(device string, kind DiagnosticKind) []DiagnosticEvent {
	return l.copyEvents(device)[kind]
}

func (l *DiagnosticLog) copyEvents(device string) (copies eventLists) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lists, ok := l.byDevice.GetIfPresent(device); ok {
		for kind, list := range lists {
			copies[kind] = slices.Clone(list)
		}
	}
	return copies
}

func (l *DiagnosticLog) deleteDevice(device string) { l.byDevice.Invalidate(device) }
