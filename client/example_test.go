package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twoway/twoway/client"
)

func newDemoClient() *client.Client {
	gateway, err := client.New(demoURL, client.Options{})
	if err != nil {
		panic(err)
	}
	return gateway
}

func Example() {
	gateway, err := client.New(demoURL, client.Options{}) // any gateway but the demo needs Options.Key
	if err != nil {
		panic(err)
	}
	defer gateway.Close()

	reply, err := gateway.Call(context.Background(), "lamp-1", client.Command{
		Method: "set", Params: []byte(`{"on":true,"brightness":80}`),
	})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%s\n", reply.Body)
	// Output: {"on":true,"brightness":80}
}

// With an idempotency key, a repeat gets the first call's reply and sends nothing.
func ExampleClient_Call_safeRetry() {
	gateway := newDemoClient()
	defer gateway.Close()

	for range 2 {
		reply, err := gateway.Call(context.Background(), "lamp-1", client.Command{
			Method: "toggle", IdempotencyKey: "order-1042",
		})
		if err != nil {
			panic(err)
		}
		fmt.Println("replayed:", reply.Replayed)
	}
	// Output:
	// replayed: false
	// replayed: true
}

func ExampleMayHaveRun() {
	gateway := newDemoClient()
	defer gateway.Close()

	slow := client.Command{Method: "sleep", Params: []byte(`{"ms":5000}`), Timeout: time.Second}
	_, err := gateway.Call(context.Background(), "no-such-device", slow)
	fmt.Println("unknown:", errors.Is(err, client.UnknownDevice), "may have run:", client.MayHaveRun(err))
	_, err = gateway.Call(context.Background(), "meter-1", slow)
	fmt.Println("timeout:", errors.Is(err, client.Timeout), "may have run:", client.MayHaveRun(err))
	// Output:
	// unknown: true may have run: false
	// timeout: true may have run: true
}

func ExampleError() {
	gateway := newDemoClient()
	defer gateway.Close()

	_, err := gateway.Call(context.Background(), "lamp-1", client.Command{Method: "fly"})
	if clientErr, ok := errors.AsType[*client.Error](err); ok {
		fmt.Printf("%s, %s\n%s\n", clientErr.Code, clientErr.Delivery, clientErr.Body())
	}
	// Output:
	// device_error, acknowledged
	// {"error":"unknown method \"fly\"; this device has get, set, toggle, echo and sleep"}
}

// The gateway stores a persistent command until its device is reachable.
func ExampleClient_Submit() {
	ctx := context.Background()
	gateway := newDemoClient()
	defer gateway.Close()

	record, err := gateway.Submit(ctx, "lamp-1", client.Command{
		Method: "echo", Params: []byte(`"good morning"`), Persistent: true, Timeout: time.Hour,
	})
	if err != nil {
		panic(err)
	}
	record, err = gateway.Await(ctx, record.TransactionID)
	if err != nil {
		panic(err)
	}
	fmt.Printf("%s: %s\n", record.State, record.Body())
	// Output: succeeded: "good morning"
}

func ExampleClient_Batch() {
	gateway := newDemoClient()
	defer gateway.Close()

	input, err := client.EncodeBatch(client.BatchCall{Labels: map[string]string{"site": "berlin"}, Method: "get"})
	if err != nil {
		panic(err)
	}
	options := client.BatchOptions{MaxFailures: 2}
	summary, err := gateway.Batch(context.Background(), input, options, func(result *client.BatchResult) {
		fmt.Println(result.Device, result.Status)
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(summary.Succeeded, "of", summary.Total)
	// Unordered output:
	// lamp-1 200
	// meter-1 200
	// thermostat-1 200
	// valve-1 200
	// 4 of 4
}

func ExampleCommand_progress() {
	gateway := newDemoClient()
	defer gateway.Close()

	reply, err := gateway.Call(context.Background(), "valve-1", client.Command{
		Method: "open", Timeout: time.Minute,
		OnProgress: func(event *client.ProgressEvent) { fmt.Printf("progress %s\n", event.Progress) },
	})
	if err != nil {
		panic(err)
	}
	fmt.Printf("reply %s\n", reply.Body)
	// Output:
	// progress {"position":0}
	// progress {"position":20}
	// progress {"position":40}
	// progress {"position":60}
	// progress {"position":80}
	// reply {"position":100}
}

func ExampleClient_ImportDevices() {
	ctx := context.Background()
	gateway := newDemoClient()
	defer gateway.Close()

	file := strings.NewReader("id,label.site\npump-1,bremen\npump-2,bremen\n")
	saved, err := gateway.ImportDevices(ctx, file, client.CSV, false)
	if err != nil {
		panic(err)
	}
	fmt.Println(len(saved.Tokens), "tokens were generated")

	for device, err := range gateway.Devices(ctx, client.DeviceFilter{Labels: map[string]string{"site": "bremen"}}) {
		if err != nil {
			panic(err)
		}
		fmt.Println(device.ID, device.Problem)
	}
	// Output:
	// 2 tokens were generated
	// pump-1 never_connected
	// pump-2 never_connected
}

func ExampleClient_Watch() {
	ctx := context.Background()
	gateway := newDemoClient()
	defer gateway.Close()

	events, err := gateway.Watch(ctx, "thermostat-1")
	if err != nil {
		panic(err)
	}
	defer events.Close()
	if _, err := gateway.Call(ctx, "thermostat-1", client.Command{Method: "echo"}); err != nil {
		panic(err)
	}
	for {
		event, err := events.Next()
		if err != nil {
			panic(err)
		}
		if event.Call != nil {
			fmt.Println(event.Call.Method, event.Call.State)
			return
		}
	}
	// Output: echo succeeded
}
