// Package transporttest has fakes for the tests of transports.
package transporttest

import "github.com/twoway/twoway/rpc"

// NopTracker is a transport.CallTracker that holds no calls.
type NopTracker struct{}

// IsAwaitingReply implements transport.CallTracker.
func (NopTracker) IsAwaitingReply(_, _ string) bool { return false }

// StopAwaitingReply implements transport.CallTracker.
func (NopTracker) StopAwaitingReply(_, _ string) {}

// HandleLateReply implements transport.CallTracker.
func (NopTracker) HandleLateReply(_, _ string, _ rpc.Reply, onUnmatched func()) { onUnmatched() }
