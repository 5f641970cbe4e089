package registry

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/v2"
	"errors"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
)

// HiddenLogin replaces a client id that is also the device's token.
const HiddenLogin = "(its login)"

// RedactClientID returns a copy of d whose ClientID is no token.
func (d *Device) RedactClientID() *Device {
	redacted := *d
	if d.HasToken(auth.HashSecret(d.ClientID)) {
		redacted.ClientID = HiddenLogin
	}
	return &redacted
}

// ComputeRevision returns a digest of the device's fields. It covers no secret, which it could otherwise confirm.
func (d *Device) ComputeRevision() string {
	public := d.RedactClientID()
	public.SASKeyCount = 0                                       // a stored device has none
	encoded, _ := json.Marshal(public, json.Deterministic(true)) // its text has been validated
	digest := sha256.Sum256(encoded)
	return hex.EncodeToString(digest[:16])
}

func (c *DeviceChange) checkRevision(stored *Device) error {
	if c.Revision == "" || c.Revision == stored.ComputeRevision() {
		return nil
	}
	return apierror.Errorf(apierror.PreconditionFailed,
		"device %q has changed since it was read; nothing was saved, so read it again", c.ID)
}

// checkCreateOnly accepts an existing device only if the same request has created it: the request changes nothing, and
// knows the token.
func (c *DeviceChange) checkCreateOnly(action SaveAction, generatedToken string) error {
	isRepeat := action == DeviceUnchanged && (c.Token != nil || generatedToken != "" || c.setsSASKeys())
	if !c.IsCreateOnly || action == DeviceCreated || isRepeat {
		return nil
	}
	return wrapFieldError("id", errors.New("a device with this id exists"))
}
