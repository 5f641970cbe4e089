package server

import (
	"cmp"
	"context"
	"os"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/cluster"
	"github.com/twoway/twoway/internal/config"
	"github.com/twoway/twoway/internal/eventlog"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/idempotency"
	"github.com/twoway/twoway/internal/metrics"
	"github.com/twoway/twoway/internal/outbox"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/status"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/rpc"
)

func (s *Server) initRegistry(ctx context.Context) (err error) {
	c := s.config
	s.store, err = s.topology.openStore(ctx)
	if err != nil {
		return err
	}
	s.addCloser(s.store.Close)
	s.secrets, err = s.topology.openSecretBox(s.config.SecretKey)
	if err != nil {
		return err
	}
	secret, err := s.loadAdminSecret()
	if err != nil {
		return err
	}
	s.keys, err = registry.OpenKeys(ctx, s.store, secret)
	if err != nil {
		return err
	}
	s.keys.SetSecretBox(s.secrets)
	if s.authDisabled {
		s.anonymousKey = s.keys.BuiltIn()
	}
	// A registered device takes precedence over a route, which a call must determine without a query.
	var matchesRoute func(id string) bool
	if len(c.Routes) > 0 {
		matchesRoute = func(id string) bool { return transport.FindRoute(c.Routes, id) != nil }
	}
	s.devices, err = registry.OpenDevices(ctx, s.store, c.Profiles, matchesRoute)
	if err != nil {
		return err
	}
	s.devices.SetSecretBox(s.secrets)
	stopIndexing, err := s.keys.IndexLabels(ctx, s.devices)
	s.addCleanup(stopIndexing)
	return err
}

func (s *Server) loadAdminSecret() (string, error) {
	if s.config.APIKey != "" {
		return s.config.APIKey, nil
	}
	secret, isNew, err := config.EnsureAdminKey(s.config.Data)
	if err != nil {
		return "", err
	}
	s.log.Info("the admin key is in a file", "path", config.AdminKeyPath(s.config.Data), "new", isNew)
	return secret, nil
}

func (s *Server) initMetricsAndAudit(context.Context) (err error) {
	s.metrics = metrics.New(s.version)
	s.audit, err = audit.Open(s.config.Audit, s.log)
	if err != nil {
		return err
	}
	s.addCloser(s.audit.Close)
	return nil
}

func (s *Server) initRPC(ctx context.Context) (err error) {
	c := s.config
	s.eventLog = eventlog.Open(c.Events.Settings, s.store, s.log)
	s.addCleanup(s.eventLog.Close)
	s.events = events.NewBroadcaster(c.Events, s.eventLog)
	multiplexerOptions := transport.Options{
		Devices: s.devices, Routes: c.Routes, IDs: s.store, Events: s.events, Reporter: transport.NopReporter{},
	}
	s.topology.configureMultiplexer(&multiplexerOptions)
	s.bridge = mqttbridge.New(multiplexerOptions, c.Profiles, c.Sizes.Reply)

	rpcOptions := rpc.Options{
		Directory: s.bridge, Links: s.bridge, TwoWay: &limit.Semaphore{}, OneWay: &limit.Semaphore{}, Limits: c.Limits,
		HasSeveralKeys: s.keys.HasSeveral,
	}
	if c.Audit.File != "" {
		rpcOptions.SendLog = s.audit
	}
	if s.tracer != nil {
		rpcOptions.PhaseExporter = s.tracer
	}
	s.topology.configureRPC(&rpcOptions)
	s.service = rpc.New(rpcOptions)

	s.metrics.RegisterKeyGauges(s.keys.List)
	s.metrics.RegisterGauges(metrics.Sources{
		Service: s.service, TwoWay: rpcOptions.TwoWay, OneWay: rpcOptions.OneWay, AuditLostLineCount: s.audit.LostLineCount,
		EventLogBytes: s.eventLog.StoredBytes,
		DevicesOnline: func() int { return s.bridge.CountOnline(auth.DeviceScope{}) },
		Ready:         func() error { return s.entryPoints.Status.Ready() },
	})
	s.limits, err = registry.OpenLimits(ctx, s.store, c.Limits, s.service.SetLimits)
	return err
}

func (s *Server) initRecords(context.Context) error {
	s.tracker = record.NewTracker(s.config.Records, s.service, s.store, s.nodeID)
	s.addCleanup(s.tracker.Close)
	s.tracker.OnUnstoredFinal(s.events.PublishCall)
	s.tracker.OnFinal(s.metrics.CountRecordEnd)
	s.tracker.OnFinal(s.audit.LogRecordEnd)
	s.tracker.OnFinal(s.tracer.ExportRecordEnd)
	s.tracker.OnProgress(s.events.PublishProgress)
	s.service.OnProgress(s.tracker.HandleProgress)
	options := outbox.Options{
		Settings: s.config.Persistent, Store: s.store, Tracker: s.tracker, Service: s.service, Devices: s.bridge,
		Cluster: outbox.SingleNode(s.nodeID), Authorize: s.keys.Authorize, Log: s.log,
	}
	s.topology.configureOutbox(&options)
	s.outbox = outbox.New(options)
	s.keys.OnDelete(s.outbox.NotifyKeyDeleted)
	s.keys.OnScopeChange(s.outbox.NotifyRightsChanged)
	s.onDeviceDeleted(s.tracker.FailDeviceCalls)
	s.deduplicator = idempotency.New(s.tracker, s.outbox, s.service, s.store)
	return nil
}

func (s *Server) onDeviceDeleted(notify func(id string)) {
	s.devices.OnChange(func(before, after *registry.Device) {
		if after == nil {
			notify(before.ID)
		}
	})
}

func (s *Server) getNodeName() string {
	hostname, _ := os.Hostname()
	return cmp.Or(s.config.Node, hostname, "gateway")
}

// connectComponents determines the entry points, and attaches the transports to them.
func (s *Server) connectComponents(ctx context.Context) (err error) {
	nodeName := s.getNodeName()
	local := cluster.Components{
		Service: s.service, Tracker: s.tracker, Outbox: s.outbox, Events: s.events, Multiplexer: s.bridge.Multiplexer,
		Broker: s.broker, Remote: s.remote, Polls: s.polls, Inbound: s.bridge.Inbound, Keys: s.keys, Limits: s.limits,
		OnPeerDeviceOnline: s.jobs.NotifyDeviceChanged,
		EntryPoints: cluster.EntryPoints{
			Submitter:   s.deduplicator,
			Handler:     transportDispatcher{s.service, s.outbox, s.jobs},
			LateReplies: s.tracker,
			Status:      &status.Node{Name: nodeName, RPC: s.service, Transports: s.bridge.Multiplexer, Metrics: s.metrics},
		},
	}
	s.entryPoints, err = s.topology.connectComponents(ctx, local, s.devices, s.endpoints.Rows(), s.sessions)
	if err != nil {
		return err
	}
	s.bridge.Connect(s.entryPoints.Handler, s.entryPoints.LateReplies, s.transports...)
	return nil
}
