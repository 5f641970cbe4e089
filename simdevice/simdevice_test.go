package simdevice

import (
	"net"
	"testing"
)

func TestStartFailsIfBrokerDisconnectsBeforeSuback(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			packet := make([]byte, 1024)
			_, _ = socket.Read(packet)
			_, _ = socket.Write([]byte{0x20, 2, 0, 0}) // CONNACK
			_, _ = socket.Read(packet)
			_ = socket.Close()
		}
	}()
	for range 200 {
		device, err := Start(t.Context(), Config{Broker: "mqtt://" + listener.Addr().String(), ID: "lamp"})
		if err == nil {
			device.Close()
			t.Fatal("the device started without a subscription")
		}
	}
}
