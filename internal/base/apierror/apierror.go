// Package apierror defines the errors that users can act on, and their stable codes.
package apierror

import (
	"errors"
	"fmt"
	"time"

	"github.com/twoway/twoway/internal/base/limit"
)

// Code is the stable name of a kind of failure.
type Code string

// The error codes. docs/api.md describes when each occurs.
const (
	InvalidRequest     Code = "invalid_request"
	Unauthorized       Code = "unauthorized"
	Forbidden          Code = "forbidden"
	UnknownDevice      Code = "unknown_device"
	NotFound           Code = "not_found"
	DeviceOffline      Code = "device_offline"
	TooLarge           Code = "too_large"
	DeviceBusy         Code = "device_busy"
	GatewayBusy        Code = "gateway_busy"
	RateLimited        Code = "rate_limited"
	DeviceError        Code = "device_error"
	BadReply           Code = "bad_reply"
	Unavailable        Code = "unavailable"
	Timeout            Code = "timeout"
	Conflict           Code = "idempotency_conflict"
	NotCancellable     Code = "not_cancellable"
	Cancelled          Code = "cancelled"
	NoHandler          Code = "no_handler"
	HandlerError       Code = "handler_error"
	PreconditionFailed Code = "precondition_failed"
)

// Codes lists every Code.
var Codes = []Code{
	InvalidRequest, Unauthorized, Forbidden, UnknownDevice, NotFound, DeviceOffline, TooLarge, DeviceBusy, GatewayBusy,
	RateLimited, DeviceError, BadReply, Unavailable, Timeout, Conflict, NotCancellable, Cancelled, NoHandler, HandlerError,
	PreconditionFailed,
}

// Error is a failure that a user can act on.
type Error struct {
	Code       Code
	Detail     string        // the cause, and what to do next
	RetryAfter time.Duration // zero if unknown
	Usage      *limit.Usage  // the limit that was reached, if any
	// LinkClosed marks a DeviceOffline error from a link that closed before it wrote the command.
	// A call with rpc.Request.WaitForDevice then returns to its device's queue.
	LinkClosed bool
}

// Errorf builds an Error with a formatted detail.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Detail }

// AsError returns the *Error in err's chain. Any other error is internal, and is converted to Unavailable.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return Errorf(Unavailable, "%v; try again later", err)
}

// WithUsage sets e.Usage and returns e.
func (e *Error) WithUsage(usage limit.Usage) *Error {
	e.Usage = &usage
	return e
}

// WithRetryAfter sets e.RetryAfter and returns e.
func (e *Error) WithRetryAfter(delay time.Duration) *Error {
	e.RetryAfter = delay
	return e
}

// Invalidf is Errorf with the code InvalidRequest.
func Invalidf(format string, args ...any) error { return Errorf(InvalidRequest, format, args...) }
