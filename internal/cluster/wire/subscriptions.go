package wire

import (
	"time"

	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/broker"
)

// Subscriptions is everything that a node's event streams and MQTT applications subscribe to.
type Subscriptions struct {
	Revision uint64         `cbor:"1,keyasint,omitzero"` // a receiver ignores a lower revision than it has
	Events   EventFilter    `cbor:"2,keyasint,omitzero"`
	MQTT     []Subscription `cbor:"3,keyasint,omitzero"`
}

// EventFilter is an events.Filter.
type EventFilter struct {
	All       bool     `cbor:"1,keyasint,omitzero"`
	Devices   []string `cbor:"2,keyasint,omitzero"`
	HasStates bool     `cbor:"3,keyasint,omitzero"`
}

// FromEventFilter converts f.
func FromEventFilter(f events.Filter) EventFilter {
	return EventFilter{All: f.All, Devices: f.Devices, HasStates: f.HasStates}
}

// ToEventFilter is the inverse of FromEventFilter.
func ToEventFilter(f EventFilter) events.Filter {
	return events.Filter{All: f.All, Devices: f.Devices, HasStates: f.HasStates}
}

// Subscription is a broker.SubscriptionInfo.
type Subscription struct {
	Filter    string `cbor:"1,keyasint,omitzero"`
	Group     string `cbor:"2,keyasint,omitzero"`
	IsOffline bool   `cbor:"3,keyasint,omitzero"`
}

// FromSubscription converts s.
func FromSubscription(s broker.SubscriptionInfo) Subscription {
	return Subscription{Filter: s.Filter, Group: s.Group, IsOffline: s.IsOffline}
}

// ToSubscription is the inverse of FromSubscription.
func ToSubscription(s Subscription) broker.SubscriptionInfo {
	return broker.SubscriptionInfo{Filter: s.Filter, Group: s.Group, IsOffline: s.IsOffline}
}

// Event is an events.Event.
type Event struct {
	Device string    `cbor:"1,keyasint,omitzero"`
	At     time.Time `cbor:"2,keyasint,omitzero"`
	Call   *Record   `cbor:"3,keyasint,omitzero"`
	Packet *Packet   `cbor:"4,keyasint,omitzero"`
	Online bool      `cbor:"5,keyasint,omitzero"`
}

// Packet is a transport.Packet.
type Packet struct {
	Direction string `cbor:"1,keyasint,omitzero"`
	Type      string `cbor:"2,keyasint,omitzero"`
	Topic     string `cbor:"3,keyasint,omitzero"`
	Payload   []byte `cbor:"4,keyasint,omitzero"`
	Size      int    `cbor:"5,keyasint,omitzero"`
}

// FromEvent converts e.
func FromEvent(e *events.Event) *Event {
	event := &Event{Device: e.Device, At: e.At, Call: FromRecord(e.Call), Online: e.Online}
	if p := e.Packet; p != nil {
		event.Packet = &Packet{
			Direction: string(p.Direction), Type: p.Type, Topic: p.Topic, Payload: p.Payload, Size: p.Size,
		}
	}
	return event
}

// ToEvent is the inverse of FromEvent.
func ToEvent(e *Event) *events.Event {
	event := &events.Event{Device: e.Device, At: e.At, Call: ToRecord(e.Call), Online: e.Online}
	if p := e.Packet; p != nil {
		event.Packet = &transport.Packet{
			Direction: transport.Direction(p.Direction), Type: p.Type, Topic: p.Topic, Payload: p.Payload, Size: p.Size,
		}
	}
	return event
}

// Publication is a broker.ClusterMessage.
type Publication struct {
	Topic           string         `cbor:"1,keyasint,omitzero"`
	Payload         []byte         `cbor:"2,keyasint,omitzero"`
	QoS             byte           `cbor:"3,keyasint,omitzero"`
	Retain          bool           `cbor:"4,keyasint,omitzero"`
	Lifetime        time.Duration  `cbor:"5,keyasint,omitzero"`
	Owner           string         `cbor:"6,keyasint,omitzero"`
	Publisher       string         `cbor:"7,keyasint,omitzero"`
	ResponseTopic   string         `cbor:"8,keyasint,omitzero"`
	CorrelationData []byte         `cbor:"9,keyasint,omitzero"`
	ContentType     string         `cbor:"10,keyasint,omitzero"`
	IsText          bool           `cbor:"11,keyasint,omitzero"`
	UserProperties  []UserProperty `cbor:"12,keyasint,omitzero"`
	Groups          []string       `cbor:"13,keyasint,omitzero"`
	RetainedAt      time.Time      `cbor:"16,keyasint,omitzero"`
	IsTransient     bool           `cbor:"15,keyasint,omitzero"`
}

// UserProperty is a broker.UserProperty.
type UserProperty struct {
	Key   string `cbor:"1,keyasint,omitzero"`
	Value string `cbor:"2,keyasint,omitzero"`
}

// FromClusterMessage converts m.
func FromClusterMessage(m *broker.ClusterMessage) *Publication {
	return &Publication{
		Topic: m.Topic, Payload: m.Payload, QoS: m.QoS, Retain: m.Retain, Lifetime: m.Lifetime,
		Owner: m.Owner, Publisher: m.Publisher, ResponseTopic: m.ResponseTopic, CorrelationData: m.Correlation,
		ContentType: m.ContentType, IsText: m.IsText, Groups: m.Groups, RetainedAt: m.RetainedAt,
		IsTransient: m.IsTransient,
		UserProperties: ConvertSlice(m.User, func(p broker.UserProperty) UserProperty {
			return UserProperty{Key: p.Key, Value: p.Value}
		}),
	}
}

// ToClusterMessage is the inverse of FromClusterMessage.
func ToClusterMessage(m *Publication) *broker.ClusterMessage {
	return &broker.ClusterMessage{
		Topic: m.Topic, Payload: m.Payload, QoS: m.QoS, Retain: m.Retain, Lifetime: m.Lifetime,
		Owner: m.Owner, Publisher: m.Publisher, ResponseTopic: m.ResponseTopic, Correlation: m.CorrelationData,
		ContentType: m.ContentType, IsText: m.IsText, Groups: m.Groups, RetainedAt: m.RetainedAt,
		IsTransient: m.IsTransient,
		User: ConvertSlice(m.UserProperties, func(p UserProperty) broker.UserProperty {
			return broker.UserProperty{Key: p.Key, Value: p.Value}
		}),
	}
}

// SessionIDs identifies persistent sessions of MQTT applications.
type SessionIDs struct {
	IDs []string `cbor:"1,keyasint,omitzero"`
}
