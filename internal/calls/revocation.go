package calls

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// cancellationTimeout bounds how long a revoked key's request waits for the cancellation of its command.
const cancellationTimeout = time.Second

// submitRevocable submits a request that ends for its caller when the principal loses the right to it, or its token
// expires. The result then holds the cause and the delivery, and never a reply.
func (s *Service) submitRevocable(
	principal auth.Principal, request *record.CallRequest, done func(record.CallResult),
) rpc.Canceler {
	// The device queue does no I/O, so the device is resolved here.
	if !s.Directory.IsCached(request.Device) {
		request = s.verifyDevice(request)
	}
	call := &revocableCall{request: request, done: done, access: principal.Context()}
	request.Authorization = principal.Authorization()
	call.watch.Start(principal.Key, call)
	if call.access.Err() != nil { // request.Authorization does not end with the secret
		request = request.WithRejection(apierror.AsError(context.Cause(call.access)))
		call.NotifyKeyChanged()
	}
	complete := call.complete
	if request.User.ExpiresWithin(request.StoreTimeout()) {
		expiryTimer := time.AfterFunc(time.Until(request.User.ExpiresAt), func() { call.deny(rpc.ErrTokenExpired) })
		complete = func(result record.CallResult) {
			expiryTimer.Stop()
			call.complete(result)
		}
	}
	call.canceler = s.Submitter.Submit(request, complete)
	call.isSubmitted.Store(true)
	if call.denial.Load() != nil {
		go call.cancel()
	}
	return call.canceler
}

// verifyDevice returns request, or a copy with a Rejection or a shorter Timeout. A large request counts against
// limits.bytes while it may wait for the database.
func (s *Service) verifyDevice(request *record.CallRequest) *record.CallRequest {
	const minCountedSize = 4 << 10
	if size := request.Size(); size >= minCountedSize {
		s.RPC.Memory().ForceReserve(request.Key.Name, size)
		defer s.RPC.Memory().Release(request.Key.Name, size)
	}
	startedAt := time.Now()
	if err := s.Directory.VerifyDevice(request.Device, request.StoreTimeout()); err != nil {
		request = request.WithRejection(apierror.AsError(err))
	}
	return request.WithDelay(time.Since(startedAt))
}

// A revocableCall passes on the first of its result and the end of cancellationTimeout after a denial.
type revocableCall struct {
	request  *record.CallRequest
	done     func(record.CallResult)
	access   context.Context // auth.Key.Context
	canceler rpc.Canceler    // set before isSubmitted
	watch    auth.Watch

	denial              atomic.Pointer[apierror.Error] // set once
	isSubmitted, isDone atomic.Bool
}

// checkAccess returns the reason why the principal may no longer make the call, or nil.
func (c *revocableCall) checkAccess() *apierror.Error {
	if c.access.Err() != nil {
		return apierror.AsError(context.Cause(c.access))
	}
	if c.request.User.ExpiresWithin(0) {
		return rpc.ErrTokenExpired
	}
	return rpc.CheckAuthorization(c.request.Authorization, c.request.Device, c.request.Method)
}

// NotifyKeyChanged implements auth.Watcher.
func (c *revocableCall) NotifyKeyChanged() {
	if denial := c.checkAccess(); denial != nil {
		c.deny(denial)
	}
}

func (c *revocableCall) deny(denial *apierror.Error) {
	isFirst := c.denial.CompareAndSwap(nil, denial)
	if !isFirst {
		return
	}
	time.AfterFunc(cancellationTimeout, func() {
		c.complete(record.CallResult{Record: record.New(&c.request.Request, time.Now())})
	})
	if c.isSubmitted.Load() {
		go c.cancel()
	}
}

// cancel withdraws an unsent command as a client's disconnect does. rpc does that for a revoked key or expired token.
func (c *revocableCall) cancel() {
	if c.request.Authorization.Err() == nil && !c.request.User.ExpiresWithin(0) {
		c.canceler.Cancel()
	}
}

func (c *revocableCall) complete(result record.CallResult) {
	wasDone := c.isDone.Swap(true)
	if wasDone {
		return
	}
	c.watch.Stop()
	if denial := cmp.Or(c.denial.Load(), c.checkAccess()); denial != nil {
		result = newDeniedResult(c.request, denial, result)
	}
	c.done(result)
}

func newDeniedResult(request *record.CallRequest, denial error, actual record.CallResult) record.CallResult {
	denied := record.NewRejectedResult(&request.Request, denial)
	denied.ID = actual.ID
	denied.Delivery = actual.Delivery
	if actual.Delivery == rpc.NotSent && actual.MayRun() {
		denied.Delivery = rpc.Sent
	}
	return denied
}
