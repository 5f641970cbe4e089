package metrics

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/twoway/twoway/rpc"
)

// Sources are what the gauges read at each scrape.
type Sources struct {
	Service            *rpc.Service
	TwoWay, OneWay     rpc.Pool
	DevicesOnline      func() int
	Ready              func() error
	AuditLostLineCount func() int
	EventLogBytes      func() int
}

// RegisterGauges registers the metrics that are read from sources at each scrape.
func (m *Metrics) RegisterGauges(sources Sources) {
	service := sources.Service
	m.registerLimit("global",
		func() int { return sources.TwoWay.Usage().InFlight }, func() int { return service.Limits().Global })
	m.registerLimit("oneway",
		func() int { return sources.OneWay.Usage().InFlight }, func() int { return service.Limits().OneWay })
	m.registerLimit("globalQueue",
		func() int { return service.Status().Waiting }, func() int { return service.Limits().GlobalQueue })
	m.registerLimit("bytes",
		func() int { return service.Status().Bytes }, func() int { return service.Limits().Bytes })
	m.registerGauge("twoway_pending", "Commands that await their reply or acknowledgement.", nil,
		func() int { return service.Status().Pending })
	m.registerGauge("twoway_devices_online", "Devices that this node can reach.", nil, sources.DevicesOnline)
	m.registerGauge("twoway_event_log_bytes", "The size of the event log, which events.maxStored limits.", nil,
		sources.EventLogBytes)
	m.registerGauge("twoway_ready", "1 while the node can serve calls.", nil, func() int {
		if sources.Ready() != nil {
			return 0
		}
		return 1
	})
	m.factory.NewCounterFunc(
		prometheus.CounterOpts{
			Name: "twoway_audit_lost_total", Help: "Lines that could not be written to the audit log.",
		},
		func() float64 { return float64(sources.AuditLostLineCount()) })
}

// RegisterQueuedGauge registers the count of open persistent commands. readCount returns nil if it is unknown.
func (m *Metrics) RegisterQueuedGauge(readCount func() *int) {
	options := prometheus.GaugeOpts{
		Name: "twoway_queued", Help: "Open persistent commands. Each node reports those of its whole cluster.",
	}
	m.factory.NewGaugeFunc(options, func() float64 {
		if count := readCount(); count != nil {
			return float64(*count)
		}
		return math.NaN()
	})
}

func (m *Metrics) registerLimit(name string, readUsage, readLimit func() int) {
	labels := prometheus.Labels{"limit": name}
	m.registerGauge("twoway_limit_used",
		"How much of a limit this node uses: commands in flight, callers waiting or bytes held.", labels, readUsage)
	m.registerGauge("twoway_limit", "The effective limits.", labels, readLimit)
}

func (m *Metrics) registerGauge(name, help string, labels prometheus.Labels, readValue func() int) {
	options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}
	m.factory.NewGaugeFunc(options, func() float64 { return float64(readValue()) })
}
