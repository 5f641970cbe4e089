package batch

import (
	"cmp"
	"context"
	"errors"
	"runtime"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// Reporter receives each call's result once.
// Its methods run on the goroutine of Run, and slow the batch if they block.
type Reporter interface {
	ReportResult(call *Call, result record.CallResult)
	// Flush is called before each wait.
	Flush()
}

// Source supplies the calls of a Scheduler, and receives their results.
type Source interface {
	Reporter
	// CanStart reports whether a call may start now: one from TakeCall, or one that the scheduler has deferred.
	CanStart() bool
	// TakeCall returns the next call, or nil. The scheduler defers it while its device has no free permit.
	TakeCall() *Call
	// BeginCall sets the ID and the IdempotencyKey of the request that is about to start for call. If skipReason is not
	// empty, the command is not sent.
	BeginCall(call *Call, request *record.CallRequest) (skipReason string)
	// Changed returns a channel that makes the scheduler call CanStart and Flush again. It returns nil if only a
	// result can make another call available.
	Changed() <-chan struct{}
}

// An openCall is a Call that has started, and whose result has not been reported.
type openCall struct {
	*Call
	scheduler    *Scheduler
	window       *deviceWindow
	index        int // in Scheduler.openCalls
	expectedSize int // see memoryWindow.reserve
	keySlot      limit.Permit
	canceler     rpc.Canceler
	result       record.CallResult
}

// complete runs on any goroutine, and passes the result to that of Scheduler.Run.
func (c *openCall) complete(result record.CallResult) {
	s := c.scheduler
	if c.keySlot != nil {
		c.keySlot.Release()
	}
	if err := s.service.RPC.Memory().ReserveReply(s.principal.Name, len(result.Body)); err != nil {
		result = record.DiscardReply(result, err)
	}
	c.result = result
	s.completions <- c
}

// Scheduler runs the calls of a batch or a job within its concurrency, the permits of each device, the key's
// maxInFlight and limits.bytes. Only the methods of its Source may use it during Run.
type Scheduler struct {
	service        *Service
	principal      auth.Principal
	source         Source
	concurrency    int
	windows        map[string]*deviceWindow // of the devices that have open or deferred calls
	readyWindows   []*deviceWindow          // those whose first deferred call may now fit
	openCalls      []*openCall
	completions    chan *openCall
	memory         memoryWindow
	keySlot        limit.Permit // for the next call; nil unless it has been requested
	keySlotGranted chan struct{}
	stopReason     string // why the remaining calls are skipped; empty until then
}

// NewScheduler returns a scheduler that keeps at most concurrency calls of source open.
func (s *Service) NewScheduler(principal auth.Principal, concurrency int, source Source) *Scheduler {
	capacity := min(concurrency, DefaultConcurrency)
	return &Scheduler{
		service: s, principal: principal, source: source, concurrency: concurrency,
		windows: make(map[string]*deviceWindow, capacity), openCalls: make([]*openCall, 0, capacity),
		completions: make(chan *openCall, concurrency),
		memory:      memoryWindow{service: s, keyName: principal.Name}, keySlotGranted: make(chan struct{}, 1),
	}
}

// Run returns when no call is open and the source has no more. When ctx ends, it cancels the calls that are not yet
// sent, and skips the remaining ones.
func (s *Scheduler) Run(ctx context.Context) {
	cancelled := ctx.Done() // nil once the cancellation has been handled
	for {
		for len(s.completions) > 0 {
			s.completeCall(<-s.completions)
		}
		if cancelled != nil && ctx.Err() != nil {
			cancelled = nil
			s.skipRemainingCalls(describeCancellation(context.Cause(ctx)))
			s.CancelUnsentCalls()
		}
		hasStarted := s.startNextCall(ctx)
		if hasStarted {
			continue
		}
		if len(s.openCalls) == 0 && s.keySlot == nil && s.source.Changed() == nil {
			return
		}
		// Replies usually arrive in bursts. Yielding lets the results of one burst share a write.
		runtime.Gosched()
		if len(s.completions) > 0 {
			continue
		}
		s.source.Flush()
		select {
		case c := <-s.completions:
			s.completeCall(c)
		case <-s.keySlotGranted:
		case <-s.source.Changed():
		case <-cancelled:
		}
	}
}

func describeCancellation(cause error) string {
	if revocation, ok := errors.AsType[*apierror.Error](cause); ok {
		return revocation.Detail
	}
	return "the client disconnected"
}

// CancelUnsentCalls cancels the open calls whose commands are not yet sent.
func (s *Scheduler) CancelUnsentCalls() {
	for _, call := range s.openCalls {
		call.canceler.Cancel()
	}
}

func (s *Scheduler) skipRemainingCalls(reason string) {
	s.stopReason = cmp.Or(s.stopReason, reason)
	s.releaseKeySlot()
}

// tryAcquireKeySlot reports whether the key's maxInFlight allows another call. If not, keySlotGranted receives a value
// when it does.
func (s *Scheduler) tryAcquireKeySlot() bool {
	quota := s.principal.Quota()
	if quota.MaxInFlight == 0 || s.stopReason != "" {
		return true
	}
	if s.keySlot == nil {
		s.keySlot = s.service.RPC.AcquireKeySlot(quota, func() {
			workerpool.SendSignal(s.keySlotGranted)
		})
	}
	return s.keySlot.Held()
}

func (s *Scheduler) releaseKeySlot() {
	if s.keySlot != nil {
		s.keySlot.Release()
		s.keySlot = nil
	}
}

// startNextCall reports whether it has started a call.
func (s *Scheduler) startNextCall(ctx context.Context) bool {
	isFull := len(s.openCalls) >= s.concurrency || s.memory.isFull(len(s.openCalls))
	if isFull || !s.source.CanStart() {
		s.releaseKeySlot()
		return false
	}
	hasSlot := s.tryAcquireKeySlot()
	if !hasSlot {
		return false
	}
	defer s.releaseKeySlot() // unless a call has taken it
	for len(s.readyWindows) > 0 {
		window := s.readyWindows[0]
		hasStarted := len(window.deferred) > 0 && s.tryStartCall(ctx, window.deferred[0], window)
		if hasStarted {
			window.deferred = window.deferred[1:]
			return true
		}
		window.isReady = false
		s.readyWindows = s.readyWindows[1:]
	}
	for call := s.source.TakeCall(); call != nil; call = s.source.TakeCall() {
		window := s.getWindow(call.Device)
		hasStarted := len(window.deferred) == 0 && s.tryStartCall(ctx, call, window)
		if hasStarted {
			return true
		}
		window.deferred = append(window.deferred, call)
	}
	return false
}

func (s *Scheduler) getWindow(device string) *deviceWindow {
	window := s.windows[device]
	if window == nil {
		window = &deviceWindow{}
		s.windows[device] = window
	}
	return window
}

func (s *Scheduler) tryStartCall(ctx context.Context, call *Call, window *deviceWindow) bool {
	isAdmitted := window.tryAdmit(call, s.service.Calls)
	if !isAdmitted {
		return false
	}
	request := call.Request
	if !call.ownsRequest {
		request = new(*call.Request)
		request.Device = call.Device
	}
	request.Key = s.principal.Quota() // the key may have been edited since the request was prepared
	sourceSkipReason := s.source.BeginCall(call, request)
	skipReason := cmp.Or(s.stopReason, sourceSkipReason)
	c := &openCall{Call: call, scheduler: s, window: window, index: len(s.openCalls), keySlot: s.keySlot}
	s.keySlot = nil
	request.HasKeySlot = c.keySlot != nil
	request.WaitForLimits = true
	c.expectedSize = s.memory.reserve(request)
	s.openCalls = append(s.openCalls, c)
	if skipReason != "" {
		c.canceler = s.service.Calls.Skip(ctx, s.principal, request, skipReason, c.complete)
	} else {
		c.canceler = s.service.Calls.Start(s.principal, request, c.complete)
	}
	return true
}

func (s *Scheduler) completeCall(c *openCall) {
	s.removeOpenCall(c)
	window := c.window
	window.release(c.Call)
	switch {
	case window.isEmpty():
		delete(s.windows, c.Device)
	case len(window.deferred) > 0 && !window.isReady:
		window.isReady = true
		s.readyWindows = append(s.readyWindows, window)
	}
	s.source.ReportResult(c.Call, c.result)
	s.service.RPC.Memory().Release(s.principal.Name, len(c.result.Body))
	s.memory.release(c.expectedSize, c.result)
}

// removeOpenCall moves the last open call to the index of c.
func (s *Scheduler) removeOpenCall(c *openCall) {
	lastIndex := len(s.openCalls) - 1
	last := s.openCalls[lastIndex]
	last.index = c.index
	s.openCalls[c.index] = last
	s.openCalls[lastIndex] = nil
	s.openCalls = s.openCalls[:lastIndex]
}
