package profile

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	gojson "github.com/goccy/go-json"
	"github.com/tidwall/gjson"
)

// A jsonPath is member names and array indexes joined by dots, escaped so that
// gjson gives no other character a meaning. The empty path finds nothing.
type jsonPath string

func parsePath(text string) (jsonPath, error) {
	if text == "" {
		return "", nil
	}
	steps := strings.Split(text, ".")
	if slices.Contains(steps, "") || steps[0] == "$" {
		return "", errors.New("a path is member names joined by dots, such as meta.ref")
	}
	for i, step := range steps {
		steps[i] = gjson.Escape(step)
	}
	return jsonPath(strings.Join(steps, ".")), nil
}

// lookup finds the path in valid JSON. The result shares the memory of document, which is immutable once received.
func (p jsonPath) lookup(document []byte) gjson.Result {
	if p == "" {
		return gjson.Result{}
	}
	return gjson.Get(unsafe.String(unsafe.SliceData(document), len(document)), string(p))
}

// mayExistIn is a prefilter that is many times faster than lookup, for a path that most documents lack. A document
// without escapes can contain a member only if it contains the name's bytes.
func (p jsonPath) mayExistIn(document []byte) bool {
	first, _, _ := strings.Cut(string(p), ".")
	isIndexOrEscaped := strings.ContainsFunc(first, func(r rune) bool { return r == '\\' || (r >= '0' && r <= '9') })
	return isIndexOrEscaped || bytes.IndexByte(document, '\\') >= 0 || bytes.Contains(document, []byte(first))
}

// IsJSON follows RFC 8259, which allows repeated names and unpaired \u escapes.
// Every reply passes through it, and the standard library takes twice as long.
func IsJSON(body []byte) bool { return gojson.Valid(body) && utf8.Valid(body) }

// TrimTrailingNULs removes the string terminator and buffer padding that C firmware often publishes.
// Apply it before interpreting a device's payload.
func TrimTrailingNULs(payload []byte) []byte { return bytes.TrimRight(payload, "\x00") }

// formatScalar formats value as in a config file: a string without its quotes, anything else unchanged.
func formatScalar(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}
