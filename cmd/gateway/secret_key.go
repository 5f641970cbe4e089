package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/store"
)

// A secretKeyUsage describes where the key of a database's encrypted secrets is.
type secretKeyUsage struct {
	hasSecrets bool
	keyFile    string // empty unless the data directory's key file is that key
}

func inspectSecretKeyUsage(ctx context.Context, databaseFile, dataDirectory string) (secretKeyUsage, error) {
	keyIDs, err := store.ReadSecretKeyIDs(ctx, databaseFile)
	if err != nil {
		return secretKeyUsage{}, fmt.Errorf("the data is copied, but whether it needs a secret key is unknown: %w", err)
	}
	usage := secretKeyUsage{hasSecrets: len(keyIDs) > 0}
	key, _ := secretbox.ReadKeyFile(dataDirectory) // a file that is missing or unreadable is not the key
	if key != nil && !slices.ContainsFunc(keyIDs, func(id string) bool { return id != key.ID() }) {
		usage.keyFile = secretbox.KeyPath(dataDirectory)
	}
	return usage, nil
}

// describeKey names the key in a sentence.
func (u secretKeyUsage) describeKey() string {
	if u.keyFile == "" {
		return "the gateway's " + secretbox.KeyVariable
	}
	return "the key in " + u.keyFile
}
