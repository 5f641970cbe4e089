package events

import (
	"context"
	"encoding/json/v2"
	"errors"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/rpc"
)

// ErrTooSlow is the cause with which a stream ends when its unread events exceed Settings.MaxUnread, or its
// key's share of limits.bytes.
var ErrTooSlow = errors.New("the reader fell too far behind (events.maxUnread, limits.bytes), and has missed events")

// Stream queues the events for one reader, filtered and redacted for its key.
type Stream struct {
	// Context is cancelled, with a cause, when the stream ends.
	context.Context
	// Ready has a value when DrainEvents may return events.
	Ready chan struct{}

	cancel context.CancelCauseFunc
	memory *rpc.Memory
	key    *auth.Key
	device string // empty for all devices within the key's scope

	hasStates      bool
	maxUnreadBytes int

	// Used only by the reader.
	cursor                  *logCursor
	logFailedAt, logRetryAt time.Time

	mu          sync.Mutex
	unread      []unreadEvent
	unreadBytes int
}

type unreadEvent struct {
	Event
	size int
}

func (s *Stream) matches(event *Event) bool {
	switch {
	case s.device != event.Device && (s.device != "" || event.Packet != nil), event.IsStateChange() && !s.hasStates:
		return false
	case event.Call != nil:
		return event.Call.IsVisibleTo(s.key)
	case event.Progress != nil:
		return event.Progress.IsVisibleTo(s.key)
	case event.Job != nil:
		var scope auth.JobScope
		err := json.Unmarshal(event.Job, &scope)
		return err == nil && s.key.CoversJob(scope)
	}
	return s.key.AllowsDevice(event.Device)
}

// Publish enqueues event if it matches the stream.
func (s *Stream) Publish(event *Event) {
	if !s.matches(event) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Err() != nil {
		return
	}
	size := event.estimateSize()
	isOptional := event.Progress != nil || event.IsStateChange()
	if isOptional && len(s.unread) > 0 && s.unreadBytes+size > s.maxUnreadBytes/2 {
		return // a reader that is behind skips it, so it cannot end the stream
	}
	if len(s.unread) > 0 && s.unreadBytes+size > s.maxUnreadBytes {
		s.endSlowStreamLocked()
		return
	}
	// Only a reader that is behind is disconnected, so that a key's stalled streams do not end its other streams.
	if len(s.unread) == 0 {
		s.memory.ForceReserve(s.key.Name, size)
	} else if err := s.memory.ReserveOverdraft(s.key.Name, size); err != nil {
		s.endSlowStreamLocked()
		return
	}
	s.unreadBytes += size
	s.unread = append(s.unread, unreadEvent{event.redactFor(s.key), size})
	s.signalReady()
}

func (s *Stream) signalReady() {
	workerpool.SendSignal(s.Ready)
}

func (s *Stream) endSlowStreamLocked() {
	s.cancel(ErrTooSlow)
	s.memory.Release(s.key.Name, s.unreadBytes)
	s.unread = nil
	s.unreadBytes = 0
}

func (s *Stream) countUnread() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unread)
}

// takeEvents removes the first count unread events, and those next that occurred by the time until.
func (s *Stream) takeEvents(count int, until time.Time) (events []unreadEvent, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count = min(count, len(s.unread))
	for count < len(s.unread) && !s.unread[count].getTime().After(until) {
		count++
	}
	events = s.unread[:count]
	s.unread = append([]unreadEvent(nil), s.unread[count:]...)
	for i := range events {
		size += events[i].size
	}
	s.unreadBytes -= size
	return events, size
}
