package auth

import (
	"crypto/rand"
	"crypto/sha256"
)

// Hash is the stored form of a token or key secret. It is unsalted because authentication looks it up.
type Hash [sha256.Size]byte

// HashSecret hashes a token or key.
func HashSecret(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// NewSecret returns 26 letters and digits that hold 130 random bits.
func NewSecret() string { return rand.Text() }

// NewKeySecret returns a secret whose prefix distinguishes it from a device's token.
func NewKeySecret() string { return "tw_" + NewSecret() }
