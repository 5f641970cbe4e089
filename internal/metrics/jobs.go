package metrics

import "github.com/prometheus/client_golang/prometheus"

// JobMetrics count the jobs that this node creates, runs and ends.
type JobMetrics struct {
	created prometheus.Counter
	ended   *prometheus.CounterVec
	open    prometheus.Gauge
}

// RegisterJobMetrics registers the metrics of jobs, at zero.
func (m *Metrics) RegisterJobMetrics() *JobMetrics {
	jobs := &JobMetrics{
		created: m.factory.NewCounter(
			prometheus.CounterOpts{Name: "twoway_jobs_created_total", Help: "Jobs that have been created."}),
		ended: m.factory.NewCounterVec(
			prometheus.CounterOpts{Name: "twoway_jobs_ended_total", Help: "Jobs that have ended, by state."},
			[]string{"state"}),
		open: m.factory.NewGauge(prometheus.GaugeOpts{
			Name: "twoway_jobs_open", Help: "Jobs that have not ended. In a cluster, one node reports all of them.",
		}),
	}
	for _, state := range []string{"succeeded", "failed", "cancelled"} {
		jobs.ended.WithLabelValues(state)
	}
	return jobs
}

// CountCreation counts a new job.
func (m *JobMetrics) CountCreation() { m.created.Inc() }

// CountEnd counts a job that has ended in state.
func (m *JobMetrics) CountEnd(state string) { m.ended.WithLabelValues(state).Inc() }

// SetOpenCount sets the number of jobs that this node runs.
func (m *JobMetrics) SetOpenCount(count int) { m.open.Set(float64(count)) }
