package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twoway/twoway/simdevice"
)

// BenchmarkIdleDeviceMemory measures the gateway's resident memory for each idle device, by URL scheme.
func BenchmarkIdleDeviceMemory(b *testing.B) {
	for _, scheme := range []string{"mqtt", "mqtts", "ws", "wss"} {
		for _, count := range []int{1500, 15_000} {
			b.Run(fmt.Sprint(scheme, "/", count), func(b *testing.B) {
				for b.Loop() {
					g, deviceConfig := startGatewayForScheme(b, scheme)
					ids := g.registerSite("site", count)
					before := g.readMemoryMiB("VmRSS")
					connectSimulatedDevices(b, deviceConfig, ids)
					b.ReportMetric((g.readMemoryMiB("VmRSS")-before)*1024/float64(count), "KiB/device")
				}
			})
		}
	}
}

// startGatewayForScheme returns a gateway, and the config of a device that connects to it with scheme.
func startGatewayForScheme(b *testing.B, scheme string) (*gateway, simdevice.Config) {
	g := &secureGateway{}
	deviceConfig := simdevice.Config{QoS: 1}
	var address string
	if scheme == "mqtts" || scheme == "wss" {
		g = startSecureGateway(b, "", "")
		address = g.mqtts
		deviceConfig.TLS = g.ca.newClientConfig(nil)
	} else {
		g.gateway = startGateway(b, "")
		address = g.mqtt
	}
	deviceConfig.Broker = scheme + "://" + address
	if strings.HasPrefix(scheme, "ws") {
		deviceConfig.Broker = "ws" + strings.TrimPrefix(g.url, "http") + "/mqtt"
	}
	return g.gateway, deviceConfig
}

func connectSimulatedDevices(b *testing.B, deviceConfig simdevice.Config, ids []string) {
	for _, id := range ids {
		deviceConfig.ID = id
		deviceConfig.Token = getToken(id)
		b.Cleanup(must(simdevice.Start(b.Context(), deviceConfig)).Close)
	}
}
