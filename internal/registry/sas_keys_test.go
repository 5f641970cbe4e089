package registry_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/registry"
)

// The base64 of "one", "two" and "new".
const firstSASKey, secondSASKey, newSASKey = "b25l", "dHdv", "bmV3"

func (f *fixture) setSecretKey(text string) {
	key, err := secretbox.ParseKey("a secret key that is " + text)
	f.must(err)
	f.devices.SetSecretBox(secretbox.New(key))
	f.keys.SetSecretBox(secretbox.New(key))
}

func newSASChange(id string, keys ...string) change {
	return change{ID: id, Profile: new(registry.DefaultProfile), SASKeys: &keys}
}

func (f *fixture) saveSASKeys(id string, keys ...string) error {
	_, err := f.devices.Save(f.t.Context(), []change{newSASChange(id, keys...)}, false)
	return err
}

func matchKey(expected []byte) func([]byte) bool {
	return func(key []byte) bool { return bytes.Equal(key, expected) }
}

func (f *fixture) logInAsPump(key string) *registry.Device {
	f.t.Helper()
	device, err := f.devices.AuthenticateSAS("pump", matchKey([]byte(key)))
	f.must(err)
	return device
}

func TestSASLoginLastsAsLongAsItsKey(t *testing.T) {
	f := newFixture(t)
	f.setSecretKey("original")
	f.must(f.saveSASKeys("pump", firstSASKey, secondSASKey))
	first := f.logInAsPump("one")
	second := f.logInAsPump("two")
	f.must(f.saveSASKeys("pump", secondSASKey, newSASKey))
	f.checkBeforeAndAfterRestart(func() {
		f.setSecretKey("original")
		current, err := f.devices.Get("pump")
		f.must(err)
		if current.HasToken(first.TokenHash) || !current.HasToken(second.TokenHash) {
			t.Error("expected only the login with the kept key to stay valid")
		}
		if f.logInAsPump("one") != nil || f.logInAsPump("new") == nil {
			t.Error("expected only the current keys to authenticate")
		}
	})
}

func TestSASKeysAreStoredUnderOneSecretKey(t *testing.T) {
	f := newFixture(t)
	f.assertError(f.saveSASKeys("pump", firstSASKey), apierror.Unavailable, secretbox.KeyVariable)
	f.setSecretKey("original")
	f.must(f.saveSASKeys("pump", firstSASKey))

	f.setSecretKey("different")
	_, err := f.devices.AuthenticateSAS("pump", matchKey([]byte("one")))
	f.assertError(err, apierror.Unavailable, "cannot decrypt")
	f.assertError(f.saveSASKeys("valve", firstSASKey), apierror.Unavailable, `device "pump"`)
	_, err = f.keys.Create(t.Context(), auth.Key{Name: "service", Role: auth.Caller, SAS: true})
	f.assertError(err, apierror.Unavailable, `device "pump"`)

	f.must(f.saveSASKeys("pump", firstSASKey)) // the recovery from a lost secret key
	f.must(f.saveSASKeys("valve", firstSASKey))
	if f.logInAsPump("one") == nil {
		t.Error("the key that was saved again does not authenticate")
	}
}

func TestImportRestoresNeitherSASKeysNorAccess(t *testing.T) {
	f := newFixture(t)
	f.setSecretKey("original")
	f.must(f.saveSASKeys("pump", firstSASKey))
	changes := func(yield func(change, error) bool) {
		renamed := newSASChange("pump", firstSASKey)
		renamed.Name = new("imported")
		renamed.Disabled = new(false)
		shouldContinue := yield(renamed, nil)
		for i := 0; shouldContinue && i < 600; i++ { // enough to stage the first device
			shouldContinue = yield(change{ID: fmt.Sprint("other-", i)}, nil)
		}
		revocation := newSASChange("pump", newSASKey)
		revocation.Disabled = new(true)
		_, err := f.devices.Update(t.Context(), revocation)
		f.must(err)
	}
	_, err := f.devices.Import(t.Context(), changes, false)
	f.must(err)
	device := f.logInAsPump("new")
	if device == nil || !device.Disabled || device.Name != "imported" || f.logInAsPump("one") != nil {
		t.Errorf("the device is %+v, expected the imported name with the concurrent change", device)
	}
}

func TestPolicyHasASASKeyForEachValidSecret(t *testing.T) {
	f := newFixture(t)
	f.setSecretKey("original")
	oldest, err := f.keys.Create(t.Context(), auth.Key{Name: "service", Role: auth.Caller, SAS: true})
	f.must(err)
	_, previous, err := f.keys.Rotate(t.Context(), "service", 0)
	f.must(err)
	_, newest, err := f.keys.Rotate(t.Context(), "service", time.Hour)
	f.must(err)
	f.checkBeforeAndAfterRestart(func() {
		f.setSecretKey("original")
		for secret, isValid := range map[string]bool{oldest: false, previous: true, newest: true} {
			key, err := f.keys.AuthenticateSAS("service", matchKey(auth.DeriveSASKey(secret)))
			f.must(err)
			if (key != nil) != isValid || key != f.keys.FindBySecret(secret) {
				t.Errorf("the SAS key authenticates %v, expected the key of its secret, which is valid: %t", key, isValid)
			}
		}
	})
}
