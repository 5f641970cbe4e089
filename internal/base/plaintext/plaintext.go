// Package plaintext validates the names and keys that are stored and shown as text.
package plaintext

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsValid reports whether text is UTF-8 without control characters.
func IsValid(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}
