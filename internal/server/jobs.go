package server

import (
	"context"

	"github.com/twoway/twoway/internal/jobs"
)

// initJobs precedes connectComponents, whose transports notify the service. buildRoutes adds its dependencies.
func (s *Server) initJobs(context.Context) error {
	s.jobs = &jobs.Service{
		Settings: s.config.Jobs, NodeID: s.nodeID, Store: s.store, Keys: s.keys,
		CheckMembership: s.topology.checkMembership, Metrics: s.metrics.RegisterJobMetrics(), Audit: s.audit, Log: s.log,
	}
	s.onDeviceDeleted(s.jobs.NotifyDeviceDeleted)
	return nil
}
