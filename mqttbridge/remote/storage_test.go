package remote

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/internal/transport/transporttest"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

// A blockingStore delays each lookup of a device until unblocked is closed.
type blockingStore struct {
	*store.Store
	unblocked chan struct{}
}

func (s blockingStore) Device(ctx context.Context, id string) (*registry.Device, error) {
	<-s.unblocked
	return s.Store.Device(ctx, id)
}

// A recordingHandler has a pending call for the correlation id "pending", and records presence events.
type recordingHandler struct {
	rpc.TransportHandler
	nopEventSink
	matchCount     int
	presenceEvents chan string
}

func (h *recordingHandler) HandleReply(_, id string, _ rpc.Reply) bool {
	if id != "pending" {
		return false
	}
	h.matchCount++
	return true
}

func (h *recordingHandler) NotifyDeviceChanged(string) {}

func (h *recordingHandler) NotifyPresenceChanged(device string, _ bool) { h.presenceEvents <- device }

func TestHandleMessageDoesNotWaitForTheDatabase(t *testing.T) {
	ctx := t.Context()
	profiles := profile.BuiltIn()
	database := must(store.Open(ctx, t.TempDir()))
	t.Cleanup(func() { _ = database.Close() })
	mustSucceed(must(registry.OpenDevices(ctx, database, profiles, nil)).Create(ctx, registry.DeviceChange{ID: "lamp"}))
	blocking := blockingStore{database, make(chan struct{})}
	devices := must(registry.OpenDevices(ctx, blocking, profiles, nil)) // has not cached lamp
	handler := &recordingHandler{presenceEvents: make(chan string, 4)}
	options := transport.Options{Devices: devices, Reporter: transport.NopReporter{}, Events: handler}
	bridge := mqttbridge.New(options, profiles, 1<<20)
	r := must(New(ctx, Settings{URL: "mqtt://127.0.0.1:0"}, bridge, slog.New(slog.DiscardHandler)))
	bridge.Connect(handler, transporttest.NopTracker{}, r)
	r.current = &connection{lookups: newPresenceLookups()}
	publishAs := func(id string) {
		r.handleMessage(&inboundMessage{Topic: "devices/" + id + "/status", Payload: []byte("online")})
		r.handleMessage(&inboundMessage{Topic: "devices/" + id + "/rpc/response/late", Payload: []byte("1")})
	}
	countUnmatched := func(id string) int { return len(bridge.Diagnostics.List(id, transport.UnmatchedReply)) }

	watchdog := time.AfterFunc(testTimeout, func() { close(blocking.unblocked) })
	publishAs("unregistered")
	publishAs("lamp")
	r.handleMessage(&inboundMessage{Topic: "devices/lamp/rpc/response/pending", Payload: []byte("1")})
	wasBlocked := watchdog.Stop()
	if !wasBlocked || handler.matchCount != 1 {
		t.Fatalf("handleMessage returned before the query = %v, and matched %d replies", wasBlocked, handler.matchCount)
	}

	close(blocking.unblocked)
	waitUntil(t, "both ids are resolved", func() bool {
		_, isKnown := devices.Peek("unregistered")
		return isKnown && countUnmatched("lamp") == 1 && len(handler.presenceEvents) > 0
	})
	publishAs("unregistered") // now rejected from the cache
	if device := <-handler.presenceEvents; device != "lamp" || len(handler.presenceEvents) > 0 {
		t.Errorf("got a presence event for %q and %d more, expected one for lamp", device, len(handler.presenceEvents))
	}
	if count := countUnmatched("unregistered"); count != 0 {
		t.Errorf("an id that is not a device has %d unmatched replies", count)
	}
}
