package e2e

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/twoway/twoway/e2e/checker"
	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	healthCheckInterval  = 100 * time.Millisecond
	memorySampleInterval = 200 * time.Millisecond
)

// startHealthChecks records each GET /healthz that takes longer than healthCheckInterval as a checker.Delay.
func (r *robustnessRun) startHealthChecks() (stop func()) {
	workers, ctx, stop := startWorkers()
	for _, node := range r.nodes {
		workers.Go(func() {
			for ctx.Err() == nil {
				g := node.Load()
				delay := checker.Delay{Node: g.url, Start: r.now()}
				timeutil.Sleep(ctx, healthCheckInterval) // it overshoots if the test process is not scheduled
				g.doRequest(ctx, http.MethodGet, "/healthz", "")
				delay.Start += healthCheckInterval
				delay.End = r.now()
				if delay.End-delay.Start > healthCheckInterval {
					appendEvent(r, &r.history.Delays, delay)
				}
			}
		})
	}
	return stop
}

var residentBytesPattern = regexp.MustCompile(`(?m)^process_resident_memory_bytes (\S+)$`)

// readResidentMiB returns 0 if the node does not return its metrics.
func (g *gateway) readResidentMiB() int {
	match := residentBytesPattern.FindStringSubmatch(g.get("/metrics").body)
	if match == nil {
		return 0
	}
	return int(must(strconv.ParseFloat(match[1], 64))) >> 20
}

// recordMemoryPeak samples the RSS of g until ctx is done.
func (r *robustnessRun) recordMemoryPeak(ctx context.Context, g *gateway, peak checker.MemoryPeak) {
	for ctx.Err() == nil {
		timeutil.Sleep(ctx, memorySampleInterval)
		peak.PeakMiB = max(peak.PeakMiB, g.readResidentMiB())
	}
	if peak.PeakMiB == 0 {
		r.t.Errorf("%s did not report its RSS during %q", g.url, peak.Flood)
	}
	appendEvent(r, &r.history.MemoryPeaks, peak)
}
