package server

import (
	"context"
	"slices"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/sso"
)

func (s *Server) initSessions(ctx context.Context) (err error) {
	s.sessions, err = registry.OpenSessions(ctx, s.store)
	return err
}

// startSSO returns nil if oidc.issuer is not set.
func (s *Server) startSSO(ctx context.Context) (*sso.Service, error) {
	settings := s.config.OIDC
	if settings.Issuer == "" {
		return nil, nil
	}
	salt, err := s.store.GetOrCreateSalt(ctx, "session tokens")
	if err != nil {
		return nil, err
	}
	service, err := sso.Start(sso.Options{
		Settings: settings, FindKey: s.keys.FindByName, Sessions: s.sessions, LogChange: s.audit.LogChange, Log: s.log,
		// The built-in key's hash is not stored, so a copy of the database cannot sign tokens.
		SessionSecret:     slices.Concat([]byte(salt), s.keys.BuiltIn().Hash[:]),
		CountVerification: s.metrics.RegisterTokenVerifications(),
	})
	if err != nil {
		return nil, err
	}
	s.addCleanup(service.Close)
	s.metrics.RegisterProviderGauge(service.IsProviderUp)
	for _, entry := range settings.Keys {
		if s.keys.FindByName(entry.KeyName) == nil {
			s.log.Warn("oidc.keys names an API key that does not exist yet", "group", entry.Group, "key", entry.KeyName)
		}
	}
	return service, nil
}
