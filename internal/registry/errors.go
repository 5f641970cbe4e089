package registry

import (
	"errors"
	"fmt"

	"github.com/twoway/twoway/internal/base/apierror"
)

// ChangeError identifies the invalid entry among the changes given to Import.
type ChangeError struct {
	Index         int
	ID            string
	Field         string // as the API names it, or label.NAME; empty if no single field is invalid
	ConflictingID string // the device that already has the field's value, if any
	Reason        string
	PolicyCause   error // nil unless a CreationPolicy has rejected the change
}

// Code returns the code of the API error.
func (e *ChangeError) Code() apierror.Code { return selectErrorCode(e.PolicyCause) }

func selectErrorCode(policyCause error) apierror.Code {
	if policyCause != nil {
		return apierror.Forbidden
	}
	return apierror.InvalidRequest
}

func (e *ChangeError) Error() string { return e.Unwrap().Error() }

// Unwrap returns the API error, which names the position of the change.
func (e *ChangeError) Unwrap() error {
	return apierror.Errorf(e.Code(), "device %d (%.128q): %s; nothing was changed", e.Index+1, e.ID, e.Reason)
}

// toChangeError converts a fieldError to a ChangeError. It returns any other error unchanged.
func toChangeError(err error, index int, id string) error {
	e, ok := errors.AsType[*fieldError](err)
	if !ok {
		return err
	}
	return &ChangeError{
		Index: index, ID: id, Field: e.field, ConflictingID: e.conflictingID, Reason: e.reason, PolicyCause: e.policyCause,
	}
}

// A fieldError is a validation error in one field of a device.
type fieldError struct {
	field, conflictingID, reason string
	policyCause                  error
}

func (e *fieldError) Error() string { return e.reason }

func (e *fieldError) Unwrap() error {
	return apierror.Errorf(selectErrorCode(e.policyCause), "%s", e.reason)
}

func (e *fieldError) Is(target error) bool { return errors.Is(e.policyCause, target) }

func isFieldError(err error) bool {
	_, ok := errors.AsType[*fieldError](err)
	return ok
}

// wrapFieldError returns nil if err is nil.
func wrapFieldError(field string, err error) error {
	if err == nil {
		return nil
	}
	return &fieldError{field: field, reason: err.Error()}
}

// checkConflict returns a fieldError if other is a different device, and otherwise lookupErr.
func checkConflict(field, description string, device, other *Device, lookupErr error) error {
	if other != nil && other.ID != device.ID {
		reason := fmt.Sprintf("its %s already belongs to device %q", description, other.ID)
		return &fieldError{field: field, conflictingID: other.ID, reason: reason}
	}
	return lookupErr
}
