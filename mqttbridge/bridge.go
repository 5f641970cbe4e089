// Package mqttbridge applies MQTT profiles to the transport layer: it reads replies from messages, and describes
// devices by their profiles. The packages below it are the MQTT transports.
package mqttbridge

import (
	"cmp"
	"math"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/inbound"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

// Bridge is a transport.Multiplexer as MQTT transports use it.
type Bridge struct {
	*transport.Multiplexer
	Profiles *profile.Set
	MaxReply int              // bytes
	Inbound  *inbound.Service // serves calls from devices; set before any transport starts
}

// New returns a bridge over a new multiplexer, whose options.Protocols it sets from profiles.
func New(options transport.Options, profiles *profile.Set, maxReply int) *Bridge {
	options.Protocols = protocols{profiles}
	return &Bridge{Multiplexer: transport.New(options), Profiles: profiles, MaxReply: maxReply}
}

// FindRegistered returns the registered device with profile p and this topic name, or nil. It does no I/O.
func (b *Bridge) FindRegistered(p *profile.Profile, topicName string) *registry.Device {
	device, _ := b.Devices.Peek(b.Devices.FindTopicOwner(p.RequestFilter(topicName)))
	if device == nil || device.Profile != p.Name || device.TopicName() != topicName {
		return nil
	}
	return device
}

// FindBridgesAbove returns the registered bridges whose topic name is topicName or an ancestor of it.
// A bridge also receives the topics there that no device owns.
func (b *Bridge) FindBridgesAbove(topicName string) (bridges []*registry.Device) {
	for ancestor := range registry.TopicAncestors(topicName) {
		for _, p := range b.Profiles.Bridges() {
			if bridge := b.FindRegistered(p, ancestor); bridge != nil {
				bridges = append(bridges, bridge)
			}
		}
	}
	return bridges
}

// Trace sends a packet to the device's event streams. message is nil unless the packet carries one.
func (b *Bridge) Trace(device string, direction transport.Direction, packetType string, message *profile.Message) {
	packet := transport.Packet{Direction: direction, Type: packetType}
	if message != nil {
		packet.Topic = message.Topic
		packet.Payload = message.Payload
	}
	b.TracePacket(device, packet)
}

// GetProfile returns the profile that a device names.
func (b *Bridge) GetProfile(device *registry.Device) *profile.Profile {
	return b.Profiles.Get(device.Profile)
}

// InboundMessage is a message from a device.
type InboundMessage struct {
	profile.Message
	Size int // of the whole payload, of which Message may hold only the first part
}

// HandleReply handles a message that a device sent on one of its reply or progress topics. onID may be nil; it
// is called with the message's correlation id before the call receives the message. It reports whether the message is
// the reply of an open call.
func (b *Bridge) HandleReply(
	device *registry.Device, p *profile.Profile, message *InboundMessage, onID func(deviceID, correlationID string),
) (isMatched bool) {
	id, err := p.ParseID(device.TopicName(), &message.Message)
	if err != nil {
		b.Diagnostics.Add(device.ID, transport.UnmatchedReply, message.Topic, err.Error())
		return false
	}
	if onID != nil {
		onID(device.ID, id)
	}
	if p.IsProgress(device.TopicName(), &message.Message, message.Size > len(message.Payload)) {
		b.handleProgress(device.ID, id, message)
		return false
	}
	return b.handleFinalReply(device.ID, device.TopicName(), p, id, message)
}

// HandleReplyWithID is HandleReply for a transport that has parsed the correlation id itself.
func (b *Bridge) HandleReplyWithID(device string, p *profile.Profile, id string, message *InboundMessage) {
	b.handleFinalReply(device, device, p, id, message)
}

func (b *Bridge) handleFinalReply(
	device, topicName string, p *profile.Profile, id string, message *InboundMessage,
) (isMatched bool) {
	var reply rpc.Reply
	if message.Size > b.MaxReply {
		reply.Err = apierror.Errorf(apierror.BadReply,
			"the device ran the command, but its reply of %d bytes exceeds the limit of %d (sizes.reply)",
			message.Size, b.MaxReply)
	} else {
		reply = p.ParseReply(message.Payload)
		p.ApplyStatus(&reply, topicName, message.Topic, message.Payload)
	}
	if p.IDs() == "" {
		raw := &rpc.RawMessage{Topic: message.Topic, Oversized: message.Size > b.MaxReply}
		if !raw.Oversized {
			raw.Payload = message.Payload
		}
		reply.Metadata = cmp.Or(reply.Metadata, &rpc.ReplyMetadata{})
		reply.Metadata.Raw = raw
	}
	diagnosticTopic := message.Topic
	if p.ReplyIsState() {
		diagnosticTopic = "" // an unsolicited state is normal
	}
	return b.DeliverReply(device, id, reply, diagnosticTopic)
}

// ToExpiryInterval converts remaining to an MQTT 5 Message Expiry Interval: whole seconds, rounded up, and at least 1,
// because 0 means no expiry.
func ToExpiryInterval(remaining time.Duration) uint32 {
	return uint32(min(max(1, (remaining+time.Second-1)/time.Second), math.MaxUint32))
}
