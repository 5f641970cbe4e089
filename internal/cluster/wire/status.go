package wire

import (
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/metrics"
	"github.com/twoway/twoway/internal/status"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/rpc"
)

// IDRange requests up to MaxCount device ids that sort after After.
type IDRange struct {
	After    string `cbor:"1,keyasint,omitzero"`
	MaxCount int    `cbor:"2,keyasint,omitzero"`
}

// StatusQuery requests a NodeStatus that counts the devices in an auth.DeviceScope.
type StatusQuery struct {
	DeviceScope []string          `cbor:"1,keyasint,omitzero"`
	LabelScope  map[string]string `cbor:"2,keyasint,omitzero"`
}

// FromDeviceScope converts scope without its Index.
func FromDeviceScope(scope auth.DeviceScope) StatusQuery {
	return StatusQuery{DeviceScope: scope.Patterns, LabelScope: scope.Labels}
}

// ToDeviceScope is the inverse of FromDeviceScope.
func ToDeviceScope(q StatusQuery) auth.DeviceScope {
	return auth.DeviceScope{Patterns: q.DeviceScope, Labels: q.LabelScope}
}

// NodeStatus is one node's status.
type NodeStatus struct {
	Status         Status `cbor:"1,keyasint,omitzero"`
	ConnectedCount int    `cbor:"2,keyasint,omitzero"` // the online devices that no other node counts
}

// Status is the status.Status of one node.
type Status struct {
	Node          string  `cbor:"1,keyasint,omitzero"`
	InFlight      int     `cbor:"2,keyasint,omitzero"`
	Waiting       int     `cbor:"3,keyasint,omitzero"`
	Pending       int     `cbor:"4,keyasint,omitzero"`
	Bytes         int     `cbor:"5,keyasint,omitzero"`
	DevicesOnline int     `cbor:"6,keyasint,omitzero"`
	Totals        *Totals `cbor:"7,keyasint,omitzero"`
}

// Totals is a metrics.Totals.
type Totals struct {
	Calls         uint64    `cbor:"1,keyasint,omitzero"`
	Failed        uint64    `cbor:"2,keyasint,omitzero"`
	LatencyBounds []float64 `cbor:"3,keyasint,omitzero"`
	LatencyCounts []uint64  `cbor:"4,keyasint,omitzero"`
}

// FromStatus converts s.
func FromStatus(s status.Status) Status {
	converted := Status{
		Node: s.Node, InFlight: s.InFlight, Waiting: s.Waiting, Pending: s.Pending, Bytes: s.Bytes,
		DevicesOnline: s.DevicesOnline,
	}
	if t := s.Totals; t != nil {
		converted.Totals = &Totals{
			Calls: t.Calls, Failed: t.Failed, LatencyBounds: t.Latency.Bounds, LatencyCounts: t.Latency.Counts,
		}
	}
	return converted
}

// ToStatus is the inverse of FromStatus.
func ToStatus(s Status) status.Status {
	converted := status.Status{
		Status: rpc.Status{InFlight: s.InFlight, Waiting: s.Waiting, Pending: s.Pending, Bytes: s.Bytes},
		Node:   s.Node, DevicesOnline: s.DevicesOnline,
	}
	if t := s.Totals; t != nil {
		converted.Totals = &metrics.Totals{Calls: t.Calls, Failed: t.Failed}
		converted.Totals.Latency.Bounds = t.LatencyBounds
		converted.Totals.Latency.Counts = t.LatencyCounts
	}
	return converted
}

// DeviceStatus is a status.DeviceStatus.
type DeviceStatus struct {
	Online                bool                 `cbor:"1,keyasint,omitzero"`
	Problem               string               `cbor:"2,keyasint,omitzero"`
	Detail                string               `cbor:"3,keyasint,omitzero"`
	Presence              string               `cbor:"4,keyasint,omitzero"`
	ConnectedSince        time.Time            `cbor:"5,keyasint,omitzero"`
	Address               string               `cbor:"6,keyasint,omitzero"`
	Protocol              string               `cbor:"7,keyasint,omitzero"`
	Subscriptions         []DeviceSubscription `cbor:"8,keyasint,omitzero"`
	RejectedSubscriptions []DiagnosticEvent    `cbor:"9,keyasint,omitzero"`
	LastPacketAt          time.Time            `cbor:"10,keyasint,omitzero"`
	LastDisconnectAt      time.Time            `cbor:"11,keyasint,omitzero"`
	LastDisconnectReason  string               `cbor:"12,keyasint,omitzero"`
	RejectedPublishes     []DiagnosticEvent    `cbor:"13,keyasint,omitzero"`
	UnmatchedReplies      []DiagnosticEvent    `cbor:"14,keyasint,omitzero"`
	Unsupported           []DiagnosticEvent    `cbor:"15,keyasint,omitzero"`
	InFlight              int                  `cbor:"16,keyasint,omitzero"`
	Waiting               int                  `cbor:"17,keyasint,omitzero"`
	Limit                 int                  `cbor:"18,keyasint,omitzero"`
	IsShuttingDown        bool                 `cbor:"19,keyasint,omitzero"`
}

