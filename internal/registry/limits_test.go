package registry_test

import (
	"slices"
	"testing"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

type patch = map[string]*string

func (f *fixture) assertLimits(expected rpc.Limits, expectedOverridden ...string) {
	f.t.Helper()
	actual, overridden := f.limits.Get()
	if actual != expected || f.applied != expected || !slices.Equal(overridden, expectedOverridden) {
		f.t.Errorf("reported %+v with %v overridden, and applied %+v; expected %+v with %v",
			actual, overridden, f.applied, expected, expectedOverridden)
	}
}

func TestPatchedLimitOverridesConfigUntilCleared(t *testing.T) {
	f := newFixture(t)
	f.must(f.limits.Patch(t.Context(), patch{"device": new("9")}))
	f.must(f.limits.Patch(t.Context(), patch{"bytes": new("1MiB")}))
	expected := f.configured
	expected.Device, expected.Bytes = 9, 1<<20
	f.assertLimits(expected, "bytes", "device")

	f.configured.Device, f.configured.Global = 2, 50
	f.restart()
	expected.Global = 50
	f.assertLimits(expected, "bytes", "device")

	f.must(f.limits.Patch(t.Context(), patch{"device": nil}))
	expected.Device = 2
	f.checkBeforeAndAfterRestart(func() { f.assertLimits(expected, "bytes") })
}

func TestPatchWithInvalidFieldChangesNothing(t *testing.T) {
	f := newFixture(t)
	err := f.limits.Patch(t.Context(), patch{"device": new("9"), "global": new("0")})
	f.assertError(err, apierror.InvalidRequest, "global")
	err = f.limits.Patch(t.Context(), patch{"device": new("9"), "globl": nil})
	f.assertError(err, apierror.InvalidRequest, `"global"`)
	f.checkBeforeAndAfterRestart(func() { f.assertLimits(f.configured) })
}

func TestChangeThatCannotBeStoredTakesNoEffect(t *testing.T) {
	f := newFixture(t)
	f.save(change{ID: "lamp"})
	secret := f.createKey(auth.Key{Name: "app", Role: auth.Caller})
	f.must(f.store.Close())

	f.assertError(f.limits.Patch(t.Context(), patch{"device": new("9")}), apierror.Unavailable, "database")
	f.assertError(f.devices.Delete(t.Context(), "lamp"), apierror.Unavailable, "database")
	f.assertError(f.keys.Delete(t.Context(), "app"), apierror.Unavailable, "database")
	f.assertLimits(f.configured)
	f.getDevice("lamp")
	if f.keys.FindBySecret(secret) == nil {
		t.Error("the key is gone until the next start")
	}
}
