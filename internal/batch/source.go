package batch

import (
	"context"
	"fmt"
	"slices"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// batchSource is the Source of one run of a Batch. It applies the failure budget.
type batchSource struct {
	*Batch
	Reporter
	scheduler    *Scheduler
	nextIndex    int // the first of Calls that has been neither started nor deferred
	startedCount int
	failureCount int

	priorityCount          int // the calls at the front of Calls that have mayReplayFailure
	uncountedPriorityCount int // those of them that have not completed
}

// Run returns when every call has ended or been skipped. When ctx ends, it cancels the calls that are not yet sent.
func (b *Batch) Run(ctx context.Context, reporter Reporter) {
	source := &batchSource{Batch: b, Reporter: reporter}
	source.scheduler = b.service.NewScheduler(b.principal, b.getConcurrency(), source)
	source.loadStoredFailures(ctx)
	source.scheduler.Run(ctx)
}

// getConcurrency caps Options.Concurrency at the size of each shared pool that the batch uses.
// Calls beyond that would only queue, and use up their timeouts.
func (b *Batch) getConcurrency() int {
	concurrency := min(b.options.Concurrency, len(b.Calls))
	for _, isOneWay := range []bool{false, true} {
		if slices.ContainsFunc(b.Calls, func(call Call) bool { return call.Request.OneWay == isOneWay }) {
			concurrency = min(concurrency, b.service.Calls.GetPoolSize(isOneWay))
		}
	}
	return concurrency
}

// loadStoredFailures skips every call if the lookup fails, since the stored failures may have spent the budget.
func (s *batchSource) loadStoredFailures(ctx context.Context) {
	count, err := s.prioritizeFailedCalls(ctx)
	s.priorityCount = count
	s.uncountedPriorityCount = count
	if err != nil && ctx.Err() == nil {
		s.scheduler.skipRemainingCalls("the lookup of earlier failures with this Idempotency-Key (maxFailures) failed: " +
			apierror.AsError(err).Detail)
	}
}

// isWaitingForReplays reports whether the next call may be a new command, although the replays that are still open may
// spend the failure budget.
func (s *batchSource) isWaitingForReplays() bool {
	return s.uncountedPriorityCount > 0 && s.startedCount >= s.priorityCount && s.scheduler.stopReason == "" &&
		s.failureCount+s.uncountedPriorityCount >= s.options.MaxFailures
}

func (s *batchSource) CanStart() bool {
	return s.startedCount < len(s.Calls) && !s.isWaitingForReplays()
}

func (s *batchSource) TakeCall() *Call {
	endIndex := len(s.Calls)
	if s.startedCount < s.priorityCount {
		endIndex = s.priorityCount // no other call overtakes a deferred replay
	}
	if s.nextIndex >= endIndex {
		return nil
	}
	s.nextIndex++
	return &s.Calls[s.nextIndex-1]
}

func (s *batchSource) BeginCall(call *Call, request *record.CallRequest) (skipReason string) {
	s.startedCount++
	request.ID = rpc.NewID()
	if s.options.IdempotencyKey != "" {
		request.IdempotencyKey = s.formatCallKey(call)
	}
	if call.mayReplayFailure {
		return missingReplayReason
	}
	return ""
}

func (s *batchSource) Changed() <-chan struct{} { return nil }

func (s *batchSource) ReportResult(call *Call, result record.CallResult) {
	s.Reporter.ReportResult(call, result)
	if call.mayReplayFailure {
		s.uncountedPriorityCount--
	}
	if result.Err == nil || result.Delivery == rpc.NotSent {
		return
	}
	s.failureCount++
	if s.failureCount == s.options.MaxFailures {
		s.scheduler.skipRemainingCalls(fmt.Sprintf("%d calls that were sent have failed (maxFailures)", s.failureCount))
	}
}
