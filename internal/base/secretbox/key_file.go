package secretbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

const keyFileName = "secret.key"

// KeyPath returns the path of the key file in a data directory.
func KeyPath(directory string) string { return filepath.Join(directory, keyFileName) }

// ReadKeyFile reads the key file in directory. The error for a missing file matches fs.ErrNotExist.
func ReadKeyFile(directory string) (*Key, error) {
	text, err := os.ReadFile(KeyPath(directory))
	if err != nil {
		return nil, err
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", KeyPath(directory), err)
	}
	return key, nil
}

// CopyKeyFile copies the key file to targetDirectory. The error for a missing file matches fs.ErrNotExist.
func CopyKeyFile(sourceDirectory, targetDirectory string) error {
	text, err := os.ReadFile(KeyPath(sourceDirectory))
	if err != nil {
		return err
	}
	return writeKeyFile(targetDirectory, text)
}

// createKeyFile keeps a file that has been restored since the start, or that an earlier, failed call has written.
func createKeyFile(directory string) (*Key, error) {
	if _, err := os.Lstat(KeyPath(directory)); err == nil {
		return ReadKeyFile(directory)
	}
	text := rand.Text() + rand.Text() + "\n"
	if err := writeKeyFile(directory, []byte(text)); err != nil {
		return nil, err
	}
	return ParseKey(text)
}

// writeKeyFile returns once the file and its directory entry are on disk, so that no ciphertext outlives its key in a
// power failure. Only the owner can read the file.
func writeKeyFile(directory string, text []byte) error {
	file, err := os.CreateTemp(directory, keyFileName+".*")
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), KeyPath(directory))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return syncDirectory(directory)
}

func syncDirectory(path string) error {
	if runtime.GOOS == "windows" { // it cannot sync a directory
		return nil
	}
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}
