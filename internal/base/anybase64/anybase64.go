// Package anybase64 decodes base64 in each form that common encoders write.
package anybase64

import (
	"bytes"
	"encoding/base64"
)

// Decode accepts the standard or the URL-safe alphabet, with or without padding and line breaks. The result of
// empty text is not nil.
func Decode(text []byte) ([]byte, error) {
	unpadded, padded := base64.RawStdEncoding, base64.StdEncoding
	if bytes.IndexByte(text, '-') >= 0 || bytes.IndexByte(text, '_') >= 0 {
		unpadded, padded = base64.RawURLEncoding, base64.URLEncoding
	}
	if bytes.IndexByte(text, '=') >= 0 {
		return padded.AppendDecode([]byte{}, text)
	}
	return unpadded.AppendDecode([]byte{}, text)
}
