// Package admin is the only entry point for managing API keys, limits, webhooks and handlers, with their
// authorization and audit.
package admin

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/metrics"
	"github.com/twoway/twoway/internal/outbox"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

// Service manages keys, limits and endpoints for principals. All fields are required, and none changes once it is in
// use.
type Service struct {
	Keys    *registry.Keys
	Limits  *registry.Limits
	Outbox  *outbox.Outbox
	Metrics *metrics.Metrics
	Audit   *audit.Log
	Usage   UsageStore

	Endpoints  *endpoint.Registry
	Sender     *endpoint.Sender
	Deliveries endpoint.Deliveries
}

// GetLimits returns the effective limits and the names of those that are overridden. Any key may read them.
func (s *Service) GetLimits() (effective rpc.Limits, overridden []string) { return s.Limits.Get() }

// PatchLimits sets overrides, or clears those whose value is nil: all of them, or none.
func (s *Service) PatchLimits(ctx context.Context, principal auth.Principal, changes map[string]*string) error {
	if err := principal.CheckAdmin(); err != nil {
		return err
	}
	if err := s.Limits.Patch(ctx, changes); err != nil {
		return err
	}
	var details []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		details = append(details, slog.String(name, *cmp.Or(changes[name], new("cleared"))))
	}
	s.Audit.LogChange(principal, "limits changed", slog.GroupAttrs("limits", details...))
	return nil
}

// GetMetricsHandler returns the Prometheus handler to a principal whose scope has every device.
func (s *Service) GetMetricsHandler(principal auth.Principal) (http.Handler, error) {
	if !principal.DeviceScope().AllowsAll() {
		return nil, apierror.Errorf(apierror.Forbidden,
			"the metrics count every device's calls, and key %q covers only some; "+
				"use a viewer key without devices or labels", principal.Name)
	}
	return s.Metrics, nil
}
