package registry_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/registry"
)

// hookedStore calls a hook, if one is set, after each read for a load of labels and before each read for a replay.
type hookedStore struct {
	registry.DeviceStore
	afterLoad, beforeReplay atomic.Pointer[func() error]
}

func callHook(hook *atomic.Pointer[func() error]) error {
	if call := hook.Load(); call != nil {
		return (*call)()
	}
	return nil
}

func (s *hookedStore) DeviceIDs(ctx context.Context, query registry.DeviceQuery, maxCount int) ([]string, error) {
	ids, err := s.DeviceStore.DeviceIDs(ctx, query, maxCount)
	return ids, errors.Join(err, callHook(&s.afterLoad))
}

func (s *hookedStore) ListImportedChanges(
	ctx context.Context, importID int64, afterID string, maxCount int,
) ([]registry.Change, error) {
	if err := callHook(&s.beforeReplay); err != nil {
		return nil, err
	}
	return s.DeviceStore.ListImportedChanges(ctx, importID, afterID, maxCount)
}

var failRead = new(func() error { return errors.New("the database is down") })

// indexLabels opens the devices again on a hookedStore, and connects them to the keys.
func (f *fixture) indexLabels() *hookedStore {
	t := f.t
	hooks := &hookedStore{DeviceStore: f.store}
	var err error
	f.devices, err = registry.OpenDevices(t.Context(), hooks, fakeProfiles{}, nil)
	f.must(err)
	if f.server != nil {
		f.follower, err = registry.NewFollower(t.Context(), f.store, f.devices, f.keys, f.limits)
		f.must(err)
	}
	stop, err := f.keys.IndexLabels(t.Context(), f.devices)
	f.must(err)
	t.Cleanup(stop)
	return hooks
}

func (f *fixture) createSiteKey(site string) *auth.Key {
	f.t.Helper()
	secret, err := f.keys.Create(f.t.Context(), auth.Key{Name: site, Role: auth.Caller, Labels: auth.Labels{"site": site}})
	f.must(err)
	return f.keys.FindBySecret(secret)
}

func (f *fixture) waitUntil(description string, condition func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// buildSiteImport returns an import that is large enough to be staged, and moves the device "0" to site.
func buildSiteImport(site string) (changes []change) {
	for index := range 600 {
		changes = append(changes, newLabelChange(fmt.Sprint(index), "site", site))
	}
	return changes
}

func TestLabelLoadKeepsChangesThatFollowItsRead(t *testing.T) {
	f := newFixture(t)
	hooks := f.indexLabels()
	f.save(newLabelChange("leaves", "site", "berlin"), newLabelChange("stays", "site", "berlin"))
	hasRead, isChanged := make(chan struct{}), make(chan struct{})
	hooks.afterLoad.Store(new(sync.OnceValue(func() error {
		close(hasRead)
		<-isChanged
		return nil
	})))
	var creation sync.WaitGroup
	creation.Go(func() { f.createSiteKey("berlin") })
	<-hasRead
	f.save(newLabelChange("leaves", "site", "paris"), newLabelChange("enters", "site", "berlin"))
	close(isChanged)
	creation.Wait()

	key := f.keys.FindByName("berlin")
	f.waitUntil("the key is usable", func() bool { return key.CheckRevoked() == nil })
	f.must(errors.Join(key.CheckDevice("stays"), key.CheckDevice("enters")))
	f.assertError(key.CheckDevice("leaves"), apierror.Forbidden, "does not cover")
}

func TestKeyIsSuspendedUntilItsNodeHasLoadedItsLabels(t *testing.T) {
	runInCluster(t, func(_ *pgtest.Server, a, b *fixture) {
		a.save(newLabelChange("door", "site", "berlin"))
		hooks := b.indexLabels()
		hooks.afterLoad.Store(failRead)
		hash := a.createSiteKey("berlin").Hash
		b.catchUp()
		key := b.keys.FindByHash(hash)
		b.assertError(key.CheckRevoked(), apierror.Unavailable, "loading")
		b.assertError(key.CheckDevice("door"), apierror.Unavailable, "loading")

		hooks.afterLoad.Store(nil)
		b.waitUntil("the key is usable", func() bool { return key.CheckRevoked() == nil })
		b.must(key.CheckDevice("door"))
	})
}

func TestLabelScopeFailsClosedWhileAnImportCannotBeRead(t *testing.T) {
	f := newFixture(t)
	hooks := f.indexLabels()
	f.save(buildSiteImport("berlin")...)
	key := f.createSiteKey("berlin")
	f.waitUntil("the key is usable", func() bool { return key.CheckRevoked() == nil })
	hooks.afterLoad.Store(failRead)
	hooks.beforeReplay.Store(failRead)
	ctx, cancel := context.WithCancel(t.Context())
	var importer sync.WaitGroup
	importer.Go(func() { _, _ = f.devices.Save(ctx, buildSiteImport("paris"), false) }) // it waits for the replay
	defer importer.Wait()
	defer cancel()

	f.waitUntil("the key is suspended", func() bool { return key.CheckRevoked() != nil })
	f.assertError(key.CheckDevice("unknown"), apierror.Unavailable, "loading")
	f.must(f.keys.BuiltIn().CheckRevoked())
	hooks.afterLoad.Store(nil)
	f.waitUntil("the load has overtaken the replay", func() bool { return key.CheckRevoked() == nil })
	f.assertError(key.CheckDevice("0"), apierror.Forbidden, "does not cover")
	hooks.beforeReplay.Store(nil)
	f.must(f.devices.WaitForReplay(t.Context()))
}

func TestLabelIndexEqualsTheDatabaseAfterConcurrentChanges(t *testing.T) {
	f := newFixture(t)
	f.indexLabels()
	sites := []string{"berlin", "paris", "rome"}
	f.save(buildSiteImport("rome")...)
	var writers sync.WaitGroup
	writers.Go(func() {
		for _, site := range sites[:2] {
			_, _ = f.devices.Save(t.Context(), buildSiteImport(site), false) // a concurrent deletion may fail it
		}
	})
	writers.Go(func() {
		for range 60 {
			id := fmt.Sprint(rand.IntN(20))
			_, _ = f.devices.Save(t.Context(), []change{newLabelChange(id, "site", sites[rand.IntN(len(sites))])}, false)
		}
		_ = f.devices.Delete(t.Context(), "1")
	})
	keys := map[string]*auth.Key{}
	for _, site := range sites {
		keys[site] = f.createSiteKey(site)
	}
	writers.Wait()
	f.must(f.devices.WaitForReplay(t.Context()))
	for _, key := range keys {
		f.waitUntil("the key is usable", func() bool { return key.CheckRevoked() == nil })
	}
	for index := range 600 {
		device, err := f.store.Device(t.Context(), fmt.Sprint(index))
		f.must(err)
		for site, key := range keys {
			expected := device != nil && device.Labels["site"] == site
			if key.AllowsDevice(fmt.Sprint(index)) != expected {
				t.Errorf("key %s allows device %d: expected %v for %+v", site, index, expected, device)
			}
		}
	}
}
