package remote

import (
	"bytes"
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// serveBurst simulates a broker that sends messages just before each UNSUBACK.
func serveBurst(listener net.Listener, messages int) {
	conn, err := listener.Accept()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	for {
		packet, err := packets.ReadPacket(conn)
		if err != nil {
			return
		}
		var response bytes.Buffer
		switch request := packet.Content.(type) {
		case *packets.Connect:
			_, _ = (&packets.Connack{Properties: &packets.Properties{}}).WriteTo(&response)
		case *packets.Unsubscribe:
			for range messages {
				_, _ = (&packets.Publish{Topic: "presence", Properties: &packets.Properties{}}).WriteTo(&response)
			}
			_, _ = (&packets.Unsuback{PacketID: request.PacketID, Reasons: []byte{0},
				Properties: &packets.Properties{}}).WriteTo(&response)
		}
		_, _ = conn.Write(response.Bytes())
	}
}

func TestUnsubackDoesNotOvertakeEarlierMessages(t *testing.T) {
	const messages = 200
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer func() { _ = listener.Close() }()
	go serveBurst(listener, messages)

	var handled atomic.Int32
	options := &clientOptions{maxPacket: 1 << 20, onConnectionLost: func(error) {}, onMessage: func(*inboundMessage) {
		for range 100 { // a handler that is slower than the reader
			runtime.Gosched()
		}
		handled.Add(1)
	}}
	options.endpoint, err = (&Settings{URL: "mqtt://" + listener.Addr().String()}).loadEndpoint()
	check(err)
	options.socket, err = options.dial(t.Context(), time.Minute, options.maxPacket)
	check(err)
	c, _, err := connect5(t.Context(), options)
	check(err)
	defer c.close()

	check(c.unsubscribe(t.Context(), "any"))
	if actual := handled.Load(); actual != messages {
		t.Errorf("%d of %d messages had been handled", actual, messages)
	}
}
