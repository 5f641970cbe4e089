package registry_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/rpc"
)

// usesPostgres is set while the tests run for the second time.
var usesPostgres bool

type dualDatabaseRunner struct{ *testing.M }

func (m dualDatabaseRunner) Run() int {
	if code := m.M.Run(); code != 0 {
		return code
	}
	usesPostgres = true
	return m.M.Run()
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(dualDatabaseRunner{m}) }

const adminSecret = "the admin's own secret"

type change = registry.DeviceChange

// fakeProfiles has the default, one whose prefix is the topic name itself, and one with two prefixes.
type fakeProfiles struct{}

func (fakeProfiles) TopicPrefixes(profile, name string) ([]string, error) {
	switch profile {
	case registry.DefaultProfile:
		return []string{registry.DefaultTopicPrefix(name)}, nil
	case "bare":
		return []string{name}, nil
	case "split":
		return []string{"cmnd/" + name, "stat/" + name}, nil
	}
	return nil, fmt.Errorf("unknown profile %q", profile)
}

// A fixture is the whole registry on a real store.
type fixture struct {
	t          *testing.T
	directory  string
	server     database // nil on SQLite
	configured rpc.Limits

	store         *store.Store
	devices       *registry.Devices
	keys          *registry.Keys
	limits        *registry.Limits
	follower      *registry.Follower // nil on SQLite
	applied       rpc.Limits
	notifications []string // such as "lamp>lamp"; a side is empty if there is no device
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	if !usesPostgres {
		return newNode(t, nil)
	}
	t.Log("on PostgreSQL")
	return newNode(t, pgtest.Start(t))
}

type database interface{ URL() string }

func newNode(t *testing.T, server database) *fixture {
	t.Helper()
	f := &fixture{t: t, directory: t.TempDir(), server: server, configured: rpc.DefaultLimits()}
	f.open()
	t.Cleanup(func() { f.must(f.store.Close()) })
	return f
}

func (f *fixture) open() {
	f.t.Helper()
	var err error
	ctx := f.t.Context()
	if f.server == nil {
		f.store, err = store.Open(ctx, f.directory)
	} else {
		f.store, err = store.OpenPostgres(ctx, f.server.URL())
	}
	f.must(err)
	f.devices, err = registry.OpenDevices(ctx, f.store, fakeProfiles{}, nil)
	f.must(err)
	f.devices.OnChange(func(before, after *registry.Device) {
		f.notifications = append(f.notifications, getID(before)+">"+getID(after))
	})
	f.keys, err = registry.OpenKeys(ctx, f.store, adminSecret)
	f.must(err)
	f.limits, err = registry.OpenLimits(ctx, f.store, f.configured, func(limits rpc.Limits) { f.applied = limits })
	f.must(err)
	if f.server != nil {
		f.follower, err = registry.NewFollower(ctx, f.store, f.devices, f.keys, f.limits)
		f.must(err)
	}
}

func (f *fixture) restart() {
	f.t.Helper()
	f.must(f.store.Close())
	f.open()
}

// checkBeforeAndAfterRestart checks what is in memory, and then what is on disk.
func (f *fixture) checkBeforeAndAfterRestart(check func()) {
	f.t.Helper()
	check()
	f.restart()
	check()
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) assertError(err error, code apierror.Code, substring string) {
	f.t.Helper()
	if err == nil || apierror.AsError(err).Code != code || !strings.Contains(err.Error(), substring) {
		f.t.Errorf("got %v; expected %s that mentions %q", err, code, substring)
	}
}

func (f *fixture) save(changes ...change) registry.SaveResult {
	f.t.Helper()
	result, err := f.devices.Save(f.t.Context(), changes, false)
	f.must(err)
	return result
}

func (f *fixture) assertRejected(substring string, changes ...change) {
	f.t.Helper()
	result, err := f.devices.Save(f.t.Context(), changes, false)
	f.assertError(err, apierror.InvalidRequest, substring)
	if err != nil && result.Created+result.Updated+len(result.Tokens) > 0 {
		f.t.Errorf("a rejected save reports %+v", result)
	}
}

func (f *fixture) getDevice(id string) *registry.Device {
	f.t.Helper()
	device, err := f.devices.Get(id)
	f.must(err)
	return device
}

func (f *fixture) assertListed(query registry.DeviceQuery, expected ...string) {
	f.t.Helper()
	var actual []string
	f.must(f.devices.ForEach(f.t.Context(), query, func(device *registry.Device) bool {
		actual = append(actual, device.ID)
		return true
	}))
	if !slices.Equal(actual, expected) {
		f.t.Errorf("%+.40v lists %q, expected %q", query, actual, expected)
	}
}

// assertTokenOwner checks that token authenticates the device id, or none if id is "".
func (f *fixture) assertTokenOwner(token, id string) {
	f.t.Helper()
	device, err := f.devices.FindByToken(token)
	f.must(err)
	if getID(device) != id {
		f.t.Errorf("token %q logs in as %q, expected %q", token, getID(device), id)
	}
}

func getID(device *registry.Device) string {
	if device == nil {
		return ""
	}
	return device.ID
}

// newLabelChange sets labels from pairs of name and value.
func newLabelChange(id string, pairs ...string) change {
	c := change{ID: id, Labels: map[string]*string{}}
	for pair := range slices.Chunk(pairs, 2) {
		c.Labels[pair[0]] = &pair[1]
	}
	return c
}
