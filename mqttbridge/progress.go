package mqttbridge

import (
	"bytes"
	"fmt"

	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

// handleProgress delivers a progress message. One that is too large still shows that the device is working, so only
// its payload is discarded.
func (b *Bridge) handleProgress(device, id string, message *InboundMessage) {
	progress := rpc.Reply{IsProgress: true}
	switch maxSize := min(b.MaxReply, rpc.MaxProgressBytes); {
	case message.Size > maxSize:
		reason := fmt.Sprintf("the payload of a progress message was discarded: its %d bytes exceed the limit of %d",
			message.Size, maxSize)
		b.AddDiagnostic(device, transport.UnmatchedReply, message.Topic, reason)
	case profile.IsJSON(profile.TrimTrailingNULs(message.Payload)):
		progress.Body = bytes.Clone(profile.TrimTrailingNULs(message.Payload))
		progress.JSON = true
	default:
		progress.Body = bytes.Clone(message.Payload)
	}
	b.DeliverReply(device, id, progress, message.Topic)
}
