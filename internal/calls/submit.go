package calls

import (
	"cmp"
	"context"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// rejectionTimeout bounds the lookup of the earlier request with a rejected request's idempotency key.
const rejectionTimeout = 2 * time.Second

// Submit starts one call, and calls done once with its result, which may be a rejection. done must not block.
func (s *Service) Submit(principal auth.Principal, input *Input, done func(record.CallResult)) rpc.Canceler {
	request := &input.CallRequest
	err := s.Prepare(principal, input)
	if err == nil {
		err = principal.CheckDevice(request.Device)
	}
	// A rejection never uses the id that the caller chose, which may be that of another call.
	if request.ID == "" || err != nil {
		request.ID = rpc.NewID()
	}
	if principal.Key != nil { // an unauthenticated client must not fill the collector
		done = s.Tracer.StartCall(request, done)
	}
	if err != nil {
		request.Method = truncateMethod(request.Method)
		return s.reject(principal, request, err, func(result record.CallResult) {
			s.recordResult(principal, request, result)
			done(result)
		})
	}
	return s.submitAuthorized(principal, request, done)
}

// Start is Submit for a request that has passed Prepare.
func (s *Service) Start(
	principal auth.Principal, request *record.CallRequest, done func(record.CallResult),
) rpc.Canceler {
	done = s.Tracer.StartCall(request, done)
	if err := authorizeCall(principal, request); err != nil {
		result := rejectWithoutLookup(request, err)
		s.recordResult(principal, request, result)
		done(result)
		return record.NopCanceler{}
	}
	return s.submitAuthorized(principal, request, done)
}

// submitAuthorized submits a request that is valid and within the principal's scope. No other request enters the
// history of a device.
func (s *Service) submitAuthorized(
	principal auth.Principal, request *record.CallRequest, done func(record.CallResult),
) rpc.Canceler {
	return s.submitRevocable(principal, request, func(result record.CallResult) {
		s.recordResult(principal, request, result)
		if s.History != nil {
			s.History.RecordResult(request, result)
		}
		done(result)
	})
}

// Skip is Start for a request that must not be sent. The result has IsSkipped, and reason as its detail, unless
// an earlier request with its idempotency key is replayed or the lookup of that key fails.
// Once ctx has ended, the key is not looked up, and the delivery is unknown.
func (s *Service) Skip(
	ctx context.Context, principal auth.Principal, request *record.CallRequest, reason string,
	done func(record.CallResult),
) rpc.Canceler {
	complete := func(result record.CallResult) {
		result.IsSkipped = !result.Replayed && result.Err.Code == apierror.Cancelled
		s.recordResult(principal, request, result)
		done(result)
	}
	rejection := &apierror.Error{Code: apierror.Cancelled, Detail: reason}
	if request.IdempotencyKey == "" || ctx.Err() != nil || authorizeCall(principal, request) != nil {
		complete(rejectWithoutLookup(request, rejection))
		return record.NopCanceler{}
	}
	return s.submitRevocable(principal, request.WithRejection(rejection), complete)
}

func authorizeCall(principal auth.Principal, request *record.CallRequest) error {
	if principal.Key == nil {
		return errNoKey
	}
	return principal.CheckCall(request.Device, request.Method)
}

// GetDevicePermits returns how many permits device has.
func (s *Service) GetDevicePermits(device string) int {
	target, _ := s.Directory.LookupDevice(device) // each call to a deleted device reports the error
	limits := s.RPC.Limits()
	return limits.Permits(target)
}

// GetPoolSize returns how many one-way or two-way calls may be in flight to all devices together.
func (s *Service) GetPoolSize(isOneWay bool) int {
	if isOneWay {
		return s.RPC.Limits().OneWay
	}
	return s.RPC.Limits().Global
}

// reject completes a request that fails with err before it is submitted. With an idempotency key,
// its delivery is not_sent only if no earlier request with that key may have run.
func (s *Service) reject(
	principal auth.Principal, request *record.CallRequest, err error, done func(record.CallResult),
) rpc.Canceler {
	result := rejectWithoutLookup(request, err)
	// Without an API key there is no lookup, and the key may have been deleted since the earlier request.
	if request.IdempotencyKey == "" || principal.Key == nil {
		done(result)
		return record.NopCanceler{}
	}
	timeout := min(cmp.Or(request.Timeout, rejectionTimeout), rejectionTimeout)
	lookup := &record.CallRequest{
		ID: request.ID, Device: request.Device, Timeout: timeout, Key: principal.Quota(), User: principal.User,
		IdempotencyKey: request.IdempotencyKey, Rejection: result.Err,
	}
	return s.submitRevocable(principal, lookup, func(earlier record.CallResult) {
		result.Delivery = earlier.Delivery
		done(result)
	})
}

// rejectWithoutLookup assumes that an earlier request with the same idempotency key may have run.
func rejectWithoutLookup(request *record.CallRequest, err error) record.CallResult {
	result := record.NewRejectedResult(&request.Request, err)
	if request.IdempotencyKey == "" {
		return result
	}
	return record.MarkDeliveryUnknown(result)
}

// recordResult is called once for each call, with the result that its caller gets. A request without
// a valid key is only counted, so that an unauthenticated client cannot fill the disk.
func (s *Service) recordResult(principal auth.Principal, request *record.CallRequest, result record.CallResult) {
	s.Metrics.CountCall(request, result)
	if principal.Key != nil && !result.IsSkipped {
		s.Audit.LogCall(principal, request, result)
	}
}
