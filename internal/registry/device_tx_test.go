package registry_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

const testUUID = "784f394c-42b6-435a-983c-b7beff2784f9"

func TestChangePreservesOmittedFields(t *testing.T) {
	f := newFixture(t)
	f.save(change{
		ID: "lamp", Token: new("secret"), Name: new("Hall"), Profile: new("bare"), Topic: new("home/hall"),
		Labels: map[string]*string{"site": new("köln")}, MaxInFlight: new(2), Gateway: new(true), Via: new("hub"),
		UUID: new(strings.ToUpper(testUUID)), Username: new("user"), ClientID: new("client"),
	})
	result := f.save(change{ID: "lamp", Name: new("Porch"), MaxInFlight: new(0)})
	if result.Created != 0 || result.Updated != 1 || len(result.Tokens) != 0 {
		t.Errorf("saved %+v", result)
	}
	expected := &registry.Device{
		ID: "lamp", TokenHash: auth.HashSecret("secret"), Name: "Porch", Profile: "bare", Topic: "home/hall",
		Labels: map[string]string{"site": "köln"}, Gateway: true, Via: "hub",
		UUID: testUUID, Username: "user", ClientID: "client",
	}
	f.checkBeforeAndAfterRestart(func() {
		byUUID, err := f.devices.FindByUUID(t.Context(), strings.ToUpper(testUUID))
		f.must(err)
		if actual := f.getDevice("lamp"); !reflect.DeepEqual(actual, expected) || !reflect.DeepEqual(byUUID, expected) {
			t.Errorf("got %+v and %+v, expected %+v", actual, byUUID, expected)
		}
	})
}

func TestInvalidDeviceRollsBackWholeSave(t *testing.T) {
	f := newFixture(t)
	f.save(change{ID: "lamp", Name: new("Hall")})
	f.assertRejected(`device 3 ("a/b")`,
		change{ID: "lamp", Name: new("Porch")}, change{ID: "pump", Profile: new("bare")}, change{ID: "a/b"})
	f.checkBeforeAndAfterRestart(func() {
		f.assertListed(registry.DeviceQuery{}, "lamp")
		if f.getDevice("lamp").Name != "Hall" || f.devices.FindTopicOwner("pump") != "" || len(f.notifications) != 1 {
			t.Errorf("lamp is %+v, pump's topic belongs to %q, and the notifications are %v",
				f.getDevice("lamp"), f.devices.FindTopicOwner("pump"), f.notifications)
		}
	})
}

func TestDryRunCountsAndChecksButChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.save(change{ID: "lamp"})
	changes := []change{{ID: "lamp", Name: new("Hall")}, {ID: "pump", Profile: new("bare")}}
	result, err := f.devices.Save(t.Context(), changes, true)
	f.must(err)
	if result.Created != 1 || result.Updated != 1 || len(result.Tokens) != 0 {
		t.Errorf("saved %+v", result)
	}
	f.assertListed(registry.DeviceQuery{}, "lamp")
	if f.getDevice("lamp").Name != "" || f.devices.FindTopicOwner("pump") != "" || len(f.notifications) != 1 {
		t.Error("the dry run changed the registry")
	}
	_, err = f.devices.Save(t.Context(), []change{{ID: "a", Token: new("same")}, {ID: "b", Token: new("same")}}, true)
	f.assertError(err, apierror.InvalidRequest, "token")
}

func TestIDsTokensAndUUIDsAreUnique(t *testing.T) {
	f := newFixture(t)
	lamp := change{ID: "lamp", Token: new("secret"), UUID: new(testUUID)}
	f.save(lamp)
	f.save(lamp) // a device does not conflict with itself
	f.assertRejected(`token already belongs to device "lamp"`, change{ID: "pump", Token: new("secret")})
	f.assertRejected(`uuid already belongs to device "lamp"`, change{ID: "pump", UUID: new(strings.ToUpper(testUUID))})
	f.assertRejected(`device 2 ("b"): its token`, change{ID: "a", Token: new("same")}, change{ID: "b", Token: new("same")})
	f.assertRejected(`device 3 ("a"): the same id was given earlier`, change{ID: "a"}, change{ID: "b"}, change{ID: "a"})
}

func TestInvalidFieldIsNamed(t *testing.T) {
	f := newFixture(t)
	for _, id := range []string{"", "a/b", "a+", "#", "$SYS", "a\x00", "a\nb", "\xff", strings.Repeat("x", 129)} {
		f.assertRejected("): id ", change{ID: id})
	}
	for _, topic := range []string{"a/+", "a/#", "$SYS", "/a", "a/", "a//b", "1/2/3/4/5/6/7/8/9"} {
		f.assertRejected("): topic ", change{ID: "a", Topic: &topic})
	}
	f.assertRejected("token", change{ID: "a", Token: new("tab\t")})
	f.assertRejected("name", change{ID: "a", Name: new(strings.Repeat("x", 257))})
	f.assertRejected("profile", change{ID: "a", Profile: new("nonesuch")})
	f.assertRejected("maxInFlight", change{ID: "a", MaxInFlight: new(-1)})
	f.assertRejected("uuid", change{ID: "a", UUID: new(strings.ReplaceAll(testUUID, "-", ""))})
	f.assertRejected("label", newLabelChange("a", "site:city", "berlin"))
	f.save(change{ID: "Küche 1"}, change{ID: "می\u200cروم"}, change{ID: strings.Repeat("x", 128)})
}

