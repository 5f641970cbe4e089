package inbound

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// A postRequest is the one request that a call makes to its handler.
type postRequest struct {
	handler        *endpoint.Endpoint
	record         *record.Record
	body           []byte
	maxResultBytes int
}

// postToHandler sends request, and ends its record.
func (s *Service) postToHandler(ctx context.Context, request *postRequest) Result {
	r := request.record
	ctx, cancel := context.WithTimeout(ctx, request.handler.Timeout)
	defer cancel()
	response, err := s.options.Sender.Post(ctx, request.handler, endpoint.Request{
		ID: r.ID, Body: request.body, MaxResponseBytes: request.maxResultBytes, Trace: r.GetTrace(),
	})
	switch {
	case response.Status != 0:
		r.Delivery = rpc.Acknowledged
	case request.handler.SecretErr == nil:
		r.Delivery = rpc.Sent
	}
	if err == nil {
		isJSON := jsontext.Value(response.Body).IsValid(jsontext.AllowDuplicateNames(true))
		r.End(rpc.Reply{Body: response.Body, JSON: isJSON}, time.Now())
		return Result{Body: response.Body}
	}
	s.logLimiter.Do(func() { s.options.Log.Warn("a handler failed", "handler", request.handler.Name, "error", err) })
	r.End(rpc.Reply{Err: request.describeFailure(ctx, response.Status, err)}, time.Now())
	return NewErrorResult(r.Err.Code)
}

// describeFailure omits the text of err, which may hold the handler's address: keys other than admins read records.
func (request *postRequest) describeFailure(ctx context.Context, status int, err error) *apierror.Error {
	name := request.handler.Name
	cancelCause, isCancelled := errors.AsType[*apierror.Error](context.Cause(ctx))
	switch {
	case status != 0 && status/100 != 2:
		return apierror.Errorf(apierror.HandlerError, "the handler %q responded with HTTP %d", name, status)
	case errors.Is(err, endpoint.ErrResponseTooLarge):
		return apierror.Errorf(apierror.HandlerError,
			"the response of the handler %q is over the limit of %d bytes (inbound.maxResult, or the broker's limit)",
			name, request.maxResultBytes)
	case isCancelled:
		return cancelCause
	case ctx.Err() != nil:
		return apierror.Errorf(apierror.Timeout,
			"the handler %q did not respond within its timeout of %v", name, request.handler.Timeout)
	}
	return apierror.Errorf(apierror.HandlerError,
		"the request to the handler %q failed; the gateway's log has the cause", name)
}
