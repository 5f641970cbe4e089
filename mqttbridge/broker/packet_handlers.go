package broker

import (
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/topic"
)

// handlePacket handles p, which is freed afterwards. unreadBytes is what a truncated PUBLISH lacks.
func (c *conn) handlePacket(p *packets.Packet, unreadBytes int) error {
	if p.FixedHeader.Type == packets.Publish {
		return c.handlePublish(p, unreadBytes)
	}
	s := c.session
	packetID := p.PacketID
	s.client.tracePacket(transport.In, p.FixedHeader.Type, nil)
	switch p.FixedHeader.Type {
	case packets.Puback:
		s.sendQueue.handlePuback(c, packetID, p.ReasonCode)
	case packets.Pubrec:
		s.sendQueue.handlePubrec(c, packetID, p.ReasonCode)
	case packets.Pubcomp:
		s.sendQueue.handlePubcomp(c, packetID)
	case packets.Pubrel:
		c.runInOrder(func() {
			s.releaseReceivedID(packetID)
			s.sendQueue.sendAck(c, packets.Pubcomp, packetID, nil)
		})
	case packets.Subscribe:
		return c.changeSubscriptions(p, c.handleSubscribe)
	case packets.Unsubscribe:
		return c.changeSubscriptions(p, c.handleUnsubscribe)
	case packets.Pingreq:
		c.runInOrder(func() { s.sendQueue.sendControl(c, []byte{packets.Pingresp << 4, 0}) })
	case packets.Disconnect:
		if p.Properties.SessionExpiryIntervalFlag {
			s.client.updateSessionExpiry(c, time.Duration(p.Properties.SessionExpiryInterval)*time.Second)
		}
		if c.version == mqtt5 && p.ReasonCode != 0 {
			return &ReasonError{text: errNormalDisconnect.text}
		}
		return errNormalDisconnect
	default:
		return NewReasonError(packets.ErrProtocolViolation, "the client sent a second CONNECT")
	}
	return nil
}

func (c *conn) handlePublish(p *packets.Packet, unreadBytes int) error {
	qos := p.FixedHeader.Qos
	packetID := p.PacketID
	if p.Properties.TopicAliasFlag {
		if err := c.resolveTopicAlias(p); err != nil {
			return err
		}
	}
	switch {
	case len(p.Properties.SubscriptionIdentifier) > 0:
		return NewReasonError(packets.ErrProtocolViolation, "the client's PUBLISH has a Subscription Identifier")
	case qos > 0 && packetID == 0:
		return newMalformedError("a PUBLISH has the packet id 0")
	case qos == 2:
		isDuplicate, idCount := c.session.recordReceivedID(packetID)
		if isDuplicate {
			c.acknowledgeInOrder(qos, packetID, nil)
			return nil
		}
		if idCount > maxReceiveMaximum && c.version == mqtt5 {
			c.session.releaseReceivedID(packetID)
			return NewReasonError(packets.ErrReceiveMaximum,
				"the client has more than %d incomplete QoS 2 messages (Receive Maximum)", maxReceiveMaximum)
		}
	}
	m := newMessage(p.TopicName, p.Payload, qos, p.FixedHeader.Retain, &p.Properties)
	m.Size += unreadBytes
	m.isDuplicate = p.FixedHeader.Dup
	task, rejection := c.receiveMessage(m)
	switch {
	case task.Run == nil:
		c.recordPublishResult(m, rejection)
		c.acknowledgeInOrder(qos, packetID, rejection)
	case !task.MayBlock && c.tasks.isIdle():
		c.completePublish(task, m, qos, packetID)
	default:
		c.enqueueTask(m.sizeBytes(), func() { c.completePublish(task, m, qos, packetID) })
	}
	return nil
}

func (c *conn) receiveMessage(m *Message) (Task, *ReasonError) {
	client := c.session.client
	client.tracePacket(transport.In, packets.Publish, m)
	if rejection := checkTopicName(m.Topic); rejection != nil {
		return Task{}, rejection
	}
	return client.receivePublish(m)
}

