package thingsboard

import (
	"net/url"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/registry"
)

func FuzzSubDeviceName(f *testing.F) {
	for _, name := range []string{"pump", "100%", "a/b", "a%2Fb", "a%2Fb/c", "$SYS", "#1 + $2", ""} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		ref := newSubDeviceRef(name)
		decoded, _ := url.PathUnescape(ref.id)
		switch {
		case registry.CheckID(name) == nil && ref.id != name:
			t.Errorf("the valid id %q became %q", name, ref.id)
		case strings.ContainsAny(ref.id, "/+#") || strings.HasPrefix(ref.id, "$"):
			t.Errorf("the id %q is not one topic level", ref.id)
		case ref.id != name && decoded != name:
			t.Errorf("the id %q does not decode to %q", ref.id, name)
		case getSubDeviceRef(&registry.Device{ID: ref.id, Name: name}) != ref:
			t.Errorf("the device that is registered for %q has another name", name)
		}
	})
}
