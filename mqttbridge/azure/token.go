// Package azure implements the device side of Azure IoT Hub on the bundled broker: shared access signature (SAS)
// tokens, logins, telemetry and the twin. Direct methods need no code here, because the profile `azure` describes them.
package azure

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// TokenPrefix starts every SAS token.
	TokenPrefix = "SharedAccessSignature "

	maxTokenLength = 4096
	// maxExpirySeconds is the end of the year 9999. A later `se` is reduced to it, which prevents an overflow.
	maxExpirySeconds = 253402300799
)

// Token is a parsed SAS token. Its fields are untrusted until IsSignedWith has returned true.
type Token struct {
	// Resource is the decoded `sr`: a host, optionally followed by a path such as /devices/{id}.
	Resource string
	// Policy is the decoded `skn`, or empty if the token names no policy. The signature does not cover it.
	Policy string
	// ExpiresAt is `se`.
	ExpiresAt time.Time

	signedText string
	signature  []byte
}

// ParseToken parses `SharedAccessSignature sr=…&sig=…&se=…[&skn=…]`, with the fields in any order. An error names the
// invalid field and never quotes text, so it is safe to log.
func ParseToken(text string) (Token, error) {
	fields, err := splitTokenFields(text)
	if err != nil {
		return Token{}, err
	}
	token := Token{signedText: fields["sr"] + "\n" + fields["se"]}
	// PathUnescape keeps a "+", which is data in a signature and in a device id.
	token.Resource, err = url.PathUnescape(fields["sr"])
	if err != nil {
		return Token{}, errors.New("the SAS token's sr has invalid percent-encoding")
	}
	token.Policy, err = url.PathUnescape(fields["skn"])
	if err != nil {
		return Token{}, errors.New("the SAS token's skn has invalid percent-encoding")
	}
	expirySeconds, err := strconv.ParseUint(fields["se"], 10, 64)
	if err != nil {
		return Token{}, errors.New("the SAS token's se is not a Unix time in seconds")
	}
	token.ExpiresAt = time.Unix(int64(min(expirySeconds, maxExpirySeconds)), 0)
	token.signature, err = decodeSignature(fields["sig"])
	if err != nil {
		return Token{}, err
	}
	return token, nil
}

// splitTokenFields returns the fields of text, still percent-encoded.
func splitTokenFields(text string) (map[string]string, error) {
	if len(text) > maxTokenLength {
		return nil, fmt.Errorf("the SAS token is longer than %d bytes", maxTokenLength)
	}
	query, hasPrefix := strings.CutPrefix(text, TokenPrefix)
	if !hasPrefix {
		return nil, errors.New("a SAS token must start with SharedAccessSignature")
	}
	fields := make(map[string]string, 4)
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if name != "sr" && name != "sig" && name != "se" && name != "skn" {
			return nil, errors.New("the SAS token has a field other than sr, sig, se and skn")
		}
		if _, isRepeated := fields[name]; isRepeated {
			return nil, fmt.Errorf("the SAS token has more than one %s", name)
		}
		fields[name] = value
	}
	for _, name := range []string{"sr", "sig", "se"} {
		if fields[name] == "" {
			return nil, fmt.Errorf("the SAS token has no %s", name)
		}
	}
	return fields, nil
}

func decodeSignature(encoded string) ([]byte, error) {
	text, err := url.PathUnescape(encoded)
	if err != nil {
		return nil, errors.New("the SAS token's sig has invalid percent-encoding")
	}
	signature, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(signature) != sha256.Size {
		return nil, errors.New("the SAS token's sig is not an HMAC-SHA256 in base64")
	}
	return signature, nil
}

// IsSignedWith reports whether key, which is already decoded from base64, produced the token's signature. An empty key
// matches nothing.
func (t Token) IsSignedWith(key []byte) bool {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(t.signedText))
	return len(key) > 0 && hmac.Equal(t.signature, mac.Sum(nil))
}

// IsExpired reports whether now is at or after ExpiresAt.
func (t Token) IsExpired(now time.Time) bool {
	return !now.Before(t.ExpiresAt)
}

// CoversDevice reports whether Resource is a whole hub, all of its devices, or the device deviceID. The host is not
// compared, because a client can connect to another name than the one that it signs.
func (t Token) CoversDevice(deviceID string) bool {
	_, path, _ := strings.Cut(strings.TrimPrefix(t.Resource, "https://"), "/")
	path = strings.TrimSuffix(path, "/")
	return path == "" || path == "devices" || path == "devices/"+deviceID
}
