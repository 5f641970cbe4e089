package secretbox

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
)

const testKeyText = "the-secret-key-of-the-tests"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestCiphertextDecryptsOnlyWithItsKeyAndOwner(t *testing.T) {
	box := New(must(ParseKey(testKeyText)))
	ciphertext := must(box.Encrypt([]byte("secret"), "a"))
	if ciphertext == must(box.Encrypt([]byte("secret"), "a")) {
		t.Error("two encryptions have the same nonce")
	}
	sameKey := New(must(ParseKey("\uFEFF" + testKeyText + "\r\n")))
	if actual := must(sameKey.Decrypt(ciphertext, "a")); string(actual) != "secret" {
		t.Errorf("the plaintext is %q, expected secret", actual)
	}
	for _, c := range []struct {
		box                           *Box
		ciphertext, ownerID, expected string
	}{
		{box, ciphertext, "b", "corrupt"},
		{box, ciphertext[:len(ciphertext)-4], "a", "corrupt"},
		{New(nil), ciphertext, "a", "GATEWAY_SECRET_KEY is not set"},
		{New(must(ParseKey(testKeyText + "2"))), ciphertext, "a", "GATEWAY_SECRET_KEY is key"},
		{must(OpenDirectory(t.TempDir())), ciphertext, "a", "secret.key does not exist"},
	} {
		_, err := c.box.Decrypt(c.ciphertext, c.ownerID)
		if err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("Decrypt returned %v, expected %q", err, c.expected)
		}
	}
}

// The key derivation and the encoding are part of the stored format.
func TestStoredCiphertextDecrypts(t *testing.T) {
	const ciphertext = "92f68bcd.ew6LrgxGy6dXECLCX5MdEJyzJn22n6z/Hw+ySGVT/CBnHw"
	if actual := must(New(must(ParseKey(testKeyText))).Decrypt(ciphertext, "owner")); string(actual) != "secret" {
		t.Errorf("the plaintext is %q, expected secret", actual)
	}
}

func TestKeyFileIsCreatedByTheFirstEncryption(t *testing.T) {
	directory := t.TempDir()
	box, earlierBox := must(OpenDirectory(directory)), must(OpenDirectory(directory))
	if _, err := os.Stat(KeyPath(directory)); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("Stat returned %v before the first encryption, expected no file", err)
	}
	ciphertext := must(box.Encrypt([]byte("secret"), "a"))
	if GetKeyID(must(earlierBox.Encrypt(nil, "b"))) != GetKeyID(ciphertext) {
		t.Error("Encrypt has replaced a key file that appeared after OpenDirectory")
	}
	if actual := must(must(OpenDirectory(directory)).Decrypt(ciphertext, "a")); string(actual) != "secret" {
		t.Errorf("the plaintext is %q, expected secret", actual)
	}
}

func TestTruncatedKeyFileIsAnError(t *testing.T) {
	directory := t.TempDir()
	if err := os.WriteFile(KeyPath(directory), []byte("short"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenDirectory(directory); err == nil || !strings.Contains(err.Error(), KeyPath(directory)) {
		t.Errorf("OpenDirectory returned %v, expected an error with the file's path", err)
	}
}

func FuzzDecrypt(f *testing.F) {
	box := New(must(ParseKey(testKeyText)))
	ciphertext := must(box.Encrypt([]byte("secret"), "a"))
	for _, seed := range []string{ciphertext, "", ".", GetKeyID(ciphertext), GetKeyID(ciphertext) + ".AAAA"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, ciphertext string) {
		plaintext, err := box.Decrypt(ciphertext, "a")
		if err == nil && !bytes.Equal(plaintext, []byte("secret")) {
			t.Errorf("%q decrypts to %q, which was never encrypted", ciphertext, plaintext)
		}
	})
}
