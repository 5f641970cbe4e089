package httpapi

import (
	"log/slog"
	"testing"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/admin"
	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/devices"
	"github.com/twoway/twoway/internal/eventlog"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/history"
	"github.com/twoway/twoway/internal/metrics"
	"github.com/twoway/twoway/internal/outbox"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/status"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newTestAPI returns an API without transports, with the devices a and b, both labelled site:x.
// A request without an API key has the admin key.
func newTestAPI(tb testing.TB) *API {
	ctx := tb.Context()
	profiles := profile.BuiltIn()
	database := must(store.Open(ctx, tb.TempDir()))
	tb.Cleanup(func() { _ = database.Close() })
	deviceRegistry := must(registry.OpenDevices(ctx, database, profiles, nil))
	keys := must(registry.OpenKeys(ctx, database, "the-admin-key-of-the-tests"))
	for id, profileName := range map[string]string{"a": "native", "b": "tasmota"} {
		change := registry.DeviceChange{ID: id, Profile: &profileName, Labels: map[string]*string{"site": new("x")}}
		if err := deviceRegistry.Create(ctx, change); err != nil {
			tb.Fatal(err)
		}
	}
	options := transport.Options{Devices: deviceRegistry, IDs: database, Reporter: transport.NopReporter{}}
	bridge := mqttbridge.New(options, profiles, 0)
	rpcService := rpc.New(rpc.Options{
		Directory: bridge, Links: bridge, Limits: rpc.DefaultLimits(),
		TwoWay: &limit.Semaphore{}, OneWay: &limit.Semaphore{},
	})
	tracker := record.NewTracker(record.DefaultSettings(), rpcService, database, "node")
	eventLog := eventlog.Open(eventlog.DefaultSettings(), database, slog.New(slog.DiscardHandler))
	tb.Cleanup(eventLog.Close)
	callService := &calls.Service{
		Ordinary:   calls.DefaultTimeouts(),
		Persistent: calls.Timeouts{Timeout: time.Hour, MaxTimeout: 24 * time.Hour},
		MaxDelay:   24 * time.Hour, MaxRetries: 5, RPC: rpcService, Directory: bridge, Tracker: tracker,
		Outbox:  outbox.New(outbox.Options{Devices: bridge, Tracker: tracker}),
		Events:  events.NewBroadcaster(events.DefaultSettings(), eventLog),
		Metrics: metrics.New("test"),
		Audit:   must(audit.Open(audit.Settings{}, slog.New(slog.DiscardHandler))),
	}
	deviceService := &devices.Service{
		Registry: deviceRegistry, Directory: bridge, Queued: status.NewQueuedCounter(database),
		History: history.New(history.Options{
			Settings: history.DefaultSettings(), Store: database, Transports: bridge.Multiplexer,
		}),
	}
	sizes := httpio.DefaultSizes()
	return &API{
		Dependencies: &httpio.Dependencies{Sizes: sizes, Memory: rpcService.Memory(), Keys: keys, Anonymous: keys.BuiltIn()},
		Calls:        callService,
		Devices:      deviceService,
		Admin:        &admin.Service{Keys: keys},
		Batches: &batch.Service{
			Calls: callService, Devices: deviceService, MaxCallBytes: sizes.Body, MaxCallCount: sizes.BatchCalls,
		},
	}
}
