package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/twoway/twoway/internal/auth"
)

const minAdminKeyLength = 16

// AdminKeyPath returns the path of the admin key file, which is used if GATEWAY_API_KEY is not set.
func AdminKeyPath(dataDirectory string) string { return filepath.Join(dataDirectory, "admin.key") }

// ReadAdminKey reads and validates the admin key in dataDirectory.
func ReadAdminKey(dataDirectory string) (string, error) {
	text, err := os.ReadFile(AdminKeyPath(dataDirectory))
	if err != nil {
		return "", err
	}
	key, err := parseAdminKey(string(text))
	if err != nil {
		return "", fmt.Errorf("%s: %w; remove the file to get a new one", AdminKeyPath(dataDirectory), err)
	}
	return key, nil
}

// EnsureAdminKey reads the admin key, or generates one if the file does not exist. The caller must hold the lock on
// dataDirectory.
func EnsureAdminKey(dataDirectory string) (key string, isNew bool, err error) {
	key, err = ReadAdminKey(dataDirectory)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, false, err
	}
	// Write and rename, so that a crash leaves no partial key. CreateTemp uses mode 0600.
	file, err := os.CreateTemp(dataDirectory, "admin.key.*")
	if err != nil {
		return "", false, err
	}
	key = auth.NewKeySecret()
	_, err = file.WriteString(key + "\n")
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		return "", false, errors.Join(err, os.Remove(file.Name()))
	}
	return key, true, os.Rename(file.Name(), AdminKeyPath(dataDirectory))
}

// parseAdminKey validates an admin key, and returns it without a byte order mark or surrounding white space.
func parseAdminKey(text string) (string, error) {
	key := strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	switch {
	case len(key) < minAdminKeyLength:
		return "", fmt.Errorf("the admin key must have %d characters or more", minAdminKeyLength)
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return "", errors.New("the admin key must be one line of text, to fit in an HTTP header")
	}
	return key, nil
}
