package broker

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/base/preauth"
	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/internal/transport/transporttest"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testKey = "the-admin-key-of-the-tests"
	// testTimeout bounds the wait for an expected event. It measures nothing.
	testTimeout = 30 * time.Second
)

// testDeviceIDs are registered in every fixture. Each id is also its device's token.
var testDeviceIDs = []string{"lamp", "fan", "pump"}

// NewTestTopicHandler returns ThingsBoard's handler. Package broker_test sets it, since broker cannot import it.
var NewTestTopicHandler func(Options) TopicHandler

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func waitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(testTimeout)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
		time.Sleep(100 * time.Microsecond)
	}
}

// A fixture is a broker with its dependencies. Its cleanup asserts that the broker has leaked nothing.
type fixture struct {
	*Broker
	calls *rpc.Service
	store *instrumentedStore
}

type fixtureOptions struct {
	settings        Settings // DefaultSettings if zero
	peers           Peers
	reportPresence  func(deviceID string)   // set for a cluster node
	uncachedDevices []registry.DeviceChange // stored before the registry is opened
}

// An instrumentedStore counts device queries, and can block the storage that a packet needs.
type instrumentedStore struct {
	*store.Store
	deviceQueryCount  atomic.Int32
	failsBrokerWrites atomic.Bool
	gate              sync.RWMutex
}

// block blocks ReserveSubDevice and ListConnectedSubDevices until unblock is called or the test ends.
func (s *instrumentedStore) block(t testing.TB) (unblock func()) {
	s.gate.Lock()
	unblock = sync.OnceFunc(s.gate.Unlock)
	t.Cleanup(unblock)
	return unblock
}

func (s *instrumentedStore) Device(ctx context.Context, id string) (*registry.Device, error) {
	s.deviceQueryCount.Add(1)
	return s.Store.Device(ctx, id)
}

func (s *instrumentedStore) ReserveSubDevice(ctx context.Context, gatewayID, id string, maxCount int) (bool, error) {
	s.gate.RLock()
	defer s.gate.RUnlock()
	return s.Store.ReserveSubDevice(ctx, gatewayID, id, maxCount)
}

func (s *instrumentedStore) ListConnectedSubDevices(ctx context.Context, gatewayID string) ([]string, error) {
	s.gate.RLock()
	defer s.gate.RUnlock()
	return s.Store.ListConnectedSubDevices(ctx, gatewayID)
}

// nopEventSink discards events, but enables tracing so that the tests cover it.
type nopEventSink struct{}

func (nopEventSink) NotifyPresenceChanged(string, bool)      {}
func (nopEventSink) IsTracing(string) bool                   { return true }
func (nopEventSink) PublishPacket(string, *transport.Packet) {}

func newFixture(t testing.TB) *fixture { return newFixtureWith(t, fixtureOptions{}) }

func newFixtureWith(t testing.TB, options fixtureOptions) *fixture {
	ctx := context.Background()
	settings := cmp.Or(options.settings, DefaultSettings())
	profiles := profile.BuiltIn()
	log := slog.New(slog.DiscardHandler)
	data := &instrumentedStore{Store: must(store.Open(ctx, t.TempDir()))}
	for _, change := range options.uncachedDevices {
		registerDevice(t, must(registry.OpenDevices(ctx, data, profiles, nil)), change)
	}
	devices := must(registry.OpenDevices(ctx, data, profiles, nil))
	var reporter transport.PresenceReporter = transport.NopReporter{}
	if options.reportPresence != nil {
		reporter = transport.NewPeerReporter(options.reportPresence)
	}
	transportOptions := transport.Options{Devices: devices, IDs: data, Events: nopEventSink{}, Reporter: reporter}
	bridge := mqttbridge.New(transportOptions, profiles, settings.MaxMessage)
	state := must(devicestate.Open(ctx, devicestate.Options{
		Store: data, Devices: devices, Log: log,
		IsBridge: func(device *registry.Device) bool { return bridge.GetProfile(device).IsBridge() },
	}))
	brokerOptions := Options{
		Settings: settings, Bridge: bridge, DeviceState: state, Peers: options.peers, Store: data,
		Keys: must(registry.OpenKeys(ctx, data, testKey)), Log: log, Preauth: preauth.New(1000, log),
	}
	brokerOptions.TopicHandlers = []TopicHandler{NewTestTopicHandler(brokerOptions)}
	f := &fixture{Broker: New(brokerOptions), store: data}
	f.calls = rpc.New(rpc.Options{
		Directory: bridge, Links: bridge, TwoWay: &limit.Semaphore{}, OneWay: &limit.Semaphore{},
		Limits: rpc.DefaultLimits(),
	})
	bridge.Connect(f.calls, transporttest.NopTracker{}, f.Broker)
	if err := f.LoadState(ctx); err != nil {
		t.Fatal(err)
	}
	for _, id := range testDeviceIDs {
		f.registerDevice(t, registry.DeviceChange{ID: id})
	}
	t.Cleanup(func() {
		f.Close()
		f.assertNoLeaks(t)
		state.Close()
		_ = data.Close()
	})
	return f
}

// registerDevice uses the device's id as its token.
func registerDevice(t testing.TB, devices *registry.Devices, change registry.DeviceChange) {
	t.Helper()
	change.Token = &change.ID
	if err := devices.Create(t.Context(), change); err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) registerDevice(t testing.TB, change registry.DeviceChange) {
	t.Helper()
	registerDevice(t, f.Bridge.Devices, change)
}

// assertNoLeaks requires that the broker's connections and sessions end, which takes each session several steps.
func (f *fixture) assertNoLeaks(t testing.TB) {
	t.Helper()
	leaks := f.countLeaks()
	for deadline := time.Now().Add(testTimeout); len(leaks) > 0 && time.Now().Before(deadline); leaks = f.countLeaks() {
		time.Sleep(time.Millisecond)
	}
	for resource, count := range leaks {
		t.Errorf("the broker still holds %d %s", count, resource)
	}
}

// countLeaks omits the resources of which the broker holds none.
func (f *fixture) countLeaks() map[string]int {
	counts := map[string]int{"handshakes": f.Preauth.Len(), "unsent bytes": f.unsentBytes.Used()}
	runLocked := func(mu sync.Locker, read func()) {
		mu.Lock()
		defer mu.Unlock()
		read()
	}
	runLocked(&f.mu, func() { counts["connections"] = len(f.conns) })
	runLocked(&f.router.mu, func() { counts["subscriptions"] = f.router.subscriptionCount })
	runLocked(&f.wills.mu, func() { counts["delayed wills"] = len(f.wills.byOwner) })
	runLocked(&f.applications.mu, func() {
		counts["sessions"] = len(f.applications.byName)
		counts["key usages"] = len(f.applications.usageByKey)
		counts["durable sessions"] = f.applications.durableCount
	})
	runLocked(&f.devices.mu, func() {
		for _, state := range f.devices.byID {
			counts["device connections"] += len(state.connections)
			if state.link != nil {
				counts["links"]++
			}
		}
	})
	maps.DeleteFunc(counts, func(_ string, count int) bool { return count == 0 })
	return counts
}

// getOnlyConn returns the broker's side of its only connection, or nil.
func (f *fixture) getOnlyConn() *conn {
	if conns := f.listConns(); len(conns) > 0 {
		return conns[0]
	}
	return nil
}
