package remote

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/internal/transport/transporttest"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

// A countingHandler has a call waiting for every reply.
type countingHandler struct {
	rpc.TransportHandler
	replies int
}

func (c *countingHandler) HandleReply(string, string, rpc.Reply) bool {
	c.replies++
	return true
}

// BenchmarkMatchingAReply measures the path from a broker's message to the call that awaits it.
func BenchmarkMatchingAReply(b *testing.B) {
	for _, size := range []struct{ profiles, devices int }{{1, 1}, {100, 1}, {1, 10_000}, {100, 10_000}} {
		b.Run(fmt.Sprintf("profiles=%d/devices=%d", size.profiles, size.devices), func(b *testing.B) {
			handler := &countingHandler{}
			r := newRoutedTransport(b, size.profiles, handler)
			last := size.profiles - 1 // whose route is tried last
			replies := make([]*inboundMessage, size.devices)
			for i := range replies {
				replies[i] = &inboundMessage{
					Topic:   fmt.Sprintf("kind%d/kind%[1]d-%d/out", last, i),
					Payload: []byte(`{"id":7,"result":{"on":true}}`),
				}
				r.handleMessage(replies[i])
			}
			handler.replies = 0
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				r.handleMessage(replies[i%len(replies)])
			}
			if handler.replies != b.N {
				b.Fatalf("%d of %d replies were matched", handler.replies, b.N)
			}
		})
	}
}

// newRoutedTransport has a route for each of its profiles, and never connects.
func newRoutedTransport(b *testing.B, profiles int, handler rpc.TransportHandler) *Transport {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	profileSet := profile.BuiltIn()
	options := transport.Options{Reporter: transport.NopReporter{}, Events: nopEventSink{}}
	for i := range profiles {
		name := fmt.Sprint("kind", i)
		var spec profile.Spec
		spec.Request.Topic, spec.Request.Body = name+"/{device}/in", `{"id":{id}}`
		spec.Reply.Topic, spec.Reply.ID, spec.Reply.Result = []string{name + "/{device}/out"}, "id", "result"
		check(profileSet.Add(name, &spec))
		options.Routes = append(options.Routes, transport.Route{Match: name + "-*", Profile: name})
	}
	stored, err := store.Open(b.Context(), b.TempDir())
	check(err)
	b.Cleanup(func() { check(stored.Close()) })
	options.Devices, err = registry.OpenDevices(b.Context(), stored, profileSet, nil)
	check(err)
	bridge := mqttbridge.New(options, profileSet, 1<<20)
	r, err := New(b.Context(), Settings{URL: "mqtt://127.0.0.1:0"}, bridge, slog.New(slog.DiscardHandler))
	check(err)
	bridge.Connect(handler, transporttest.NopTracker{}, r)
	return r
}
