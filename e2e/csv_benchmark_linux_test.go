package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"
)

// BenchmarkFleet times an import while another device is being called, and then times the list queries.
func BenchmarkFleet(b *testing.B) {
	for _, c := range []struct {
		name    string
		devices int
		start   func(*testing.B) *gateway
	}{
		{"node", 100_000, func(b *testing.B) *gateway { return startGateway(b, "") }},
		{"cluster", 100_000, func(b *testing.B) *gateway { return startCluster(b, 2, "").nodes[0] }},
		{"million", 1_000_000, func(b *testing.B) *gateway { return startGateway(b, "sizes: {import: 128MiB}") }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				g := c.start(b)
				measureImport(b, g, buildDeviceCSV(c.devices))
				measureListQueries(b, g, formatDeviceID(c.devices-1))
			}
		})
	}
}

func measureImport(b *testing.B, g *gateway, file string) {
	calledID := g.connectReplyingSite("called", 1)[0]
	var maxLatency time.Duration
	var caller sync.WaitGroup
	done := make(chan struct{})
	caller.Go(func() {
		ticker := time.NewTicker(2 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			start := time.Now()
			response := g.post("/twoway/"+calledID, ordinaryCall)
			if response.status != http.StatusOK {
				b.Errorf("a call returned %d %s (%v)", response.status, response.body, response.err)
				return
			}
			maxLatency = max(maxLatency, time.Since(start))
		}
	})
	start := time.Now()
	imported := g.doRequest(b.Context(), http.MethodPost, "/devices", file)
	b.ReportMetric(time.Since(start).Seconds(), "s/import")
	close(done)
	caller.Wait()
	imported.assertStatus(http.StatusOK)
	b.ReportMetric(maxLatency.Seconds()*1000, "ms/slowest-call")
	b.ReportMetric(g.readMemoryMiB("VmRSS"), "MiB")
}

// measureListQueries reports the median latency of each query. Most of the filters match few devices or none, and
// therefore scan every device.
func measureListQueries(b *testing.B, g *gateway, lastID string) {
	connectMQTT(b, g.mqtt, withUsername(getToken(lastID)))
	g.waitForField("/devices?problem=not_subscribed", "devices.#.id", fmt.Sprintf("[%q]", lastID))
	for _, query := range []string{
		"limit=100", "label=site:site-7", "label=site:nowhere", "q=pump", "q=nothing",
		"online=true", "online=false", "problem=not_subscribed", "problem=disconnected",
	} {
		var latencies []time.Duration
		for range 5 {
			start := time.Now()
			g.get("/devices?" + query).assertStatus(http.StatusOK)
			latencies = append(latencies, time.Since(start))
		}
		slices.Sort(latencies)
		b.ReportMetric(latencies[len(latencies)/2].Seconds()*1000, "ms/"+query)
	}
	start := time.Now()
	g.doRequest(b.Context(), http.MethodGet, "/devices?format=csv", "").assertStatus(http.StatusOK)
	b.ReportMetric(time.Since(start).Seconds(), "s/export")
}