// DeviceSubscription is a transport.Subscription.
type DeviceSubscription struct {
	Filter string `cbor:"1,keyasint,omitzero"`
	QoS    byte   `cbor:"2,keyasint,omitzero"`
}

// DiagnosticEvent is a transport.DiagnosticEvent.
type DiagnosticEvent struct {
	At     time.Time `cbor:"1,keyasint,omitzero"`
	Topic  string    `cbor:"2,keyasint,omitzero"`
	Reason string    `cbor:"3,keyasint,omitzero"`
	Count  int       `cbor:"4,keyasint,omitzero"`
}

// FromDeviceStatus converts s.
func FromDeviceStatus(s status.DeviceStatus) DeviceStatus {
	return DeviceStatus{
		Online: s.Online, Problem: string(s.Problem), Detail: s.Detail, Presence: s.Presence,
		ConnectedSince: s.ConnectedSince, Address: s.Address, Protocol: s.Protocol, LastPacketAt: s.LastPacketAt,
		LastDisconnectAt: s.LastDisconnect.At, LastDisconnectReason: s.LastDisconnect.Reason,
		InFlight: s.InFlight, Limit: s.Limit, Waiting: s.Waiting, IsShuttingDown: s.IsShuttingDown,
		Subscriptions:         ConvertSlice(s.Subscriptions, fromDeviceSubscription),
		RejectedSubscriptions: ConvertSlice(s.RefusedSubscriptions, fromDiagnosticEvent),
		RejectedPublishes:     ConvertSlice(s.RefusedPublishes, fromDiagnosticEvent),
		UnmatchedReplies:      ConvertSlice(s.UnmatchedReplies, fromDiagnosticEvent),
		Unsupported:           ConvertSlice(s.Unsupported, fromDiagnosticEvent),
	}
}

// ToDeviceStatus is the inverse of FromDeviceStatus.
func ToDeviceStatus(s DeviceStatus) status.DeviceStatus {
	diagnosis := transport.Diagnosis{
		Online: s.Online, Problem: transport.Problem(s.Problem), Detail: s.Detail, Presence: s.Presence,
		ConnectedSince: s.ConnectedSince, Address: s.Address, Protocol: s.Protocol, LastPacketAt: s.LastPacketAt,
		IsShuttingDown:       s.IsShuttingDown,
		LastDisconnect:       transport.Disconnect{At: s.LastDisconnectAt, Reason: s.LastDisconnectReason},
		Subscriptions:        ConvertSlice(s.Subscriptions, toDeviceSubscription),
		RefusedSubscriptions: ConvertSlice(s.RejectedSubscriptions, toDiagnosticEvent),
		RefusedPublishes:     ConvertSlice(s.RejectedPublishes, toDiagnosticEvent),
		UnmatchedReplies:     ConvertSlice(s.UnmatchedReplies, toDiagnosticEvent),
		Unsupported:          ConvertSlice(s.Unsupported, toDiagnosticEvent),
	}
	return status.DeviceStatus{Diagnosis: diagnosis, InFlight: s.InFlight, Limit: s.Limit, Waiting: s.Waiting}
}

func fromDeviceSubscription(s transport.Subscription) DeviceSubscription {
	return DeviceSubscription{Filter: s.Filter, QoS: s.QoS}
}

func toDeviceSubscription(s DeviceSubscription) transport.Subscription {
	return transport.Subscription{Filter: s.Filter, QoS: s.QoS}
}

func fromDiagnosticEvent(e transport.DiagnosticEvent) DiagnosticEvent {
	return DiagnosticEvent{At: e.At, Topic: e.Topic, Reason: e.Reason, Count: e.Count}
}

func toDiagnosticEvent(e DiagnosticEvent) transport.DiagnosticEvent {
	return transport.DiagnosticEvent{At: e.At, Topic: e.Topic, Reason: e.Reason, Count: e.Count}
}
