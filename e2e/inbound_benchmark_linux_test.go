package e2e

import (
	"net/http"
	"strconv"
	"testing"
)

// BenchmarkInboundCalls measures the gateway's CPU time for a device's call to a handler. BenchmarkOrdinaryCallCPU has
// the same devices and concurrency.
func BenchmarkInboundCalls(b *testing.B) {
	for name, qos := range map[string]byte{"qos0": 0, "qos1": 1} {
		b.Run(name, func(b *testing.B) {
			g := startGateway(b, "")
			g.addHandlerBackend()
			idleDevices := make(chan *invoker, baseDeviceCount)
			for _, id := range g.registerSite("site", baseDeviceCount) {
				idleDevices <- g.connectInvoker(id)
			}
			g.reportCPUPerCall(b, func(n int) {
				device := <-idleDevices
				invocation := device.newInvocation(strconv.Itoa(n), "checkPin", `{"on":true}`)
				if qos == 0 {
					device.publishQoS0(invocation)
				} else {
					device.publish(invocation)
				}
				if result := (<-device.messages).Payload; string(result) != `{"on":true}` {
					b.Errorf("the result is %s", result)
				}
				idleDevices <- device
			})
		})
	}
}

func BenchmarkOrdinaryCallCPU(b *testing.B) {
	g := startGateway(b, "")
	ids := g.connectReplyingSite("site", baseDeviceCount)
	g.reportCPUPerCall(b, func(n int) { g.post("/twoway/"+ids[n%len(ids)], ordinaryCall).checkStatus(http.StatusOK) })
}

func (g *gateway) reportCPUPerCall(b *testing.B, call func(n int)) {
	const callCount, callerCount = 30_000, 25
	measureCallRate(callCount/5, callerCount, call)
	for b.Loop() {
		before := g.cpuMicroseconds()
		b.ReportMetric(measureCallRate(callCount, callerCount, call), "calls/s")
		b.ReportMetric((g.cpuMicroseconds()-before)/callCount, "cpu-µs/call")
	}
}
