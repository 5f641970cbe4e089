package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/twoway/twoway/internal/history"
)

// RegisterHistoryCounters registers the metrics that are read from counters at each scrape.
func (m *Metrics) RegisterHistoryCounters(counters *history.Counters) {
	m.registerCounter("twoway_history_written_total", "Rows that this node has added to the device history.", nil,
		&counters.Written)
	for name, category := range map[string]int{
		"call": history.CategoryCall, "connection": history.CategoryConnection, "failed_login": history.CategoryFailedLogin,
	} {
		m.registerCounter("twoway_history_omitted_total", "Events that were counted instead of stored, by kind.",
			prometheus.Labels{"kind": name}, &counters.Omitted[category])
	}
	m.registerCounter("twoway_history_evicted_total", "Rows that were deleted early, for history.maxStored.", nil,
		&counters.Evicted)
	m.registerCounter("twoway_failed_logins_total", "Rejected MQTT connections, and devices' rejected HTTP requests.",
		nil, &counters.FailedLogins)
	m.registerGauge("twoway_history_queued", "Rows of the device history that this node has yet to write.", nil,
		func() int { return int(counters.Queued.Load()) })
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "twoway_history_bytes", Help: "What the device history counts against history.maxStored.",
	}, func() float64 { return float64(counters.StoredBytes.Load()) })
}
