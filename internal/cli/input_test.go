package cli

import (
	"os"
	"path/filepath"
	"testing"
)

func TestReadJSONInputConvertsOnlyTextWithByteOrderMark(t *testing.T) {
	for content, expected := range map[string]string{
		`"ö"`:                          `"ö"`,
		"\uFEFF\"ö\"":                  `"ö"`,
		"\xff\xfe\"\x00\xf6\x00\"\x00": `"ö"`,
		"\xfe\xff\x00\"\x00\xf6\x00\"": `"ö"`,
		"1":                            "1",
		"\"\xf6\"":                     "\"\xf6\"", // rejected later, never replaced with U+FFFD
		"\uFEFF\"\xf6\"":               "\"\xf6\"",
	} {
		path := filepath.Join(t.TempDir(), "calls.json")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if actual, err := readJSONInput(t.Context(), path); err != nil || string(actual) != expected {
			t.Errorf("%q was read as %q (%v), expected %q", content, actual, err, expected)
		}
	}
}
