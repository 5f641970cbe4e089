package e2e

import (
	"fmt"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

// connectReplyingAzureSite registers count Azure devices, which reply to every method as the SDK of clientType does.
func (g *gateway) connectReplyingAzureSite(site, clientType string, count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprint(site, "-", i))
	}
	g.registerAzureDevices(ids...)
	for _, id := range ids {
		device := g.connectAzureDevice(id, clientType)
		go func() {
			for command := range device.messages {
				device.replyAsAzure(device.ack(command), "true")
			}
		}()
	}
	return ids
}

// BenchmarkAzureDeviceCall compares the gateway's CPU time for a call to an Azure device with that for a native device
// at the same QoS. The two loads alternate on one gateway.
func BenchmarkAzureDeviceCall(b *testing.B) {
	const calls, rounds = 10_000, 5
	for _, deviceCount := range []int{200, 2000} {
		for qos, clientType := range []string{pythonSDKClientType, nodeSDKClientType} {
			b.Run(fmt.Sprintf("devices=%d/qos=%d", deviceCount, qos), func(b *testing.B) {
				g := startGateway(b, "")
				nativeIDs := g.registerSite("native", deviceCount)
				for _, id := range nativeIDs {
					g.connectDevice(id, byte(qos)).serveCommands(func(*packets.Packet) string { return "true" })
				}
				azureIDs := g.connectReplyingAzureSite("azure", clientType, deviceCount)
				measureCPU := func(ids []string) float64 {
					startCPU := g.cpuMicroseconds()
					newCallLoad(g, ids).run(calls)
					return g.cpuMicroseconds() - startCPU
				}
				measureCPU(append(nativeIDs, azureIDs...)) // warms the caches
				var nativeCPU, azureCPU float64
				for b.Loop() {
					for range rounds {
						nativeCPU += measureCPU(nativeIDs)
						azureCPU += measureCPU(azureIDs)
					}
				}
				b.ReportMetric(nativeCPU/float64(b.N*rounds*calls), "native-µs/call")
				b.ReportMetric(azureCPU/float64(b.N*rounds*calls), "azure-µs/call")
				b.ReportMetric(azureCPU/nativeCPU, "ratio")
			})
		}
	}
}
