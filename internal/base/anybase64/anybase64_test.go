package anybase64

import (
	"bytes"
	"encoding/base64"
	"testing"
)

func TestDecodeRejectsMalformedText(t *testing.T) {
	for _, text := range []string{"A", "AA=", "AAAA=", "====", "AA==AA==", "A A=", "+_AA", "é"} {
		if decoded, err := Decode([]byte(text)); err == nil {
			t.Errorf("Decode(%q) = %x, expected an error", text, decoded)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"", "\x00", "\xfb\xff", "\xff\xff\xfe", "AA=="} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		_, _ = Decode(payload) // must not panic
		for _, encoding := range []*base64.Encoding{
			base64.StdEncoding, base64.RawStdEncoding, base64.URLEncoding, base64.RawURLEncoding,
		} {
			text := encoding.EncodeToString(payload) + "\r\n"
			decoded, err := Decode([]byte(text))
			if err != nil || decoded == nil || !bytes.Equal(decoded, payload) {
				t.Errorf("Decode(%q) = %x, %v; expected %x", text, decoded, err, payload)
			}
		}
	})
}
