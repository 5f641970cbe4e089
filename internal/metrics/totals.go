package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

// Totals are the counts since the start that the console plots.
type Totals struct {
	Calls   uint64 `json:"calls"`
	Failed  uint64 `json:"failed"`
	Latency struct {
		Bounds []float64 `json:"bounds"` // seconds
		Counts []uint64  `json:"counts"` // for each bucket, not cumulative
	} `json:"latency"`
}

// Totals returns this node's totals. A persistent command counts when it ends, and not when it is stored.
func (m *Metrics) Totals() *Totals {
	totals := &Totals{}
	for labels, counter := range m.calls {
		isStored := labels.kind == record.KindPersistent && (labels.outcome == record.OK || labels.outcome == record.Replayed)
		if !isStored && labels.outcome != record.Skipped {
			totals.addOutcome(labels.outcome, counter)
		}
	}
	for outcome, counter := range m.persistentEnded {
		totals.addOutcome(outcome, counter)
	}
	totals.Latency.Bounds, totals.Latency.Counts = m.latency.readBuckets()
	return totals
}

func (t *Totals) addOutcome(outcome string, counter prometheus.Counter) {
	value := &dto.Metric{}
	_ = counter.Write(value) // a counter cannot fail
	count := uint64(value.GetCounter().GetValue())
	t.Calls += count
	if outcome != record.OK && outcome != record.Replayed && outcome != string(apierror.Cancelled) {
		t.Failed += count
	}
}

// Add adds another node's totals to t.
func (t *Totals) Add(other *Totals) {
	t.Calls += other.Calls
	t.Failed += other.Failed
	for i := range min(len(t.Latency.Counts), len(other.Latency.Counts)) {
		t.Latency.Counts[i] += other.Latency.Counts[i]
	}
}
