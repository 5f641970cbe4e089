package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// BenchmarkTracing reports the gateway's CPU time for an ordinary call, by how much of tracing it uses.
func BenchmarkTracing(b *testing.B) {
	const callCount, callerCount = 20_000, 64
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	defer sink.Close()
	endpoint := "OTEL_EXPORTER_OTLP_ENDPOINT=" + sink.URL
	for _, mode := range []struct {
		name         string
		env, headers []string
	}{
		{"off", nil, nil},
		{"propagated", nil, newCallerTrace().listHeaders()},
		{"unsampled", []string{endpoint, "OTEL_TRACES_SAMPLER=always_off"}, nil},
		{"exported", []string{endpoint}, nil},
	} {
		b.Run(mode.name, func(b *testing.B) {
			g := startGatewayWithEnv(b, mode.env)
			devices := g.connectReplyingSite("site", callerCount)
			startCPU := g.cpuMicroseconds()
			for b.Loop() {
				measureCallRate(callCount, callerCount, func(n int) {
					g.post("/twoway/"+devices[n%len(devices)], ordinaryCall, mode.headers...).checkStatus(http.StatusOK)
				})
			}
			b.ReportMetric((g.cpuMicroseconds()-startCPU)/float64(b.N*callCount), "gateway-µs/call")
			b.ReportMetric(float64(g.readResidentMiB()), "RSS-MiB")
		})
	}
}
