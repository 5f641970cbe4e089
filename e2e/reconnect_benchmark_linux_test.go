package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// BenchmarkReconnect measures how long 15,000 devices take to close their connections, connect and subscribe again.
// It uses no route of the history, so -gateway may name an older binary. cpu-µs/device also covers settleTime, in
// which the gateway writes what it has deferred.
func BenchmarkReconnect(b *testing.B) {
	const deviceCount, concurrency, settleTime = 15_000, 200, 20 * time.Second
	for _, cores := range []string{"1", "2"} {
		b.Run("cores="+cores, func(b *testing.B) {
			b.Setenv("GOMAXPROCS", cores)
			g := startGateway(b, "")
			ids := g.registerSite("site", deviceCount)
			sockets := make([]*net.TCPConn, deviceCount)
			reconnectAll := func() (seconds float64) {
				return deviceCount / measureCallRate(deviceCount, concurrency, func(n int) {
					resetSocket(sockets[n-1])
					var err error
					sockets[n-1], err = dialAndSubscribe(g.mqtt, ids[n-1])
					if err != nil {
						b.Error(err)
					}
				})
			}
			b.Cleanup(func() {
				for _, socket := range sockets {
					resetSocket(socket)
				}
			})
			firstSeconds := reconnectAll()
			time.Sleep(settleTime)
			var seconds, cpuMicroseconds float64
			for b.Loop() {
				cpuBefore := g.cpuMicroseconds()
				seconds += reconnectAll()
				time.Sleep(settleTime)
				cpuMicroseconds += g.cpuMicroseconds() - cpuBefore
			}
			g.waitForField("/status", "devicesOnline", fmt.Sprint(deviceCount))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(firstSeconds, "first-connect-s")
			b.ReportMetric(seconds/float64(b.N), "reconnect-s")
			b.ReportMetric(cpuMicroseconds/float64(b.N)/deviceCount, "cpu-µs/device")
			b.ReportMetric(g.readMemoryMiB("VmRSS"), "MiB")
		})
	}
}

// resetSocket closes socket, which may be nil, without leaving its port in TIME_WAIT.
func resetSocket(socket *net.TCPConn) {
	if socket != nil {
		_ = socket.SetLinger(0)
		_ = socket.Close()
	}
}

// dialAndSubscribe connects a native device. Unlike an mqttClient, the socket has no goroutine and no buffers.
func dialAndSubscribe(address, id string) (*net.TCPConn, error) {
	socket, err := net.DialTimeout("tcp", address, testTimeout)
	if err != nil {
		return nil, err
	}
	_ = socket.SetDeadline(time.Now().Add(testTimeout))
	connect := newPacket(packets.Connect)
	connect.ProtocolVersion = 4
	connect.Connect.ProtocolName = []byte("MQTT")
	connect.Connect.Clean = true
	withUsername(getToken(id))(connect)
	subscribe := newPacket(packets.Subscribe)
	subscribe.FixedHeader.Qos = 1
	subscribe.PacketID = 1
	subscribe.Filters = packets.Subscriptions{{Filter: "devices/" + id + "/rpc/request/+", Qos: 1}}
	err = exchangePacket(socket, connect.ConnectEncode, []byte{packets.Connack << 4, 2, 0, 0})
	if err == nil {
		err = exchangePacket(socket, subscribe.SubscribeEncode, []byte{packets.Suback << 4, 3, 0, 1, 1})
	}
	return socket.(*net.TCPConn), err
}

func exchangePacket(socket net.Conn, encode func(*bytes.Buffer) error, expected []byte) error {
	var request bytes.Buffer
	if err := encode(&request); err != nil {
		return err
	}
	if _, err := request.WriteTo(socket); err != nil {
		return err
	}
	actual := make([]byte, len(expected))
	if _, err := io.ReadFull(socket, actual); err != nil {
		return err
	}
	if !bytes.Equal(actual, expected) {
		return fmt.Errorf("the response is %x, expected %x", actual, expected)
	}
	return nil
}
