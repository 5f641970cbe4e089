package registry_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/registry"
)

// runInCluster runs test with two nodes, in the PostgreSQL pass only.
func runInCluster(t *testing.T, test func(server *pgtest.Server, a, b *fixture)) {
	if usesPostgres {
		server := pgtest.Start(t)
		test(server, newNode(t, server), newNode(t, server))
	}
}

func (f *fixture) catchUp() {
	f.t.Helper()
	f.must(f.follower.CatchUp(f.t.Context()))
	f.must(f.devices.WaitForReplay(f.t.Context()))
}

func TestOtherNodeFollowsEveryKindOfChange(t *testing.T) {
	runInCluster(t, func(_ *pgtest.Server, a, b *fixture) {
		var events []string
		var latest *registry.Device
		b.keys.OnDelete(func() { events = append(events, "revoked") })
		b.devices.OnChange(func(_, after *registry.Device) { latest = after })
		a.follower.OnLocalChange(b.catchUp)
		a.follower.OnLocalChange(a.catchUp)
		_, err := b.devices.Get("lamp")
		b.assertError(err, apierror.UnknownDevice, "lamp")

		a.save(newTopicChange("lamp", "hall/lamp"))
		a.save(newLabelChange("lamp", "site", "berlin"))
		expected := a.getDevice("lamp")
		if !reflect.DeepEqual(latest, expected) || !reflect.DeepEqual(b.getDevice("lamp"), expected) ||
			b.devices.FindTopicOwner("hall/lamp/set") != "lamp" {
			t.Errorf("the other node was notified of %+v, and has %+v", latest, b.getDevice("lamp"))
		}
		old := a.createKey(auth.Key{Name: "app", Role: auth.Caller})
		if b.keys.FindBySecret(old) == nil {
			t.Error("the key did not arrive")
		}
		a.must(a.keys.Delete(t.Context(), "app"))
		a.must(a.devices.Delete(t.Context(), "lamp"))
		if b.keys.FindBySecret(old) != nil || b.devices.FindTopicOwner("hall/lamp") != "" ||
			!slices.Equal(events, []string{"revoked"}) {
			t.Errorf("the key or the device remains after its deletion; the events are %q", events)
		}
		notifications := []string{">lamp", "lamp>lamp", "lamp>"}
		if !slices.Equal(a.notifications, notifications) || !slices.Equal(b.notifications, notifications) ||
			a.follower.Version() != b.follower.Version() {
			t.Errorf("the notifications are %q and %q", a.notifications, b.notifications)
		}
	})
}

func TestChangeIsCheckedAgainstAllNodes(t *testing.T) {
	runInCluster(t, func(_ *pgtest.Server, a, b *fixture) {
		for round := range 10 {
			var rejected [2][2]bool
			var both sync.WaitGroup
			for i, node := range []*fixture{a, b} {
				both.Go(func() {
					_, err := node.keys.Create(t.Context(), auth.Key{Name: fmt.Sprint("key", round), Role: auth.Caller})
					rejected[0][i] = err != nil && apierror.AsError(err).Code == apierror.InvalidRequest
					device := newTopicChange(fmt.Sprint(round, "-", i), fmt.Sprint("topic", round))
					err = node.devices.Create(t.Context(), device)
					rejected[1][i] = err != nil && apierror.AsError(err).Code == apierror.InvalidRequest
				})
			}
			both.Wait()
			if rejected[0][0] == rejected[0][1] || rejected[1][0] == rejected[1][1] {
				t.Fatalf("rejected: %v", rejected)
			}
		}
		a.must(a.limits.Patch(t.Context(), patch{"device": new("9")}))
		b.must(b.limits.Patch(t.Context(), patch{"global": new("77")}))
		a.catchUp()
		expected := a.configured
		expected.Bytes = 1 << 20
		a.limits.Configure(expected)
		expected.Device, expected.Global = 9, 77
		a.assertLimits(expected, "device", "global")
	})
}

func TestChangeDuringTheStartIsNotMissed(t *testing.T) {
	runInCluster(t, func(_ *pgtest.Server, a, b *fixture) {
		secret := a.createKey(auth.Key{Name: "app", Role: auth.Caller})
		a.save(newTopicChange("lamp", "hall/lamp"))
		devices, err := registry.OpenDevices(t.Context(), b.store, fakeProfiles{}, nil)
		b.must(err)
		a.save(newTopicChange("lamp", "attic/lamp"))
		b.follower, err = registry.NewFollower(t.Context(), b.store, devices, b.keys, b.limits)
		b.must(err)
		b.catchUp()
		if b.keys.FindBySecret(secret) == nil || devices.FindTopicOwner("attic/lamp") != "lamp" {
			t.Error("a change was missed")
		}
		b.must(devices.Create(t.Context(), newTopicChange("hall", "hall")))
	})
}

func TestFollowerReplaysUnconfirmedLocalChange(t *testing.T) {
	runInCluster(t, func(server *pgtest.Server, a, _ *fixture) {
		a.save(change{ID: "lamp"})
		proxy := server.Proxy()
		f := newNode(t, proxy)
		deleted := ""
		f.devices.OnChange(func(before, _ *registry.Device) { deleted += before.ID })
		proxy.BreakNextCommit(pgtest.Fault{Commits: true})
		f.assertError(f.devices.Delete(t.Context(), "lamp"), apierror.Unavailable, "may have taken effect")
		f.catchUp()
		if device, _ := f.devices.Find("lamp"); device != nil || deleted != "lamp" {
			t.Errorf("found %v; the listener received %q", device, deleted)
		}
	})
}

func TestFollowerReportsPrunedChangeLog(t *testing.T) {
	runInCluster(t, func(server *pgtest.Server, a, b *fixture) {
		a.save(change{ID: "old"})
		conn, err := pgx.Connect(t.Context(), server.URL())
		a.must(err)
		_, err = conn.Exec(t.Context(), "UPDATE changes SET made_at = now() - interval '1 day'")
		a.must(errors.Join(err, conn.Close(t.Context())))
		a.save(change{ID: "new"})
		a.catchUp()
		if err := b.follower.CatchUp(t.Context()); !errors.Is(err, registry.ErrChangeLogGap) {
			t.Errorf("got %v", err)
		}
	})
}

func TestLargeImportIsCheckedAndFollowedWhole(t *testing.T) {
	runInCluster(t, func(_ *pgtest.Server, a, b *fixture) {
		changes := make([]change, 2500)
		for i := range changes {
			changes[i] = newLabelChange(fmt.Sprint("meter-", i), "site", "berlin")
			changes[i].Token = new(fmt.Sprint("token-", i))
		}
		a.assertRejected("token already belongs", append(changes, change{ID: "twin", Token: new("token-0")})...)
		a.save(changes...)
		b.save(change{ID: "meter-1", Token: new("fresh")}, change{ID: "meter-0", Token: new("token-1")})
		a.assertTokenOwner("token-1", "meter-0")
		b.catchUp()
		if len(b.notifications) != len(changes)+2 {
			t.Errorf("%d notifications were received", len(b.notifications))
		}
	})
}
