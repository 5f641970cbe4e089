package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/twoway/twoway/internal/webhook"
)

// RegisterWebhookCounters registers the metrics that are read from counters at each scrape.
func (m *Metrics) RegisterWebhookCounters(counters *webhook.Counters) {
	for outcome, counter := range map[string]*atomic.Int64{"ok": &counters.Delivered, "failed": &counters.Failed} {
		m.registerCounter("twoway_webhook_attempts_total", "Requests that carried an event to a webhook, by outcome.",
			prometheus.Labels{"outcome": outcome}, counter)
	}
	m.registerCounter("twoway_webhook_events_lost_total", "Events that expired or were dropped before their delivery.",
		nil, &counters.Lost)
	m.registerGauge("twoway_webhook_backlog", "Undelivered events of the webhooks that this node delivers.", nil,
		func() int { return int(counters.Backlog.Load()) })
}

func (m *Metrics) registerCounter(name, help string, labels prometheus.Labels, counter *atomic.Int64) {
	options := prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}
	m.factory.NewCounterFunc(options, func() float64 { return float64(counter.Load()) })
}
