package httppoll

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/internal/transport/transporttest"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

type nopHandler struct {
	rpc.TransportHandler
	transport.EventSink
}

func (nopHandler) NotifyDeviceChanged(string)         {}
func (nopHandler) NotifyPresenceChanged(string, bool) {}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestPollReportsPresenceAndEndsWhenSuperseded(t *testing.T) {
	database, profiles := must(store.Open(t.Context(), t.TempDir())), profile.BuiltIn()
	defer func() { _ = database.Close() }()
	reported, ended := make(chan string, 2), make(chan struct{})
	devices := must(registry.OpenDevices(t.Context(), database, profiles, nil))
	bridge := mqttbridge.New(transport.Options{
		Devices: devices, IDs: database, Events: nopHandler{},
		Reporter: transport.NewPeerReporter(func(id string) { reported <- id }),
	}, profiles, 0)
	state := must(devicestate.Open(t.Context(), devicestate.Options{
		Store: database, Devices: devices, Log: slog.Default(),
		IsBridge: func(device *registry.Device) bool { return bridge.GetProfile(device).IsBridge() },
	}))
	defer state.Close()
	polls, before := New(bridge, state), time.Now()
	bridge.Connect(nopHandler{}, transporttest.NopTracker{}, polls)
	go func() {
		defer close(ended)
		polls.Next(t.Context(), "lamp", "", func() (time.Time, bool) { return time.Time{}, true })
	}()
	<-reported

	bridge.CloseIfSuperseded("lamp", before)
	link := must(bridge.LocalLink("lamp")).(transport.IDLink)
	id, err := "", rpc.ErrIDNotReady
	for deadline := time.Now().Add(30 * time.Second); errors.Is(err, rpc.ErrIDNotReady) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
		id, err = bridge.NewCorrelationID(link.IDs(), &rpc.Request{Device: "lamp"})
	}
	if id != "1" {
		t.Errorf("got the id %q (%v)", id, err)
	}
	bridge.CloseIfSuperseded("lamp", time.Now())
	<-ended
	<-reported
	if _, err := bridge.LocalLink("lamp"); err == nil {
		t.Error("the superseded session still has a link")
	}
	for mqttDisconnectAt, expected := range map[time.Time]string{
		before.Add(-time.Second): reasonStoppedPolling, time.Now(): "MQTT",
	} {
		diagnosis := transport.Diagnosis{LastDisconnect: transport.Disconnect{At: mqttDisconnectAt, Reason: "MQTT"}}
		polls.Describe("lamp", &diagnosis)
		if actual := diagnosis.LastDisconnect.Reason; actual != expected {
			t.Errorf("the last disconnect has the reason %q, expected %q", actual, expected)
		}
	}
}
