package metrics

import "github.com/prometheus/client_golang/prometheus"

// RegisterTokenVerifications returns the function that counts the verification of an identity provider's token.
func (m *Metrics) RegisterTokenVerifications() func(isValid bool) {
	verifications := m.factory.NewCounterVec(prometheus.CounterOpts{
		Name: "twoway_oidc_verifications_total",
		Help: "Verifications of the identity provider's tokens, by result. A request with a cached token needs none.",
	}, []string{"result"})
	counters := map[bool]prometheus.Counter{
		true: verifications.WithLabelValues("valid"), false: verifications.WithLabelValues("rejected"),
	}
	return func(isValid bool) { counters[isValid].Inc() }
}

// RegisterProviderGauge exports isUp, which is called at each scrape.
func (m *Metrics) RegisterProviderGauge(isUp func() bool) {
	options := prometheus.GaugeOpts{
		Name: "twoway_oidc_provider_up", Help: "1 if this node's last request for the provider's signing keys succeeded.",
	}
	m.factory.NewGaugeFunc(options, func() float64 {
		if isUp() {
			return 1
		}
		return 0
	})
}
