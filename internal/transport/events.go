package transport

import (
	"bytes"
	"strings"
	"sync"

	"github.com/maypok86/otter/v2"
)

// EventSink receives presence changes and traced packets. Its methods must not block, and may be called under any lock.
type EventSink interface {
	NotifyPresenceChanged(device string, online bool)
	IsTracing(device string) bool
	PublishPacket(device string, packet *Packet)
}

// Packet is a traced packet to or from a device.
type Packet struct {
	Direction Direction
	Type      string // Publish, another MQTT packet's name, or HTTP
	Topic     string
	Payload   []byte // at most its first maxTracedPayloadBytes bytes
	Size      int    // of the whole payload
}

// The types of packet that carry a message.
const (
	Publish = "PUBLISH"
	HTTP    = "HTTP"
)

// Direction is relative to the gateway.
type Direction string

// The directions.
const (
	In  Direction = "in"
	Out Direction = "out"
)

const (
	maxTracedPayloadBytes   = 16 << 10
	maxPresenceCacheEntries = 200_000
)

// TracePacket sends a packet to the device's event streams. It copies what it needs of packet, and sets its Size.
func (m *Multiplexer) TracePacket(device string, packet Packet) {
	if !m.Events.IsTracing(device) {
		return
	}
	size := len(packet.Payload)
	m.Events.PublishPacket(device, &Packet{
		Direction: packet.Direction, Type: packet.Type, Topic: strings.Clone(packet.Topic),
		Payload: bytes.Clone(packet.Payload[:min(size, maxTracedPayloadBytes)]), Size: size,
	})
}

// A presenceCache holds the last published presence of each device, so that only changes become events.
type presenceCache struct {
	mu       sync.Mutex
	isOnline *otter.Cache[string, bool]
}

func (m *Multiplexer) publishPresenceEvent(device string) {
	m.presenceCache.mu.Lock()
	defer m.presenceCache.mu.Unlock()
	online := m.IsOnline(device)
	if last, known := m.presenceCache.isOnline.GetIfPresent(device); !known || last != online {
		m.presenceCache.isOnline.Set(strings.Clone(device), online) // device may point into a packet buffer
		m.Events.NotifyPresenceChanged(device, online)
	}
}
