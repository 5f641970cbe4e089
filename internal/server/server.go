// Package server wires a gateway together, and runs its lifecycle.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/asynchttp"
	"github.com/twoway/twoway/internal/base/netpoll"
	"github.com/twoway/twoway/internal/base/preauth"
	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/cluster"
	"github.com/twoway/twoway/internal/config"
	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/enrollment"
	"github.com/twoway/twoway/internal/eventlog"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/history"
	"github.com/twoway/twoway/internal/idempotency"
	"github.com/twoway/twoway/internal/jobs"
	"github.com/twoway/twoway/internal/metrics"
	"github.com/twoway/twoway/internal/outbox"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/schedules"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/tracing"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/internal/transport/httppoll"
	"github.com/twoway/twoway/internal/webhook"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/remote"
	"github.com/twoway/twoway/rpc"
)

// Options select how a Server runs.
type Options struct {
	Config  *config.Config
	Log     *slog.Logger
	Version string
	// AuthDisabled serves requests without a key, and therefore only those from this machine.
	AuthDisabled bool
}

// Server is one gateway node. It stops its components in the reverse order of their start.
type Server struct {
	version      string
	config       *config.Config
	log          *slog.Logger
	authDisabled bool
	nodeID       string // unique for each run
	topology     topology

	metrics      *metrics.Metrics
	audit        *audit.Log
	tracer       *tracing.Tracer // nil unless spans are exported
	store        *store.Store
	secrets      *secretbox.Box
	devices      *registry.Devices
	keys         *registry.Keys
	anonymousKey *auth.Key // nil unless authDisabled
	limits       *registry.Limits
	sessions     *registry.Sessions
	endpoints    *endpoint.Registry
	sender       *endpoint.Sender
	webhooks     *webhook.Dispatcher
	bridge       *mqttbridge.Bridge
	service      *rpc.Service
	events       *events.Broadcaster
	eventLog     *eventlog.Log
	tracker      *record.Tracker
	outbox       *outbox.Outbox
	deduplicator *idempotency.Deduplicator
	enrollment   *enrollment.Service
	jobs         *jobs.Service
	schedules    *schedules.Service
	history      *history.Log
	deviceState  *devicestate.State
	transports   []transport.Transport
	polls        *httppoll.Transport
	broker       *broker.Broker    // nil if disabled
	remote       *remote.Transport // nil if disabled
	entryPoints  cluster.EntryPoints

	preauth      *preauth.Limiter
	poller       *netpoll.Poller // nil on systems without one
	httpServer   *asynchttp.Server
	httpListener net.Listener
	httpTLS      *tls.Config // nil if disabled
	mqttTLS      *tls.Config // nil if disabled
	mqttAddress  string
	mqttsAddress string

	fatalErrors     chan error
	cancelLongPolls context.CancelFunc
	closers         []func() error
}

// Start opens the storage and the MQTT listeners. HTTP is served from StartHTTP on.
func Start(ctx context.Context, options Options) (*Server, error) {
	s := &Server{
		config: options.Config, log: options.Log, version: options.Version, authDisabled: options.AuthDisabled,
		nodeID: auth.NewSecret()[:12], fatalErrors: make(chan error, 1),
		preauth: preauth.New(options.Config.MaxUnauthenticatedConns, options.Log),
	}
	s.poller = netpoll.NewPoller()
	s.addCleanup(s.poller.Close)
	s.topology = s.newTopology()
	steps := []func(context.Context) error{
		s.initTracing,
		s.initCertificates, s.initRegistry, s.initMetricsAndAudit, s.initEndpoints,
		s.initRPC, s.initWebhooks, s.initRecords, s.initInbound, s.initEnrollment, s.initTransports,
		s.initJobs, s.initSchedules, s.initSessions, s.connectComponents, s.initHistory,
		s.initHTTP, s.startComponents, s.startSchedules,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// Devices returns the device registry.
func (s *Server) Devices() *registry.Devices { return s.devices }

// HTTPAddress returns the host and port of the HTTP listener.
func (s *Server) HTTPAddress() string { return s.httpListener.Addr().String() }

// MQTTAddress returns the host and port of the MQTT listener without TLS, or "".
func (s *Server) MQTTAddress() string { return s.mqttAddress }

// CountCalls is that of this node's rpc.Service.
func (s *Server) CountCalls() (totalCount uint64, openCount int) { return s.service.CountCalls() }

func (s *Server) startComponents(context.Context) error {
	s.topology.start()
	s.addCleanup(s.topology.stop)
	s.outbox.Start()
	s.addCleanup(func() {
		s.outbox.Close()
		s.deduplicator.Close()
	})
	if s.broker != nil {
		if err := s.startMQTT(); err != nil {
			return err
		}
	}
	if s.remote != nil {
		s.remote.Start()
		s.addCleanup(s.remote.Close)
	}
	s.jobs.Start()
	s.addCleanup(s.jobs.Close)
	return nil
}

// reportFatal makes Wait shut the gateway down and return cause.
func (s *Server) reportFatal(cause error) {
	select {
	case s.fatalErrors <- cause:
	default:
	}
}

// responseDrainTimeout is how long callers get to read their responses once every call has completed.
const responseDrainTimeout = 2 * time.Second

// Wait returns once ctx has ended and the open requests have completed. Devices stay connected until Close.
func (s *Server) Wait(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
	case err = <-s.fatalErrors:
	}
	s.log.Info("shutting down", "inFlight", s.service.Status().InFlight)
	// The listener stays open during the grace period, so that a new call gets not_sent instead of a connection error.
	graceCtx, cancel := context.WithTimeout(context.Background(), s.config.ShutdownGrace)
	defer cancel()
	s.service.Drain(graceCtx)
	s.topology.drain(graceCtx)
	s.drainInbound(graceCtx) // last, because a device may need a handler to complete a command
	s.cancelLongPolls()
	drainCtx, cancel := context.WithTimeout(context.Background(), responseDrainTimeout)
	defer cancel()
	_ = s.httpServer.Shutdown(drainCtx) // it has closed the connections that remained
	return err
}

func (s *Server) addCloser(closer func() error) { s.closers = append(s.closers, closer) }

// addCleanup is addCloser for a function that cannot fail.
func (s *Server) addCleanup(cleanup func()) {
	s.addCloser(func() error {
		cleanup()
		return nil
	})
}

// Close disconnects the devices and releases everything that Start has opened.
func (s *Server) Close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
