package rpc

import (
	"context"

	"github.com/twoway/twoway/internal/base/apierror"
)

// Authorization holds the rights of a request's API key. It is checked at admission and just before the write.
type Authorization interface {
	// Context is cancelled when the key is revoked, which withdraws the command unless it has been sent.
	// Its cause becomes the call's error.
	context.Context
	// CheckCall rejects a call that is outside the key's present role or scope. It is called under locks.
	CheckCall(device, method string) error
}

// CheckAuthorization returns the reason why authorization does not allow the call, or nil. authorization may be nil.
func CheckAuthorization(authorization Authorization, device, method string) *apierror.Error {
	if authorization == nil {
		return nil
	}
	if authorization.Err() != nil {
		return apierror.AsError(context.Cause(authorization))
	}
	if err := authorization.CheckCall(device, method); err != nil {
		return apierror.AsError(err)
	}
	return nil
}
