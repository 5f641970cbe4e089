package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/store"
)

// BenchmarkWebhookBacklog compares a gateway before and after a webhook that is down has a backlog of 1,000,000 events,
// and then delivers them to a loopback receiver.
func BenchmarkWebhookBacklog(b *testing.B) {
	const eventCount, eventsPerCommit = 1_000_000, 10_000
	for b.Loop() {
		var deliveredCount atomic.Int64
		url := startCountingServer(b, &deliveredCount)
		r := startReceiver(b)
		r.respondWith(http.StatusServiceUnavailable, "")
		g := startGateway(b, "")
		g.registerDevices("lamp")
		r.addWebhook(g, "billing", `"devices":["lamp"]`)
		g.cancelNewCommand("lamp", "set", `,"params":{"on":true}`)
		restart := func(phase string, backlog int) {
			start := time.Now()
			g = g.restart()
			b.ReportMetric(time.Since(start).Seconds(), "start-s-"+phase)
			start = time.Now()
			g.get("/webhooks/billing").assertStatus(http.StatusOK, "backlog", fmt.Sprint(backlog))
			b.ReportMetric(time.Since(start).Seconds()*1000, "get-ms-"+phase)
			time.Sleep(20 * time.Second) // the worker counts the backlog meanwhile
			b.ReportMetric(g.readMemoryMiB("VmHWM"), "MiB-"+phase)
		}
		g.stop()
		restart("before", 1)
		g.stop()

		database := must(store.Open(b.Context(), g.data))
		entries := slices.Repeat(must(database.ReadEvents(b.Context(), 0, 1, 1)).Entries, eventsPerCommit)
		for range eventCount / eventsPerCommit {
			if err := database.AppendEvents(entries); err != nil {
				b.Fatal(err)
			}
		}
		if err := database.Close(); err != nil {
			b.Fatal(err)
		}
		restart("after", eventCount+1)

		start := time.Now()
		g.patch("/webhooks/billing", fmt.Sprintf(`{"url":%q}`, url)).assertStatus(http.StatusOK)
		for count := int64(0); count < eventCount; count = deliveredCount.Load() {
			waitUntil(b, "delivery advances", func() bool { return deliveredCount.Load() >= min(count+10_000, eventCount) })
		}
		b.ReportMetric(eventCount/time.Since(start).Seconds(), "events/s")
		b.ReportMetric(g.readMemoryMiB("VmHWM"), "MiB-draining")
	}
}
