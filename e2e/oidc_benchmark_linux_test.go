package e2e

import "testing"

// BenchmarkTokenCalls compares the gateway's CPU time for calls with a JWT and with an API key. The two alternate in
// short rounds on one gateway, so that a change in the machine's load affects both.
func BenchmarkTokenCalls(b *testing.B) {
	const roundCount, callsPerRound = 20, 10_000
	p := newIdentityProvider(b).start()
	g := p.startGateway("")
	keyLoad := newSimulatedLoad(g, baseDeviceCount, "native")
	tokenLoad := newCallLoad(g.withUser(p, "owner"), keyLoad.devices)
	measure := func(load *callLoad) float64 {
		before := g.cpuMicroseconds()
		load.run(callsPerRound)
		return (g.cpuMicroseconds() - before) / (roundCount * callsPerRound)
	}
	measure(keyLoad)
	measure(tokenLoad)
	for b.Loop() {
		var keyCost, tokenCost float64
		for range roundCount {
			keyCost += measure(keyLoad)
			tokenCost += measure(tokenLoad)
		}
		b.ReportMetric(keyCost, "cpu-µs/key-call")
		b.ReportMetric(tokenCost, "cpu-µs/jwt-call")
		b.ReportMetric(tokenCost/keyCost, "jwt/key")
	}
}
