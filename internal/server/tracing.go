package server

import (
	"context"

	"github.com/twoway/twoway/internal/tracing"
)

// initTracing is the first step, so that the tracer is closed after every component that ends a span.
func (s *Server) initTracing(ctx context.Context) (err error) {
	s.tracer, err = tracing.Open(ctx, tracing.Options{Version: s.version, NodeName: s.getNodeName(), Log: s.log})
	if s.tracer != nil {
		s.addCleanup(s.tracer.Close)
		s.log.Info("exporting spans with OTLP")
	}
	return err
}
