package auth

import "crypto/sha256"

// EncryptedSASKey is the key that signs SAS tokens in place of one secret of an API key. Its JSON is stored.
type EncryptedSASKey struct {
	SecretHash Hash   `json:"secretHash"` // the SAS key is valid for as long as this secret is
	Ciphertext string `json:"ciphertext"`
}

// DeriveSASKey returns the SAS key for the secret of an API key. Neither the secret nor its Hash follows from the
// result, and the result does not follow from the Hash.
func DeriveSASKey(secret string) []byte {
	key := sha256.Sum256([]byte("twoway SAS key\x00" + secret))
	return key[:]
}
