package broker

import (
	"slices"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/inbound"
	"github.com/twoway/twoway/mqttbridge"
)

var errNotInvokeTopic = NewReasonError(packets.ErrNotAuthorized,
	"publish a call on devices/{device}/rpc/invoke/{n}, where {n} is one level of 1 to 128 bytes; "+
		"only the gateway publishes results")

// isInvocationTopic reports whether topicName, which belongs to ownerID, carries that device's calls or their results.
func (b *Broker) isInvocationTopic(ownerID, topicName string) bool {
	return ownerID != "" && mqttbridge.MayBeInvocationTopic(topicName) &&
		mqttbridge.IsInvocationTopic(b.peekDeviceOrDefault(ownerID), topicName)
}

// receiveInvocation is receivePublish for a topic of isInvocationTopic. Its task follows the pending ones, so a
// SUBSCRIBE to the result topic need not be acknowledged first.
func (d *deviceClient) receiveInvocation(m *Message) (Task, *ReasonError) {
	resultTopic := mqttbridge.FindResultTopic(d.Device, m.Topic)
	if resultTopic == "" {
		return Task{}, errNotInvokeTopic
	}
	return Task{Run: func() *ReasonError {
		m.retain = false
		_ = d.routeMessage(d.ID, m) // for applications; the result reports an oversized payload
		Connection{d}.StartInboundCall(m, func(result inbound.Result) { d.publishResult(resultTopic, result.Body) })
		return nil
	}}, nil
}

// StartInboundCall passes m, a call from the device, to its handler. It does not block, and respond must not either.
func (c Connection) StartInboundCall(m *Message, respond func(inbound.Result)) {
	b := c.client.broker
	call := inbound.Call{
		Device: c.client.ID, Payload: m.Payload, Size: m.Size, RequestID: m.Topic,
		MaxResultBytes: b.MaxMessage, Respond: respond, Trace: m.parseTrace(),
	}
	switch {
	case m.qos == 0:
		call.Repetition = inbound.NeverRepeated
	case m.isDuplicate:
		call.Repetition = inbound.Retransmission
	default:
		call.Repetition = inbound.FirstDelivery
	}
	b.Bridge.Inbound.Start(&call)
}

// publishResult also reaches the other nodes unless a connection to this one is subscribed, since the device may have
// reconnected, or may subscribe on a second connection.
func (d *deviceClient) publishResult(resultTopic string, body []byte) {
	isSubscribed := func(client *deviceClient) bool { return Connection{client}.Subscriptions().MatchesTopic(resultTopic) }
	m := newPlainMessage(resultTopic, body, 1)
	m.ownerID = d.ID
	m.isBroadcast = !isSubscribed(d) && !slices.ContainsFunc(d.broker.devices.listOtherConnections(d), isSubscribed)
	_ = d.broker.router.publish(m, nil, d.ID) // MaxResultBytes has bounded its size
}
