package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

// Inbound holds the metrics of calls from devices.
type Inbound struct {
	calls    map[string]prometheus.Counter // by outcome
	duration prometheus.Histogram
}

var inboundErrorCodes = []apierror.Code{
	apierror.NoHandler, apierror.Timeout, apierror.HandlerError, apierror.RateLimited,
	apierror.InvalidRequest, apierror.TooLarge, apierror.UnknownDevice,
}

// RegisterInbound registers the metrics of calls from devices. maxInFlight is inbound.global.
func (m *Metrics) RegisterInbound(countInFlight func() int, maxInFlight int) *Inbound {
	m.registerLimit("inbound", countInFlight, func() int { return maxInFlight })
	calls := m.factory.NewCounterVec(prometheus.CounterOpts{
		Name: "twoway_inbound_calls_total", Help: "Completed calls from devices, by outcome.",
	}, []string{"outcome"})
	inbound := &Inbound{
		calls: map[string]prometheus.Counter{record.OK: calls.WithLabelValues(record.OK)},
		duration: m.factory.NewHistogram(prometheus.HistogramOpts{
			Name: "twoway_inbound_duration_seconds", Buckets: bucketBounds,
			Help: "From arrival to completion, of calls from devices that were posted to a handler.",
		}),
	}
	for _, code := range inboundErrorCodes {
		inbound.calls[string(code)] = calls.WithLabelValues(string(code))
	}
	return inbound
}

// CountCall counts a completed call from a device.
func (m *Inbound) CountCall(r *record.Record) {
	m.calls[record.CallResult{Record: r}.Name()].Inc()
	if !r.SentAt.IsZero() {
		m.duration.Observe(r.EndedAt.Sub(r.CreatedAt).Seconds())
	}
}
