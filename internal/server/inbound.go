package server

import (
	"context"

	"github.com/twoway/twoway/internal/inbound"
)

func (s *Server) initInbound(context.Context) error {
	c := s.config
	inboundMetrics := s.metrics.RegisterInbound(func() int { return s.bridge.Inbound.InFlightCount() }, c.Inbound.Global)
	service := inbound.New(inbound.Options{
		Settings: c.Inbound, MaxNesting: c.Sizes.Nesting, FindHandler: s.endpoints.FindHandler, Sender: s.sender,
		Records: s.tracker, Log: s.log, CountCall: inboundMetrics.CountCall, LogCall: s.audit.LogInboundCall,
		Tracer: s.tracer,
	})
	s.bridge.Inbound = service
	s.onDeviceDeleted(service.CancelDeviceCalls)
	return nil
}

// drainInbound completes the calls from devices, and writes their results before the connections are closed.
func (s *Server) drainInbound(graceCtx context.Context) {
	if s.remote != nil {
		s.remote.ReleaseInvokeLock()
	}
	hadCalls := s.bridge.Inbound.Drain(graceCtx)
	if hadCalls && s.broker != nil {
		s.broker.WaitForSendQueues()
	}
	if hadCalls && s.remote != nil {
		s.remote.WaitForSendQueue()
	}
}
