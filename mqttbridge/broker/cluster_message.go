package broker

import (
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// ClusterMessage is a message for another node. It is immutable once sent.
type ClusterMessage struct {
	Topic       string
	Payload     []byte
	QoS         byte
	Retain      bool
	Lifetime    time.Duration // the time until it expires; zero is unlimited
	IsTransient bool          // its Message Expiry Interval is 0
	Owner       string        // the device that owns Topic, if any
	Publisher   string        // the device or key whose MaxRetainedEach it counts against

	ResponseTopic string
	Correlation   []byte
	ContentType   string
	IsText        bool
	User          []UserProperty

	// Groups are the shared subscriptions that receive it. If it is empty, all other subscriptions do.
	Groups []string
	// RetainedAt is zero unless the sending node has retained the message.
	RetainedAt time.Time
}

// UserProperty is an MQTT 5 User Property.
type UserProperty struct{ Key, Value string }

// Size estimates the bytes that m occupies, in memory or encoded.
func (m *ClusterMessage) Size() int {
	const messageOverheadBytes, stringOverheadBytes = 256, 16
	size := messageOverheadBytes + len(m.Topic) + len(m.Payload) + len(m.Owner) + len(m.Publisher) +
		len(m.ResponseTopic) + len(m.Correlation) + len(m.ContentType)
	for _, property := range m.User {
		size += 2*stringOverheadBytes + len(property.Key) + len(property.Value)
	}
	for _, group := range m.Groups {
		size += stringOverheadBytes + len(group)
	}
	return size
}

func (m *Message) toClusterMessage(publisher string) *ClusterMessage {
	result := &ClusterMessage{
		Topic: m.Topic, Payload: m.Payload, QoS: m.qos, Retain: m.retain, Owner: m.ownerID, Publisher: publisher,
		ResponseTopic: m.ResponseTopic, Correlation: m.Correlation, IsTransient: m.isTransient, RetainedAt: m.retainedAt,
	}
	if !m.expiresAt.IsZero() {
		result.Lifetime = max(1, time.Until(m.expiresAt))
	}
	if m.properties != nil {
		result.ContentType = m.properties.contentType
		result.IsText = m.properties.isText
		for _, property := range m.properties.user {
			result.User = append(result.User, UserProperty{property.Key, property.Val})
		}
	}
	return result
}

func (m *ClusterMessage) toMessage() *Message {
	source := packets.Properties{
		ResponseTopic: m.ResponseTopic, CorrelationData: m.Correlation, ContentType: m.ContentType,
	}
	if m.IsText {
		source.PayloadFormat = 1
	}
	for _, property := range m.User {
		source.User = append(source.User, packets.UserProperty{Key: property.Key, Val: property.Value})
	}
	result := newMessage(m.Topic, m.Payload, m.QoS, m.Retain, &source)
	result.ownerID = m.Owner
	result.isTransient = m.IsTransient
	result.retainedAt = m.RetainedAt
	if m.Lifetime > 0 {
		result.expiresAt = time.Now().Add(m.Lifetime)
	}
	return result
}
