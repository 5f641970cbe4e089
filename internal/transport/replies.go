package transport

import (
	"fmt"
	"strings"

	"github.com/twoway/twoway/rpc"
)

// CallTracker holds the calls that have ended, or are stored, and may still get a reply.
type CallTracker interface {
	AwaitedIDs
	// HandleLateReply takes a reply that no pending call has accepted. Unless the reply completes a call, it calls
	// onUnmatched, possibly later on another goroutine. For progress that matches no open call, it may omit that. It never
	// blocks.
	HandleLateReply(device, correlationID string, reply rpc.Reply, onUnmatched func())
}

// DeliverReply passes a device's reply to the call with that id. If there is none, it adds an event to the device's
// diagnosis, unless diagnosticTopic is empty or device does not exist. It does no I/O, and never blocks.
func (m *Multiplexer) DeliverReply(device, id string, reply rpc.Reply, diagnosticTopic string) (isMatched bool) {
	isMatched = m.handler.HandleReply(device, id, reply)
	if isMatched {
		return true
	}
	device = strings.Clone(device) // both may point into a packet buffer, which the callback would retain
	diagnosticTopic = strings.Clone(diagnosticTopic)
	m.tracker.HandleLateReply(device, id, reply, func() {
		if diagnosticTopic == "" {
			return
		}
		m.AddDiagnostic(device, UnmatchedReply, diagnosticTopic, describeUnmatched(id))
	})
	return false
}

// AddDiagnostic adds an event to the diagnosis of device, unless it does not exist. It never blocks.
func (m *Multiplexer) AddDiagnostic(device string, kind DiagnosticKind, topic, reason string) {
	m.runIfDeviceExists(device, maxQueuedDiagnostics, func() { m.Diagnostics.Add(device, kind, topic, reason) })
}

func describeUnmatched(id string) string {
	if id == "" {
		return "no call was waiting for this message: it is late, unsolicited, or fails the profile's reply.match"
	}
	return fmt.Sprintf("no call to this device was waiting for the id %.64q: the message is late, repeated, or for a "+
		"one-way command, or the id is wrong", id)
}
