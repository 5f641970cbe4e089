package e2e

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

// A proxyHandler relays one client connection to the broker. Both sockets are closed when it returns.
type proxyHandler func(client, broker net.Conn)

// startProxiedFixture runs a gateway that reaches m through handler. Devices connect to m directly.
func startProxiedFixture(t *testing.T, m *mosquitto, config string, handler proxyHandler) *brokerFixture {
	address := startProxy(t, m.address, handler)
	g := launchGateway(t, config, "--broker", "mqtt://"+address).waitUntilReady()
	g.mqtt = m.address
	return &brokerFixture{g, m}
}

func startProxy(t *testing.T, brokerAddress string, handler proxyHandler) (address string) {
	return startTCPServer(t, func(client net.Conn) {
		broker, err := net.Dial("tcp", brokerAddress)
		if err != nil {
			return
		}
		defer func() { _ = broker.Close() }()
		handler(client, broker)
	})
}

func relayBytes(client, broker net.Conn) {
	go func() {
		_, _ = io.Copy(broker, client)
		_ = broker.Close()
	}()
	_, _ = io.Copy(client, broker)
}

// relayPackets copies the MQTT 3.1.1 packets that pass filter, until either socket fails. It then closes both.
func relayPackets(destination, source net.Conn, filter func(packets.ControlPacket) bool) {
	for {
		packet, err := packets.ReadPacket(source)
		if err != nil || (filter(packet) && packet.Write(destination) != nil) {
			_ = source.Close()
			_ = destination.Close()
			return
		}
	}
}

// A withholdingProxy sends retained messages only to subscriptions without wildcards, as RabbitMQ and AWS IoT Core do.
type withholdingProxy struct {
	closesOnExactFilter bool // as a broker may for a subscription that its ACL denies

	mu              sync.Mutex
	exactFilters    map[string]bool
	maxExactFilters int
}

func (p *withholdingProxy) relay(client, broker net.Conn) {
	p.mu.Lock()
	p.exactFilters = map[string]bool{}
	p.mu.Unlock()
	go relayPackets(broker, client, func(packet packets.ControlPacket) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		switch packet := packet.(type) {
		case *packets.SubscribePacket:
			if strings.ContainsAny(packet.Topics[0], "+#") {
				break
			}
			if p.closesOnExactFilter {
				_ = client.Close()
			}
			p.exactFilters[packet.Topics[0]] = true
			p.maxExactFilters = max(p.maxExactFilters, len(p.exactFilters))
		case *packets.UnsubscribePacket:
			delete(p.exactFilters, packet.Topics[0])
		}
		return true
	})
	relayPackets(client, broker, func(packet packets.ControlPacket) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		message, isPublish := packet.(*packets.PublishPacket)
		return !isPublish || !message.Retain || p.exactFilters[message.TopicName]
	})
}

func (p *withholdingProxy) countExactFilters() (current, maximum int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.exactFilters), p.maxExactFilters
}
