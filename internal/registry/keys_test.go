package registry_test

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

func (f *fixture) createKey(key auth.Key) string {
	f.t.Helper()
	secret, err := f.keys.Create(f.t.Context(), key)
	f.must(err)
	return secret
}

// An omitted scope is everything and an empty one nothing, so the store must keep them apart.
func TestKeyIsFoundExactlyAsItWasCreated(t *testing.T) {
	f := newFixture(t)
	keys := map[string]auth.Key{}
	for _, key := range []auth.Key{
		{
			Name: "scoped", Role: auth.Caller, Devices: auth.Scope{"pump-*"}, Methods: auth.Scope{"get*"},
			Rate: 0.5, MaxInFlight: 3,
		},
		{Name: "everything", Role: auth.Viewer},
		{Name: "nothing", Role: auth.Caller, Devices: auth.Scope{}, Methods: auth.Scope{}},
	} {
		keys[f.createKey(key)] = key
	}
	f.checkBeforeAndAfterRestart(func() {
		for secret, expected := range keys {
			expected.Hash = auth.HashSecret(secret)
			if actual := f.keys.FindBySecret(secret); !reflect.DeepEqual(getDefinition(*actual), expected) {
				t.Errorf("got %#v, expected %#v", actual, expected)
			}
		}
		var names []string
		for _, key := range f.keys.List() {
			names = append(names, key.Name)
		}
		if expected := []string{"admin", "everything", "nothing", "scoped"}; !slices.Equal(names, expected) {
			t.Errorf("listed %v, expected %v", names, expected)
		}
	})
}

func TestDeletedKeyStaysRevokedWhenItsNameIsReused(t *testing.T) {
	f := newFixture(t)
	deletionCount := 0
	f.keys.OnDelete(func() { deletionCount++ })
	app := auth.Key{Name: "app", Role: auth.Caller}
	oldSecret := f.createKey(app)
	old := f.keys.FindBySecret(oldSecret)
	f.must(f.keys.Delete(t.Context(), "app"))
	f.assertError(f.keys.Delete(t.Context(), "app"), apierror.NotFound, "app")
	newSecret := f.createKey(app)
	f.checkBeforeAndAfterRestart(func() {
		if f.keys.FindBySecret(oldSecret) != nil || old.Context().Err() == nil ||
			f.keys.FindBySecret(newSecret).Context().Err() != nil {
			t.Error("expected only the new key to work")
		}
		if _, authorization := f.keys.Authorize("app", old.Quota().ID); authorization.Err() == nil {
			t.Error("the new key authorizes the old key's stored commands")
		}
	})
	if deletionCount != 1 {
		t.Errorf("the listener was called %d times, expected once", deletionCount)
	}
}

func TestBuiltInKeyIsReplacedByARestartNotDeleted(t *testing.T) {
	f := newFixture(t)
	f.assertError(f.keys.Delete(t.Context(), registry.BuiltInKeyName), apierror.InvalidRequest, "GATEWAY_API_KEY")
	keys, err := registry.OpenKeys(t.Context(), f.store, "another secret")
	f.must(err)
	if keys.FindBySecret(adminSecret) != nil || keys.FindBySecret("another secret").Current() != keys.BuiltIn() ||
		keys.BuiltIn().Role != auth.Admin {
		t.Error("expected only the new secret to be the admin's")
	}
}

func TestInvalidKeyIsRejected(t *testing.T) {
	f := newFixture(t)
	for substring, key := range map[string]auth.Key{
		"name is required":     {Role: auth.Caller},
		"may not contain /":    {Name: "a/b", Role: auth.Caller},
		"exists":               {Name: registry.BuiltInKeyName, Role: auth.Caller},
		"role is required":     {Name: "app"},
		"never scoped":         {Name: "app", Role: auth.Admin, Devices: auth.Scope{}},
		"negative":             {Name: "app", Role: auth.Caller, Rate: -1},
		"a pattern in methods": {Name: "app", Role: auth.Caller, Methods: auth.Scope{"\n"}},
		"more than 1000":       {Name: "app", Role: auth.Caller, Devices: make(auth.Scope, 1001)},
	} {
		_, err := f.keys.Create(t.Context(), key)
		f.assertError(err, apierror.InvalidRequest, substring)
	}
}

func TestCallNeedsTheRoleTheDeviceAndTheMethod(t *testing.T) {
	scoped := auth.Key{Role: auth.Caller, Devices: auth.Scope{"fan", "pump-*"}, Methods: auth.Scope{"get*"}}
	for _, c := range []struct {
		key            auth.Key
		device, method string
		allowed        bool
	}{
		{scoped, "pump-1", "getSpeed", true},
		{scoped, "fan", "get", true},
		{scoped, "fan-2", "get", false},
		{scoped, "pump-1", "setSpeed", false},
		{auth.Key{Role: auth.Caller}, "any", "any", true},
		{auth.Key{Role: auth.Caller, Devices: auth.Scope{}}, "any", "any", false},
		{auth.Key{Role: auth.Viewer}, "any", "any", false},
	} {
		err := c.key.CheckCall(c.device, c.method)
		if (err == nil) != c.allowed || (err != nil && apierror.AsError(err).Code != apierror.Forbidden) {
			t.Errorf("%+v calling %s on %s: got %v", c.key, c.method, c.device, err)
		}
	}
}

func FuzzMatchPatternAgreesWithARegexp(f *testing.F) {
	for _, pattern := range []string{"", "*", "**", "a", "a*", "*a", "a*a", "*ab*b", "a*b*c", "a.?[b]", "ü*"} {
		for _, name := range []string{"", "a", "aa", "ab", "abb", "acbc", "a.?[b]", "über\n"} {
			f.Add(pattern, name)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if !utf8.ValidString(pattern) || !utf8.ValidString(name) {
			t.Skip("a regexp works on UTF-8 only")
		}
		literals := strings.Split(pattern, "*")
		for i, literal := range literals {
			literals[i] = regexp.QuoteMeta(literal)
		}
		expected := regexp.MustCompile(`(?s)^` + strings.Join(literals, ".*") + `$`).MatchString(name)
		if actual := auth.MatchPattern(pattern, name); actual != expected {
			t.Errorf("MatchPattern(%q, %q) = %v", pattern, name, actual)
		}
	})
}

// getDefinition leaves out the state that the registry adds to a key.
func getDefinition(k auth.Key) auth.Key {
	return auth.Key{
		Name: k.Name, Role: k.Role, Devices: k.Devices, Methods: k.Methods,
		Rate: k.Rate, MaxInFlight: k.MaxInFlight, Hash: k.Hash,
	}
}
