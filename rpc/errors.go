package rpc

import (
	"errors"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// NewLinkClosedError builds the error that a transport reports for an unwritten command when its link closes.
func NewLinkClosedError(detail string) *apierror.Error {
	return &apierror.Error{Code: apierror.DeviceOffline, Detail: detail, LinkClosed: true}
}

// The errors that complete a call for a reason unrelated to its device.
var (
	ErrCancelled    = apierror.Errorf(apierror.Cancelled, "the call was cancelled before its command was sent")
	ErrShuttingDown = apierror.Errorf(apierror.Unavailable, "the gateway is shutting down; try again when it is back")
)

// NewTimeoutError builds the error for a call whose timeout has expired.
func NewTimeoutError(timeout time.Duration, delivery Delivery) *apierror.Error {
	switch delivery {
	case NotSent:
		return apierror.Errorf(apierror.Timeout,
			"timeout (%v) expired before the command was written; it will not run, so it is safe to retry", timeout)
	case Acknowledged:
		return apierror.Errorf(apierror.Timeout,
			"the device received the command but did not reply within %v; it may have run, so check before you retry", timeout)
	default:
		return apierror.Errorf(apierror.Timeout, "no reply within %v; the command may have run, so check before you retry",
			timeout)
	}
}

// ErrIDNotReady is the error of Link.CorrelationID while ids are being reserved. The call stays in its queue.
var ErrIDNotReady = errors.New("no correlation id has been reserved yet")
