package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Delivery is the delivery status of a command.
type Delivery string

// The delivery statuses.
const (
	NotSent      Delivery = "not_sent"     // the command did not and will not run: a retry is safe
	Sent         Delivery = "sent"         // the command may have run; includes unknown delivery
	Acknowledged Delivery = "acknowledged" // the device acknowledged the command
)

// Code is the stable name of a kind of failure. Test for one with errors.Is.
type Code string

func (c Code) Error() string { return string(c) }

// The gateway's codes. docs/api.md says when each occurs.
const (
	InvalidRequest      Code = "invalid_request"
	Unauthorized        Code = "unauthorized"
	Forbidden           Code = "forbidden"
	UnknownDevice       Code = "unknown_device"
	NotFound            Code = "not_found"
	DeviceOffline       Code = "device_offline"
	Cancelled           Code = "cancelled"
	NotCancellable      Code = "not_cancellable"
	TooLarge            Code = "too_large"
	IdempotencyConflict Code = "idempotency_conflict"
	PreconditionFailed  Code = "precondition_failed"
	DeviceBusy          Code = "device_busy"
	GatewayBusy         Code = "gateway_busy"
	RateLimited         Code = "rate_limited"
	DeviceError         Code = "device_error"
	BadReply            Code = "bad_reply"
	Unavailable         Code = "unavailable"
	Timeout             Code = "timeout"
	NoHandler           Code = "no_handler"    // only in the record of an Inbound call
	HandlerError        Code = "handler_error" // likewise
)

// The client's own codes.
const (
	Unreachable      Code = "unreachable"       // no connection was made, so nothing was sent
	CutOff           Code = "cut_off"           // the connection or context ended before the full response
	UnexpectedAnswer Code = "unexpected_answer" // the response is not from a gateway, but from a proxy or similar
)

// rejectionCodes occur before the gateway takes any action, so they imply NotSent if the response has no delivery.
var rejectionCodes = []Code{
	InvalidRequest, Unauthorized, Forbidden, UnknownDevice, NotFound, TooLarge, DeviceBusy, GatewayBusy, RateLimited,
}

// Error is any failure of a Client's method. For a change, such as an import, a
// Delivery other than NotSent means that it may have taken effect.
type Error struct {
	Status        int           `json:"status,omitzero"` // of the HTTP response, if there was one
	Code          Code          `json:"code"`
	Detail        string        `json:"detail"` // human-readable; may quote a device
	TransactionID string        `json:"transactionId,omitzero"`
	Delivery      Delivery      `json:"delivery"`
	RetryAfter    time.Duration `json:"-"`
	*Usage                      // with DeviceBusy and GatewayBusy
	Answer                      // with DeviceError

	cause error
}

// Usage describes the limit that rejected a call.
type Usage struct {
	Limit    int `json:"limit"`
	InFlight int `json:"inFlight"`
	Waiting  int `json:"waiting"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Detail }

// Is makes errors.Is(err, client.DeviceOffline) work.
func (e *Error) Is(target error) bool { return target == e.Code }

// Unwrap returns the network's or the context's error, if that was the cause.
func (e *Error) Unwrap() error { return e.cause }

// MayHaveRun is false only if err proves that the command did not and will not run.
func MayHaveRun(err error) bool {
	clientErr, ok := errors.AsType[*Error](err)
	return !ok || clientErr.Delivery != NotSent
}

func newInvalidRequestError(format string, args ...any) *Error {
	return &Error{Code: InvalidRequest, Delivery: NotSent, Detail: fmt.Sprintf(format, args...)}
}

func newInterruptedError(cause error) *Error {
	return &Error{
		Code: CutOff, Delivery: Sent, Detail: "the gateway's response was interrupted: " + cause.Error(), cause: cause,
	}
}

func newUnexpectedResponseError(response *http.Response) *Error {
	detail := fmt.Sprintf("the response (%s) is not from a gateway; check the URL and any proxy", response.Status)
	if location := response.Header.Get("Location"); location != "" {
		detail = fmt.Sprintf("the response is a redirect to %s, which is never followed; use the gateway's own URL", location)
	}
	return &Error{Status: response.StatusCode, Code: UnexpectedAnswer, Delivery: Sent, Detail: detail}
}

func hasContentType(response *http.Response, mediaType string) bool {
	return strings.HasPrefix(response.Header.Get("Content-Type"), mediaType)
}

func parseErrorResponse(response *http.Response) *Error {
	if !hasContentType(response, "application/problem+json") {
		return newUnexpectedResponseError(response)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return newInterruptedError(err)
	}
	problem := &Error{}
	if json.Unmarshal(body, problem) != nil || problem.Code == "" || problem.Status != response.StatusCode {
		return newUnexpectedResponseError(response)
	}
	switch {
	case problem.Delivery == "" && slices.Contains(rejectionCodes, problem.Code):
		problem.Delivery = NotSent
	case problem.Delivery != NotSent && problem.Delivery != Acknowledged:
		problem.Delivery = Sent
	}
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
		problem.RetryAfter = time.Duration(seconds) * time.Second
	}
	return problem
}
