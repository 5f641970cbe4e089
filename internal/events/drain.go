package events

import (
	"context"
	"errors"
	"time"

	"github.com/twoway/twoway/internal/eventlog"
)

const (
	// logSyncTimeout bounds how long the log delays the other events, and the end of a stream.
	logSyncTimeout = time.Second
	// A stream retries a failed read of the log every logRetryInterval, and ends after logFailureTimeout.
	logRetryInterval  = time.Second
	logFailureTimeout = 30 * time.Second
)

// ErrLogFailed is the cause with which a stream ends when it cannot read the event log.
var ErrLogFailed = errors.New("the event log cannot be read; reconnect with Last-Event-ID")

var errLogRewound = errors.New("the event log ends before a position that it has had")

// LastID returns the id after which another stream would continue this one. It also advances past the entries that
// this stream does not match. Only the goroutine that calls DrainEvents may call it.
func (s *Stream) LastID() eventlog.ID { return s.cursor.id }

// DrainEvents passes the unread events and the next page of the event log to write, in order of time. They count
// against limits.bytes until it returns, so the reader calls it once more after the stream has ended.
func (s *Stream) DrainEvents(write func(*Event)) {
	unreadCount := s.countUnread()
	entries := s.readLog(unreadCount > 0)
	var lastEntryAt time.Time
	if len(entries) > 0 {
		lastEntryAt = entries[len(entries)-1].Time
	}
	unread, size := s.takeEvents(unreadCount, lastEntryAt)
	if pageSize := sumSizes(entries); pageSize > 0 {
		s.memory.ForceReserve(s.key.Name, pageSize)
		size += pageSize
	}
	defer s.memory.Release(s.key.Name, size)

	if gap := s.cursor.pendingGap; gap != nil {
		s.cursor.pendingGap = nil
		write(&Event{Gap: gap})
	}
	writeUnread := func(event *Event) {
		if s.matches(event) { // the device may have left the key's scope while the event was unread
			write(event)
		}
	}
	for _, entry := range entries {
		event := Event{ID: entry.ID(), Device: entry.Device, Call: entry.Call}
		if entry.Type == eventlog.TypeJob {
			event.Job = entry.Payload
		}
		if entry.Type == eventlog.TypePresence || !s.matches(&event) {
			continue
		}
		for ; len(unread) > 0 && !unread[0].getTime().After(entry.Time); unread = unread[1:] {
			writeUnread(&unread[0].Event)
		}
		write(new(event.redactFor(s.key)))
	}
	for i := range unread {
		writeUnread(&unread[i].Event)
	}
}

// readLog returns the next page, if there is one. If mustSync is set, it first waits for the entries that this node has
// committed, so that no event overtakes the end of a call that preceded it.
func (s *Stream) readLog(mustSync bool) []*eventlog.Entry {
	var ctx context.Context = s
	if s.Err() != nil {
		if !errors.Is(context.Cause(s), context.Canceled) {
			return nil // the key may have been revoked
		}
		// The calls that have ended during a shutdown are still reported.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(s), logSyncTimeout)
		defer cancel()
		mustSync = true
	}
	if mustSync {
		s.cursor.reader.WaitForLocalEntries(ctx, logSyncTimeout)
	}
	if !s.cursor.isBehind() || time.Now().Before(s.logRetryAt) {
		return nil
	}
	entries, err := s.cursor.readPage(ctx)
	if err != nil {
		s.handleLogFailure()
		return nil
	}
	s.logFailedAt = time.Time{}
	if s.cursor.isBehind() {
		s.signalReady()
	}
	return entries
}

func (s *Stream) handleLogFailure() {
	now := time.Now()
	switch {
	case s.Err() != nil:
		return
	case s.logFailedAt.IsZero():
		s.logFailedAt = now
	case now.Sub(s.logFailedAt) > logFailureTimeout:
		s.cancel(ErrLogFailed)
		return
	}
	s.logRetryAt = now.Add(logRetryInterval)
	time.AfterFunc(logRetryInterval, s.signalReady)
}

// watchLog signals Ready whenever the log's head advances, until the stream ends.
func (s *Stream) watchLog() {
	log := s.cursor.reader
	for head := s.cursor.openHead; log.Wait(s, head) == nil; s.signalReady() {
		head = log.KnownHead()
	}
}