func TestNewTokenReplacesTheOldOne(t *testing.T) {
	f := newFixture(t)
	first := f.save(change{ID: "lamp"}).Tokens["lamp"]
	f.assertTokenOwner(first, "lamp")
	second, err := f.devices.Update(t.Context(), change{ID: "lamp", Token: new("")})
	f.must(err)
	f.assertTokenOwner(first, "")
	f.assertTokenOwner(second, "lamp")
	f.assertTokenOwner("", "")
}

func TestClientIDAloneIsALoginUntilThereIsAUsername(t *testing.T) {
	f := newFixture(t)
	f.save(change{ID: "lamp", ClientID: new("one")})
	f.assertTokenOwner("one", "lamp")
	f.save(change{ID: "lamp", ClientID: new("two")})
	f.assertTokenOwner("one", "")
	f.assertTokenOwner("two", "lamp")
	token := f.save(change{ID: "lamp", Username: new("user")}).Tokens["lamp"]
	f.assertTokenOwner("two", "")
	f.assertTokenOwner(token, "lamp")
}

func TestDeleteRemovesDeviceAndNotifiesListeners(t *testing.T) {
	f := newFixture(t)
	token := f.save(newLabelChange("lamp", "site", "berlin")).Tokens["lamp"]
	f.save(change{ID: "lamp", Name: new("Hall")})
	f.must(f.devices.Delete(t.Context(), "lamp"))
	if expected := []string{">lamp", "lamp>lamp", "lamp>"}; !slices.Equal(f.notifications, expected) {
		t.Errorf("the notifications are %v, expected %v", f.notifications, expected)
	}
	f.checkBeforeAndAfterRestart(func() {
		_, err := f.devices.Get("lamp")
		f.assertError(err, apierror.UnknownDevice, "lamp")
		_, err = f.devices.Update(t.Context(), change{ID: "lamp"})
		f.assertError(err, apierror.UnknownDevice, "lamp")
		f.assertError(f.devices.Delete(t.Context(), "lamp"), apierror.UnknownDevice, "lamp")
		f.assertTokenOwner(token, "")
	})
	f.save(change{ID: "lamp"})
	f.assertListed(registry.DeviceQuery{Labels: map[string]string{"site": "berlin"}})
}

func TestCanceledContextChangesNothing(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := f.devices.Save(ctx, []change{{ID: "lamp"}}, false)
	f.assertError(err, apierror.Unavailable, "canceled")
	f.checkBeforeAndAfterRestart(func() { f.assertListed(registry.DeviceQuery{}) })
}

func TestChangesAreVisibleDuringConcurrentReads(t *testing.T) {
	f := newFixture(t)
	var (
		readers sync.WaitGroup
		stop    atomic.Bool
	)
	defer readers.Wait()
	defer stop.Store(true)
	for range 2 {
		readers.Go(func() {
			for !stop.Load() {
				_, _ = f.devices.Get("lamp") // only fills the cache
				runtime.Gosched()
			}
		})
	}
	for i := range 20 {
		name := strconv.Itoa(i)
		f.save(change{ID: "lamp", Name: &name})
		if actual := f.getDevice("lamp").Name; actual != name {
			t.Fatalf("got version %s, expected %s", actual, name)
		}
		f.must(f.devices.Delete(t.Context(), "lamp"))
		_, err := f.devices.Get("lamp")
		f.assertError(err, apierror.UnknownDevice, "lamp")
	}
}

func TestDataDirectoryContainsNoSecrets(t *testing.T) {
	f := newNode(t, nil)
	result := f.save(change{ID: "a-findable-id"}, change{ID: "pump", Token: new("a chosen token")})
	generated := result.Tokens["a-findable-id"]
	key := f.createKey(auth.Key{Name: "app", Role: auth.Caller})
	f.checkBeforeAndAfterRestart(func() {
		files, err := os.ReadDir(f.directory)
		f.must(err)
		var all []byte
		for _, file := range files {
			content, err := os.ReadFile(filepath.Join(f.directory, file.Name()))
			f.must(err)
			all = append(all, content...)
		}
		if !bytes.Contains(all, []byte("a-findable-id")) {
			t.Fatal("the search cannot see what is stored")
		}
		for _, secret := range []string{generated, "a chosen token", key, adminSecret} {
			if bytes.Contains(all, []byte(secret)) {
				t.Errorf("%q is stored", secret)
			}
		}
	})
}
