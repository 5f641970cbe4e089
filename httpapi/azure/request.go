package azure

import (
	"cmp"
	"fmt"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/calls"
)

// A hub has the same default and maximum. Its minimum of 5 s for the response timeout is not enforced.
const (
	defaultResponseTimeout = 30 * time.Second
	maxTimeoutSeconds      = 300
)

var errNoMethodName = apierror.Invalidf(`methodName is required, as a string that is not empty: {"methodName":"echo"}`)

// methodFields decodes the fields of a body. A null field counts as omitted, and an unknown one is ignored, because the
// SDKs pass on whatever their callers add.
type methodFields struct {
	input                           *calls.Input
	connectTimeout, responseTimeout time.Duration
	legacyTimeout                   time.Duration // the response timeout of early API versions
}

func (f *methodFields) setField(name string, value jsondecode.Value) (err error) {
	switch name {
	case "methodName":
		f.input.Method, err = value.AsString()
	case "payload":
		f.input.Params = value
	case "connectTimeoutInSeconds":
		f.connectTimeout, err = decodeSeconds(value)
	case "responseTimeoutInSeconds":
		f.responseTimeout, err = decodeSeconds(value)
	case "timeoutInSeconds":
		f.legacyTimeout, err = decodeSeconds(value)
	}
	return err
}

// decodeSeconds returns zero only for null and 0.
func decodeSeconds(value jsondecode.Value) (time.Duration, error) {
	seconds, err := value.AsNumber()
	switch {
	case err != nil || seconds > maxTimeoutSeconds:
		return 0, fmt.Errorf("must be a number of seconds from 0 to %d", maxTimeoutSeconds)
	case seconds == 0:
		return 0, nil
	}
	return max(time.Millisecond, time.Duration(seconds*float64(time.Second))), nil
}

// setTimeouts makes the call wait for an offline device for connectTimeout, and then for its reply for responseTimeout.
func (f *methodFields) setTimeouts() {
	responseTimeout := cmp.Or(f.responseTimeout, f.legacyTimeout, defaultResponseTimeout)
	f.input.Timeout = f.connectTimeout + responseTimeout
	f.input.Wait = responseTimeout / 2
	f.input.HasWait = true
	if f.connectTimeout > 0 {
		f.input.WaitForDevice = true
		f.input.ReplyTimeout = responseTimeout
	}
}

// readCall returns priorErr if that is set.
func (rc *requestContext) readCall(input *calls.Input, priorErr error) error {
	fields := methodFields{input: input}
	if err := rc.ReadCall(&input.CallRequest, priorErr, nil, fields.setField); err != nil {
		return err
	}
	if input.Method == "" {
		return errNoMethodName
	}
	fields.setTimeouts()
	return nil
}
