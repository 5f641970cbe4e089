package suggest_test

import (
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/base/suggest"
)

var fields = []string{"method", "params", "timeout", "wait", "waitForDevice"}

func TestFindNearestIgnoresCase(t *testing.T) {
	for _, c := range []struct {
		name, nearest string
		edits         int
	}{
		{"timout", "timeout", 1}, {"WAITFORDEVICE", "waitForDevice", 0}, {"wait_for_device", "waitForDevice", 2},
		{"", "wait", 4},
	} {
		if nearest, edits := suggest.FindNearest(c.name, fields); nearest != c.nearest || edits != c.edits {
			t.Errorf("FindNearest(%q) = %q, %d; expected %q, %d", c.name, nearest, edits, c.nearest, c.edits)
		}
	}
}

func TestUnknownNameErrorSuggestsNearestName(t *testing.T) {
	for expected, valid := range map[string][]string{
		`unknown field "parms"; the nearest valid name is "params"`: fields,
		`unknown field "parms"; none is taken here`:                 nil,
	} {
		if actual := suggest.NewUnknownNameError("field", "parms", valid).Error(); actual != expected {
			t.Errorf("got %s, expected %s", actual, expected)
		}
	}
}

func TestUnknownNameErrorTruncatesLongName(t *testing.T) {
	message := suggest.NewUnknownNameError("field", strings.Repeat("x", 1<<20), fields).Error()
	if len(message) > 200 {
		t.Errorf("the message has %d bytes", len(message))
	}
}
