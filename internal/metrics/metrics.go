// Package metrics holds a node's Prometheus metrics. No label names a device,
// a method or a key, so the number of series is fixed.
package metrics

import (
	"cmp"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// bucketBounds are in seconds, from a call over loopback to the default calls.maxTimeout.
var bucketBounds = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 600}

type callLabels struct{ kind, outcome string }

// Metrics holds the metrics of one node, and serves them over HTTP.
type Metrics struct {
	http.Handler
	factory promauto.Factory

	calls             map[callLabels]prometheus.Counter // all created at zero, so that rate() sees each first call
	persistentEnded   map[string]prometheus.Counter     // by outcome
	unknownDeliveries prometheus.Counter
	lateReplies       prometheus.Counter
	callDuration      prometheus.Histogram
	queueWait         prometheus.Histogram
	latency           latencyHistogram // callDuration, for Totals
}

// New returns metrics at zero.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	newCounters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	newCounter := func(name, help string) prometheus.Counter { return newCounters(name, help).WithLabelValues() }
	newHistogram := func(name, help string) prometheus.Histogram {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: bucketBounds})
	}
	m := &Metrics{
		Handler:         promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		factory:         factory,
		calls:           map[callLabels]prometheus.Counter{},
		persistentEnded: map[string]prometheus.Counter{},
		unknownDeliveries: newCounter("twoway_calls_in_doubt_total",
			"Commands that failed without a reply, and may have run."),
		lateReplies: newCounter("twoway_late_replies_total",
			"Replies that arrived after a timeout or the caller's disconnect."),
		callDuration: newHistogram("twoway_call_duration_seconds",
			"From admission to completion, of calls that were sent."),
		queueWait: newHistogram("twoway_queue_wait_seconds",
			"From admission until a call was sent, or rejected as busy."),
	}
	calls := newCounters("twoway_calls_total", "Completed calls, by kind and outcome.", "kind", "outcome")
	finalOutcomes := []string{record.OK}
	for _, code := range apierror.Codes {
		finalOutcomes = append(finalOutcomes, string(code))
	}
	persistentEnded := newCounters("twoway_persistent_ended_total",
		"Persistent commands that have ended, by outcome.", "outcome")
	for _, outcome := range finalOutcomes {
		m.persistentEnded[outcome] = persistentEnded.WithLabelValues(outcome)
	}
	for _, kind := range record.Kinds {
		for _, outcome := range append(finalOutcomes, record.Replayed, record.Skipped) {
			m.calls[callLabels{kind, outcome}] = calls.WithLabelValues(kind, outcome)
		}
	}
	m.registerGauge("twoway_build_info", "Always 1.", prometheus.Labels{"version": version}, func() int { return 1 })
	return m
}

// CountCall counts the result that a caller receives.
func (m *Metrics) CountCall(request *record.CallRequest, result record.CallResult) {
	counter, isKnown := m.calls[callLabels{request.Kind(), result.Name()}]
	if !isKnown {
		counter = m.calls[callLabels{request.Kind(), string(apierror.Unavailable)}] // a code from a newer node
	}
	counter.Inc()
	if result.Replayed || result.IsSkipped || result.IsPersistent() {
		return
	}
	m.countUnknownDelivery(result.Record)
	switch err := result.Err; {
	case !result.SentAt.IsZero():
		m.queueWait.Observe(result.SentAt.Sub(result.CreatedAt).Seconds())
		duration := result.EndedAt.Sub(result.CreatedAt)
		m.callDuration.Observe(duration.Seconds())
		m.latency.observe(duration)
	case err != nil && (err.Code == apierror.DeviceBusy || err.Code == apierror.GatewayBusy):
		m.queueWait.Observe(result.EndedAt.Sub(result.CreatedAt).Seconds())
	}
}

// CountRecordEnd counts a late reply or the end of a persistent command, which no caller receives.
func (m *Metrics) CountRecordEnd(r *record.Record) {
	switch {
	case r.Late:
		m.lateReplies.Inc()
	case r.IsPersistent():
		counter := m.persistentEnded[record.CallResult{Record: r}.Name()]
		cmp.Or(counter, m.persistentEnded[string(apierror.Unavailable)]).Inc() // a code from a newer node has none
		m.countUnknownDelivery(r)
	}
}

func (m *Metrics) countUnknownDelivery(r *record.Record) {
	if r.Delivery != rpc.NotSent && !record.IsDeviceReply(r.Reply) {
		m.unknownDeliveries.Inc()
	}
}
