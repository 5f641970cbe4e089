package broker

import (
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/mqttbridge"
)

// Message is an MQTT application message. It is immutable once published, so its deliveries share it.
type Message struct {
	mqttbridge.InboundMessage
	qos         byte
	retain      bool
	isDuplicate bool        // its publisher has set the DUP flag
	isBroadcast bool        // every node receives it, whatever its applications have subscribed to
	isTransient bool        // its Message Expiry Interval is 0: it is neither retained nor queued for an offline session
	ttlSeconds  uint32      // zero is unlimited
	expiresAt   time.Time   // set from ttlSeconds when the message is published
	properties  *properties // usually nil
	retainedAt  time.Time   // set when it is retained; orders the messages of one topic on all nodes
	ownerID     string      // the device that owns the topic, if any
}

// properties are the less common MQTT 5 properties that a broker forwards.
type properties struct {
	contentType string
	isText      bool
	user        []packets.UserProperty
}

func newPlainMessage(topicName string, payload []byte, qos byte) *Message {
	return &Message{Topic: topicName, Payload: payload, Size: len(payload), qos: qos}
}

func newMessage(topicName string, payload []byte, qos byte, retain bool, source *packets.Properties) *Message {
	m := newPlainMessage(topicName, payload, qos)
	m.retain = retain
	m.ttlSeconds = source.MessageExpiryInterval
	if m.ttlSeconds == zeroExpiryInterval {
		m.isTransient = true
		m.ttlSeconds = 1 // the time that a connected subscriber's writer gets to begin
	}
	m.ResponseTopic = source.ResponseTopic
	m.Correlation = source.CorrelationData
	if source.ContentType != "" || source.PayloadFormat == 1 || len(source.User) > 0 {
		m.properties = &properties{source.ContentType, source.PayloadFormat == 1, source.User}
	}
	return m
}

// WithProperties returns a copy of m that has this Content Type and these User Properties instead of its own.
func (m *Message) WithProperties(contentType string, user []packets.UserProperty) *Message {
	copied := *m
	copied.properties = &properties{contentType: contentType, user: user}
	return &copied
}

// QoS returns the QoS at which m was published.
func (m *Message) QoS() byte { return m.qos }

// IsTruncated reports whether Payload holds only the first part of an oversized payload.
func (m *Message) IsTruncated() bool { return m.Size > len(m.Payload) }

func (m *Message) isExpired(now time.Time) bool {
	return !m.expiresAt.IsZero() && !now.Before(m.expiresAt)
}

// sizeBytes estimates the memory that m occupies.
func (m *Message) sizeBytes() int {
	const overheadBytes = 64
	size := overheadBytes + len(m.Topic) + len(m.Payload) + len(m.ResponseTopic) + len(m.Correlation)
	if m.properties != nil {
		size += len(m.properties.contentType)
		for _, property := range m.properties.user {
			size += overheadBytes + len(property.Key) + len(property.Val)
		}
	}
	return size
}
