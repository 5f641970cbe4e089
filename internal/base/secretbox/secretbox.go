// Package secretbox encrypts the secrets that the gateway must read back, with a key that is kept outside the database.
package secretbox

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

const (
	// KeyVariable names the environment variable that holds the key.
	KeyVariable = "GATEWAY_SECRET_KEY"

	minKeyLength = 16
	aesKeySize   = 32
	keyIDSize    = 4
)

var errCorrupt = errors.New("the stored secret is corrupt: its authentication tag does not match")

// Key encrypts with AES-256-GCM. A ciphertext is the key's id, a dot, and the base64 of nonce, data and tag.
type Key struct {
	id   string
	aead cipher.AEAD
}

// ParseKey derives a Key from text, without its byte order mark and surrounding white space.
func ParseKey(text string) (*Key, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	if len(text) < minKeyLength {
		return nil, fmt.Errorf("the secret key must have %d characters or more; generate one with "+
			"openssl rand -base64 32", minKeyLength)
	}
	derived, err := hkdf.Key(sha256.New, []byte(text), nil, "twoway secretbox 1", aesKeySize+keyIDSize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived[:aesKeySize])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	return &Key{id: hex.EncodeToString(derived[aesKeySize:]), aead: aead}, nil
}

// ID returns the fingerprint that starts each of the key's ciphertexts.
func (k *Key) ID() string { return k.id }

// GetKeyID returns the id of the key that encrypted ciphertext.
func GetKeyID(ciphertext string) string {
	id, _, _ := strings.Cut(ciphertext, ".")
	return id
}

func (k *Key) encrypt(plaintext []byte, ownerID string) string {
	return k.id + "." + base64.RawStdEncoding.EncodeToString(k.aead.Seal(nil, nil, plaintext, []byte(ownerID)))
}

func (k *Key) decrypt(ciphertext, ownerID string) ([]byte, error) {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimPrefix(ciphertext, k.id+"."))
	if err != nil {
		return nil, errCorrupt
	}
	plaintext, err := k.aead.Open(nil, nil, data, []byte(ownerID))
	if err != nil {
		return nil, errCorrupt
	}
	return plaintext, nil
}
