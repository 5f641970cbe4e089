package secretbox

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
)

// Box holds a node's key, which may be missing.
type Box struct {
	directory string // empty unless the key is in a file

	mu  sync.Mutex
	key *Key
}

// New returns a Box for the key from KeyVariable. With a nil key, every operation returns an error that explains so.
func New(key *Key) *Box { return &Box{key: key} }

// OpenDirectory returns a Box for the key file in directory. The first Encrypt creates a missing file. The caller must
// hold the lock on directory.
func OpenDirectory(directory string) (*Box, error) {
	key, err := ReadKeyFile(directory)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &Box{directory: directory, key: key}, nil
}

// Encrypt returns a ciphertext that decrypts only with the same ownerID, so that it cannot be moved to another row.
func (b *Box) Encrypt(plaintext []byte, ownerID string) (ciphertext string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.key == nil && b.directory == "" {
		return "", fmt.Errorf("this node cannot store a secret, because %s is not set; "+
			"set it to the same random text on every node, and restart them", KeyVariable)
	}
	if b.key == nil {
		b.key, err = createKeyFile(b.directory)
		if err != nil {
			return "", fmt.Errorf("cannot create %s: %w", KeyPath(b.directory), err)
		}
	}
	return b.key.encrypt(plaintext, ownerID), nil
}

// Decrypt reverses Encrypt.
func (b *Box) Decrypt(ciphertext, ownerID string) ([]byte, error) {
	key, err := b.getKey(ciphertext)
	if err != nil {
		return nil, err
	}
	return key.decrypt(ciphertext, ownerID)
}

// CheckKey returns an error unless the Box holds the key that encrypted ciphertext.
func (b *Box) CheckKey(ciphertext string) error {
	_, err := b.getKey(ciphertext)
	return err
}

func (b *Box) getKey(ciphertext string) (*Key, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	expectedID := GetKeyID(ciphertext)
	var cause string
	switch {
	case b.key != nil && b.key.id == expectedID:
		return b.key, nil
	case b.key == nil && b.directory == "":
		cause = KeyVariable + " is not set on this node"
	case b.key == nil:
		cause = KeyPath(b.directory) + " does not exist and " + KeyVariable + " is not set"
	case b.directory == "":
		cause = "this node's " + KeyVariable + " is key " + b.key.id
	default:
		cause = KeyPath(b.directory) + " is key " + b.key.id
	}
	return nil, fmt.Errorf("the secret is encrypted with key %.16s, but %s; supply the original key and restart",
		expectedID, cause)
}
