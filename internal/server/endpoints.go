package server

import (
	"context"

	"github.com/twoway/twoway/internal/endpoint"
)

func (s *Server) initEndpoints(ctx context.Context) (err error) {
	s.endpoints, err = endpoint.Open(ctx, endpoint.Options{
		Settings: s.config.Endpoints, Store: s.store, Secrets: s.secrets, Log: s.log,
	})
	if err != nil {
		return err
	}
	s.metrics.RegisterEndpointGauges(s.endpoints)
	s.sender = endpoint.NewSender(s.version)
	s.addCleanup(s.sender.Close)
	return nil
}
