package broker

import (
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

func (m *Message) toStoredMessage() brokerstate.Message {
	stored := brokerstate.Message{
		Topic: m.Topic, Payload: m.Payload, QoS: m.qos, OwnerID: m.ownerID, ExpiresAt: m.expiresAt,
		ResponseTopic: m.ResponseTopic, Correlation: m.Correlation,
	}
	if m.properties != nil {
		stored.ContentType = m.properties.contentType
		stored.IsText = m.properties.isText
		for _, property := range m.properties.user {
			stored.User = append(stored.User, [2]string{property.Key, property.Val})
		}
	}
	return stored
}

func fromStoredMessage(stored *brokerstate.Message, retain bool) *Message {
	source := packets.Properties{
		ResponseTopic: stored.ResponseTopic, CorrelationData: stored.Correlation, ContentType: stored.ContentType,
	}
	if stored.IsText {
		source.PayloadFormat = 1
	}
	for _, property := range stored.User {
		source.User = append(source.User, packets.UserProperty{Key: property[0], Val: property[1]})
	}
	m := newMessage(stored.Topic, stored.Payload, stored.QoS, retain, &source)
	m.ownerID = stored.OwnerID
	m.expiresAt = stored.ExpiresAt
	return m
}

// toStoredRetained keeps a row for tombstoneTTL after it has both expired and been written.
func (m retainedMessage) toStoredRetained(now time.Time) *brokerstate.Retained {
	stored := &brokerstate.Retained{Message: m.toStoredMessage(), RetainedAt: m.retainedAt}
	if m.will != nil {
		stored.WillPayload = new(append([]byte{}, m.will.Payload...))
	}
	if key, isKey := parseKeyPublisher(m.publisher); isKey {
		stored.Key = key
	} else {
		stored.DeviceID = m.publisher
	}
	switch {
	case m.isTombstone() || m.isExpired(now):
		stored.DeleteAt = now.Add(tombstoneTTL)
	case !m.expiresAt.IsZero():
		stored.DeleteAt = m.expiresAt.Add(tombstoneTTL)
	}
	return stored
}

// fromStoredRetained returns the will instead of a message that has one, because its connection ended in a crash.
func fromStoredRetained(stored *brokerstate.Retained) retainedMessage {
	publisher := stored.DeviceID
	if publisher == "" {
		publisher = formatKeyPublisher(stored.Key)
	}
	m := fromStoredMessage(&stored.Message, true)
	m.retainedAt = stored.RetainedAt
	if stored.WillPayload != nil {
		m = newMessage(stored.Topic, *stored.WillPayload, stored.QoS, true, &packets.Properties{})
		m.ownerID = stored.OwnerID
		m.retainedAt = stored.RetainedAt
	}
	return toRetainedEntry(m, publisher)
}

func (d *delivery) toQueuedMessage() *brokerstate.QueuedMessage {
	stored := &brokerstate.QueuedMessage{
		Sequence: d.sequence, Retain: d.retain, SubscriptionIDs: d.subscriptionIDs,
		IsReference: d.sizeBytes == retainedDeliveryBytes, // any other delivery counts its whole message
	}
	if stored.IsReference {
		stored.Topic = d.message.Topic
	} else {
		stored.Message = d.message.toStoredMessage()
	}
	stored.QoS = d.qos
	return stored
}

// fromQueuedMessage leaves the delivery's message nil if stored refers to a retained message that a may not receive,
// or that has been deleted.
func (a *applicationClient) fromQueuedMessage(stored *brokerstate.QueuedMessage) *delivery {
	d := &delivery{sequence: stored.Sequence, qos: stored.QoS, retain: stored.Retain}
	d.subscriptionIDs = stored.SubscriptionIDs
	if !stored.IsReference {
		d.message = fromStoredMessage(&stored.Message, stored.Retain)
		d.sizeBytes = d.message.sizeBytes()
	} else if m := a.broker.router.getRetained(stored.Topic).Message; m != nil && a.mayReceive(m) {
		d.message = m
		d.sizeBytes = retainedDeliveryBytes
	}
	return d
}
