package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/twoway/twoway/internal/base/tlsconfig"
)

// initCertificates loads the TLS certificates now, and again on each SIGHUP.
func (s *Server) initCertificates(context.Context) error {
	if s.authDisabled {
		return nil // the demo has no certificates, and SIGHUP must terminate it
	}
	// The handler stays until the process exits, so that a SIGHUP during shutdown cannot terminate it.
	reloadSignals := make(chan os.Signal, 1)
	signal.Notify(reloadSignals, syscall.SIGHUP)
	servers := map[string]*tlsconfig.Server{}
	if settings := s.config.HTTP.TLS; settings.Enabled() {
		server := &tlsconfig.Server{
			Settings: settings, ClientAuth: tls.RequireAndVerifyClientCert, Protocols: []string{"h2", "http/1.1"},
		}
		if mqtt := s.config.MQTT.TLS; mqtt.WebSocketCertificates {
			server.ClientCA = mqtt.ClientCA
			server.ClientAuth = tls.VerifyClientCertIfGiven
		}
		servers["http.tls"] = server
		s.httpTLS = server.Config()
	}
	if settings := s.config.MQTT.TLS.Settings; settings.Enabled() {
		// A client without a certificate may still have a token or a key.
		server := &tlsconfig.Server{Settings: settings, ClientAuth: tls.VerifyClientCertIfGiven}
		servers["mqtt.tls"] = server
		s.mqttTLS = server.Config()
	}
	for name, server := range servers {
		if err := s.loadCertificate(name, server); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	go func() {
		for range reloadSignals {
			s.reloadCertificates(servers)
		}
	}()
	return nil
}

func (s *Server) loadCertificate(name string, server *tlsconfig.Server) error {
	expiry, err := server.Load()
	if err == nil {
		s.log.Info("loaded a certificate", "for", name, "expires", expiry)
	}
	return err
}

func (s *Server) reloadCertificates(servers map[string]*tlsconfig.Server) {
	if len(servers) == 0 {
		s.log.Info("SIGHUP reloads only certificates, and there are none")
	}
	for name, server := range servers {
		if err := s.loadCertificate(name, server); err != nil {
			s.log.Error("kept the old certificates", "for", name, "error", err)
		}
	}
}
