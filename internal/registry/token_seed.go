package registry

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"

	"github.com/twoway/twoway/internal/auth"
)

// MinTokenSeedLength is the length of a generated token, so that a random seed is as hard to guess.
const MinTokenSeedLength = 26

// generateToken returns a random token, or the one that c.TokenSeed determines.
func (c *DeviceChange) generateToken() string {
	if c.TokenSeed == "" {
		return auth.NewSecret()
	}
	mac := hmac.New(sha256.New, []byte(c.TokenSeed))
	mac.Write([]byte(c.ID))
	return base32.StdEncoding.EncodeToString(mac.Sum(nil))[:MinTokenSeedLength]
}

// hasSeededToken reports whether an earlier change with c.TokenSeed has generated the token of stored.
func (c *DeviceChange) hasSeededToken(stored *Device) bool {
	return c.TokenSeed != "" && stored != nil && stored.TokenHash == auth.HashSecret(c.generateToken())
}
