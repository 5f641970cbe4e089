package remote

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/preauth"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

func TestReplyReachesOnlyTheSubscribedNodeOnce(t *testing.T) {
	runWithMosquitto(t, func(t *testing.T, m *mosquitto) {
		a, b := m.newNode(profile.BuiltIn()), m.newNode(profile.BuiltIn())
		devices := m.simulateDevices()
		mustSucceed(a.SubscribeReplies("plug"))
		mustSucceed(a.SubscribeReplies("plug"))
		a.assertCallSucceeds(t, "plug")
		if result := b.call("plug"); result.Err == nil || result.Err.Code != apierror.Unavailable ||
			result.Delivery != rpc.NotSent {
			t.Errorf("without a subscription: %+v", result)
		}
		a.assertReplyCount(t, 1)
		b.assertReplyCount(t, 0)

		a.UnsubscribeReplies("plug")
		mustSucceed(a.SubscribeReplies("plug-2")) // returns after the UNSUBSCRIBE, which is in no later batch
		mustSucceed(b.SubscribeReplies("plug"))
		b.assertCallSucceeds(t, "plug")
		a.assertReplyCount(t, 1)
		b.assertReplyCount(t, 1)

		devices.Publish("tele/plug/LWT", 0, false, "Offline")
		waitUntil(t, "both see it offline", func() bool { return !a.bridge.IsOnline("plug") && !b.bridge.IsOnline("plug") })
	})
}

func TestSubscribeIsOrderedAfterUnsubscribe(t *testing.T) {
	runWithMosquitto(t, func(t *testing.T, m *mosquitto) {
		n := m.newNode(profile.BuiltIn())
		m.simulateDevices()
		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() {
				id := fmt.Sprint("plug-", i)
				for range 25 {
					mustSucceed(n.SubscribeReplies(id))
					if result := n.call(id); result.Err != nil {
						t.Error(result.Err)
						return
					}
					n.UnsubscribeReplies(id)
				}
			})
		}
		all.Wait()
		n.assertReplyCount(t, 8*25)
	})
}

func TestDeviceSubscriptionSurvivesReconnectAndTopicChange(t *testing.T) {
	runWithMosquitto(t, func(t *testing.T, m *mosquitto) {
		n := m.newNode(profile.BuiltIn())
		mustSucceed(n.SubscribeReplies("plug-before"))
		mustSucceed(n.SubscribeReplies("later"))
		m.kill()
		waitUntil(t, "the connection is lost", func() bool { return !n.isReady() })
		mustSucceed(n.SubscribeReplies("plug-during"))
		m.start()
		m.simulateDevices()
		waitUntil(t, "the node is ready", n.isReady)
		n.assertCallSucceeds(t, "plug-before")
		n.assertCallSucceeds(t, "plug-during")

		mustSucceed(n.bridge.Devices.Create(t.Context(), registry.DeviceChange{ID: "later", Profile: new("tasmota")}))
		n.assertCallSucceeds(t, "later")
		must(n.bridge.Devices.Update(t.Context(), registry.DeviceChange{ID: "later", Topic: new("renamed")}))
		n.assertCallSucceeds(t, "later")
	})
}

func TestCoveringPresenceFilterDoesNotDuplicateTheReply(t *testing.T) {
	runWithMosquitto(t, func(t *testing.T, m *mosquitto) {
		profiles := profile.BuiltIn()
		var spec profile.Spec
		spec.Request.Topic, spec.Request.Body = "other/{device}/in", "{params}"
		spec.Reply.Topic = []string{"other/{device}/out"}
		spec.Presence.Topic, spec.Presence.Online, spec.Presence.Offline = "stat/{device}/RESULT", "up", "down"
		mustSucceed(profiles.Add("wide", &spec))
		spec = profile.Spec{}
		spec.Request.Topic, spec.Request.Body = "cmnd/{device}/{method}", "{params}"
		spec.Reply.Topic = []string{"stat/{device}/RESULT"}
		mustSucceed(profiles.Add("narrow", &spec))

		n := m.newNode(profiles)
		m.simulateDevices()
		for _, d := range [][2]string{{"before", "narrow"}, {"cover", "wide"}, {"after", "narrow"}} {
			mustSucceed(n.bridge.Devices.Create(t.Context(), registry.DeviceChange{ID: d[0], Profile: &d[1]}))
			mustSucceed(n.SubscribeReplies(d[0]))
		}
		n.assertCallSucceeds(t, "before")
		n.assertCallSucceeds(t, "after")
		n.assertReplyCount(t, 2)
	})
}

func TestManyDevicesSubscribeConcurrently(t *testing.T) {
	runWithMosquitto(t, func(t *testing.T, m *mosquitto) {
		n := m.newNode(profile.BuiltIn())
		m.simulateDevices()
		const deviceCount, callers = 15_000, 500
		var all sync.WaitGroup
		start := time.Now()
		for first := range callers {
			all.Go(func() {
				for i := first; i < deviceCount; i += callers {
					mustSucceed(n.SubscribeReplies(fmt.Sprint("plug-", i)))
				}
			})
		}
		all.Wait()
		t.Log("subscribed in", time.Since(start))
		n.assertCallSucceeds(t, fmt.Sprint("plug-", deviceCount-1))
	})
}

// Mosquitto's ACL file grants any subscription. The bundled broker rejects an application's reply subscriptions.
func TestRejectedSubscriptionFailsOnlyItsDevicesCalls(t *testing.T) {
	data, profiles := must(store.Open(t.Context(), t.TempDir())), profile.BuiltIn()
	keys := must(registry.OpenKeys(t.Context(), data, auth.NewSecret()))
	bridge := mqttbridge.New(transport.Options{Devices: must(registry.OpenDevices(t.Context(), data, profiles, nil)),
		Reporter: transport.NopReporter{}}, profiles, 0)
	log := slog.New(slog.DiscardHandler)
	strict := broker.New(broker.Options{Settings: broker.DefaultSettings(), Bridge: bridge, Keys: keys,
		Anonymous: keys.BuiltIn(), Log: log, Preauth: preauth.New(10, log)})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go strict.Serve(listener)
	t.Cleanup(func() {
		_ = listener.Close()
		strict.Close()
		_ = data.Close()
	})
	for _, version := range []string{version311, version5} {
		n := (&mosquitto{t: t, address: listener.Addr().String(), version: version}).newNode(profiles)
		mustSucceed(n.bridge.Devices.Create(t.Context(), registry.DeviceChange{ID: "lamp"}))
		if err := n.SubscribeReplies("lamp"); err == nil || !strings.Contains(err.Error(), "devices/lamp/rpc/response/+") {
			t.Errorf("%s: got %v", version, err)
		}
		if result := n.call("lamp"); result.Err == nil || result.Err.Code != apierror.Unavailable ||
			result.Delivery != rpc.NotSent {
			t.Errorf("%s: got %+v", version, result)
		}
		mustSucceed(n.SubscribeReplies("plug"))
	}
}
