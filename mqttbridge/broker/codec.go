package broker

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
)

// The values of a CONNECT's protocol version.
const (
	mqtt31  = 3
	mqtt311 = 4
	mqtt5   = 5
)

// maxPreallocatedBytes bounds the memory that is allocated for a packet before its body has arrived.
const maxPreallocatedBytes = 128 << 10

var protocolNames = map[byte]string{mqtt31: "MQTT 3.1", mqtt311: "MQTT 3.1.1", mqtt5: "MQTT 5"}

var packetNames = [16]string{
	packets.Connect: "CONNECT", packets.Publish: transport.Publish, packets.Puback: "PUBACK", packets.Pubrel: "PUBREL",
	packets.Pubrec: "PUBREC", packets.Pubcomp: "PUBCOMP",
	packets.Subscribe: "SUBSCRIBE", packets.Unsubscribe: "UNSUBSCRIBE", packets.Pingreq: "PINGREQ",
	packets.Disconnect: "DISCONNECT",
}

// readHeader reads a fixed header. The packets library's own function does not stop at four length bytes.
func readHeader(reader *bufio.Reader) (header packets.FixedHeader, err error) {
	firstByte, err := reader.ReadByte()
	if err != nil {
		return header, err
	}
	switch firstByte >> 4 {
	case packets.Subscribe, packets.Unsubscribe, packets.Pubrel:
		firstByte &^= 0x08 // MQTT 3.1 sets the DUP flag when it retransmits these
	case packets.Connect:
		firstByte &= 0xf0 // MQTT 3.1 ignores the flags; readConnect checks them for the later versions
	}
	if err := header.Decode(firstByte); err != nil {
		return header, newMalformedError(err.Error())
	}
	for shift := 0; shift < 28; shift += 7 {
		digit, err := reader.ReadByte()
		if err != nil {
			return header, err
		}
		header.Remaining |= int(digit&0x7f) << shift
		if digit < 0x80 {
			return header, nil
		}
	}
	return header, newMalformedError("the Remaining Length has more than four bytes")
}

// readBody reads length bytes into a new slice, because the decoded fields point into it.
func readBody(reader io.Reader, length int) ([]byte, error) {
	body := make([]byte, min(length, maxPreallocatedBytes))
	readCount := 0
	for {
		if _, err := io.ReadFull(reader, body[readCount:]); err != nil {
			return nil, err
		}
		readCount = len(body)
		if readCount == length {
			return body, nil
		}
		body = append(make([]byte, 0, min(length, 8*readCount)), body...)
		body = body[:cap(body)]
	}
}

// packetPool keeps packets off the stack: one is nearly 1 KiB, which would double every reader goroutine's stack.
var packetPool = sync.Pool{New: func() any { return new(packets.Packet) }}

func newPacket(packetType, version byte) *packets.Packet {
	p := packetPool.Get().(*packets.Packet)
	p.FixedHeader.Type = packetType
	p.ProtocolVersion = version
	return p
}

func freePacket(p *packets.Packet) {
	*p = packets.Packet{}
	packetPool.Put(p)
}

// decodePacket decodes body into p, whose FixedHeader and ProtocolVersion are set.
func decodePacket(p *packets.Packet, body []byte) (err error) {
	defer func() {
		if recover() != nil { // the library indexes past the end of some truncated packets
			err = newMalformedError("the body is truncated")
		}
	}()
	switch p.FixedHeader.Type {
	case packets.Connect:
		err = decodeWithExpiry(p, body, (*packets.Packet).ConnectDecode, &p.Connect.WillProperties)
	case packets.Publish:
		err = decodeWithExpiry(p, body, (*packets.Packet).PublishDecode, &p.Properties)
	case packets.Puback, packets.Pubrec, packets.Pubrel, packets.Pubcomp:
		err = p.PubackDecode(body)
	case packets.Subscribe:
		err = p.SubscribeDecode(body)
		if err == nil && p.ProtocolVersion == mqtt5 {
			return checkSubscribeOptions(p, body)
		}
	case packets.Unsubscribe:
		err = p.UnsubscribeDecode(body)
	case packets.Disconnect:
		err = p.DisconnectDecode(body)
		if len(body) > 0 {
			p.ReasonCode = body[0] // the library skips a reason code that has no properties after it
		}
	case packets.Pingreq:
	default:
		return NewReasonError(packets.ErrProtocolViolation,
			"the client sent an unexpected %s packet", packets.PacketNames[p.FixedHeader.Type])
	}
	if err != nil {
		return newMalformedError(err.Error())
	}
	return nil
}

// zeroExpiryInterval stands for a Message Expiry Interval of 0, which the library decodes like an absent one. An actual
// interval of that value, 136 years, is decoded as absent.
const zeroExpiryInterval = math.MaxUint32

// decodeWithExpiry calls decode, and maps the Message Expiry Interval in target, a field of p, to zeroExpiryInterval.
func decodeWithExpiry(
	p *packets.Packet, body []byte, decode func(*packets.Packet, []byte) error, target *packets.Properties,
) error {
	target.MessageExpiryInterval = zeroExpiryInterval
	err := decode(p, body)
	switch target.MessageExpiryInterval {
	case zeroExpiryInterval:
		target.MessageExpiryInterval = 0
	case 0:
		target.MessageExpiryInterval = zeroExpiryInterval
	}
	return err
}

