package metrics

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"
)

// RegisterScheduleMetrics returns the function that counts a run with one of runStates. readCount is called at each
// scrape.
func (m *Metrics) RegisterScheduleMetrics(readCount func() (int, error), runStates ...string) func(state string) {
	gaugeOptions := prometheus.GaugeOpts{
		Name: "twoway_schedules", Help: "Schedules, paused or not. Each node reports those of its whole cluster.",
	}
	m.factory.NewGaugeFunc(gaugeOptions, func() float64 {
		count, err := readCount()
		if err != nil {
			return math.NaN()
		}
		return float64(count)
	})
	runs := m.factory.NewCounterVec(prometheus.CounterOpts{
		Name: "twoway_schedule_runs_total", Help: "Occurrences of schedules that this node has recorded, by state.",
	}, []string{"state"})
	for _, state := range runStates {
		runs.WithLabelValues(state)
	}
	return func(state string) { runs.WithLabelValues(state).Inc() }
}
