package metrics

import "github.com/prometheus/client_golang/prometheus"

// RegisterEnrollmentMetrics returns the function that counts an attempt with one of methods and one of results.
func (m *Metrics) RegisterEnrollmentMetrics(methods, results []string) func(method, result string) {
	attempts := m.factory.NewCounterVec(prometheus.CounterOpts{
		Name: "twoway_enrollments_total", Help: "Attempts of devices to enroll themselves on this node, by result.",
	}, []string{"by", "result"})
	for _, method := range methods {
		for _, result := range results {
			attempts.WithLabelValues(method, result)
		}
	}
	return func(method, result string) { attempts.WithLabelValues(method, result).Inc() }
}
