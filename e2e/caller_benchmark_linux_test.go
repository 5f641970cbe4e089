package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/twoway/twoway/client"
)

// A callerKind returns the function that makes call number n to one of deviceCount new devices.
type callerKind func(b *testing.B, deviceCount int) (g *gateway, call func(n int))

const echoCall = `{"method":"echo","params":{"on":true}}`

// newPostCaller posts to route with the client that configure has set, and then calls after.
func newPostCaller(scheme, route string, configure func(*http.Transport), after func(*gateway)) callerKind {
	return func(b *testing.B, deviceCount int) (*gateway, func(int)) {
		g, deviceConfig := startGatewayForScheme(b, scheme)
		ids := g.registerSite("site", deviceCount)
		connectSimulatedDevices(b, deviceConfig, ids)
		transport := g.client.Transport.(*http.Transport).Clone()
		transport.MaxIdleConnsPerHost = 10_000
		configure(transport)
		b.Cleanup(transport.CloseIdleConnections)
		caller := *g
		caller.client = &http.Client{Transport: transport}
		return g, func(n int) {
			caller.post(route+ids[n%len(ids)], echoCall).checkStatus(http.StatusOK)
			after(&caller)
		}
	}
}

func newGoClientCaller(b *testing.B, deviceCount int) (*gateway, func(int)) {
	g := startGateway(b, "")
	ids := newSimulatedLoad(g, deviceCount, "native").devices
	goClient := must(client.New(g.url, client.Options{Key: adminKey}))
	return g, func(n int) {
		must(goClient.Call(b.Context(), ids[n%len(ids)], client.Command{Method: "echo", Params: []byte(`{"on":true}`)}))
	}
}

// BenchmarkCallers measures the gateway's CPU time for each call, by how the caller uses HTTP.
func BenchmarkCallers(b *testing.B) {
	keepDefaults := func(*http.Transport) {}
	disableKeepAlives := func(transport *http.Transport) { transport.DisableKeepAlives = true }
	useHTTP1 := func(transport *http.Transport) {
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetHTTP1(true)
		transport.TLSClientConfig.NextProtos = nil
	}
	doNothing := func(*gateway) {}
	getLimits := func(g *gateway) { g.get("/limits").checkStatus(http.StatusOK) }
	for _, kind := range []struct {
		name  string
		setUp callerKind
	}{
		{"mixed-routes", newPostCaller("mqtt", "/twoway/", keepDefaults, getLimits)},
		{"new-connection", newPostCaller("mqtt", "/twoway/", disableKeepAlives, doNothing)},
		{"https", newPostCaller("mqtts", "/twoway/", useHTTP1, doNothing)},
		{"http2", newPostCaller("mqtts", "/twoway/", keepDefaults, doNothing)},
		{"thingsboard-route", newPostCaller("mqtt", "/api/rpc/twoway/", keepDefaults, doNothing)},
		{"go-client", newGoClientCaller},
	} {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/x%d", kind.name, scale), func(b *testing.B) {
				const callCount = 10_000
				callerCount := 25 * scale
				g, call := kind.setUp(b, baseDeviceCount*scale)
				measureCallRate(callCount/5, callerCount, call)
				for b.Loop() {
					before := g.cpuMicroseconds()
					b.ReportMetric(measureCallRate(callCount, callerCount, call), "calls/s")
					b.ReportMetric((g.cpuMicroseconds()-before)/callCount, "cpu-µs/call")
				}
			})
		}
	}
}
