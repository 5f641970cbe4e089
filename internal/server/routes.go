package server

import (
	"context"
	"net/http"

	"github.com/twoway/twoway/httpapi"
	"github.com/twoway/twoway/httpapi/azure"
	"github.com/twoway/twoway/httpapi/console"
	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/httpapi/thingsboard"
	"github.com/twoway/twoway/internal/admin"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/devices"
	"github.com/twoway/twoway/internal/status"
)

// buildRoutes returns the handler of the API, the ThingsBoard and Azure routes and the console.
func (s *Server) buildRoutes(ctx context.Context) (http.Handler, error) {
	c := s.config
	ssoService, err := s.startSSO(ctx)
	if err != nil {
		return nil, err
	}
	dependencies := &httpio.Dependencies{
		Settings: c.HTTP.Settings, Sizes: c.Sizes, Memory: s.service.Memory(), Keys: s.keys, Anonymous: s.anonymousKey,
		SSO: ssoService,
	}
	dependencies.ShutdownContext, s.cancelLongPolls = context.WithCancel(context.WithoutCancel(ctx))
	callService := &calls.Service{
		Ordinary:   c.Calls,
		Persistent: calls.Timeouts{Timeout: c.Persistent.Timeout, MaxTimeout: c.Persistent.MaxTimeout},
		MaxDelay:   c.Persistent.MaxDelay,
		MaxRetries: c.Persistent.MaxRetries, Submitter: s.entryPoints.Submitter, Tracker: s.tracker, Outbox: s.outbox,
		RPC: s.service, Directory: s.bridge, Events: s.events, Metrics: s.metrics, Audit: s.audit, Tracer: s.tracer,
		History: s.history,
	}
	queued := status.NewQueuedCounter(s.store)
	s.metrics.RegisterQueuedGauge(func() *int { return queued.CountInScope(auth.DeviceScope{}) })
	deviceService := &devices.Service{
		Registry: s.devices, Directory: s.bridge, Status: s.entryPoints.Status, Queued: queued, Audit: s.audit,
		History: s.history, Enrollment: s.enrollment, SortedLists: devices.NewSortedListCache(),
	}
	batchService := &batch.Service{
		Calls: callService, Devices: deviceService, RPC: s.service, Store: s.store,
		MaxCallBytes: c.Sizes.Body, MaxReplyBytes: c.Sizes.Reply, MaxCallCount: c.Sizes.BatchCalls,
	}
	s.jobs.Calls = callService
	s.jobs.Devices = deviceService
	s.jobs.Batches = batchService
	api := &httpapi.API{
		Dependencies: dependencies, Calls: callService, Devices: deviceService, Batches: batchService, Jobs: s.jobs,
		Schedules: s.schedules,
		Admin: &admin.Service{
			Keys: s.keys, Limits: s.limits, Outbox: s.outbox, Metrics: s.metrics, Audit: s.audit,
			Endpoints: s.endpoints, Sender: s.sender, Deliveries: s.webhooks, Usage: s.store,
		},
	}
	salt, err := s.store.GetOrCreateSalt(ctx, "login tokens")
	if err != nil {
		return nil, err
	}
	thingsboardAPI := &thingsboard.API{
		Dependencies: dependencies, Calls: callService, Devices: deviceService,
		Bridge: s.bridge, Polls: s.polls, Provisioner: s.enrollment, TokenSalt: salt,
		Logins: thingsboard.NewLogins(s.store, c.HTTP.MaxLogouts), Audit: s.audit,
	}
	if s.broker != nil {
		thingsboardAPI.Report = s.broker.PublishReport
	}
	mux := api.Routes()
	thingsboardAPI.AddRoutes(mux)
	azureAPI := &azure.API{Dependencies: dependencies, Calls: callService}
	azureAPI.AddRoutes(mux)
	routes, err := console.NewHandler(api.WithDirectCalls(mux), dependencies)
	if err != nil {
		return nil, err
	}
	if s.authDisabled {
		return api.RejectNonLocal(routes), nil
	}
	return s.topology.wrapRoutes(api, routes), nil
}
