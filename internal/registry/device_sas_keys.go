package registry

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/secretbox"
)

// AzureProfile is the profile of a new device that has SAS keys and names no profile.
const AzureProfile = "azure"

const maxSASKeys = 2

// EncryptedSASKeys are the ciphertexts of the keys that sign a device's SAS tokens, separated by spaces. A key keeps
// its ciphertext for as long as the device has it, so the ciphertext identifies it.
type EncryptedSASKeys string

// ListCiphertexts returns one ciphertext for each key.
func (e EncryptedSASKeys) ListCiphertexts() []string { return strings.Fields(string(e)) }

func (e EncryptedSASKeys) containsHash(hash auth.Hash) bool {
	return slices.ContainsFunc(e.ListCiphertexts(), func(ciphertext string) bool { return hashSASKey(ciphertext) == hash })
}

// WithoutSASKeys returns a copy of d for a response, which has SASKeyCount in place of SASKeys.
func (d *Device) WithoutSASKeys() Device {
	redacted := *d
	redacted.SASKeyCount = len(d.SASKeys.ListCiphertexts())
	redacted.SASKeys = ""
	return redacted
}

// hashSASKey returns the TokenHash of a login with a SAS key. No valid token contains a NUL.
func hashSASKey(ciphertext string) auth.Hash { return auth.HashSecret("\x00" + ciphertext) }

func buildDeviceOwnerID(deviceID string) string { return "device/" + deviceID }

// SetSecretBox sets the Box for SAS keys, before the directory is in use.
func (d *Devices) SetSecretBox(box *secretbox.Box) { d.secrets = box }

// AuthenticateSAS returns the device with id if isSignedBy accepts one of its SAS keys, and otherwise nil. The
// TokenHash of the result stands for that key, so HasToken reports whether a later revision of the device still has it.
// An error means that the database or the secret key is unavailable.
func (d *Devices) AuthenticateSAS(id string, isSignedBy func(key []byte) bool) (*Device, error) {
	if isValid := CheckID(id) == nil; !isValid {
		return nil, nil
	}
	generation := d.Generation()
	device, err := d.store.Device(context.Background(), id)
	if device == nil || err != nil {
		return nil, err
	}
	for _, ciphertext := range device.SASKeys.ListCiphertexts() {
		key, err := d.secrets.Decrypt(ciphertext, buildDeviceOwnerID(id))
		if err != nil {
			return nil, apierror.Errorf(apierror.Unavailable, "cannot decrypt the sasKeys of device %q: %v", id, err)
		}
		if isSignedBy(key) {
			return d.acceptLogin(device, hashSASKey(ciphertext), generation)
		}
	}
	return nil, nil
}

func (c *DeviceChange) setsSASKeys() bool { return c.SASKeys != nil && len(*c.SASKeys) > 0 }

// decodeSASKeys returns the distinct keys of c. Its errors quote no key.
func (c *DeviceChange) decodeSASKeys() (keys [][]byte, err error) {
	if !c.setsSASKeys() {
		return nil, nil
	}
	if len(*c.SASKeys) > maxSASKeys {
		return nil, wrapFieldError("sasKeys", fmt.Errorf("sasKeys has more than %d keys", maxSASKeys))
	}
	for i, text := range *c.SASKeys {
		key, err := base64.StdEncoding.DecodeString(text)
		if err != nil || len(key) == 0 || len(text) > maxTextBytes {
			return nil, wrapFieldError("sasKeys", fmt.Errorf("key %d of sasKeys must be base64 with padding, "+
				"of at most %d characters, like the SharedAccessKey of a connection string", i+1, maxTextBytes))
		}
		if len(keys) == 0 || !bytes.Equal(keys[0], key) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// encryptSASKeys returns the keys that a device has after change. stored are those that it has before.
func (tx *deviceTx) encryptSASKeys(change *DeviceChange, stored EncryptedSASKeys) (EncryptedSASKeys, error) {
	if change.SASKeys == nil {
		return stored, nil
	}
	keys, err := change.decodeSASKeys()
	if err != nil {
		return "", err
	}
	box := tx.devices.secrets
	ownerID := buildDeviceOwnerID(change.ID)
	ciphertextsByKey := map[string]string{}
	for _, ciphertext := range stored.ListCiphertexts() {
		key, err := box.Decrypt(ciphertext, ownerID)
		if err == nil {
			ciphertextsByKey[string(key)] = ciphertext
		} else {
			tx.isSecretKeyChecked = true // the change recovers from the loss of the secret key
		}
	}
	if len(keys) > 0 && !tx.isSecretKeyChecked {
		if err := CheckSecretKey(tx.ctx, tx.writer, box); err != nil {
			return "", err
		}
		tx.isSecretKeyChecked = true
	}
	ciphertexts := make([]string, len(keys))
	for i, key := range keys {
		ciphertexts[i] = ciphertextsByKey[string(key)]
		if ciphertexts[i] != "" {
			continue
		}
		ciphertexts[i], err = box.Encrypt(key, ownerID)
		if err != nil {
			return "", apierror.Errorf(apierror.Unavailable, "sasKeys: %v", err)
		}
	}
	return EncryptedSASKeys(strings.Join(ciphertexts, " ")), nil
}
