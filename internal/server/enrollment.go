package server

import (
	"context"

	"github.com/twoway/twoway/internal/enrollment"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/thingsboard"
)

func (s *Server) initEnrollment(context.Context) error {
	s.store.SetMaxDeletedIDs(s.config.Enrollment.MaxDeletedIDs)
	s.enrollment = enrollment.New(enrollment.Options{
		Settings: s.config.Enrollment, Keys: s.keys, Bridge: s.bridge, Store: s.store, Audit: s.audit, Metrics: s.metrics,
		HasClientCA: s.config.MQTT.TLS.ClientCA != "",
	})
	return nil
}

// configureEnrollment lets the bundled broker enroll devices.
func (s *Server) configureEnrollment(options *broker.Options) {
	options.BootstrapAPIs = []*broker.BootstrapAPI{
		thingsboard.NewProvisioningAPI(s.enrollment, s.config.Enrollment.ConnectionTimeout),
	}
	if s.config.MQTT.TLS.AutoRegister {
		options.Enroller = s.enrollment
	}
}
