package e2e

import (
	"strings"
	"testing"
	"time"
)

// BenchmarkDeferredBacklog compares an idle gateway with 1 and with 1,000,000 deferred commands.
func BenchmarkDeferredBacklog(b *testing.B) {
	const idleTime = 10 * time.Second
	for b.Loop() {
		g := startGateway(b, "")
		ids := g.registerSite("asleep", 10_000)
		notBefore := formatNotBefore(time.Now().Add(24 * time.Hour))
		measure := func(phase string) {
			g.stop()
			startedAt := time.Now()
			g = g.restart()
			b.ReportMetric(time.Since(startedAt).Seconds(), "start-s-"+phase)
			cpuBefore := g.cpuMicroseconds()
			time.Sleep(idleTime)
			b.ReportMetric((g.cpuMicroseconds()-cpuBefore)/1000/idleTime.Seconds(), "idle-cpu-ms/s-"+phase)
			startedAt = time.Now()
			g.get("/status")
			b.ReportMetric(time.Since(startedAt).Seconds(), "status-s-"+phase)
			b.ReportMetric(g.readMemoryMiB("VmRSS"), "MiB-"+phase)
		}
		g.postPersistent(ids[0], "set", notBefore)
		measure("before")
		for range 100 {
			response := g.post("/batch", `{"labels":{"site":"asleep"},"method":"set","persistent":true`+notBefore+`}`)
			if !strings.Contains(response.body, `"succeeded":10000,`) {
				b.Fatalf("not every command was accepted: %.500s", response.body)
			}
		}
		b.ReportMetric(g.readMemoryMiB("VmRSS"), "MiB-filled")
		measure("after")
	}
}
