package rpc

import "time"

// PhaseExporter receives the timestamps of each call whose request has a Trace.
type PhaseExporter interface {
	// ExportPhases must not block. deliveredAt is zero unless the transport has reported the command's delivery.
	ExportPhases(result *Result, deliveredAt time.Time)
}

func (s *Service) exportPhases(c *call) {
	var deliveredAt time.Time
	if nanoseconds := c.deliveredAt.Load(); nanoseconds != 0 {
		deliveredAt = time.Unix(0, nanoseconds)
	}
	s.phaseExporter.ExportPhases(c.result, deliveredAt)
}
