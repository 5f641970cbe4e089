package calls

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
)

// Get returns a call. One outside the principal's scope is not found.
func (s *Service) Get(ctx context.Context, principal auth.Principal, id string) (*record.Record, error) {
	if principal.Key == nil {
		return nil, errNoKey
	}
	r, err := s.Tracker.Find(ctx, id, principal.Key)
	if err != nil {
		return nil, err
	}
	return r.RedactFor(principal.Key), nil
}

// Wait returns a call once it is final, or its current state after timeout or when ctx ends.
func (s *Service) Wait(
	ctx context.Context, principal auth.Principal, id string, timeout time.Duration,
) (*record.Record, error) {
	r, err := s.Get(context.WithoutCancel(ctx), principal, id)
	if err != nil {
		return nil, err
	}
	if timeout > s.Ordinary.MaxTimeout {
		return nil, apierror.Invalidf("wait is over the limit of %v (calls.maxTimeout)", s.Ordinary.MaxTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ctx, stopExpiry := principal.WithTokenExpiry(ctx)
	defer stopExpiry()
	r, err = s.Tracker.Wait(ctx, r, principal.Key)
	if err := cmp.Or(principal.CheckRevoked(), err); err != nil {
		return nil, err
	}
	if !r.IsVisibleTo(principal.Key) { // the scope was narrowed during the wait
		return s.Get(context.WithoutCancel(ctx), principal, id)
	}
	return r.RedactFor(principal.Key), nil
}

// GetIdempotencyKeyTTL returns how long after the end of a call a repeat with its idempotency key is still safe.
func (s *Service) GetIdempotencyKeyTTL() time.Duration { return s.Tracker.Settings().KeepKeyed }

// ListPage returns up to limit calls within the principal's scope.
func (s *Service) ListPage(
	ctx context.Context, principal auth.Principal, query record.Query, limit int,
) (record.Page, error) {
	if err := CheckDeviceFilter(principal, query.Device); err != nil {
		return record.Page{}, err
	}
	page, err := s.Tracker.List(ctx, query, limit, principal.Key)
	for index, r := range page.Records {
		page.Records[index] = r.RedactFor(principal.Key)
	}
	return page, err
}

// Cancel cancels a call that has not been sent. For any other it returns the record with a NotCancellable error.
func (s *Service) Cancel(ctx context.Context, principal auth.Principal, id string) (*record.Record, error) {
	r, err := s.Get(ctx, principal, id)
	if err != nil {
		return nil, err
	}
	if err := principal.CheckMethod(r.Method); err != nil {
		return nil, err
	}
	r, err = s.Tracker.Cancel(ctx, r, principal.Key)
	if err != nil {
		return nil, err
	}
	if r.State != record.Cancelled {
		return r, apierror.Errorf(apierror.NotCancellable, "only a call that is still queued can be cancelled, "+
			"and this one's state is %s; it will not be sent again", r.State)
	}
	s.logChange(principal, "call cancelled", r)
	return r, nil
}

// CancelDeviceCalls cancels the unsent calls to device whose methods the principal may call, and returns their count.
func (s *Service) CancelDeviceCalls(ctx context.Context, principal auth.Principal, device string) (int, error) {
	if err := CheckDeviceFilter(principal, device); err != nil {
		return 0, err
	}
	if !principal.CanCall() {
		return 0, apierror.Errorf(apierror.Forbidden,
			"key %q is a %s, which cancels no calls; use a caller key", principal.Name, principal.Role)
	}
	if device == "" {
		return 0, apierror.Invalidf("the query parameter device is required: DELETE /calls?device=ID")
	}
	// A disconnect does not leave the queue half cancelled.
	cancelledCount, err := s.Tracker.CancelDeviceCalls(context.WithoutCancel(ctx), device, principal.Key)
	s.Audit.LogChange(principal, "calls cancelled", slog.String("device", device), slog.Int("count", cancelledCount))
	return cancelledCount, err
}

func (s *Service) logChange(principal auth.Principal, message string, r *record.Record) {
	s.Audit.LogChange(principal, message, slog.String("transactionId", r.ID), slog.String("device", r.Device))
}

// Watch opens a stream of the events within the principal's scope, until ctx ends.
func (s *Service) Watch(
	ctx context.Context, principal auth.Principal, options events.StreamOptions,
) (*events.Stream, error) {
	if err := CheckDeviceFilter(principal, options.Device); err != nil {
		return nil, err
	}
	stream, err := s.Events.OpenStream(ctx, s.RPC, principal.Key, options)
	if err == nil && options.HasStates {
		stop := s.Tracker.WatchStates(func(r *record.Record) { stream.Publish(&events.Event{Device: r.Device, Call: r}) })
		context.AfterFunc(stream, stop)
	}
	return stream, err
}

// CheckDeviceFilter validates and authorizes the device of ListPage or Watch.
// It accepts a device that does not exist, since a deleted device's records remain.
func CheckDeviceFilter(principal auth.Principal, device string) error {
	if principal.Key == nil {
		return errNoKey
	}
	if device == "" {
		return nil
	}
	if err := registry.CheckID(device); err != nil {
		return apierror.Invalidf("device: %v", err)
	}
	return principal.CheckDevice(device)
}
