package server

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/httpapi"
	"github.com/twoway/twoway/httpapi/azure"
	"github.com/twoway/twoway/httpapi/thingsboard"
	"github.com/twoway/twoway/internal/base/asynchttp"
	"github.com/twoway/twoway/internal/base/loopback"
	"github.com/twoway/twoway/internal/base/trustedproxy"
	mqttazure "github.com/twoway/twoway/mqttbridge/azure"
)

// maxHTTP2Streams is how many requests one HTTP/2 connection may have open. A call holds its stream while it waits.
const maxHTTP2Streams = 1000

func (s *Server) initHTTP(ctx context.Context) error {
	settings := s.config.HTTP
	routes, err := s.buildRoutes(ctx)
	if err != nil {
		return err
	}
	fallback := &http.Server{
		Handler:           trustedproxy.Networks(s.config.TrustedProxies).WrapHandler(s.addWebSocketRoute(routes)),
		ErrorLog:          slog.NewLogLogger(newHTTPLogHandler(s.log), slog.LevelWarn),
		MaxHeaderBytes:    settings.MaxHeader,
		ReadHeaderTimeout: settings.HeaderTimeout,
		ReadTimeout:       settings.BodyTimeout,
		IdleTimeout:       settings.IdleTimeout,
		TLSConfig:         s.httpTLS,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxHTTP2Streams, WriteByteTimeout: settings.WriteTimeout},
	}
	s.preauth.TrackServer(fallback)
	s.httpServer = asynchttp.New(fallback, s.poller,
		slices.Concat(httpapi.CallPathPrefixes, thingsboard.CallPathPrefixes, []string{azure.PathPrefix})...)
	s.httpListener, err = s.openListener("--http", settings.Addr)
	if err != nil {
		return err
	}
	s.addCleanup(func() { _ = s.httpListener.Close() }) // it is already closed if Wait has run
	return nil
}

func (s *Server) hasWebSocket() bool { return s.broker != nil && s.config.MQTT.WebSocket }

func (s *Server) addWebSocketRoute(routes http.Handler) http.Handler {
	if !s.hasWebSocket() {
		return routes
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isWebSocketPath := r.URL.Path == "/mqtt" || r.URL.Path == mqttazure.WebSocketPath
		// With authDisabled, routes rejects a Host that is not loopback, and the broker such an Origin.
		if isWebSocketPath && (!s.authDisabled || loopback.IsHost((&url.URL{Host: r.Host}).Hostname())) {
			s.broker.ServeWebSocket(w, r)
		} else {
			routes.ServeHTTP(w, r)
		}
	})
}

// StartHTTP serves HTTP in the background.
func (s *Server) StartHTTP() {
	go func() { s.reportFatal(s.httpServer.Serve(s.httpListener)) }()
	s.log.Info("listening", "http", s.HTTPAddress(), "mqtt", cmp.Or(s.mqttAddress, "off"),
		"mqtts", cmp.Or(s.mqttsAddress, "off"), "https", s.httpTLS != nil, "version", s.version)
}

// An httpLogHandler rate-limits the TLS handshake errors of net/http, which any unauthenticated client can cause.
type httpLogHandler struct {
	slog.Handler
	handshakeLimiter rate.Sometimes
}

func newHTTPLogHandler(log *slog.Logger) *httpLogHandler {
	return &httpLogHandler{log.Handler(), rate.Sometimes{First: 20, Interval: time.Second}}
}

func (h *httpLogHandler) Handle(ctx context.Context, record slog.Record) (err error) {
	if !strings.HasPrefix(record.Message, "http: TLS handshake error") {
		return h.Handler.Handle(ctx, record)
	}
	h.handshakeLimiter.Do(func() { err = h.Handler.Handle(ctx, record) })
	return err
}
