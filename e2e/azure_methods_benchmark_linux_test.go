package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// BenchmarkDirectMethodCalls compares the gateway's CPU time for calls to native devices through /twins, with a SAS
// token, and through /twoway. The two alternate in short rounds on one gateway, so that a change in the machine's load
// affects both.
func BenchmarkDirectMethodCalls(b *testing.B) {
	const (
		roundCount, callsPerRound = 20, 5000
		// The body of the Node.js SDK for ordinaryCall.
		body = `{"methodName":"set","payload":{"on":true},"responseTimeoutInSeconds":30,"connectTimeoutInSeconds":0}`
	)
	for _, deviceCount := range []int{baseDeviceCount, 10 * baseDeviceCount} {
		b.Run(fmt.Sprint(deviceCount), func(b *testing.B) {
			g := startGateway(b, "")
			load := newSimulatedLoad(g, deviceCount, "native")
			key := g.post("/keys", `{"name":"service","role":"caller","sas":true}`).assertStatus(http.StatusCreated)
			caller := g.withAPIKey(key.getField("key"))
			measure := func(call func(id string) *apiResponse) float64 {
				before := g.cpuMicroseconds()
				measureCallRate(callsPerRound, load.callers, func(n int) {
					call(load.devices[n%deviceCount]).checkStatus(http.StatusOK)
				})
				return (g.cpuMicroseconds() - before) / (roundCount * callsPerRound)
			}
			measureBoth := func() (twowayCost, twinsCost float64) {
				token := signPolicyToken(key.getField("connectionString")) // the SDK's token changes every second
				twowayCost = measure(func(id string) *apiResponse { return caller.post("/twoway/"+id, ordinaryCall) })
				twinsCost = measure(func(id string) *apiResponse {
					return caller.post(getMethodsPath(id), body, "Authorization", token)
				})
				return twowayCost, twinsCost
			}
			measureBoth()
			for b.Loop() {
				var twowayTotal, twinsTotal float64
				for range roundCount {
					twowayCost, twinsCost := measureBoth()
					twowayTotal += twowayCost
					twinsTotal += twinsCost
				}
				b.ReportMetric(twowayTotal, "cpu-µs/twoway-call")
				b.ReportMetric(twinsTotal, "cpu-µs/twins-call")
				b.ReportMetric(twinsTotal/twowayTotal, "twins/twoway")
			}
		})
	}
}

// BenchmarkHubExportImport reports the gateway's CPU time for each device, which should not grow with the file.
func BenchmarkHubExportImport(b *testing.B) {
	for _, deviceCount := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(deviceCount), func(b *testing.B) {
			var export strings.Builder
			for i := range deviceCount {
				tags := fmt.Sprintf(`{"site":"site-%d","at":{"floor":%d}}`, i%100, i%7)
				export.WriteString(formatExportLine(fmt.Sprint("pump-", i), "enabled", tags))
			}
			for b.Loop() {
				g := startGateway(b, "")
				before := g.cpuMicroseconds()
				start := time.Now()
				g.post("/devices", export.String()).assertStatus(http.StatusOK, "created", fmt.Sprint(deviceCount))
				b.ReportMetric(time.Since(start).Seconds(), "s/import")
				b.ReportMetric((g.cpuMicroseconds()-before)/float64(deviceCount), "cpu-µs/device")
			}
		})
	}
}
