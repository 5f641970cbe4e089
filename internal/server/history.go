package server

import (
	"context"

	"github.com/twoway/twoway/internal/history"
)

// initHistory runs before startComponents, so that the history is closed after the broker has disconnected its devices.
func (s *Server) initHistory(context.Context) error {
	options := history.Options{
		Settings: s.config.History, Store: s.store, Transports: s.bridge.Multiplexer, DeviceState: s.deviceState,
		Log: s.log, NodeID: s.nodeID,
	}
	if s.remote != nil {
		options.CheckExternalBroker = s.remote.Ready
	}
	s.history = history.New(options)
	s.bridge.ConnectionLog = s.history
	s.tracker.OnFinal(s.history.RecordEnd)
	s.metrics.RegisterHistoryCounters(&s.history.Counters)
	s.history.Start()
	s.addCleanup(s.history.Close)
	s.addCleanup(s.polls.RecordShutdown)
	return nil
}
