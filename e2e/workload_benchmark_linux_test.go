package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/twoway/twoway/simdevice"
)

// newSimulatedLoad returns a load on count devices of `gateway sim`.
func newSimulatedLoad(g *gateway, count int, profile string) *callLoad {
	g.startSimulator("--count", fmt.Sprint(count), "--profile", profile)
	devices := make([]string, count)
	for i := range devices {
		devices[i] = fmt.Sprint("sim-", i+1)
	}
	return newCallLoad(g, devices)
}

const baseDeviceCount = 200

// A workload creates a load whose size is multiplied by scale.
type workload struct {
	name  string
	setUp func(b *testing.B, scale int) *callLoad
}

func buildWorkloads() []workload {
	newNativeLoad := func(b *testing.B, devices int, configure func(*callLoad)) *callLoad {
		l := newSimulatedLoad(startGateway(b, ""), devices, "native")
		configure(l)
		return l
	}
	all := []workload{
		{"one-way", func(b *testing.B, scale int) *callLoad {
			return newNativeLoad(b, baseDeviceCount*scale, func(l *callLoad) {
				l.route = "/oneway/"
				l.status = http.StatusAccepted
			})
		}},
		{"keyed", func(b *testing.B, scale int) *callLoad {
			return newNativeLoad(b, baseDeviceCount*scale, func(l *callLoad) { l.keyed = true })
		}},
		{"persistent", func(b *testing.B, scale int) *callLoad {
			return newNativeLoad(b, baseDeviceCount*scale, func(l *callLoad) {
				l.body = persistentCall
				l.status = http.StatusAccepted
			})
		}},
		{"hot-device", func(b *testing.B, scale int) *callLoad {
			return newNativeLoad(b, 1, func(l *callLoad) { l.callers = 6 * scale })
		}},
		{"nested-params", func(b *testing.B, scale int) *callLoad {
			rows := strings.Repeat(`{"at":1767225600123,"on":[true,false],"name":"Küche \"2\""},`, 50*scale)
			return newNativeLoad(b, baseDeviceCount,
				func(l *callLoad) { l.body = `{"method":"echo","params":[` + rows + `null]}` })
		}},
	}
	for _, profile := range simdevice.Profiles() {
		all = append(all, workload{profile, func(b *testing.B, scale int) *callLoad {
			return newSimulatedLoad(startGateway(b, ""), baseDeviceCount*scale, profile)
		}})
	}
	for _, version := range []string{"3.1.1", "5"} {
		all = append(all, workload{"mosquitto-" + version, func(b *testing.B, scale int) *callLoad {
			f := startExternalFixture(b, startMosquitto(b, ""), formatBrokerVersion(version))
			return newSimulatedLoad(f.gateway, baseDeviceCount*scale, "native")
		}})
	}
	for _, scheme := range []string{"mqtts", "ws"} { // with mqtts, callers use HTTP/2 over TLS
		all = append(all, workload{scheme, func(b *testing.B, scale int) *callLoad {
			g, deviceConfig := startGatewayForScheme(b, scheme)
			ids := g.registerSite("site", baseDeviceCount*scale)
			connectSimulatedDevices(b, deviceConfig, ids)
			l := newCallLoad(g, ids)
			l.body = `{"method":"echo","params":{"on":true}}`
			return l
		}})
	}
	return all
}

func runAtEachScaleAndCoreCount(b *testing.B, name string, measure func(b *testing.B, scale int)) {
	for _, cores := range []string{"1", "2"} {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/cores=%s/x%d", name, cores, scale), func(b *testing.B) {
				b.Setenv("GOMAXPROCS", cores)
				measure(b, scale)
			})
		}
	}
}

// BenchmarkWorkloads measures throughput, and the CPU time of the gateway process for each call.
func BenchmarkWorkloads(b *testing.B) {
	const calls = 10_000
	for _, w := range buildWorkloads() {
		runAtEachScaleAndCoreCount(b, w.name, func(b *testing.B, scale int) {
			l := w.setUp(b, scale)
			l.run(calls / 5)
			waitForEmptyQueue := func() { l.waitForField("/calls?state=queued&limit=1", "calls.#", "0") }
			waitForEmptyQueue()
			for b.Loop() {
				before := l.cpuMicroseconds()
				b.ReportMetric(l.run(calls), "calls/s")
				waitForEmptyQueue()
				b.ReportMetric((l.cpuMicroseconds()-before)/calls, "cpu-µs/call")
			}
		})
	}
}

// BenchmarkFanOut sends one device's telemetry to many applications.
func BenchmarkFanOut(b *testing.B) {
	const deliveries = 500_000
	runAtEachScaleAndCoreCount(b, "telemetry", func(b *testing.B, scale int) {
		g := startGateway(b, "")
		subscribers := make([]*mqttClient, 10*scale)
		device := g.addDevice("meter", 1)
		for i := range subscribers {
			subscribers[i] = g.connectApplication("devices/+/telemetry")
		}
		for b.Loop() {
			before := g.cpuMicroseconds()
			var receivers sync.WaitGroup
			for _, subscriber := range subscribers {
				receivers.Go(func() {
					for range deliveries / len(subscribers) {
						_, open := <-subscriber.messages
						if !open {
							b.Error("a subscriber was disconnected")
							return
						}
					}
				})
			}
			for range deliveries / len(subscribers) {
				device.publishQoS0(newMessage("devices/meter/telemetry", `{"watts":1200}`))
			}
			receivers.Wait()
			b.ReportMetric((g.cpuMicroseconds()-before)/deliveries, "cpu-µs/delivery")
		}
	})
}
