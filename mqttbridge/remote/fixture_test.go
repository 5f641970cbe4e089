package remote

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/base/testport"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/internal/transport/transporttest"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

// testTimeout is how long a test waits for something that should happen. It measures nothing.
const testTimeout = 30 * time.Second

func must[T any](value T, err error) T {
	mustSucceed(err)
	return value
}

func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

type mosquitto struct {
	t                *testing.T
	address, version string // the version is the MQTT version that nodes use
	process          *exec.Cmd
}

func runWithMosquitto(t *testing.T, test func(*testing.T, *mosquitto)) {
	for _, version := range []string{version311, version5} {
		t.Run(version, func(t *testing.T) {
			m := &mosquitto{t: t, address: testport.SelectAddress(), version: version}
			m.start()
			t.Cleanup(m.kill)
			test(t, m)
		})
	}
}

func (m *mosquitto) start() {
	host, port, _ := net.SplitHostPort(m.address)
	config := filepath.Join(m.t.TempDir(), "mosquitto.conf")
	mustSucceed(os.WriteFile(config,
		fmt.Appendf(nil, "user %s\nlistener %s %s\nallow_anonymous true\nset_tcp_nodelay true\n",
			must(user.Current()).Username, port, host), 0o600))
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program = "/usr/sbin/mosquitto"
	}
	m.process = exec.Command(program, "-c", config)
	mustSucceed(m.process.Start())
	waitUntil(m.t, "Mosquitto listens", func() bool {
		socket, err := net.Dial("tcp", m.address)
		return err == nil && socket.Close() == nil
	})
}

func (m *mosquitto) kill() {
	_ = m.process.Process.Kill()
	_ = m.process.Wait()
}

// simulateDevices replies to each command under cmnd/ with a Tasmota RESULT.
func (m *mosquitto) simulateDevices() paho.Client {
	c := paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + m.address).SetAutoReconnect(false))
	mustSucceed(waitForToken(m.t.Context(), c.Connect()))
	mustSucceed(waitForToken(m.t.Context(), c.Subscribe("cmnd/+/+", 0, func(c paho.Client, command paho.Message) {
		c.Publish("stat/"+filepath.Base(filepath.Dir(command.Topic()))+"/RESULT", 0, false, `{"POWER":"ON"}`)
	})))
	m.t.Cleanup(func() { c.Disconnect(0) })
	return c
}

// A node shares a broker. Its routes make Tasmota devices of plug*.
type node struct {
	*Transport
	*rpc.Service
	replyCount atomic.Int32
}

func (n *node) HandleReply(device, id string, reply rpc.Reply) bool {
	n.replyCount.Add(1)
	return n.Service.HandleReply(device, id, reply)
}

// nopEventSink discards presence events and traces nothing.
type nopEventSink struct{ transport.EventSink }

func (nopEventSink) NotifyPresenceChanged(string, bool) {}
func (nopEventSink) IsTracing(string) bool              { return false }

func (m *mosquitto) newNode(profiles *profile.Set) *node {
	ctx := m.t.Context()
	data := must(store.Open(ctx, m.t.TempDir()))
	bridge := mqttbridge.New(transport.Options{
		Devices: must(registry.OpenDevices(ctx, data, profiles, nil)), Reporter: transport.NopReporter{},
		Events: nopEventSink{},
		Routes: []transport.Route{{Match: "plug*", Profile: "tasmota"}},
	}, profiles, 1<<20)
	settings := Settings{
		URL: "mqtt://" + m.address, ClientID: "the-same", Version: m.version, Timeout: testTimeout, MaxUnsent: 1 << 20,
	}
	n := &node{
		Transport: must(New(ctx, settings, bridge, slog.New(slog.DiscardHandler))),
		Service: rpc.New(rpc.Options{Directory: bridge, Links: bridge, TwoWay: &limit.Semaphore{},
			OneWay: &limit.Semaphore{}, Limits: rpc.DefaultLimits()}),
	}
	bridge.Connect(n, transporttest.NopTracker{}, n.Transport)
	n.EnableDeviceSubscriptions()
	n.Transport.Start()
	m.t.Cleanup(func() {
		n.Close()
		_ = data.Close()
	})
	waitUntil(m.t, "the node is ready", n.isReady)
	return n
}

func (n *node) isReady() bool { return n.Transport.Ready() == nil }

func (n *node) call(device string) *rpc.Result {
	done := make(chan *rpc.Result, 1)
	request := &rpc.Request{ID: rpc.NewID(), Device: device, Method: "POWER", Params: []byte("null"),
		Timeout: testTimeout, Wait: testTimeout, Weight: 1}
	n.Service.Start(request, func(result *rpc.Result) { done <- result })
	return <-done
}

func (n *node) assertCallSucceeds(t *testing.T, device string) {
	t.Helper()
	if result := n.call(device); result.Err != nil {
		t.Fatalf("%s: %v", device, result.Err)
	}
}

// assertReplyCount first waits for all messages that the broker has sent so far.
func (n *node) assertReplyCount(t *testing.T, expected int32) {
	t.Helper()
	mustSucceed(must(n.getConnection(getGroupKey(n.bridge.Profiles.Get(registry.DefaultProfile), ""))).roundTrip())
	if actual := n.replyCount.Load(); actual != expected {
		t.Errorf("%d replies arrived, expected %d", actual, expected)
	}
}
