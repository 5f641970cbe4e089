package httppoll

import "github.com/twoway/twoway/internal/transport"

const protocolName = "HTTP long poll"

// The reasons for the end of a session.
const (
	reasonStoppedPolling = "the device stopped polling"
	reasonDeviceChanged  = "the device was deleted or disabled, or its token was changed"
	reasonSuperseded     = "a newer connection replaced this one"
	reasonStaleNode      = "the node cannot verify the device's token"
	reasonShutdown       = "the gateway shut down"
)

func (s *session) recordConnect() {
	s.transport.mu.Lock()
	defer s.transport.mu.Unlock()
	if !s.isClosed {
		s.isRecorded = true
		s.transport.bridge.ConnectionLog.RecordConnect(transport.Connection{
			DeviceID: s.deviceID, Address: s.address, Protocol: protocolName,
		})
	}
}

func (s *session) recordDisconnectLocked(reason string) {
	if s.isRecorded {
		s.isRecorded = false
		s.transport.bridge.ConnectionLog.RecordDisconnect(transport.Connection{
			DeviceID: s.deviceID, Address: s.address, Since: s.since, LastPacketAt: s.lastPollAt, Reason: reason,
		})
	}
}

// RecordShutdown records the end of the open sessions. Call it once the HTTP server has stopped.
func (t *Transport) RecordShutdown() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.sessions {
		s.recordDisconnectLocked(reasonShutdown)
	}
}
