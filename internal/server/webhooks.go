package server

import (
	"context"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/webhook"
)

func (s *Server) initWebhooks(context.Context) error {
	s.webhooks = webhook.Start(webhook.Options{
		Settings: s.config.Webhooks, NodeID: s.nodeID, Store: s.store, EventLog: s.eventLog, Endpoints: s.endpoints,
		Sender: s.sender, Log: s.log, IsPresenceShared: s.isOnExternalBroker,
		EncodeRecord: func(r *record.Record) []byte { return httpio.MarshalLine(httpio.NewRecordJSON(r)) },
	})
	s.addCleanup(s.webhooks.Close)
	s.events.OnPresenceChanged(s.webhooks.NotifyPresenceChanged)
	s.metrics.RegisterWebhookCounters(&s.webhooks.Counters)
	return nil
}

// isOnExternalBroker reports whether only the external broker can be the source of a device's presence.
func (s *Server) isOnExternalBroker(device string) bool {
	if s.remote == nil {
		return false
	}
	link, offlineErr := s.bridge.LocalLink(device)
	return link == nil && offlineErr == nil
}
