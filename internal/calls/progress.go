package calls

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// maxUnreadProgressBytes bounds a CallStream's events. Beyond it the oldest are discarded.
const maxUnreadProgressBytes = 256 << 10

// CallStream queues the progress of one call, and its result, for one reader.
type CallStream struct {
	// Ready has a value when DrainProgress may have events.
	Ready chan struct{}
	// Accepted receives the record of a persistent command once it is stored.
	Accepted chan record.CallResult
	// Result receives one value, after the last progress event has been queued.
	Result chan record.CallResult

	service   *Service
	principal auth.Principal

	mu          sync.Mutex
	unread      []*record.ProgressEvent
	unreadBytes int // counted against limits.bytes
	latestAt    time.Time
	isClosed    bool
}

// SubmitStreamed is Submit for a caller that reads the call's progress. The result of a persistent command is its
// record once that is final, or else its current record after calls.maxTimeout or when ctx ends. The caller closes the
// stream.
func (s *Service) SubmitStreamed(
	ctx context.Context, principal auth.Principal, input *Input,
) (*CallStream, rpc.Canceler) {
	stream := &CallStream{
		Ready: make(chan struct{}, 1), Accepted: make(chan record.CallResult, 1), Result: make(chan record.CallResult, 1),
		service: s, principal: principal,
	}
	input.OnProgress = stream.addProgress
	return stream, s.Submit(principal, input, func(result record.CallResult) {
		if !result.IsPersistent() || result.State.IsFinal() {
			stream.Result <- result
			return
		}
		stop := s.Tracker.WatchProgress(result.ID, stream.addProgress)
		stream.Accepted <- result
		go func() {
			defer stop()
			stream.Result <- stream.waitForCommand(ctx, result)
		}()
	})
}

// waitForCommand returns accepted itself if the command's record cannot be read, because the command is still stored.
func (s *CallStream) waitForCommand(ctx context.Context, accepted record.CallResult) record.CallResult {
	if accepted.Progress != nil {
		s.addProgress(record.NewProgressEvent(accepted.Record))
	}
	current, err := s.service.Wait(ctx, s.principal, accepted.ID, s.service.Ordinary.MaxTimeout)
	if err != nil {
		return accepted
	}
	if current.Progress != nil { // another node may have received it before the wait began
		s.addProgress(record.NewProgressEvent(current))
	}
	return record.CallResult{Record: current, Replayed: accepted.Replayed}
}

func (s *CallStream) addProgress(event *record.ProgressEvent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed || !event.Progress.At.After(s.latestAt) {
		return
	}
	s.latestAt = event.Progress.At
	// As for a reply, one event for each call is not rejected.
	memory := s.service.RPC.Memory()
	err := memory.ReserveOverdraft(s.principal.Name, event.Size())
	if err != nil {
		s.discardLocked(len(s.unread))
		memory.ForceReserve(s.principal.Name, event.Size())
	}
	s.unread = append(s.unread, event)
	s.unreadBytes += event.Size()
	for s.unreadBytes > maxUnreadProgressBytes {
		s.discardLocked(1)
	}
	workerpool.SendSignal(s.Ready)
}

// discardLocked removes the oldest count events.
func (s *CallStream) discardLocked(count int) {
	for _, event := range s.unread[:count] {
		s.unreadBytes -= event.Size()
		s.service.RPC.Memory().Release(s.principal.Name, event.Size())
	}
	s.unread = slices.Delete(s.unread, 0, count)
}

// DrainProgress removes the unread events, and passes them to write while the principal may make the call.
func (s *CallStream) DrainProgress(write func(*record.ProgressEvent)) {
	s.mu.Lock()
	events := slices.Clone(s.unread)
	s.discardLocked(len(events))
	s.mu.Unlock()
	for _, event := range events {
		if s.principal.CheckRevoked() == nil && s.principal.CheckCall(event.Device, event.Method) == nil {
			write(event)
		}
	}
}

// Close discards the unread events, and all later ones.
func (s *CallStream) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isClosed = true
	s.discardLocked(len(s.unread))
}
