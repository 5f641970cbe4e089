package eventlog

import (
	"strings"
	"testing"
)

func FuzzParseID(f *testing.F) {
	for _, seed := range []string{"0", "007", "12000345", "9223372036854775807", "9223372036854775808", "-1", "+1", "1 "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := ParseID("Last-Event-ID", text)
		if err == nil && (id.Position() < 0 || strings.TrimLeft(id.String(), "0") != strings.TrimLeft(text, "0")) {
			t.Errorf("%q is parsed as %v", text, id)
		}
	})
}
