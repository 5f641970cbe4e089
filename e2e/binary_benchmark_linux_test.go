package e2e

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"
)

// BenchmarkPayloadForms echoes 64 KiB in each form of call, one call at a time.
func BenchmarkPayloadForms(b *testing.B) {
	payload := make([]byte, 64<<10)
	rand.Read(payload)
	for _, form := range []struct{ name, profile, query, body string }{
		{"raw", "raw", "?method=echo", string(payload)},
		{"base64", "raw", "", `{"method":"echo","paramsBase64":"` + encodeBase64(string(payload)) + `"}`},
		{"json", "native", "", `{"method":"echo","params":"` + strings.Repeat("x", len(payload)-2) + `"}`},
	} {
		b.Run(form.name, func(b *testing.B) {
			g := startGateway(b, "")
			g.startSimulator("--profile", form.profile)
			startCPU := g.cpuMicroseconds()
			for b.Loop() {
				g.post("/twoway/sim-1"+form.query, form.body).checkStatus(http.StatusOK)
			}
			b.ReportMetric((g.cpuMicroseconds()-startCPU)/float64(b.N), "gateway-µs/call")
		})
	}
}
