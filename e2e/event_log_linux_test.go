package e2e

import (
	"bufio"
	"bytes"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/store"
)

// BenchmarkEventBacklog compares one gateway before and after its event log has 1,000,000 entries, and replays them.
func BenchmarkEventBacklog(b *testing.B) {
	const entryCount, entriesPerCommit = 1_000_000, 10_000
	for b.Loop() {
		g := startGateway(b, "")
		g.registerDevices("lamp")
		g.cancelNewCommand("lamp", "set", `,"params":{"on":true}`)
		restart := func(phase string) {
			start := time.Now()
			g = g.restart()
			b.ReportMetric(time.Since(start).Seconds(), "start-s-"+phase)
			b.ReportMetric(g.readMemoryMiB("VmRSS"), "MiB-"+phase)
		}
		g.stop()
		restart("before")
		g.stop()

		database := must(store.Open(b.Context(), g.data))
		entries := slices.Repeat(must(database.ReadEvents(b.Context(), 0, 1, 1)).Entries, entriesPerCommit)
		for range entryCount / entriesPerCommit {
			if err := database.AppendEvents(entries); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(must(database.ReadEventBounds(b.Context())).Size)/entryCount, "B/entry")
		if err := database.Close(); err != nil {
			b.Fatal(err)
		}
		restart("after")

		start := time.Now()
		//nolint:bodyclose // closed with the context
		response := must(g.openRequest(b.Context(), http.MethodGet, "/events", "", "Last-Event-ID", "0"))
		lines := bufio.NewReader(response.Body)
		for count := 0; count < entryCount; {
			if bytes.HasPrefix(must(lines.ReadSlice('\n')), []byte("data: ")) {
				count++
			}
		}
		b.ReportMetric(entryCount/time.Since(start).Seconds(), "replayed/s")
		b.ReportMetric(g.readMemoryMiB("VmHWM"), "MiB-peak")
	}
}
