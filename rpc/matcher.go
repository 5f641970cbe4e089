package rpc

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// ReplyMatcher identifies the replies of a device that returns no correlation id.
type ReplyMatcher interface {
	// ExpectReply describes the reply to request. It must not block.
	ExpectReply(request *Request) *ExpectedReply
	// BootQuietTime is how long the device must be silent after it connects, before its first command.
	BootQuietTime() time.Duration
}

// ExpectedReply describes the reply to one command.
type ExpectedReply struct {
	// Accepts reports whether message can be the reply. If it is nil, any message can.
	Accepts func(message *RawMessage) bool
	// QuietTime is how long the device must be silent after the reply, before its next command.
	QuietTime time.Duration
	// NeedsSameConnection rejects every message once the connection that got the command has ended.
	NeedsSameConnection bool
}

// RawMessage is a device's message as it arrived, for the node that holds the call to match.
type RawMessage struct {
	Topic     string
	Payload   []byte
	Oversized bool // Payload is omitted
}

// anyReply is the expectation for a device without a ReplyMatcher.
var anyReply = &ExpectedReply{}

func (d *Device) expectReply(request *Request) *ExpectedReply {
	if d.Matcher == nil {
		return anyReply
	}
	return d.Matcher.ExpectReply(request)
}

func (e *ExpectedReply) matches(reply Reply) bool {
	return e.Accepts == nil || (reply.RawMessage() != nil && e.Accepts(reply.RawMessage()))
}

// acceptsReply reports whether reply can be that of c, which is in the pending map.
func (c *call) acceptsReply(reply Reply) bool {
	return c.expectedReply.matches(reply) && (!c.expectedReply.NeedsSameConnection || !c.queue.hasConnectionEnded(c))
}

// hasConnectionEnded reports whether the device is known to have disconnected since c was dispatched.
func (q *deviceQueue) hasConnectionEnded(c *call) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	link, err := q.service.links.Link(q.device)
	if err != nil {
		return apierror.AsError(err).Code == apierror.DeviceOffline
	}
	return c.isDispatched() && link.Since().After(c.result.SentAt)
}
