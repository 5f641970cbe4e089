package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/twoway/twoway/internal/endpoint"
)

// RegisterEndpointGauges registers the metrics that are read from endpoints at each scrape.
func (m *Metrics) RegisterEndpointGauges(endpoints *endpoint.Registry) {
	for _, kind := range []endpoint.Kind{endpoint.Webhook, endpoint.Handler} {
		labels := prometheus.Labels{"kind": string(kind)}
		m.registerGauge("twoway_endpoints", "Webhooks and handlers.", labels,
			func() int { return len(endpoints.List(kind)) })
		m.registerGauge("twoway_endpoints_undecryptable",
			"Webhooks and handlers whose secret this node cannot decrypt, and to which it sends nothing.", labels,
			func() int { return countUndecryptable(endpoints.List(kind)) })
	}
}

func countUndecryptable(endpoints []*endpoint.Endpoint) (count int) {
	for _, e := range endpoints {
		if e.SecretErr != nil {
			count++
		}
	}
	return count
}
