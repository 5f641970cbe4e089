package admin

import (
	"context"
	"log/slog"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/endpoint"
)

// CreateEndpoint stores a webhook or a handler, and returns it with its secret, which the API never shows again.
func (s *Service) CreateEndpoint(
	ctx context.Context, principal auth.Principal, kind endpoint.Kind, name string, change endpoint.Change,
) (_ *endpoint.Endpoint, secret string, err error) {
	if err := principal.CheckAdmin(); err != nil {
		return nil, "", err
	}
	var startPosition int64
	if kind == endpoint.Webhook {
		startPosition, err = s.Deliveries.GetStartPosition(ctx)
		if err != nil {
			return nil, "", err
		}
	}
	e, secret, err := s.Endpoints.Create(ctx, kind, name, change, startPosition)
	if err != nil {
		return nil, "", err
	}
	s.Audit.LogChange(principal, string(kind)+" created", describeEndpoint(e)...)
	return e, secret, nil
}

// describeEndpoint omits the URL's path and query, which may hold a token.
func describeEndpoint(e *endpoint.Endpoint) []slog.Attr {
	details := []slog.Attr{slog.String("name", e.Name), slog.String("origin", e.Origin())}
	if e.Kind == endpoint.Webhook {
		return append(details, slog.Any("events", e.Events), slog.Any("devices", e.Devices))
	}
	return append(details, slog.Any("methods", e.Methods), slog.String("timeout", e.Timeout.String()))
}

// ListEndpoints returns the endpoints of kind in order of name.
func (s *Service) ListEndpoints(principal auth.Principal, kind endpoint.Kind) ([]*endpoint.Endpoint, error) {
	if err := principal.CheckAdmin(); err != nil {
		return nil, err
	}
	return s.Endpoints.List(kind), nil
}

// GetEndpoint returns one webhook or handler.
func (s *Service) GetEndpoint(principal auth.Principal, kind endpoint.Kind, name string) (*endpoint.Endpoint, error) {
	if err := principal.CheckAdmin(); err != nil {
		return nil, err
	}
	return s.Endpoints.Get(kind, name)
}

// GetDeliveryStatus returns the backlog and the last error of a webhook.
func (s *Service) GetDeliveryStatus(
	ctx context.Context, principal auth.Principal, webhook *endpoint.Endpoint,
) (endpoint.DeliveryStatus, error) {
	if err := principal.CheckAdmin(); err != nil {
		return endpoint.DeliveryStatus{}, err
	}
	return s.Deliveries.GetStatus(ctx, webhook)
}

// UpdateEndpoint changes a webhook or a handler.
func (s *Service) UpdateEndpoint(
	ctx context.Context, principal auth.Principal, kind endpoint.Kind, name string, change endpoint.Change,
) (*endpoint.Endpoint, error) {
	if err := principal.CheckAdmin(); err != nil {
		return nil, err
	}
	e, err := s.Endpoints.Update(ctx, kind, name, change)
	if err != nil {
		return nil, err
	}
	s.Audit.LogChange(principal, string(kind)+" changed", describeEndpoint(e)...)
	return e, nil
}

// RotateEndpoint returns a webhook or a handler with its new signing secret, which the API never shows again.
func (s *Service) RotateEndpoint(
	ctx context.Context, principal auth.Principal, kind endpoint.Kind, name string, grace time.Duration,
) (_ *endpoint.Endpoint, secret string, err error) {
	if err := principal.CheckAdmin(); err != nil {
		return nil, "", err
	}
	e, secret, err := s.Endpoints.Rotate(ctx, kind, name, grace)
	if err != nil {
		return nil, "", err
	}
	s.Audit.LogChange(principal, string(kind)+" rotated", slog.String("name", name), slog.String("grace", grace.String()))
	return e, secret, nil
}

// DeleteEndpoint deletes a webhook or a handler.
func (s *Service) DeleteEndpoint(ctx context.Context, principal auth.Principal, kind endpoint.Kind, name string) error {
	if err := principal.CheckAdmin(); err != nil {
		return err
	}
	if err := s.Endpoints.Delete(ctx, kind, name); err != nil {
		return err
	}
	s.Audit.LogChange(principal, string(kind)+" deleted", slog.String("name", name))
	return nil
}

// TestEndpoint sends one test request from this node. A failure of that request is a result, not an error.
func (s *Service) TestEndpoint(
	ctx context.Context, principal auth.Principal, kind endpoint.Kind, name string, call endpoint.TestCall,
) (endpoint.TestResult, error) {
	e, err := s.GetEndpoint(principal, kind, name)
	if err != nil {
		return endpoint.TestResult{}, err
	}
	result := s.Sender.PostTest(ctx, e, call)
	s.Audit.LogChange(principal, string(kind)+" tested", slog.String("name", name), slog.String("origin", e.Origin()),
		slog.Int("status", result.Status))
	return result, nil
}