// checkSubscribeOptions validates what the library does not in p, an MQTT 5 SUBSCRIBE that was decoded from body.
func checkSubscribeOptions(p *packets.Packet, body []byte) error {
	const reservedBits, filterOverheadBytes = 0xc0, 3
	if ids := p.Properties.SubscriptionIdentifier; len(ids) > 1 || slices.Contains(ids, 0) {
		return NewReasonError(packets.ErrProtocolViolation, "a Subscription Identifier is 0 or repeated")
	}
	optionsIndex := len(body) - 1
	for _, request := range slices.Backward(p.Filters) {
		switch {
		case body[optionsIndex]&reservedBits != 0:
			return newMalformedError("a reserved bit of the Subscription Options is set")
		case request.RetainHandling > sendRetainedNever:
			return NewReasonError(packets.ErrProtocolViolation, "a subscription has the Retain Handling 3")
		case request.NoLocal && strings.HasPrefix(request.Filter, sharePrefix):
			return NewReasonError(packets.ErrProtocolViolation, "a shared subscription has the option No Local")
		}
		optionsIndex -= filterOverheadBytes + len(request.Filter)
	}
	return nil
}

// encodePacket encodes and frees p, a CONNACK, SUBACK or UNSUBACK. Their encoders never fail.
func encodePacket(p *packets.Packet, encode func(*packets.Packet, *bytes.Buffer) error) []byte {
	var buffer bytes.Buffer
	_ = encode(p, &buffer)
	freePacket(p)
	return buffer.Bytes()
}

// appendAck appends a PUBACK, PUBREC, PUBREL or PUBCOMP. It avoids the library's allocations, since every call at
// QoS 1 needs one.
func appendAck(buffer []byte, packetType byte, packetID uint16, version byte, rejection *ReasonError) []byte {
	firstByte := packetType << 4
	if packetType == packets.Pubrel {
		firstByte |= 0x02
	}
	if rejection == nil || version != mqtt5 {
		return binary.BigEndian.AppendUint16(append(buffer, firstByte, 2), packetID)
	}
	return append(binary.BigEndian.AppendUint16(append(buffer, firstByte, 3), packetID), rejection.code.Code)
}

// appendPublish appends d to buffer as a PUBLISH. aliases may be nil.
func appendPublish(buffer *bytes.Buffer, d *delivery, version byte, aliases *outboundAliases, now time.Time) {
	if version == mqtt5 {
		appendMQTT5Publish(buffer, d, aliases, now)
	} else {
		appendMQTT3Publish(buffer, d)
	}
}

// appendMQTT3Publish avoids the library's allocation and its 1 KiB Packet, which would cost a call 1%.
func appendMQTT3Publish(buffer *bytes.Buffer, d *delivery) {
	m := d.message
	header := packets.FixedHeader{
		Type: packets.Publish, Qos: d.qos, Retain: d.retain, Dup: d.isDuplicate,
		Remaining: 2 + len(m.Topic) + len(m.Payload),
	}
	if d.qos > 0 {
		header.Remaining += 2
	}
	header.Encode(buffer)
	fields := binary.BigEndian.AppendUint16(buffer.AvailableBuffer(), uint16(len(m.Topic)))
	fields = append(fields, m.Topic...)
	if d.qos > 0 {
		fields = binary.BigEndian.AppendUint16(fields, d.packetID)
	}
	buffer.Write(fields)
	buffer.Write(m.Payload)
}

func appendMQTT5Publish(buffer *bytes.Buffer, d *delivery, aliases *outboundAliases, now time.Time) {
	m := d.message
	p := newPacket(packets.Publish, mqtt5)
	defer freePacket(p)
	p.FixedHeader.Qos = d.qos
	p.FixedHeader.Retain = d.retain
	p.FixedHeader.Dup = d.isDuplicate
	p.PacketID = d.packetID
	p.TopicName = m.Topic
	p.Payload = m.Payload
	p.Mods.AllowResponseInfo = true // otherwise the library omits ResponseTopic and CorrelationData
	p.Properties.ResponseTopic = m.ResponseTopic
	p.Properties.CorrelationData = m.Correlation
	p.Properties.SubscriptionIdentifier = d.subscriptionIDs
	if !m.expiresAt.IsZero() {
		p.Properties.MessageExpiryInterval = mqttbridge.ToExpiryInterval(m.expiresAt.Sub(now))
	}
	if alias, isDefined := aliases.selectAlias(m.Topic); alias != 0 {
		p.Properties.TopicAlias = alias
		p.Properties.TopicAliasFlag = true
		if isDefined {
			p.TopicName = ""
		}
	}
	if m.properties != nil {
		p.Properties.ContentType = m.properties.contentType
		p.Properties.User = m.properties.user
		p.Properties.PayloadFormat = 1
		p.Properties.PayloadFormatFlag = m.properties.isText
	}
	_ = p.PublishEncode(buffer) // fails only without a packet id
	if m.isTransient {
		clearExpiryInterval(p, buffer.Bytes()[buffer.Len()-p.FixedHeader.Remaining:])
	}
}

// clearExpiryInterval sets the Message Expiry Interval in body, the encoding of p, to 0. The library omits that value.
func clearExpiryInterval(p *packets.Packet, body []byte) {
	offset := 2 + len(p.TopicName)
	if p.FixedHeader.Qos > 0 {
		offset += 2
	}
	_, lengthSize := binary.Uvarint(body[offset:])
	offset += lengthSize
	if body[offset] == packets.PropPayloadFormat {
		offset += 2
	}
	if body[offset] == packets.PropMessageExpiryInterval {
		clear(body[offset+1 : offset+5])
	}
}
