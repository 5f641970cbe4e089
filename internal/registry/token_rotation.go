package registry

import (
	"errors"
	"time"

	"github.com/twoway/twoway/internal/auth"
)

// CheckToken reports whether the token with hash is valid for d, which may be nil. graceEndsAt is set if it is a
// previous token. No token is valid for a disabled device.
func (d *Device) CheckToken(hash auth.Hash) (graceEndsAt time.Time, isValid bool) {
	if !d.HasToken(hash) || d.Disabled {
		return time.Time{}, false
	}
	return d.PreviousTokens.FindExpiry(hash), true
}

// HasToken reports whether hash is that of the token of d, of a previous one in its grace period, or of a SAS key.
// d may be nil or disabled.
func (d *Device) HasToken(hash auth.Hash) bool {
	return d != nil &&
		(d.TokenHash == hash || time.Now().Before(d.PreviousTokens.FindExpiry(hash)) || d.SASKeys.containsHash(hash))
}

// bindToken returns d, or for a previous token or a SAS key a copy with that as its TokenHash.
func (d *Device) bindToken(hash auth.Hash) *Device {
	if d.TokenHash == hash {
		return d
	}
	bound := *d
	bound.TokenHash = hash
	return &bound
}

// rotateToken sets the PreviousTokens of changed, which is the result of c for stored. stored is nil for a new device.
func (c *DeviceChange) rotateToken(stored, changed *Device) (err error) {
	if stored == nil || (c.TokenGrace == nil && stored.TokenHash == changed.TokenHash) {
		return nil
	}
	var grace time.Duration
	assign(&grace, c.TokenGrace)
	if grace > 0 && stored.Via != "" {
		return wrapFieldError("grace", errors.New("grace cannot be used for a device that has a via, "+
			"because a new token detaches it from its gateway at once; leave out grace, or clear via first"))
	}
	changed.PreviousTokens, err = stored.PreviousTokens.Rotate(stored.TokenHash, changed.TokenHash, grace)
	return err
}
