package broker

import (
	"bufio"
	"net"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestConnectionIsNotResetWhileClientSendsAfterDisconnect(t *testing.T) {
	f := newFixture(t)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	go f.Serve(listener)
	socket := must(net.Dial("tcp", listener.Addr().String()))
	defer func() { _ = socket.Close() }()
	_ = socket.SetDeadline(time.Now().Add(testTimeout))
	client := &testClient{socket, mqtt5, bufio.NewReader(socket)}
	connect := newConnectPacket(mqtt5, "app", testKey, "")
	client.exchangePackets(t, packets.Connack, connect)
	client.exchangePackets(t, packets.Disconnect, connect) // a second CONNECT is a protocol violation
	if p := client.readPacket(); p != nil {
		t.Fatalf("received %+v after the DISCONNECT, expected the end of the stream", p)
	}
	const overSocketBufferBytes = 8 << 20
	if _, err := socket.Write(make([]byte, overSocketBufferBytes)); err != nil {
		t.Errorf("the write after the DISCONNECT failed, expected the broker to discard it: %v", err)
	}
}
