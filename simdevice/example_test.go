package simdevice_test

import (
	"context"
	"fmt"
	"log/slog"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/simdevice"
)

// A simulated lamp works on any broker. This example starts a broker, and publishes the commands itself.
func Example() {
	broker, address := startBroker()
	defer func() { _ = broker.Close() }()

	lamp, err := simdevice.Start(context.Background(), simdevice.Config{
		Broker: "mqtt://" + address, ID: "lamp-1", Model: simdevice.NewLamp(),
	})
	if err != nil {
		panic(err)
	}
	defer lamp.Close()

	replies := make(chan string, 1)
	const replyFilter = "devices/lamp-1/rpc/response/+"
	_ = broker.Subscribe(replyFilter, 1, func(_ *mochi.Client, _ packets.Subscription, reply packets.Packet) {
		replies <- string(reply.Payload)
	})
	for id, command := range []string{
		`{"method":"set","params":{"brightness":40}}`,
		`{"method":"toggle"}`,
		`{"method":"set","params":{"brightness":140}}`,
		`{"method":"echo","params":[1,"two"]}`,
	} {
		_ = broker.Publish(fmt.Sprint("devices/lamp-1/rpc/request/", id), []byte(command), false, 0)
		fmt.Println(<-replies)
	}
	// Output:
	// {"on":false,"brightness":40}
	// {"on":true,"brightness":40}
	// {"error":"brightness must be from 0 to 100"}
	// [1,"two"]
}

func startBroker() (broker *mochi.Server, address string) {
	broker = mochi.New(&mochi.Options{InlineClient: true, Logger: slog.New(slog.DiscardHandler)})
	listener := listeners.NewTCP(listeners.Config{ID: "tcp", Address: "127.0.0.1:0"})
	for _, err := range []error{broker.AddHook(new(allowAll), nil), broker.AddListener(listener), broker.Serve()} {
		if err != nil {
			panic(err)
		}
	}
	return broker, listener.Address()
}

type allowAll struct{ mochi.HookBase }

func (*allowAll) Provides(event byte) bool {
	return event == mochi.OnConnectAuthenticate || event == mochi.OnACLCheck
}

func (*allowAll) OnConnectAuthenticate(*mochi.Client, packets.Packet) bool { return true }

func (*allowAll) OnACLCheck(*mochi.Client, string, bool) bool { return true }
