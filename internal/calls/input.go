package calls

import (
	"cmp"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

// Input is a call as a route has decoded it. Omitted fields are zero.
type Input struct {
	record.CallRequest
	HasWait bool // Wait is set, even if it is zero
	// IsLenient selects ThingsBoard's rules: values over a limit are capped instead of rejected, ExpiresAt is the
	// deadline of any call, and the other persistent options are ignored on an ordinary call.
	IsLenient bool
	// Err is the error from authentication or decoding, with which the call is rejected.
	Err error
}

// maxMethodBytes bounds a call's method, which records, events and the audit log repeat.
const maxMethodBytes = 1024

var (
	errNoKey   = apierror.Errorf(apierror.Unauthorized, "calls and their records need an API key")
	nullParams = []byte("null")
	errExpired = apierror.Errorf(apierror.Timeout, "expirationTime is in the past")
)

// Prepare validates input, authorizes its method and sets its defaults. It does not check input.Device.
func (s *Service) Prepare(principal auth.Principal, input *Input) error {
	switch {
	case input.Err != nil:
		return input.Err
	case principal.Key == nil:
		return errNoKey
	case input.Method == "":
		return apierror.Invalidf(`method is required, as a string that is not empty: {"method":"echo"}`)
	case len(input.Method) > maxMethodBytes:
		return apierror.Invalidf("method has %d bytes, which is over the limit of %d; pass data in params",
			len(input.Method), maxMethodBytes)
	}
	// Each dialect has its own precedence of errors.
	var err error
	if input.IsLenient {
		err = cmp.Or(principal.CheckMethod(input.Method), s.capToLimits(input))
	} else {
		err = cmp.Or(s.validateLimits(input), principal.CheckMethod(input.Method))
	}
	if err != nil {
		return err
	}
	s.setDefaults(principal, input)
	return nil
}

// truncateMethod shortens the method of a rejected request to maxMethodBytes.
func truncateMethod(method string) string {
	if len(method) <= maxMethodBytes {
		return method
	}
	return strings.ToValidUTF8(method[:maxMethodBytes], "")
}

// getTimeouts also returns the name of the setting that holds MaxTimeout.
func (s *Service) getTimeouts(input *Input) (timeouts Timeouts, setting string) {
	if input.Persistent {
		return s.Persistent, "persistent.maxTimeout"
	}
	return s.Ordinary, "calls.maxTimeout"
}

func (s *Service) validateLimits(input *Input) error {
	if input.Queue != nil {
		if err := s.validateQueueOptions(input); err != nil {
			return err
		}
	}
	timeouts, setting := s.getTimeouts(input)
	switch {
	case input.Timeout > timeouts.MaxTimeout:
		return apierror.Invalidf("timeout is over the limit of %v (%s)", timeouts.MaxTimeout, setting)
	case !input.Persistent && (input.Retries > 0 || !input.ExpiresAt.IsZero() || input.AdditionalInfo != nil):
		return apierror.Invalidf(`retries, expirationTime and additionalInfo need "persistent":true; ` +
			"to retry an ordinary call safely, send an Idempotency-Key")
	case input.Retries > s.MaxRetries:
		return apierror.Invalidf("retries is over the limit of %d (persistent.maxRetries)", s.MaxRetries)
	case input.Persistent && input.ExpiresAt.Sub(input.GetStartTime(time.Now())) > timeouts.MaxTimeout:
		return apierror.Invalidf("expirationTime is more than %v away (%s), counted from notBefore if that is later; "+
			"it is in milliseconds since 1970", timeouts.MaxTimeout, setting)
	}
	return nil
}

func (s *Service) capToLimits(input *Input) error {
	if !input.ExpiresAt.IsZero() {
		input.Timeout = time.Until(input.ExpiresAt)
		if input.Timeout <= 0 {
			return errExpired
		}
	}
	input.Timeout = cmp.Or(input.Timeout, s.Ordinary.Timeout) // ThingsBoard has one default for both kinds
	timeouts, _ := s.getTimeouts(input)
	if input.Timeout > timeouts.MaxTimeout {
		input.Timeout = timeouts.MaxTimeout
		input.ExpiresAt = time.Time{}
	}
	input.Retries = min(input.Retries, s.MaxRetries)
	if !input.Persistent {
		input.DeliveryOptions = record.DeliveryOptions{IdempotencyKey: input.IdempotencyKey}
	}
	return nil
}

func (s *Service) setDefaults(principal auth.Principal, input *Input) {
	if input.Params == nil && !input.IsBinary {
		input.Params = nullParams
	}
	timeouts, _ := s.getTimeouts(input)
	input.Timeout = cmp.Or(input.Timeout, timeouts.Timeout)
	if input.HasWait {
		input.Wait = min(input.Wait, input.Timeout)
	} else {
		input.Wait = input.Timeout / 2 // leaves a call that is sent late some time for its reply
	}
	input.Weight = max(1, input.Weight)
	input.Key = principal.Quota()
	input.User = principal.User
}

// CheckTarget returns the error with which a prepared request would be rejected for its device at any load, or nil.
func (s *Service) CheckTarget(principal auth.Principal, request *record.CallRequest) error {
	if err := authorizeCall(principal, request); err != nil {
		return err
	}
	if request.Persistent {
		return s.Outbox.Check(request)
	}
	return s.Directory.Check(&request.Request)
}
