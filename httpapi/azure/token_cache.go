package azure

import (
	"crypto/subtle"
	"hash/maphash"
	"strings"
	"sync/atomic"

	"github.com/twoway/twoway/internal/auth"
	sas "github.com/twoway/twoway/mqttbridge/azure"
)

const tokenCacheSize = 256

var tokenCacheSeed = maphash.MakeSeed()

// A verifiedToken is a SAS token whose signature has been verified. Its expiry and its key may have ended since.
type verifiedToken struct {
	sas.Token
	text       string
	keyID      string
	secretHash auth.Hash // of the secret whose SAS key has signed it
}

// A tokenCache saves parsing a token, decrypting a key and computing an HMAC for each call. A token replaces the one in
// its slot, so the cache needs neither a lock nor eviction. Its zero value is empty.
type tokenCache struct {
	slots [tokenCacheSize]atomic.Pointer[verifiedToken]
}

func (c *tokenCache) selectSlot(text string) *atomic.Pointer[verifiedToken] {
	return &c.slots[maphash.String(tokenCacheSeed, text)%tokenCacheSize]
}

// findToken returns nil unless text is cached.
func (c *tokenCache) findToken(text string) *verifiedToken {
	cached := c.selectSlot(text).Load()
	if cached == nil || subtle.ConstantTimeCompare([]byte(cached.text), []byte(text)) == 0 {
		return nil
	}
	return cached
}

// addToken caches text, which is token, and is signed with the SAS key of the secret that key is bound to.
func (c *tokenCache) addToken(text string, token sas.Token, key *auth.Key) {
	c.selectSlot(text).Store(&verifiedToken{token, strings.Clone(text), key.ID, key.Hash})
}