func checkTopicName(topicName string) *ReasonError {
	if err := topic.CheckName(topicName); err != nil {
		return NewReasonError(packets.ErrTopicNameInvalid, "%v", err)
	}
	return nil
}

func (c *conn) completePublish(task Task, m *Message, qos byte, packetID uint16) {
	rejection := task.Run()
	c.recordPublishResult(m, rejection)
	c.acknowledgePublish(qos, packetID, rejection)
}

func (c *conn) recordPublishResult(m *Message, rejection *ReasonError) {
	if rejection != nil {
		c.session.client.recordRejection(packets.Publish, m.Topic, rejection)
	}
}

// acknowledgeInOrder is acknowledgePublish after the pending tasks. Unlike runInOrder, it allocates nothing when
// there are none.
func (c *conn) acknowledgeInOrder(qos byte, packetID uint16, rejection *ReasonError) {
	if qos == 0 || c.tasks.isIdle() {
		c.acknowledgePublish(qos, packetID, rejection)
	} else {
		c.enqueueTask(0, func() { c.acknowledgePublish(qos, packetID, rejection) })
	}
}

// acknowledgePublish also acknowledges a rejected message. The only alternative in MQTT 3 is to disconnect, after
// which the client would retransmit the message indefinitely.
func (c *conn) acknowledgePublish(qos byte, packetID uint16, rejection *ReasonError) {
	s := c.session
	switch qos {
	case 1:
		s.sendQueue.sendPuback(c, packetID, rejection)
	case 2:
		if rejection != nil && c.version == mqtt5 {
			s.releaseReceivedID(packetID) // no PUBREL follows a rejection
		}
		s.sendQueue.sendAck(c, packets.Pubrec, packetID, rejection)
	}
}

// changeSubscriptions handles a SUBSCRIBE or UNSUBSCRIBE. apply makes the change and returns the acknowledgement.
func (c *conn) changeSubscriptions(p *packets.Packet, apply func(uint16, packets.Subscriptions) []byte) error {
	s := c.session
	packetID := p.PacketID
	filters := p.Filters
	if len(filters) == 0 || packetID == 0 {
		return newMalformedError("the " + packetNames[p.FixedHeader.Type] + " has no filter or no packet id")
	}
	run := func() {
		previous := s.listSubscriptions()
		ack := apply(packetID, filters)
		s.client.handleSubscriptionChange(previous)
		s.sendQueue.sendControl(c, ack)
	}
	// An application sends no replies and needs no storage. Its packets are never queued: its session can outlive c,
	// and would treat a skipped QoS 2 message as handled.
	if !s.isDevice() {
		run()
		return nil
	}
	const filterOverheadBytes = 80
	c.enqueueTask(p.FixedHeader.Remaining+len(filters)*filterOverheadBytes, run)
	return nil
}

func (c *conn) handleSubscribe(packetID uint16, filters packets.Subscriptions) (suback []byte) {
	s := c.session
	s.sendQueue.cork(c) // the SUBACK must precede the messages of the new subscriptions
	ack := newPacket(packets.Suback, c.version)
	ack.PacketID = packetID
	for i := range filters {
		code, rejection := s.subscribe(&filters[i])
		if rejection != nil {
			s.client.recordRejection(packets.Subscribe, filters[i].Filter, rejection)
			code = rejection.code.Code
			if c.version != mqtt5 {
				code = packets.ErrUnspecifiedError.Code
			}
		}
		ack.ReasonCodes = append(ack.ReasonCodes, code)
	}
	return encodePacket(ack, (*packets.Packet).SubackEncode)
}

func (c *conn) handleUnsubscribe(packetID uint16, filters packets.Subscriptions) (unsuback []byte) {
	ack := newPacket(packets.Unsuback, c.version)
	ack.PacketID = packetID
	for i := range filters {
		ack.ReasonCodes = append(ack.ReasonCodes, c.session.unsubscribe(filters[i].Filter).Code)
	}
	return encodePacket(ack, (*packets.Packet).UnsubackEncode)
}
