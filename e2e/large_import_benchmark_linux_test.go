package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"
)

// BenchmarkImport times an import, and the slowest of the calls and revocations that are made meanwhile.
func BenchmarkImport(b *testing.B) {
	startNode := func(b *testing.B) []*gateway { return []*gateway{startGateway(b, "")} }
	startTwoNodes := func(b *testing.B) []*gateway { return startCluster(b, 2, "").nodes }
	for _, c := range []struct {
		name        string
		deviceCount int
		buildFile   func(deviceCount int) string
		start       func(*testing.B) []*gateway
	}{
		{"csv", 100_000, buildImportCSV, startNode},
		{"csv", 300_000, buildImportCSV, startNode},
		{"csv", 1_000_000, buildImportCSV, startNode},
		{"json", 1_000_000, buildImportJSONLines, startNode},
		{"cluster", 250_000, buildImportCSV, startTwoNodes},
		{"cluster", 1_000_000, buildImportCSV, startTwoNodes},
	} {
		b.Run(fmt.Sprint(c.name, "-", c.deviceCount), func(b *testing.B) {
			for b.Loop() {
				measureImportUnderLoad(b, c.start(b), c.buildFile(c.deviceCount), c.deviceCount)
			}
		})
	}
}

func measureImportUnderLoad(b *testing.B, nodes []*gateway, file string, deviceCount int) {
	probe := newImportProbe(nodes[0], nodes[len(nodes)-1])
	maxGoroutineCount := 0
	startedAt := time.Now()
	imported := probe.writer.postAsync("/devices", file)
	for !imported.isDone() {
		probe.runRound("1s")
		probe.reader.isImportVisible(deviceCount)
		goroutineCount := must(strconv.Atoi(probe.reader.getMetric("go_goroutines")))
		maxGoroutineCount = max(maxGoroutineCount, goroutineCount)
		time.Sleep(200 * time.Millisecond) // sets the rate of the load
	}
	b.ReportMetric(time.Since(startedAt).Seconds(), "s/import")
	imported.wait().assertStatus(http.StatusOK, "created", strconv.Itoa(deviceCount))
	for name, latency := range probe.maxLatencies {
		b.ReportMetric(latency.Seconds()*1000, "ms/slowest-"+name)
	}
	b.ReportMetric(probe.writer.cpuMicroseconds()/1e6, "cpu-s")
	b.ReportMetric(probe.writer.readMemoryMiB("VmHWM"), "peak-MiB")
	b.ReportMetric(probe.reader.readMemoryMiB("VmHWM"), "reader-peak-MiB")
	b.ReportMetric(float64(maxGoroutineCount), "reader-goroutines")
}
