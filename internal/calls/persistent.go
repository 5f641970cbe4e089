package calls

import (
	"context"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

// GetPersistent is Get for a persistent command that is not hidden. Any other call is not found.
func (s *Service) GetPersistent(ctx context.Context, principal auth.Principal, id string) (*record.Record, error) {
	r, err := s.Get(ctx, principal, id)
	if err == nil && (!r.IsPersistent() || r.Hidden) {
		return nil, apierror.Errorf(apierror.NotFound, "call %s is not a persistent command, or was deleted", r.ID)
	}
	return r, err
}

// EachPersistent visits the commands of device that GetPersistent would return, the open ones first.
func (s *Service) EachPersistent(
	ctx context.Context, principal auth.Principal, device string, visit func(*record.Record),
) error {
	if principal.Key == nil {
		return errNoKey
	}
	return s.Tracker.EachPersistent(ctx, device, func(r *record.Record) {
		if !r.Hidden && r.IsVisibleTo(principal.Key) {
			visit(r.RedactFor(principal.Key))
		}
	})
}

// Hide cancels a persistent command and sets its Hidden flag. The record is retained, because it holds
// the idempotency key and the delivery status.
func (s *Service) Hide(ctx context.Context, principal auth.Principal, id string) error {
	r, err := s.GetPersistent(ctx, principal, id)
	if err != nil {
		return err
	}
	if err := principal.CheckMethod(r.Method); err != nil {
		return err
	}
	if err := s.Tracker.Hide(r.ID); err != nil {
		return err
	}
	s.logChange(principal, "call deleted", r)
	return nil
}
