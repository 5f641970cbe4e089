package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// The callers and devices of these benchmarks share the gateway's cores, so the results are meaningful only relative
// to each other.

func (g *gateway) connectReplyingSite(site string, count int) []string {
	ids := g.registerSite(site, count)
	for _, id := range ids {
		g.connectDevice(id, 1).serveCommands(func(*packets.Packet) string { return "true" })
	}
	return ids
}

// measureCallRate distributes callCount calls among callerCount goroutines, and returns the calls completed per second.
func measureCallRate(callCount, callerCount int, call func(n int)) float64 {
	var startedCount atomic.Int64
	var group sync.WaitGroup
	start := time.Now()
	for range callerCount {
		group.Go(func() {
			for {
				n := int(startedCount.Add(1))
				if n > callCount {
					return
				}
				call(n)
			}
		})
	}
	group.Wait()
	return float64(callCount) / time.Since(start).Seconds()
}

// checkStatus checks the status. Unlike assertStatus, it is safe to call from any goroutine.
func (r *apiResponse) checkStatus(status int) {
	if r.status != status && !r.t.Failed() {
		r.t.Errorf("response is %d %.500s (%v), expected status %d", r.status, r.body, r.err, status)
	}
}

// A callLoad repeats one call to its devices in round-robin order.
type callLoad struct {
	*gateway
	devices []string
	callers int
	route   string
	body    string
	status  int
	keyed   bool
}

func newCallLoad(g *gateway, devices []string) *callLoad {
	return &callLoad{gateway: g, devices: devices, callers: 256, route: "/twoway/", body: ordinaryCall,
		status: http.StatusOK}
}

func (l *callLoad) run(calls int) float64 {
	keyPrefix := rand.Text()
	return measureCallRate(calls, l.callers, func(n int) {
		var headers []string
		if l.keyed {
			headers = []string{idempotencyKeyHeader, fmt.Sprint(keyPrefix, "-", n)}
		}
		l.post(l.route+l.devices[n%len(l.devices)], l.body, headers...).checkStatus(l.status)
	})
}

const (
	ordinaryCall   = `{"method":"set","params":{"on":true}}`
	persistentCall = `{"method":"set","params":{"on":true},"persistent":true}`
)

func BenchmarkKindsOfCall(b *testing.B) {
	const calls = 50_000
	g := startGateway(b, "")
	online := g.connectReplyingSite("online", 1000)
	offline := g.registerSite("asleep", 1000)
	ordinary, keyed, persistent := newCallLoad(g, online), newCallLoad(g, online), newCallLoad(g, offline)
	keyed.keyed = true
	persistent.body = persistentCall
	persistent.status = http.StatusAccepted
	for b.Loop() {
		b.ReportMetric(ordinary.run(calls), "ordinary/s")
		b.ReportMetric(persistent.run(calls), "accepted/s")
		b.ReportMetric(keyed.run(calls), "keyed/s")
		start := time.Now()
		for _, id := range offline {
			g.connectDevice(id, 1).serveCommands(func(*packets.Packet) string { return "true" })
		}
		g.waitForField("/calls?state=queued&limit=1", "calls.#", "0")
		b.ReportMetric(calls/time.Since(start).Seconds(), "delivered/s")
	}
}

func BenchmarkOneLabelCall(b *testing.B) {
	for _, devices := range []int{1500, 15_000} {
		b.Run(fmt.Sprint(devices), func(b *testing.B) {
			g := startGateway(b, "")
			g.connectReplyingSite("berlin", devices)
			for b.Loop() {
				response := g.post("/batch", `{"labels":{"site":"berlin"},"method":"get"}`)
				if !strings.Contains(response.body, fmt.Sprintf(`"succeeded":%d,`, devices)) {
					b.Fatalf("not every call succeeded: %.500s", response.body)
				}
			}
		})
	}
}

// BenchmarkBacklog compares one gateway before and after it stores 1,000,000 commands for 10,000 offline devices.
func BenchmarkBacklog(b *testing.B) {
	for b.Loop() {
		g := startGateway(b, "")
		g.registerSite("asleep", 10_000)
		measure := func(phase string) {
			g.stop()
			start := time.Now()
			g = g.restart()
			b.ReportMetric(time.Since(start).Seconds(), "start-s-"+phase)
			b.ReportMetric(newCallLoad(g, g.connectReplyingSite(phase, 1000)).run(100_000), "calls/s-"+phase)
			b.ReportMetric(g.readMemoryMiB("VmRSS"), "MiB-"+phase)
		}
		measure("before")
		for range 100 {
			response := g.post("/batch", `{"labels":{"site":"asleep"},"method":"set","params":{"on":true},"persistent":true}`)
			if !strings.Contains(response.body, `"succeeded":10000,`) {
				b.Fatalf("not every command was accepted: %.500s", response.body)
			}
		}
		b.ReportMetric(g.readMemoryMiB("VmRSS"), "MiB-filled")
		measure("after")
	}
}
